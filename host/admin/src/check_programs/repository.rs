//! Finds the git repositories in a folder, and reads their files. It runs nothing and writes nothing.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use creel_core::path;
use creel_grants::git::tracked_paths;
use creel_sandbox::fs::{DISK, trail};

/// How far below a mount repositories are looked for, and how many names are looked at on the way.
const MAX_DEPTH: usize = 2;
const MAX_NAMES: usize = 10_000;
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Its paths are host paths, free of links.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Repository {
    pub working_tree: PathBuf,
    /// Holds the index.
    pub own_folder: PathBuf,
    /// Holds the objects and the config. It differs from `own_folder` in a linked working tree.
    pub common_folder: PathBuf,
}

impl Repository {
    /// The one that `folder` lies in, and those near its top.
    pub fn around(folder: &Path) -> Vec<Self> {
        let mut found: Vec<Self> = folder.ancestors().find_map(Self::at).into_iter().collect();
        let mut level = vec![folder.to_path_buf()];
        for _ in 0..MAX_DEPTH {
            let entries = level.iter().flat_map(std::fs::read_dir).flatten().flatten().take(MAX_NAMES);
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            level = folders.map(|entry| entry.path()).collect();
            found.extend(level.iter().filter_map(|folder| Self::at(folder)));
        }
        found
    }

    fn at(working_tree: &Path) -> Option<Self> {
        let dot_git = working_tree.join(".git");
        let own_folder = if dot_git.is_dir() { trail(&dot_git).real } else { follow(&dot_git, b"gitdir: ")? };
        let common_folder = follow(&own_folder.join("commondir"), b"").unwrap_or_else(|| own_folder.clone());
        Some(Self { working_tree: working_tree.into(), own_folder, common_folder })
    }

    /// Each of its config files, with its content.
    pub fn configs(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let files = [self.common_folder.join("config"), self.own_folder.join("config.worktree")];
        files.into_iter().filter_map(|file| Some((file.clone(), read(&file).ok()?))).collect()
    }

    /// Empty if there is no such hook.
    pub fn start_of_hook(&self, name: &str) -> String {
        let start = (DISK.start_of)(&self.common_folder.join("hooks").join(name), 4096);
        String::from_utf8_lossy(&start.unwrap_or_default()).into_owned()
    }

    /// Calls `visit` with the host path of each tracked file. `git ls-files` would list them too, but under the repository's
    /// own config, which can make it run a program.
    pub fn for_each_tracked(&self, mut visit: impl FnMut(PathBuf)) -> io::Result<()> {
        for entry in std::fs::read_dir(&self.own_folder)? {
            let entry = entry?;
            // A split index keeps most of its entries in a second file.
            if entry.file_name() != "index" && !entry.file_name().as_bytes().starts_with(b"sharedindex.") {
                continue;
            }
            let index = read(&entry.path())?;
            let names = tracked_paths(&index)
                .ok_or_else(|| io::Error::other("its index is damaged, or of an unknown version"))?;
            names.for_each(|name| visit(path::join(&self.working_tree, Path::new(OsStr::from_bytes(&name)))));
        }
        Ok(())
    }
}

/// Where the path in `file` leads, which follows `prefix` there.
fn follow(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let content = read(file).ok()?;
    let written = OsStr::from_bytes(content.strip_prefix(prefix)?.trim_ascii_end());
    Some(trail(&file.parent()?.join(written)).real)
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    // Opening a FIFO would wait for ever.
    let found = file.metadata()?;
    if !found.is_file() || found.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("{} is not a plain file of at most 64 MiB", file.display())));
    }
    let mut content = Vec::new();
    std::fs::File::open(file)?.take(MAX_FILE_BYTES).read_to_end(&mut content)?;
    Ok(content)
}
