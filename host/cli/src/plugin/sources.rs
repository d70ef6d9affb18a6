//! A project's source files, and whether they have changed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::project::OUTPUT;

/// What builds write.
const PRODUCTS: [&str; 4] = [OUTPUT, "__pycache__", "node_modules", "target"];

/// Each source file, with when it was written and its size. Links to files are followed, and links to folders are not.
#[derive(PartialEq)]
pub struct Sources(BTreeMap<PathBuf, (SystemTime, u64)>);

impl Sources {
    /// What cannot be read is left out: a file may vanish while an editor saves it.
    pub fn of(project: &Path) -> Self {
        let (mut folders, mut files) = (vec![project.to_path_buf()], BTreeMap::new());
        while let Some(folder) = folders.pop() {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            for entry in entries.filter(|entry| is_source(&entry.file_name())) {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(entry.path());
                } else if let Ok(about) = entry.path().metadata()
                    && let (true, Ok(written)) = (about.is_file(), about.modified())
                {
                    files.insert(entry.path(), (written, about.len()));
                }
            }
        }
        Self(files)
    }

    /// Of the names and contents, as they are now.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for path in self.0.keys() {
            (path, std::fs::read(path).ok()).hash(&mut hasher);
        }
        hasher.finish()
    }
}

/// Why the project's component is not a build of its sources as they are now. `None` if it is.
pub fn why_stale(project: &Path) -> Option<String> {
    let Ok(built) = project.join(OUTPUT).metadata().and_then(|about| about.modified()) else {
        return Some(format!("{} has not been built", project.display()));
    };
    let (newer, _) = Sources::of(project).0.into_iter().find(|(_, (written, _))| *written > built)?;
    Some(format!("{} is newer than {OUTPUT}", newer.display()))
}

/// Editors keep their own files under hidden names, or with a mark at the end.
fn is_source(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    !name.starts_with('.') && !name.ends_with(['~', '#']) && !PRODUCTS.contains(&&*name)
}
