//! The files that a patch is to change. Nothing is written until every hunk is known to apply.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indexmap::IndexMap;

use crate::commands::call::Call;
use crate::system::error::{About, Bytes, Result};
use crate::system::files::is_missing;

/// `None` is a file that does not exist.
pub type Content = Option<Bytes>;

struct Change {
    name: String,
    before: Content,
    after: Content,
    modified: Option<SystemTime>,
}

pub struct Plan<'a> {
    call: &'a Call<'a>,
    changes: IndexMap<PathBuf, Change>,
}

impl<'a> Plan<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        Self { call, changes: IndexMap::new() }
    }

    pub fn changes(&self, name: &str) -> bool {
        self.changes.contains_key(&self.call.shell.path(name))
    }

    pub fn exists(&self, name: &str) -> bool {
        let path = self.call.shell.path(name);
        self.changes.get(&path).map_or_else(|| path.symlink_metadata().is_ok(), |change| change.after.is_some())
    }

    /// The file as the changes so far leave it.
    pub fn read(&self, name: &str) -> Result<Content> {
        let path = self.call.shell.path(name);
        if let Some(change) = self.changes.get(&path) {
            return Ok(change.after.clone());
        }
        match path.symlink_metadata() {
            Err(error) if is_missing(&error) => Ok(None),
            Ok(found) if !found.is_file() => Err(format!("{name}: not a regular file").into()),
            _ => fs::read(path).map(Some).about(name),
        }
    }

    pub fn set(&mut self, name: &str, after: Content) -> Result {
        let (path, before) = (self.call.shell.path(name), self.read(name)?);
        let modified = fs::metadata(&path).and_then(|found| found.modified()).ok();
        self.changes.entry(path).or_insert(Change { name: name.into(), before, after: None, modified }).after = after;
        Ok(())
    }

    /// If a file cannot be changed, those before it are put back. Removals come last, since a file's mode cannot be.
    pub fn carry_out(&self) -> Result {
        let mut changes: Vec<_> = self.changes.values().collect();
        changes.sort_by_key(|change| change.after.is_none());
        for (done, change) in changes.iter().enumerate() {
            if let Err(error) = self.store(&change.name, &change.after) {
                for change in changes[..done].iter().rev() {
                    self.call.attempt(self.undo(change).about("cannot undo a change"));
                }
                return Err(error);
            }
        }
        Ok(())
    }

    fn undo(&self, Change { name, before, modified, .. }: &Change) -> Result {
        self.store(name, before)?;
        modified.map_or(Ok(()), |time| File::open(self.call.shell.path(name))?.set_modified(time)).about(name)
    }

    fn store(&self, name: &str, content: &Content) -> Result {
        let path = self.call.shell.path(name);
        let Some(content) = content else {
            fs::remove_file(path).about(name)?;
            // The folders that this leaves empty go too.
            let above = Path::new(name).ancestors().skip(1).filter(|folder| folder.file_name().is_some());
            let _ = above.map(|folder| self.call.shell.folder.join(folder)).try_for_each(fs::remove_dir);
            return Ok(());
        };
        path.parent().map_or(Ok(()), fs::create_dir_all).about(name)?;
        let file = self.call.replace(name)?;
        file.put(content);
        file.finish().about(name)
    }
}
