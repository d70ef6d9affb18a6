//! Changes as people and models are shown them: files, by their paths from a workspace.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use creel_core::path::{GuestPath, within};
use creel_core::{ChangeKind, FileChange};
use creel_grants::git::is_in_git_folder;
use creel_grants::{Chain, FileOp, Permit};

use super::change::{Change, Changes};
use super::patch::{self, PatchFor};
use crate::layers::Kind;

pub struct ChangedFile {
    /// From the workspace, so that of a file outside starts with `..`.
    path: PathBuf,
    host: PathBuf,
    change: Change,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LineCounts {
    pub added: usize,
    pub removed: usize,
}

impl ChangedFile {
    /// Its path. That of a folder ends in `/`.
    pub fn name(&self) -> String {
        format!("{}{}", self.path.display(), if self.is_folder() { "/" } else { "" })
    }

    pub fn kind(&self) -> ChangeKind {
        let is_absent = |kind| kind == Kind::Missing || (kind == Kind::Folder && !self.is_folder());
        match (is_absent(self.change.before.kind()), is_absent(self.change.after.kind())) {
            (true, _) => ChangeKind::Added,
            (_, true) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }

    /// `None` unless it is text.
    pub fn line_counts(&self) -> io::Result<Option<LineCounts>> {
        let counts = if self.is_folder() { None } else { patch::count_lines(&self.change)? };
        Ok(counts.map(|(added, removed)| LineCounts { added, removed }))
    }

    /// Its part of the diff for reading. A folder has none.
    pub fn write_patch(&self, out: &mut impl Write) -> io::Result<()> {
        if self.is_folder() { Ok(()) } else { patch::write(&self.path, &self.change, PatchFor::Reading, out).map(drop) }
    }

    fn is_readable(&self, permit: &Permit) -> bool {
        let mount = permit.mounts().holding(&self.host);
        mount.is_some_and(|mount| {
            permit.check_file(FileOp::Read, mount, &self.host, &GuestPath::new(&self.host)).is_ok()
        })
    }

    fn listed(&self) -> FileChange {
        FileChange { path: self.name(), change: self.kind() }
    }

    fn is_folder(&self) -> bool {
        [&self.change.before, &self.change.after]
            .iter()
            .all(|version| matches!(version.kind(), Kind::Folder | Kind::Missing))
    }
}

/// The files of a set of changes. A folder is listed only where no file in it stands for it.
pub struct Review {
    pub files: Vec<ChangedFile>,
    /// Whether anything in a `.git` has changed too.
    pub has_git_changes: bool,
    /// How many files were taken out because the reader may not read them.
    pub unreadable: usize,
    /// The authority of each session that made the changes.
    pub authors: Vec<Chain>,
}

impl Review {
    pub fn of(changes: Changes, workspace: &Path) -> Self {
        let mut review = Self { files: Vec::new(), has_git_changes: false, unreadable: 0, authors: changes.authors };
        let mut changes = changes.by_path.into_iter().peekable();
        while let Some((host, change)) = changes.next() {
            let file = ChangedFile { path: relative_to(workspace, &host), host, change };
            let holds_the_next = changes.peek().is_some_and(|(next, _)| within(next, &file.host));
            if is_in_git_folder(&file.path) {
                review.has_git_changes = true;
            } else if !(file.is_folder() && holds_the_next && file.kind() != ChangeKind::Modified) {
                review.files.push(file);
            }
        }
        review
    }

    /// Keeps the files that `permit` may read. Those outside its workspace get the paths by which it knows them.
    pub fn keep_readable(&mut self, permit: &Permit) {
        let all = self.files.len();
        self.files.retain(|file| file.is_readable(permit));
        for file in self.files.iter_mut().filter(|file| file.path.starts_with("..")) {
            file.path = permit.mounts().guest_path(&file.host);
        }
        self.unreadable += all - self.files.len();
    }

    pub fn list(&self) -> impl Iterator<Item = FileChange> {
        self.files.iter().map(ChangedFile::listed)
    }

    pub fn list_readable(&self, permit: &Permit) -> impl Iterator<Item = FileChange> {
        self.files.iter().filter(|file| file.is_readable(permit)).map(ChangedFile::listed)
    }

    /// Keeps the files at or below these host paths.
    pub fn keep_within(&mut self, hosts: &[PathBuf]) {
        self.files.retain(|file| hosts.iter().any(|host| within(&file.host, host)));
    }

    /// The diff for reading, up to the file that takes it past `bytes`.
    pub fn patch_for_reading(&self, bytes: usize) -> io::Result<String> {
        let mut patch = Vec::new();
        for file in self.files.iter().filter(|file| !file.is_folder()) {
            if patch.len() > bytes {
                break;
            }
            patch::write(&file.path, &file.change, PatchFor::Reading, &mut patch)?;
        }
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }

    /// Writes the diff, and returns the names of the files that it cannot say all about.
    pub fn write_patch(&self, reader: PatchFor, out: &mut impl Write) -> io::Result<Vec<String>> {
        let mut incomplete = Vec::new();
        for file in &self.files {
            if file.is_folder() || !patch::write(&file.path, &file.change, reader, out)? {
                incomplete.push(file.name());
            }
        }
        Ok(incomplete)
    }
}

fn relative_to(folder: &Path, path: &Path) -> PathBuf {
    let shared = folder.iter().zip(path).take_while(|(one, other)| one == other).count();
    let up = folder.iter().skip(shared).map(|_| Component::ParentDir.as_os_str());
    let relative: PathBuf = up.chain(path.iter().skip(shared)).collect();
    if relative.as_os_str().is_empty() { ".".into() } else { relative }
}
