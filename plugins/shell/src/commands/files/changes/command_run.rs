//! What the file commands share: their reports, and the pairing of sources with targets.

use std::fmt::Display;
use std::path::PathBuf;
use std::{fs, io};

use super::operand::Operand;
use crate::commands::call::Call;
use crate::system::error::{About, Result, check_halt};
use crate::system::files::normalize;

pub struct CommandRun<'a> {
    pub call: &'a Call<'a>,
    names: Vec<String>,
    target_folder: Option<&'a str>,
    pub failures: usize,
}

impl<'a> CommandRun<'a> {
    pub fn new(call: &'a Call<'a>) -> Result<Self> {
        Ok(Self { call, names: call.names()?, target_folder: call.text("target-directory")?, failures: 0 })
    }

    pub fn has(&self, flag: &str) -> bool {
        self.call.has(flag)
    }

    pub fn operand(&self, text: &str) -> Operand {
        // An empty word, as from an unset variable, names no file. Joined, it would name the current folder.
        let path = if text.is_empty() { PathBuf::new() } else { normalize(&self.call.shell.folder.join(text)) };
        Operand { shown: text.into(), path }
    }

    pub fn operands(&self) -> Vec<Operand> {
        self.names.iter().map(|text| self.operand(text)).collect()
    }

    pub fn fail(&mut self, message: impl Display) {
        self.failures += 1;
        self.call.fail(message);
    }

    /// Reports a failure to do `what`, and returns `None` for it.
    pub fn attempt<T>(&mut self, what: impl Display, result: io::Result<T>) -> Option<T> {
        self.failures += usize::from(result.is_err());
        self.call.attempt(result.about(format_args!("cannot {what}")))
    }

    pub fn is_halted(&self) -> bool {
        check_halt().is_err()
    }

    pub fn tell(&self, done: impl Display) {
        if self.has("verbose") {
            self.call.out.line(done);
        }
    }

    /// Each source, and where it is to go.
    pub fn pairs(&mut self) -> Vec<(Operand, Operand)> {
        let mut sources = self.operands();
        let folder = self.target_folder.map(|text| self.operand(text));
        let needs_folder = folder.is_some() || sources.len() > 2 || self.has("parents");
        let Some(target) = folder.or_else(|| sources.pop()).filter(|_| !sources.is_empty()) else {
            self.fail("missing file operand");
            return Vec::new();
        };
        if sources.iter().chain([&target]).any(|operand| operand.shown.is_empty()) {
            self.fail("'': No such file or directory");
            return Vec::new();
        }
        let is_plain_name = self.has("no-target-directory") || (self.has("n") && target.path.is_symlink());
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
        self.call.last_of(&["no-clobber", "force"]).is_none_or(|flag| self.is_forced(flag))
            && (!self.has("update") || is_newer())
    }

    /// `mv -f` undoes an earlier `-n`, and `cp -f` does not.
    fn is_forced(&self, last_flag: &str) -> bool {
        last_flag == "force" && (self.call.name == "mv" || !self.has("no-clobber"))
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
