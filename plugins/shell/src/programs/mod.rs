//! Lets the built-in shell start the listed programs.
//!
//! Bashkit looks for a command in a registry, then among its own, then for a file, and last asks a resolver. It would
//! read any file as a shell script. So the listed names go in the registry, and so does each path that a script is
//! about to use as a command.

mod commands;
mod environment;
mod file;
mod running;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use bashkit::{Bash, BashBuilder, BuiltinRegistry};
use commands::{Buffered, Streaming, Unknown};
use creel_sdk::Context;
use creel_sdk::program::Child;
use environment::Environment;
pub use environment::MADE_UP;
pub use file::{LINK_STAND_IN, leads_to_system};

use crate::disk::Disk;
use crate::lock::locked;
use crate::request::Request;

/// Bash runs these itself, even where a program has the name.
const SHELLS_OWN: &str = ". : [ alias bg bind break builtin caller cd command compgen complete compopt continue declare \
    dirs disown echo enable eval exec exit export false fc fg getopts hash help history jobs kill let local logout \
    mapfile popd printf pushd pwd read readarray readonly return set shift shopt source suspend test times trap true \
    type typeset ulimit umask unalias unset wait";
/// These run a command that is among their arguments.
const STARTERS: [&str; 10] = ["command", "env", "exec", "find", "nice", "nohup", "time", "timeout", "watch", "xargs"];

pub struct Programs {
    disk: Weak<Disk>,
    /// Names and whole paths, as they were granted.
    listed: Vec<String>,
    /// The names that stand for a listed program.
    names: BTreeSet<String>,
    built_in_names: OnceLock<Vec<String>>,
    registry: BuiltinRegistry,
    environment: Environment,
    deadline: Option<Instant>,
    /// The whole script, if its one program is to run in the background.
    background_label: Option<String>,
    started_in_background: OnceLock<Child>,
    /// The last program that did not end by itself, unless the script has gone on since.
    cut_off: Mutex<Option<Child>>,
}

impl Programs {
    /// `None` if none is granted.
    pub fn new(disk: &Weak<Disk>, request: &Request, context: &Context) -> Option<Self> {
        if context.programs.is_empty() {
            return None;
        }
        let names = context.programs.iter().filter_map(|program| name_on(&context.program_path, program));
        let programs = Self {
            disk: disk.clone(),
            listed: context.programs.clone(),
            names: names.filter(|name| !SHELLS_OWN.split(' ').any(|own| own == *name)).map(String::from).collect(),
            built_in_names: OnceLock::new(),
            registry: BuiltinRegistry::new(),
            environment: Environment::new(request, context),
            deadline: request.timeout().map(|timeout| Instant::now() + timeout),
            background_label: request.in_background.then(|| request.script.clone()),
            started_in_background: OnceLock::new(),
            cut_off: Mutex::default(),
        };
        for name in &programs.names {
            programs.registry.insert_command(name, Streaming(disk.clone()));
        }
        for path in programs.listed.iter().filter(|program| program.contains('/')) {
            programs.register(path);
        }
        Some(programs)
    }

    pub fn registry(&self) -> &BuiltinRegistry {
        &self.registry
    }

    pub fn add_to(&self, mut builder: BashBuilder) -> BashBuilder {
        // This gives each a stand-in in `/usr/bin`, where `which` and `command -v` find it.
        for name in &self.names {
            builder = builder.builtin(name, Box::new(Buffered::new(&self.disk, name)));
        }
        builder.command_resolver(Arc::new(Unknown(self.disk.clone())))
    }

    pub fn connect(&self, bash: &Bash) {
        let _ = self.built_in_names.set(bash.builtin_names());
    }

    /// Whether a command is for the host to start, as far as its spelling tells.
    pub fn is_native(&self, command: &str) -> bool {
        let name = command.strip_prefix("/usr/bin/").or(command.strip_prefix("/bin/")).unwrap_or(command);
        let is_built_in = self.built_in_names.get().is_some_and(|names| names.iter().any(|own| own == name));
        self.names.contains(name) || name.contains('/') || !is_built_in
    }

    pub fn register(&self, command: &str) {
        self.registry.insert(command, Arc::new(Buffered::new(&self.disk, command)));
    }

    /// Takes note of what a script will need, before it runs.
    pub fn prepare_for(&self, script: &str) {
        self.environment.note_assignments(script);
        let words = script.split(|c: char| c.is_whitespace() || ";|&(){}`".contains(c));
        for word in words {
            // A streaming command takes the pipe that feeds its loop, even if it reads none of it.
            if word == "read" {
                self.names.iter().for_each(|name| self.register(name));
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
        *locked(&self.cut_off) = None;
        match (name, args.as_slice()) {
            // Bashkit would say that any registered path exists.
            ("command", [flag, path]) if flag == "-v" && path.contains('/') && self.is_native(path) => {
                *args = vec!["ls".into(), "-d".into(), path.clone()];
            }
            // No registry comes before bashkit's own `sh`.
            ("sh", _) if self.names.contains("sh") => {
                args.splice(..0, ["-c", r#"command /bin/sh "$@""#, "sh"].map(String::from));
            }
            ("bash" | "sh" | "eval", _) => args.iter().for_each(|script| self.prepare_for(script)),
            _ if STARTERS.contains(&name) => args.iter().for_each(|arg| self.register_path(arg)),
            _ => {}
        }
    }

    pub fn started_in_background(&self) -> Option<Child> {
        self.started_in_background.get().copied()
    }

    pub fn cut_off(&self) -> Option<Child> {
        *locked(&self.cut_off)
    }

    fn register_path(&self, command: &str) {
        if command.contains('/') && self.is_native(command) {
            self.register(command);
        }
    }
}

/// The bare name that starts `program`, if it has one.
fn name_on<'a>(search_path: &str, program: &'a str) -> Option<&'a str> {
    match program.rsplit_once('/') {
        Some((folder, name)) => {
            search_path.split(':').any(|entry| Path::new(entry) == Path::new(folder)).then_some(name)
        }
        None => Some(program),
    }
}
