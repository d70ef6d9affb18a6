//! Visits a folder and everything below it, in the order of the names.

use std::fs::{self, FileType};
use std::path::{Path, PathBuf};

use super::error::{About, Result};
use super::files::{entries, join, normalize, without_links};

#[derive(Clone)]
pub struct Entry {
    /// As it is shown: the top's name, and the names below it.
    pub name: String,
    pub path: PathBuf,
    pub kind: FileType,
    pub depth: usize,
    /// Whether this is a folder's second visit, after its contents.
    pub is_left: bool,
}

pub struct Walk {
    top: Option<(String, PathBuf)>,
    pending: Vec<Entry>,
    /// The folder that was just visited, whose contents come next.
    entered: Option<Entry>,
    leaves_folders: bool,
    /// Links are followed above this depth.
    follows_above: usize,
}

impl Walk {
    pub fn new(folder: &Path, top: &str) -> Self {
        let path = if top.is_empty() { PathBuf::new() } else { normalize(&folder.join(top)) };
        let follows_above = top.ends_with('/').into();
        Self { top: Some((top.into(), path)), pending: Vec::new(), entered: None, leaves_folders: false, follows_above }
    }

    pub fn leaving_folders(self) -> Self {
        Self { leaves_folders: true, ..self }
    }

    /// Follows the top if it is a link, or else every link.
    pub fn following_links(self, all: bool) -> Self {
        Self { follows_above: if all { usize::MAX } else { 1 }, ..self }
    }

    /// Leaves out the contents of the folder that was just visited, and its second visit.
    pub fn prune(&mut self) {
        self.entered = None;
    }

    fn advance(&mut self) -> Result<Option<Entry>> {
        if let Some((name, path)) = self.top.take() {
            let kind = fs::symlink_metadata(&path).about(&name)?.file_type();
            self.pending.push(Entry { name, path, kind, depth: 0, is_left: false });
        }
        if let Some(folder) = self.entered.take() {
            self.pending.extend(self.leaves_folders.then(|| Entry { is_left: true, ..folder.clone() }));
            for (name, kind) in entries(&folder.path).about(&folder.name)?.into_iter().rev() {
                let (path, name) = (folder.path.join(&name), join(&folder.name, &name));
                self.pending.push(Entry { name, path, kind, depth: folder.depth + 1, is_left: false });
            }
        }
        let Some(mut entry) = self.pending.pop() else { return Ok(None) };
        if entry.kind.is_symlink() && entry.depth < self.follows_above {
            entry.kind = fs::metadata(&entry.path).map_or(entry.kind, |found| found.file_type());
            let target = without_links(&entry.path);
            if entry.path.ancestors().skip(1).take(entry.depth).any(|above| without_links(above) == target) {
                return Err(format!("{}: the link leads to a folder above it", entry.name).into());
            }
        }
        self.entered = (entry.kind.is_dir() && !entry.is_left).then(|| entry.clone());
        Ok(Some(entry))
    }
}

impl Iterator for Walk {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}
