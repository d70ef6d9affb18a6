//! `rm`, `mv`, `cp` and `ln`. Bashkit's own exit with 0 after some failures, and ignore flags such as `mv -n`.
//!
//! As GNU's do, these go on to the next operand after a failure, and then exit with 1. An unknown flag is an error.

mod command_run;
mod copy;
mod link;
mod operand;
mod relocate;
mod remove;

use std::sync::Arc;

use bashkit::clap::{Arg, ArgAction, Command};
use bashkit::{BashBuilder, Builtin, BuiltinContext, ExecResult, async_trait};

use self::command_run::{CommandRun, switch};
use crate::disk::Disk;

pub fn add_to(mut builder: BashBuilder, disk: &Arc<Disk>) -> BashBuilder {
    for kind in [Kind::Remove, Kind::Move, Kind::Copy, Kind::Link] {
        builder = builder.builtin(kind.name(), Box::new(FileCommand { kind, disk: disk.clone() }));
    }
    builder
}

#[derive(Clone, Copy)]
enum Kind {
    Remove,
    Move,
    Copy,
    Link,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Remove => "rm",
            Self::Move => "mv",
            Self::Copy => "cp",
            Self::Link => "ln",
        }
    }
}

struct FileCommand {
    kind: Kind,
    disk: Arc<Disk>,
}

#[async_trait]
impl Builtin for FileCommand {
    async fn execute(&self, context: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let script = &self.disk.script;
        if !context.args.iter().any(|arg| arg.ends_with("/stdin") || arg.ends_with("/fd/0")) {
            script.endless.discard_input(context.stdin.map_or(0, |input| input.as_bytes().len()));
        }
        script.endless.check(&script.halt)?;
        let own_flags = match self.kind {
            Kind::Remove => remove::flags(),
            Kind::Move => relocate::flags(),
            Kind::Copy => copy::flags(),
            Kind::Link => link::flags(),
        };
        let parser = Command::new(self.kind.name())
            .no_binary_name(true)
            .args_override_self(true)
            .args([switch("force", 'f'), switch("verbose", 'v'), Arg::new("files").action(ArgAction::Append)])
            .args(own_flags);
        let flags = match parser.try_get_matches_from(context.args) {
            Ok(flags) => flags,
            Err(usage) if usage.use_stderr() => return Ok(ExecResult::err(usage.to_string(), 1)),
            Err(help) => return Ok(ExecResult::ok(help.to_string())),
        };
        let mut command = CommandRun {
            name: self.kind.name(),
            flags,
            cwd: context.cwd,
            disk: &self.disk,
            files: &*context.fs,
            stdout: String::new(),
            stderr: String::new(),
        };
        match self.kind {
            Kind::Remove => remove::run(&mut command),
            Kind::Move => relocate::run(&mut command).await,
            Kind::Copy => copy::run(&mut command).await,
            Kind::Link => link::run(&mut command),
        }
        self.disk.script.halt.check()?;
        let exit_code = i32::from(!command.stderr.is_empty());
        Ok(ExecResult {
            stdout: command.stdout.into(),
            stderr: command.stderr.into(),
            exit_code,
            ..ExecResult::default()
        })
    }
}
