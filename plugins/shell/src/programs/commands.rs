//! The commands that stand for programs in the built-in shell.

use std::path::Path;
use std::sync::{Arc, Weak};

use bashkit::{
    Builtin, BuiltinContext, Command, CommandContext, CommandInput, CommandResolver, CommandStatus, Error, ExecResult,
    ExecutionPlan, Result, SubCommand, async_trait, normalize_path,
};
use creel_sdk::program::{Child, Stream};

use super::Programs;
use super::file::{Kind, kind_of};
use super::running::{Invocation, Next, Running, Started, alongside, start};
use crate::disk::Disk;

/// A listed program, which runs beside the other commands of its pipeline.
pub struct Streaming(pub Weak<Disk>);

#[async_trait]
impl Command for Streaming {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let CommandContext { name, args, env, cwd, stdin, stdout, stderr, .. } = context;
        let disk = self.0.upgrade().ok_or(Error::Cancelled)?;
        // Some programs, such as `rg`, read their input only if it is a pipe. So there is none without input.
        let first = stdin.read_chunk().await?;
        let invocation = Invocation { program: name, args, env, cwd, has_input: first.is_some() };
        let mut running = match start(&disk, &invocation)? {
            Started::Running(running) => running,
            Started::Answered { code, message } => {
                stderr.write_all(message.as_bytes()).await?;
                return Ok(CommandStatus::with_code(code));
            }
        };
        let feeding = feed(&disk, running.child(), first, &stdin);
        let printing = async {
            loop {
                match running.next().await? {
                    Next::Printed(Stream::Stdout, bytes) => stdout.write_all(&bytes).await?,
                    Next::Printed(Stream::Stderr, bytes) => stderr.write_all(&bytes).await?,
                    Next::Exited(code) => return Ok(CommandStatus::with_code(code)),
                }
            }
        };
        alongside(printing, feeding).await
    }
}

async fn feed(disk: &Disk, child: Child, mut chunk: Option<Vec<u8>>, input: &CommandInput) -> Result<()> {
    if chunk.is_none() {
        return Ok(());
    }
    while let Some(bytes) = chunk {
        // A program need not read all of its input.
        if child.write(&bytes).is_err() {
            return Ok(());
        }
        chunk = input.read_chunk().await?;
    }
    disk.script.endless.check(&disk.script.halt)?;
    let _ = child.close_stdin();
    Ok(())
}

/// A name or a path. Its program gets all its input at once, and its output is passed on when it has ended.
pub struct Buffered {
    disk: Weak<Disk>,
    name: String,
}

impl Buffered {
    pub fn new(disk: &Weak<Disk>, name: &str) -> Self {
        Self { disk: disk.clone(), name: name.into() }
    }

    /// The program to start and its first arguments. `None` for a script that is the built-in shell's to run.
    fn words(&self, programs: &Programs, cwd: &Path) -> Option<Vec<String>> {
        let path = normalize_path(&cwd.join(&self.name));
        if !self.name.contains('/') || programs.listed.iter().any(|listed| Path::new(listed) == path) {
            return Some(vec![self.name.clone()]);
        }
        match kind_of(&path) {
            Kind::Script(mut words) if words.first().is_some_and(|program| programs.is_native(program)) => {
                words.push(self.name.clone());
                Some(words)
            }
            Kind::Script(_) if programs.background_label.is_none() => None,
            Kind::Script(_) | Kind::Binary => Some(vec![self.name.clone()]),
        }
    }
}

#[async_trait]
impl Builtin for Buffered {
    async fn execution_plan(&self, context: &BuiltinContext<'_>) -> Result<Option<ExecutionPlan>> {
        let disk = self.disk.upgrade().ok_or(Error::Cancelled)?;
        let programs = disk.script.programs.as_ref().ok_or(Error::Cancelled)?;
        if self.words(programs, context.cwd).is_some() {
            return Ok(None);
        }
        if let Ok(script) = std::fs::read(context.cwd.join(&self.name)) {
            programs.prepare_for(&String::from_utf8_lossy(&script));
        }
        // Without its entry in the registry, the same command reaches the file.
        programs.registry.remove(&self.name);
        let command = SubCommand {
            name: self.name.clone(),
            args: context.args.to_vec(),
            stdin: context.stdin.cloned(),
            assignments: Vec::new(),
        };
        Ok(Some(ExecutionPlan::Batch { commands: vec![command] }))
    }

    async fn execute(&self, context: BuiltinContext<'_>) -> Result<ExecResult> {
        let BuiltinContext { args, env, cwd, stdin, .. } = context;
        let disk = self.disk.upgrade().ok_or(Error::Cancelled)?;
        let programs = disk.script.programs.as_ref().ok_or(Error::Cancelled)?;
        let mut words = self.words(programs, cwd).unwrap_or_else(|| vec![self.name.clone()]);
        words.extend_from_slice(args);
        let invocation = Invocation { program: &words[0], args: &words[1..], env, cwd, has_input: stdin.is_some() };
        let running = match start(&disk, &invocation)? {
            Started::Running(running) => running,
            Started::Answered { code, message } => return Ok(ExecResult::err(message, code)),
        };
        if let Some(input) = stdin {
            // A program need not read all of its input.
            let _ = running.child().write(input.as_bytes());
            let _ = running.child().close_stdin();
        }
        collect(running).await
    }
}

async fn collect(mut running: Running<'_>) -> Result<ExecResult> {
    let exit_code = running.wait().await?;
    let (stdout, stderr) = (running.read_all(Stream::Stdout)?.into(), running.read_all(Stream::Stderr)?.into());
    Ok(ExecResult { stdout, stderr, exit_code, ..ExecResult::default() })
}

/// Asks the host for any command that the shell does not know, so that a refusal comes with its fix.
pub struct Unknown(pub Weak<Disk>);

impl CommandResolver for Unknown {
    fn resolve(&self, name: &str) -> Option<Arc<dyn Builtin>> {
        Some(Arc::new(Buffered::new(&self.0, name)))
    }
}
