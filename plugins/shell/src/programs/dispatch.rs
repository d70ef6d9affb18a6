//! Leads the built-in shell's commands to programs.
//!
//! Bashkit looks for a command in a registry, then among its own, then for a file, and last asks a resolver. It would
//! read any file as a shell script. So the listed names go in the registry, and so does each path that a script is
//! about to use as a command.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bashkit::{
    Bash, BashBuilder, Builtin, BuiltinContext, BuiltinRegistry, CommandResolver, ExecResult, ExecutionPlan, Result,
    SubCommand, async_trait, normalize_path,
};
use creel_sdk::Context;
use creel_sdk::program::{Child, Stream};

use super::file::{Kind, kind_of};
use super::list::List;
use super::running::{Invocation, Started, Starter};
use super::streaming::Streaming;
use crate::endless::Endless;
use crate::halt::Halt;
use crate::lock::locked;
use crate::request::Request;

/// These run a command that is among their arguments.
const STARTERS: [&str; 10] = ["command", "env", "exec", "find", "nice", "nohup", "time", "timeout", "watch", "xargs"];

#[derive(Clone)]
pub struct Programs {
    pub list: Arc<List>,
    pub registry: BuiltinRegistry,
    starter: Arc<Starter>,
}

impl Programs {
    pub fn new(halt: Arc<Halt>, endless: Arc<Endless>, request: &Request, context: &Context) -> Self {
        let starter = Arc::new(Starter::new(halt, endless, request, context));
        let programs = Self { list: Arc::new(List::new(context)), registry: BuiltinRegistry::new(), starter };
        for name in &programs.list.names {
            programs.registry.insert_command(name, Streaming(programs.starter.clone()));
        }
        for path in programs.list.paths() {
            programs.register(path);
        }
        programs
    }

    pub fn add_to(&self, mut builder: BashBuilder) -> BashBuilder {
        // This gives each a stand-in in `/usr/bin`, where `which` and `command -v` find it.
        for name in &self.list.names {
            builder = builder.builtin(name, Box::new(self.command(name)));
        }
        if self.list.has_entries() { builder.command_resolver(Arc::new(self.clone())) } else { builder }
    }

    pub fn register(&self, command: &str) {
        self.registry.insert(command, Arc::new(self.command(command)));
    }

    /// Takes note of what a script will need, before it runs.
    pub fn prepare_for(&self, script: &str) {
        self.starter.environment.note_assignments(script);
        let words = script.split(|c: char| c.is_whitespace() || ";|&(){}`".contains(c));
        for word in words {
            // A streaming command takes the pipe that feeds its loop, even if it reads none of it.
            if word == "read" {
                self.list.names.iter().for_each(|name| self.register(name));
            }
            // A variable may be used as a command.
            if let Some((_, value)) = word.split_once('=') {
                self.register_path(value.trim_matches(['"', '\'']));
            }
        }
        if script.contains('/')
            && let Ok(found) = Bash::new().analyze(script)
        {
            found.command_names().into_iter().for_each(|name| self.register_path(name));
        }
    }

    /// Takes note of what a command will start. Where bashkit would get it wrong, this changes its arguments.
    pub fn before_command(&self, name: &str, args: &mut Vec<String>) {
        *locked(&self.starter.cut_off) = None;
        match (name, args.as_slice()) {
            // Bashkit would say that any registered path exists.
            ("command", [flag, path]) if flag == "-v" && path.contains('/') && self.list.is_native(path) => {
                *args = vec!["ls".into(), "-d".into(), path.clone()];
            }
            // No registry comes before bashkit's own `sh`.
            ("sh", _) if self.list.names.contains("sh") => {
                args.splice(..0, ["-c", r#"command /bin/sh "$@""#, "sh"].map(String::from));
            }
            ("bash" | "sh" | "eval", _) => args.iter().for_each(|script| self.prepare_for(script)),
            _ if STARTERS.contains(&name) => args.iter().for_each(|arg| self.register_path(arg)),
            _ => {}
        }
    }

    /// A venv's `activate` is about to put `folder` on `PATH`. The shell sees no file there as executable.
    pub fn activate(&self, folder: &Path) {
        let Ok(entries) = std::fs::read_dir(folder) else { return };
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if self.list.is_native(&name) {
                self.register(&name);
            }
        }
    }

    pub fn started_in_background(&self) -> Option<Child> {
        self.starter.started_in_background.get().copied()
    }

    pub fn cut_off(&self) -> Option<Child> {
        *locked(&self.starter.cut_off)
    }

    fn register_path(&self, command: &str) {
        if command.contains('/') && self.list.is_native(command) {
            self.register(command);
        }
    }

    fn command(&self, name: &str) -> Buffered {
        Buffered { programs: self.clone(), name: name.into() }
    }
}

/// The host is asked for any command that the shell does not know, so that a refusal comes with its fix.
impl CommandResolver for Programs {
    fn resolve(&self, name: &str) -> Option<Arc<dyn Builtin>> {
        Some(Arc::new(self.command(name)))
    }
}

/// A name or a path. Its program gets all its input at once, and its output is passed on when it has ended.
struct Buffered {
    programs: Programs,
    name: String,
}

impl Buffered {
    /// The program to start and its first arguments. `None` for a script that is the built-in shell's to run.
    fn words(&self, context: &BuiltinContext<'_>) -> Option<Vec<String>> {
        let Programs { list, starter, .. } = &self.programs;
        let is_path = self.name.contains('/');
        let spelling = if is_path { Some(PathBuf::from(&self.name)) } else { self.file_in_venv(context) };
        let Some(spelling) = spelling else { return Some(vec![self.name.clone()]) };
        let file = normalize_path(&context.cwd.join(&spelling));
        if list.paths().any(|listed| Path::new(listed) == file) {
            return Some(vec![self.name.clone()]);
        }
        match kind_of(&file) {
            Kind::Script(mut words) if words.first().is_some_and(|program| list.is_native(program)) => {
                words.push(spelling.to_string_lossy().into_owned());
                Some(words)
            }
            Kind::Script(_) if is_path && starter.background_label.is_none() => None,
            Kind::Script(_) | Kind::Binary => Some(vec![self.name.clone()]),
        }
    }

    fn file_in_venv(&self, context: &BuiltinContext<'_>) -> Option<PathBuf> {
        let folder = Path::new(context.env.get("VIRTUAL_ENV")?).join("bin");
        let is_first = Path::new(context.env.get("PATH")?.split(':').next()?) == folder;
        Some(folder.join(&self.name)).filter(|file| is_first && file.symlink_metadata().is_ok())
    }
}

#[async_trait]
impl Builtin for Buffered {
    async fn execution_plan(&self, context: &BuiltinContext<'_>) -> Result<Option<ExecutionPlan>> {
        if self.words(context).is_some() {
            return Ok(None);
        }
        if let Ok(script) = std::fs::read(context.cwd.join(&self.name)) {
            self.programs.prepare_for(&String::from_utf8_lossy(&script));
        }
        // Without its entry in the registry, the same command reaches the file.
        self.programs.registry.remove(&self.name);
        let command = SubCommand {
            name: self.name.clone(),
            args: context.args.to_vec(),
            stdin: context.stdin.cloned(),
            assignments: Vec::new(),
        };
        Ok(Some(ExecutionPlan::Batch { commands: vec![command] }))
    }

    async fn execute(&self, context: BuiltinContext<'_>) -> Result<ExecResult> {
        let mut words = self.words(&context).unwrap_or_else(|| vec![self.name.clone()]);
        let BuiltinContext { args, env, cwd, stdin, .. } = context;
        words.extend_from_slice(args);
        let invocation = Invocation { program: &words[0], args: &words[1..], env, cwd, has_input: stdin.is_some() };
        let mut running = match self.programs.starter.start(&invocation)? {
            Started::Running(running) => running,
            Started::Answered { code, message } => return Ok(ExecResult::err(message, code)),
        };
        if let Some(input) = stdin {
            // A program need not read all of its input.
            let _ = running.child().write(input.as_bytes());
            let _ = running.child().close_stdin();
        }
        let exit_code = running.wait().await?;
        let (stdout, stderr) = (running.read_all(Stream::Stdout)?.into(), running.read_all(Stream::Stderr)?.into());
        Ok(ExecResult { stdout, stderr, exit_code, ..ExecResult::default() })
    }
}
