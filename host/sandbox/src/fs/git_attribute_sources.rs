//! Reads git's attributes where git does: from the work tree, from the index where the work tree has none, and from `info/attributes`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use creel_core::path::GuestPath;
use creel_grants::git::{Drivers, Guarded, attributes_in};
use parking_lot::Mutex;

use super::error::Result;
use super::files::Files;
use super::git_blobs::{BlobSearch, repository_of};

/// By repository, a line for each driver that this process has seen in use. A stash or another branch can take that away for a while.
static DRIVERS_SEEN: Mutex<BTreeMap<PathBuf, BTreeSet<Vec<u8>>>> = Mutex::new(BTreeMap::new());

impl Files {
    /// The owner's drivers for the repositories in `git_folders`, and which of them those use.
    pub fn drivers_of(&self, git_folders: &[PathBuf]) -> Result<Drivers> {
        let configs = git_folders
            .iter()
            .flat_map(|folder| [repository_of(folder).join("config"), folder.join("config.worktree")]);
        let mut drivers = self.permit.owners_drivers(&configs.collect::<Vec<_>>());
        for git_folder in git_folders {
            if !drivers.has_unused() {
                break;
            }
            let repository = repository_of(git_folder);
            let seen_earlier = DRIVERS_SEEN.lock().get(repository).cloned().unwrap_or_default();
            for attributes in self.attributes_in_force(git_folder)?.iter().chain(&seen_earlier) {
                drivers.note_use_in(attributes);
            }
            for driver in drivers.used() {
                DRIVERS_SEEN.lock().entry(repository.into()).or_default().insert(format!("* {driver}").into());
            }
        }
        Ok(drivers)
    }

    /// A checkout removes a `.gitattributes` before it writes the new one, so those in the index count too. The files at the top come
    /// first, since they define the macros.
    fn attributes_in_force(&self, git_folder: &Path) -> Result<Vec<Vec<u8>>> {
        let repository = repository_of(git_folder);
        let work_trees =
            BTreeSet::from_iter([self.named_work_trees(repository)?, self.named_work_trees(git_folder)?].concat());
        let at_the_top = work_trees.into_iter().map(|tree| tree.join(".gitattributes"));
        let files = at_the_top.chain([repository.join("info/attributes")]).map(|file| self.judged_attributes(&file));
        let files = files.collect::<Result<Vec<_>>>()?;
        let tracked = [self.index_of(repository)?, self.index_of(git_folder)?].map(|index| attributes_in(&index));
        let asked = GuestPath::new(self.permit.mounts().guest_path(git_folder));
        Ok([
            files,
            self.attribute_blobs(repository, tracked.into_iter().flatten().map(|(_, id)| id).collect(), &asked)?,
        ]
        .concat())
    }

    /// The `.gitattributes` that the index has at `path`, which is empty if it has none. `None` if that cannot be told.
    pub(super) fn staged_attributes(
        &self,
        git_folder: &Path,
        path: &Path,
        asked: &GuestPath,
    ) -> Result<Option<Vec<u8>>> {
        let tracked = attributes_in(&self.index_of(git_folder)?).into_iter();
        let ids: BTreeSet<_> = tracked.filter(|(tracked, _)| tracked == path).map(|(_, id)| id).collect();
        let count = ids.len();
        let blobs = self.attribute_blobs(repository_of(git_folder), ids, asked)?;
        Ok((blobs.len() == count).then(|| blobs.join(&b'\n')))
    }

    /// Those of the blobs that can be found.
    fn attribute_blobs(&self, repository: &Path, ids: BTreeSet<Vec<u8>>, asked: &GuestPath) -> Result<Vec<Vec<u8>>> {
        let blobs = RefCell::new(Vec::new());
        let keep = |blob: &[u8]| {
            blobs.borrow_mut().push(blob.to_vec());
            Ok(())
        };
        let mut search = BlobSearch { files: self, missing: ids, kind: Guarded::Attributes, asked, judge: &keep };
        search.look_in_folder(self.view(repository), &repository.join("objects"))?;
        Ok(blobs.into_inner())
    }

    /// Empty unless every write to `host` is judged as attributes, or no program can write there. One could otherwise have planted it.
    pub(super) fn judged_attributes(&self, host: &Path) -> Result<Vec<u8>> {
        let is_judged =
            self.permit.guarded(host) == Some(Guarded::Attributes) || self.permit.mounts().holding(host).is_none();
        if is_judged { self.guarded_start(host, Guarded::Attributes) } else { Ok(Vec::new()) }
    }

    /// The work tree and git folder of each repository that `host` lies in, the nearest first.
    pub(super) fn repositories_around<'a>(&'a self, host: &'a Path) -> impl Iterator<Item = (&'a Path, PathBuf)> {
        host.ancestors().skip(1).filter_map(|work_tree| Some((work_tree, self.git_folder_of(work_tree)?)))
    }
}

/// The repository whose `info/attributes` this is. `None` for a `.gitattributes`.
pub(super) fn repository_of_info(attributes: &Path) -> Option<&Path> {
    let is_in_work_tree = attributes.file_name()?.as_encoded_bytes().starts_with(b".");
    attributes.parent()?.parent().filter(|_| !is_in_work_tree)
}
