//! `rm`, `mv`, `cp` and `ln`. Bashkit's own exit with 0 after some failures, and ignore flags such as `mv -n`.
//!
//! As GNU's do, these go on to the next operand after a failure, and then exit with 1. An unknown flag is an error.

mod copy;
mod link;
mod relocate;
mod remove;

use std::fmt::{Display, Write};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bashkit::clap::{Arg, ArgAction, ArgMatches, Command};
use bashkit::{BashBuilder, Builtin, BuiltinContext, ExecResult, FileSystem, async_trait, normalize_path};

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

fn switch(name: &'static str, short: char) -> Arg {
    Arg::new(name).long(name).short(short).action(ArgAction::SetTrue)
}

/// The flags that [`CommandRun::pairs`] reads.
fn target_flags() -> [Arg; 2] {
    [Arg::new("target-directory").long("target-directory").short('t'), switch("no-target-directory", 'T')]
}

/// The flags that [`CommandRun::may_replace`] and [`CommandRun::back_up`] read.
fn overwrite_flags() -> [Arg; 3] {
    [switch("no-clobber", 'n'), switch("update", 'u'), switch("backup", 'b')]
}

/// A file, by the name that the script gave it and by its whole path.
#[derive(Clone)]
struct Operand {
    shown: String,
    path: PathBuf,
}

impl Operand {
    fn join(&self, name: &str) -> Self {
        Self {
            shown: format!("{}/{name}", self.shown.trim_end_matches('/')),
            path: normalize_path(&self.path.join(name)),
        }
    }

    /// The last name as it was written, which may be `.` or `..`.
    fn last_name(&self) -> &str {
        self.shown.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }

    /// What has the name. It follows no link, and a final `/` fits only a folder.
    fn look(&self) -> io::Result<fs::Metadata> {
        if self.shown.is_empty() {
            return Err(ErrorKind::NotFound.into());
        }
        let found = fs::symlink_metadata(&self.path)?;
        if self.shown.ends_with('/') && !found.is_dir() {
            return Err(io::Error::new(ErrorKind::NotADirectory, "Not a directory"));
        }
        Ok(found)
    }

    fn entries(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.sort();
        Ok(names)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "'{}'", self.shown)
    }
}

/// One run of a command. It has failed if it has written to stderr.
struct CommandRun<'a> {
    name: &'static str,
    flags: ArgMatches,
    cwd: &'a Path,
    disk: &'a Disk,
    /// The shell's files, which include its pipes and stand-ins.
    files: &'a dyn FileSystem,
    stdout: String,
    stderr: String,
}

impl CommandRun<'_> {
    fn has(&self, flag: &str) -> bool {
        matches!(self.flags.try_get_one::<bool>(flag), Ok(Some(true)))
    }

    fn operand(&self, text: &str) -> Operand {
        // An empty word, as from an unset variable, names no file. Joined, it would name the current folder.
        let path = if text.is_empty() { PathBuf::new() } else { normalize_path(&self.cwd.join(text)) };
        Operand { shown: text.into(), path }
    }

    fn operands(&self) -> Vec<Operand> {
        self.flags.get_many::<String>("files").into_iter().flatten().map(|text| self.operand(text)).collect()
    }

    fn fail(&mut self, message: impl Display) {
        let _ = writeln!(self.stderr, "{}: {message}", self.name);
    }

    /// Reports a failure to do `what`, and returns `None` for it.
    fn attempt<T>(&mut self, what: impl Display, result: io::Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let cause = error.to_string();
        let message = format!("cannot {what}: {}", cause.split(" (os error").next().unwrap_or(&cause));
        self.disk.halt_if_fatal(&error, &message);
        self.fail(message);
        None
    }

    fn is_halted(&self) -> bool {
        self.disk.script.halt.reason().is_some()
    }

    fn tell(&mut self, done: impl Display) {
        if self.has("verbose") {
            let _ = writeln!(self.stdout, "{done}");
        }
    }

    /// Each source, and where it is to go.
    fn pairs(&mut self) -> Vec<(Operand, Operand)> {
        let mut sources = self.operands();
        let folder = self.flags.get_one::<String>("target-directory").map(|text| self.operand(text));
        let needs_folder = folder.is_some() || sources.len() > 2 || self.has("parents");
        let Some(target) = folder.or_else(|| sources.pop()).filter(|_| !sources.is_empty()) else {
            self.fail("missing file operand");
            return Vec::new();
        };
        if sources.iter().chain([&target]).any(|operand| operand.shown.is_empty()) {
            self.fail("'': No such file or directory");
            return Vec::new();
        }
        let is_plain_name = self.has("no-target-directory") || (self.has("as-file") && target.path.is_symlink());
        if target.path.is_dir() && !is_plain_name {
            let inside = |source: &Operand| match source.last_name() {
                _ if self.has("parents") => target.join(source.shown.trim_start_matches('/')),
                ".." => target.clone(),
                name => target.join(name),
            };
            return sources.into_iter().map(|source| (source.clone(), inside(&source))).collect();
        }
        if needs_folder || (target.shown.ends_with('/') && !sources.iter().all(|source| source.path.is_dir())) {
            self.fail(format_args!("target {target} is not a directory"));
            return Vec::new();
        }
        sources.into_iter().map(|source| (source, target.clone())).collect()
    }

    /// Whether `source` may take the place of `target`.
    fn may_replace(&self, source: &Operand, target: &Operand) -> bool {
        let Ok(found) = fs::symlink_metadata(&target.path) else { return true };
        let is_newer = || fs::metadata(&source.path).and_then(|source| source.modified()).ok() > found.modified().ok();
        !self.has("no-clobber") && (!self.has("update") || is_newer())
    }

    /// Moves an existing `target` aside to `target~`, if a backup was asked for. Returns false if that failed.
    fn back_up(&mut self, target: &Operand) -> bool {
        if !self.has("backup") || fs::symlink_metadata(&target.path).is_err() {
            return true;
        }
        let backup = format!("{}~", target.path.display());
        self.attempt(format_args!("back up {target}"), fs::rename(&target.path, backup)).is_some()
    }

    /// After a failure, puts back what [`Self::back_up`] moved aside.
    fn restore(&mut self, target: &Operand, existed: bool) {
        if self.has("backup") && existed {
            let backup = format!("{}~", target.path.display());
            self.attempt(format_args!("restore {target} from its backup"), fs::rename(backup, &target.path));
        }
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether `path` leads to the very file that is named `other`, which is no link itself.
fn leads_to(path: &Path, other: &Path) -> bool {
    !other.is_symlink()
        && fs::canonicalize(path).is_ok_and(|real| fs::canonicalize(other).is_ok_and(|other| other == real))
}
