//! The ignore files that apply during a walk.
//!
//! The `ignore` crate's own walk opens files in every folder up to the root and in the home, and each of those would be
//! refused and shown to the model. This one stays inside the mount, and reads only files that exist.

use std::fs;
use std::path::{Path, PathBuf};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// From the strongest to the weakest, each with whether it counts only in a git repository.
const FILES: [(&str, bool); 4] =
    [(".rgignore", false), (".ignore", false), (".gitignore", true), (".git/info/exclude", true)];

struct Level {
    folder: PathBuf,
    is_repository: bool,
    rules: [Option<Gitignore>; 4],
}

#[derive(Default)]
pub struct Ignores {
    /// From the outermost folder inwards.
    levels: Vec<Level>,
    pub skips_git: bool,
}

impl Ignores {
    /// Reads the rules of the folders above `top`.
    pub fn start_at(&mut self, top: &Path) {
        self.levels.clear();
        let above: Vec<_> = top.ancestors().skip(1).take_while(|folder| folder.parent().is_some()).collect();
        above.into_iter().rev().for_each(|folder| self.enter(folder));
    }

    /// A listing shows only what may be read, so nothing here is refused.
    pub fn enter(&mut self, folder: &Path) {
        self.levels.retain(|level| folder.starts_with(&level.folder));
        let listing = fs::metadata(folder).and_then(|_| fs::read_dir(folder));
        let names: Vec<_> = listing.into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
        let has = |path: &str| names.iter().any(|name| Some(&**name) == Path::new(path).iter().next());
        let rules = FILES.map(|(name, _)| {
            let path = Some(folder.join(name)).filter(|path| has(name) && path.is_file())?;
            let (text, mut builder) = (fs::read(path).ok()?, GitignoreBuilder::new(folder));
            for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
                // Git passes over a line that it cannot read, too.
                let _ = builder.add_line(None, line);
            }
            builder.build().ok()
        });
        self.levels.push(Level { folder: folder.into(), is_repository: has(".git"), rules });
    }

    pub fn verdict(&self, path: &Path, is_folder: bool) -> Match<()> {
        let levels: Vec<_> = self.levels.iter().rev().filter(|level| path.starts_with(&level.folder)).collect();
        let in_repository =
            levels.iter().position(|level| level.is_repository).filter(|_| !self.skips_git).map_or(0, |at| at + 1);
        for (at, (_, needs_git)) in FILES.into_iter().enumerate() {
            let levels = if needs_git { &levels[..in_repository] } else { &levels };
            let mut verdicts =
                levels.iter().filter_map(|level| Some(level.rules[at].as_ref()?.matched(path, is_folder)));
            if let Some(verdict) = verdicts.find(|verdict| !verdict.is_none()) {
                return verdict.map(|_| ());
            }
        }
        Match::None
    }
}
