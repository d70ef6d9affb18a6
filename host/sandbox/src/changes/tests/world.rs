//! A home, and two folders that start out alike: `real` and `copy`.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::MetadataExt;
use creel_core::config::Config;
use creel_core::path::GuestPath;
use creel_core::{AgentId, Home};
use creel_grants::{Authority, Chain};

use super::super::error::Result;
use super::super::{Changes, History, Merge};
use super::operations::{NAMES, content};
use crate::fs::{DISK, Files};
use crate::{Author, Footprint, Keeper};

#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    Folder(u32),
    /// Its bytes are escaped, so that a failure can be read.
    File(u32, String),
    Link(PathBuf),
}

pub type Tree = BTreeMap<PathBuf, Entry>;

pub struct World {
    root: PathBuf,
    pub home: Home,
    config: Arc<Config>,
    /// How much content a request keeps for undo.
    pub max_kept_bytes: u64,
    _scratch: tempfile::TempDir,
}

impl World {
    pub fn planted(random: &mut fastrand::Rng) -> Self {
        let (world, seed) = (Self::empty(), random.u64(..));
        for side in ["real", "copy"] {
            plant(&world.path(side), 3, &mut fastrand::Rng::with_seed(seed));
        }
        world
    }

    /// Its `real` holds these files, and it has no `copy`.
    pub fn holding(files: &[(&str, &str)]) -> Self {
        let world = Self::empty();
        std::fs::create_dir(world.path("real")).unwrap();
        for (path, text) in files {
            std::fs::create_dir_all(world.real(path).parent().unwrap()).unwrap();
            std::fs::write(world.real(path), text).unwrap();
        }
        world
    }

    fn empty() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let home = Home::new(root.join("home"), root.join("home"));
        let config = Arc::new(Config::parse(home.clone(), &home.config(), "{}").unwrap());
        Self { root, home, config, max_kept_bytes: u64::MAX, _scratch: scratch }
    }

    pub fn real(&self, path: &str) -> PathBuf {
        self.root.join("real").join(path)
    }

    pub fn read(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.real(path)).ok()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn tree(&self, side: &str) -> Tree {
        on_disk(&self.path(side))
    }

    pub fn drafts(&self, count: usize) -> Vec<PathBuf> {
        (0..count).map(|number| self.home.draft(&number.to_string())).collect()
    }

    /// One request's view of `side`, through so many drafts.
    pub fn files(&self, side: &str, drafts: usize, as_program: bool) -> Files {
        let chain = self.chain(side, drafts);
        let permit = Authority::resolve(&self.config, &chain, DISK).unwrap().file_tools_permit();
        let permit = if as_program { permit.for_merging() } else { permit };
        Files::new(Arc::new(permit), Arc::new(|_| Ok(None)), Footprint::default()).by(Some(Arc::new(self.author(side))))
    }

    /// Runs `work` as one request in `real`, and keeps what it left, so that undo can merge around a later edit.
    pub fn whole_request(&self, work: impl FnOnce(&Files)) {
        let keeper = Arc::new(Keeper::alone(self.home.history("real")));
        let author = Author::new(self.chain("real", 0), Some((keeper.clone(), self.max_kept_bytes)));
        work(&self.files("real", 0, true).by(Some(Arc::new(author))));
        keeper.seal(self.max_kept_bytes);
    }

    /// Merges the topmost of so many drafts.
    pub fn merge(&self, drafts: usize, only: &[PathBuf]) -> Result<Changes> {
        let (source, judges, author) =
            (self.drafts(drafts), [self.files("real", drafts - 1, true)], self.author("real"));
        Merge { source: &source, destination: &source[..drafts - 1], only, judges: &judges, author: Some(&author) }
            .run(&self.home)
    }

    pub fn undo(&self, side: &str, requests: usize) -> Result<(usize, Changes)> {
        History::undo(|| self.history(side), &self.home, requests, &[], |_| Ok(Vec::new()))
    }

    /// Undoes the last request in `real`.
    pub fn undo_except(&self, paths: &[&str]) -> Result<(usize, Changes)> {
        let except: Vec<PathBuf> = paths.iter().map(|path| self.real(path)).collect();
        History::undo(|| self.history("real"), &self.home, 1, &except, |_| Ok(Vec::new()))
    }

    pub fn history(&self, side: &str) -> std::io::Result<History> {
        History::of(&[self.home.history(side)], self.config.undo.keep())
    }

    fn chain(&self, side: &str, drafts: usize) -> Chain {
        Chain {
            drafts: self.drafts(drafts),
            ..Chain::root(AgentId::main(), Some(self.path(side)), self.home.scratch("tmp"))
        }
    }

    fn author(&self, side: &str) -> Author {
        Author::new(self.chain(side, 0), Some((Arc::new(Keeper::alone(self.home.history(side))), self.max_kept_bytes)))
    }
}

fn plant(folder: &Path, levels: u32, random: &mut fastrand::Rng) {
    std::fs::create_dir(folder).unwrap();
    for path in NAMES.map(|name| folder.join(name)) {
        match random.u8(..8) {
            0..=2 if levels > 1 => plant(&path, levels - 1, random),
            3 => std::os::unix::fs::symlink(random.choice(NAMES).unwrap(), path).unwrap(),
            4 => {}
            _ => {
                std::fs::write(&path, content(random)).unwrap();
                let mode = random.choice([0o600, 0o644, 0o755]).unwrap();
                std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
            }
        }
    }
}

pub fn on_disk(root: &Path) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let found = path.symlink_metadata().unwrap();
            let mode = found.permissions().mode() & 0o7777;
            let entry = if found.is_symlink() {
                Entry::Link(path.read_link().unwrap())
            } else if found.is_dir() {
                pending.push(path.clone());
                Entry::Folder(mode)
            } else {
                Entry::File(mode, std::fs::read(&path).unwrap().escape_ascii().to_string())
            };
            tree.insert(path.strip_prefix(root).unwrap().into(), entry);
        }
    }
    tree
}

/// The workspace, as a caller finds it.
pub fn through(files: &Files) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        for listed in files.list(&GuestPath::new(&folder)).unwrap() {
            let inside = folder.join(listed.unwrap().name);
            let path = GuestPath::new(&inside);
            let found = files.stat(&path, false).unwrap().unwrap();
            let entry = if found.is_symlink() {
                Entry::Link(files.link_target(&path).unwrap())
            } else if found.is_dir() {
                pending.push(inside.clone());
                Entry::Folder(found.mode() & 0o7777)
            } else {
                Entry::File(found.mode() & 0o7777, files.read(&path, u64::MAX).unwrap().escape_ascii().to_string())
            };
            assert_eq!(tree.insert(inside, entry), None, "{path} is listed twice");
        }
    }
    tree
}
