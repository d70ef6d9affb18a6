//! What the file commands share: their common flags, their output, and the pairing of sources with targets.

use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};
use std::{fs, io};

use bashkit::clap::{Arg, ArgAction, ArgMatches};
use bashkit::{FileSystem, normalize_path};

use super::operand::Operand;
use crate::disk::Disk;

pub fn switch(name: &'static str, short: char) -> Arg {
    Arg::new(name).long(name).short(short).action(ArgAction::SetTrue)
}

/// The flags that [`CommandRun::pairs`] reads.
pub fn target_flags() -> [Arg; 2] {
    [Arg::new("target-directory").long("target-directory").short('t'), switch("no-target-directory", 'T')]
}

/// The flags that [`CommandRun::may_replace`] and [`CommandRun::back_up`] read.
pub fn overwrite_flags() -> [Arg; 3] {
    [switch("no-clobber", 'n'), switch("update", 'u'), switch("backup", 'b')]
}

/// One run of a command. It has failed if it has written to stderr.
pub struct CommandRun<'a> {
    pub name: &'static str,
    pub flags: ArgMatches,
    pub cwd: &'a Path,
    pub disk: &'a Disk,
    /// The shell's files, which include its pipes and stand-ins.
    pub files: &'a dyn FileSystem,
    pub stdout: String,
    pub stderr: String,
}

impl CommandRun<'_> {
    pub fn has(&self, flag: &str) -> bool {
        matches!(self.flags.try_get_one::<bool>(flag), Ok(Some(true)))
    }

    pub fn operand(&self, text: &str) -> Operand {
        // An empty word, as from an unset variable, names no file. Joined, it would name the current folder.
        let path = if text.is_empty() { PathBuf::new() } else { normalize_path(&self.cwd.join(text)) };
        Operand { shown: text.into(), path }
    }

    pub fn operands(&self) -> Vec<Operand> {
        self.flags.get_many::<String>("files").into_iter().flatten().map(|text| self.operand(text)).collect()
    }

    pub fn fail(&mut self, message: impl Display) {
        let _ = writeln!(self.stderr, "{}: {message}", self.name);
    }

    /// Reports a failure to do `what`, and returns `None` for it.
    pub fn attempt<T>(&mut self, what: impl Display, result: io::Result<T>) -> Option<T> {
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

    pub fn is_halted(&self) -> bool {
        self.disk.script.halt.reason().is_some()
    }

    pub fn tell(&mut self, done: impl Display) {
        if self.has("verbose") {
            let _ = writeln!(self.stdout, "{done}");
        }
    }

    /// Each source, and where it is to go.
    pub fn pairs(&mut self) -> Vec<(Operand, Operand)> {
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
    pub fn may_replace(&self, source: &Operand, target: &Operand) -> bool {
        let Ok(found) = fs::symlink_metadata(&target.path) else { return true };
        let is_newer = || fs::metadata(&source.path).and_then(|source| source.modified()).ok() > found.modified().ok();
        !self.has("no-clobber") && (!self.has("update") || is_newer())
    }

    /// Moves an existing `target` aside to `target~`, if a backup was asked for. Returns false if that failed.
    pub fn back_up(&mut self, target: &Operand) -> bool {
        if !self.has("backup") || fs::symlink_metadata(&target.path).is_err() {
            return true;
        }
        let backup = format!("{}~", target.path.display());
        self.attempt(format_args!("back up {target}"), fs::rename(&target.path, backup)).is_some()
    }

    /// After a failure, puts back what [`Self::back_up`] moved aside.
    pub fn restore(&mut self, target: &Operand, existed: bool) {
        if self.has("backup") && existed {
            let backup = format!("{}~", target.path.display());
            self.attempt(format_args!("restore {target} from its backup"), fs::rename(backup, &target.path));
        }
    }
}
