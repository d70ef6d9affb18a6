//! The files below a folder, in order of their names, without those that git would ignore.

use std::fs::{self, FileType};
use std::path::{Path, PathBuf};

use creel_sdk::Result;
use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::about;

/// Each with the entry of a folder that it lies in. A later one outweighs an earlier one.
const IGNORE_FILES: [(&str, &str); 3] =
    [(".git", ".git/info/exclude"), (".gitignore", ".gitignore"), (".ignore", ".ignore")];
const NAMED_IN_NOTE: usize = 3;

pub struct Walk {
    root: PathBuf,
    /// `root` from `/`. Rules are matched against whole paths.
    absolute_root: PathBuf,
    options: Options,
    /// The folders that it is in, from the root down.
    folders: Vec<Folder>,
    /// Those of the folders above the root, from the top down.
    outer_rules: Vec<Gitignore>,
    ignored: Vec<String>,
    pub failures: Vec<String>,
}

pub struct Options {
    pub glob: Option<Glob>,
    pub max_depth: Option<usize>,
    pub include_ignored: bool,
}

struct Folder {
    /// From the root.
    path: PathBuf,
    rest: std::vec::IntoIter<(String, FileType)>,
    rules: Option<Gitignore>,
}

/// Without a `/` it matches a name at any depth, and with one a path. With a `!` in front it matches all others.
pub struct Glob {
    matcher: GlobMatcher,
    is_negated: bool,
}

impl Glob {
    pub fn new(glob: Option<String>) -> Result<Option<Self>> {
        let Some(glob) = glob.filter(|glob| !glob.is_empty()) else { return Ok(None) };
        let pattern = glob.strip_prefix('!').unwrap_or(&glob);
        let whole =
            if pattern.contains('/') { pattern.trim_start_matches("./").into() } else { format!("**/{pattern}") };
        let matcher = GlobBuilder::new(&whole).literal_separator(true).build()?.compile_matcher();
        Ok(Some(Self { matcher, is_negated: pattern.len() < glob.len() }))
    }
}

impl Walk {
    pub fn new(root: &Path, options: Options) -> Result<Self> {
        let mut walk = Self {
            root: root.into(),
            absolute_root: absolute(root)?,
            options,
            folders: Vec::new(),
            outer_rules: Vec::new(),
            ignored: Vec::new(),
            failures: Vec::new(),
        };
        walk.enter(PathBuf::new()).map_err(about(root))?;
        if !walk.options.include_ignored {
            walk.read_outer_rules();
        }
        Ok(walk)
    }

    /// Goes up as far as the top of the repository, or of the mount.
    fn read_outer_rules(&mut self) {
        let mut folder = self.absolute_root.clone();
        while !folder.join(".git").exists() && folder.pop() && folder.parent().is_some() && folder.exists() {
            let rules = self.rules(&folder, |_| true);
            self.outer_rules.splice(..0, rules);
        }
    }

    fn enter(&mut self, path: PathBuf) -> std::io::Result<()> {
        let entries = entries(&self.root.join(&path))?;
        let has = |wanted: &str| entries.binary_search_by(|(name, _)| name.as_str().cmp(wanted)).is_ok();
        let rules = if self.options.include_ignored { None } else { self.rules(&self.absolute_root.join(&path), has) };
        self.folders.push(Folder { path, rest: entries.into_iter(), rules });
        Ok(())
    }

    /// The rules of the ignore files in `folder`. `may_have` spares a look for those that are not there.
    fn rules(&mut self, folder: &Path, may_have: impl Fn(&str) -> bool) -> Option<Gitignore> {
        let files = IGNORE_FILES.iter().filter(|(entry, _)| may_have(entry)).map(|(_, file)| folder.join(file));
        let mut builder = None;
        for file in files.filter(|file| file.is_file()) {
            let bytes = fs::read(&file).map_err(|error| self.failures.push(about(&file)(error))).unwrap_or_default();
            let builder = builder.get_or_insert_with(|| GitignoreBuilder::new(folder));
            for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
                // As in git, a line that is no pattern matches nothing.
                let _ = builder.add_line(None, line);
            }
        }
        builder?.build().map_err(|error| self.failures.push(format!("{}: {error}", folder.display()))).ok()
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        if self.options.include_ignored {
            return false;
        }
        let inner_first = self.folders.iter().rev().filter_map(|folder| folder.rules.as_ref());
        let mut verdicts = inner_first
            .chain(self.outer_rules.iter().rev())
            .map(|rules| rules.matched(self.absolute_root.join(path), is_folder));
        path.ends_with(".git") || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// Whether the glob and the depth admit an entry of the current folder.
    fn is_wanted(&self, path: &Path, is_folder: bool) -> bool {
        if is_folder && self.options.max_depth.is_some_and(|most| self.folders.len() >= most) {
            return false;
        }
        // Only a negated glob can rule a whole folder out.
        let Some(glob) = self.options.glob.as_ref().filter(|glob| !is_folder || glob.is_negated) else { return true };
        // It is tried from the root, and against the path as a result shows it.
        (glob.matcher.is_match(path) || glob.matcher.is_match(shown(&self.root.join(path)))) != glob.is_negated
    }

    /// The next file or link. Its path starts with the root.
    pub fn next_entry(&mut self) -> Option<(PathBuf, FileType)> {
        loop {
            let folder = self.folders.last_mut()?;
            let Some((name, kind)) = folder.rest.next() else {
                self.folders.pop();
                continue;
            };
            let path = folder.path.join(name);
            if !self.is_wanted(&path, kind.is_dir()) {
                continue;
            }
            let whole = self.root.join(&path);
            if self.is_ignored(&path, kind.is_dir()) {
                self.ignored.push(format!(
                    "{:.80}{}",
                    shown(&whole).to_string_lossy(),
                    if kind.is_dir() { "/" } else { "" }
                ));
            } else if !kind.is_dir() {
                return Some((whole, kind));
            } else if let Err(error) = self.enter(path) {
                self.failures.push(about(&whole)(error));
            }
        }
    }

    /// How many files and folders it has passed over.
    pub fn ignored_count(&self) -> usize {
        self.ignored.len()
    }

    /// A line that says what it has passed over, if anything.
    pub fn note_on_ignored(&self) -> String {
        if self.ignored.is_empty() {
            return String::new();
        }
        let (named, others) = self.ignored.split_at(NAMED_IN_NOTE.min(self.ignored.len()));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        format!("[Ignored: {}{more}. Use includeIgnored=true for those.]\n", named.join(", "))
    }
}

/// A path without its `./`.
pub fn shown(path: &Path) -> &Path {
    path.strip_prefix(".").unwrap_or(path)
}

/// A folder's entries, by name.
pub fn entries(folder: &Path) -> std::io::Result<Vec<(String, FileType)>> {
    let named = |entry: fs::DirEntry| Ok((entry.file_name().to_string_lossy().into_owned(), entry.file_type()?));
    let mut entries = fs::read_dir(folder)?.map(|entry| named(entry?)).collect::<std::io::Result<Vec<_>>>()?;
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// The path from `/`, with each `..` taken back.
fn absolute(path: &Path) -> std::io::Result<PathBuf> {
    let mut absolute = PathBuf::new();
    for name in &std::env::current_dir()?.join(path) {
        if name == ".." {
            absolute.pop();
        } else {
            absolute.push(name);
        }
    }
    Ok(absolute)
}
