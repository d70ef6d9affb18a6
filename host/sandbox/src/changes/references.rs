//! Keeps a merge or an undo from breaking a repository in which somebody else has worked meanwhile, or is working now.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use creel_grants::git::objects::{check_index_size, index_lists};
use creel_grants::git::{Guarded, is_in_git_folder};

use super::change::ByPath;
use super::error::{Conflict, Error, Result};
use super::packed_references::listed_names;
use crate::layers::{Kind, Version, View};

const IS_LOCKED: &str =
    "git holds a lock on it; try again when git has finished, or remove its .lock if no git is running";
const IS_PRUNED: &str = "it would name a commit that the repository lacks, as after `git gc` has pruned one";
const IS_CHECKED_OUT: &str = "somebody else has checked this branch out, and it would be removed";

/// `lockable` names the files, other than references, that are a conflict while git has them locked.
pub(super) fn check_leaves_repositories_whole(edits: &ByPath, destination: View<'_>, lockable: &[&str]) -> Result {
    let mut files = FilesAfterEdits { edits, destination, pack_indexes: HashMap::new() };
    let mut conflicts = Vec::new();
    for host in edits.keys().filter(|host| is_in_git_folder(host)) {
        conflicts.extend(files.objection_to(host, lockable)?.map(|reason| Conflict { host: host.clone(), reason }));
    }
    if conflicts.is_empty() { Ok(()) } else { Err(Error::Conflicts(conflicts)) }
}

/// The files as they will be once the edits are made.
struct FilesAfterEdits<'a> {
    edits: &'a ByPath,
    destination: View<'a>,
    /// By the folder of objects. `None` where they cannot all be read.
    pack_indexes: HashMap<PathBuf, Option<Vec<Vec<u8>>>>,
}

impl FilesAfterEdits<'_> {
    fn objection_to(&mut self, host: &Path, lockable: &[&str]) -> io::Result<Option<&'static str>> {
        let repository = self.repository_of_reference(host)?;
        let is_lockable = repository.is_some() || lockable.iter().any(|name| host.ends_with(name));
        let lock = host.with_added_extension("lock");
        if is_lockable && !self.edits.contains_key(&lock) && self.destination.stat(&lock)?.is_some() {
            return Ok(Some(IS_LOCKED));
        }
        let Some(repository) = repository else { return Ok(None) };
        if self.version(host)?.kind() == Kind::Missing {
            return Ok(self.is_checked_out_by_another(repository, host)?.then_some(IS_CHECKED_OUT));
        }
        let Some(id) = id_in(&self.start_of(host, Guarded::Reference)?) else { return Ok(None) };
        Ok((!self.may_have_object(&repository.join("objects"), &id)?).then_some(IS_PRUNED))
    }

    fn repository_of_reference<'p>(&self, host: &'p Path) -> io::Result<Option<&'p Path>> {
        for repository in host.ancestors().skip(1).filter(|folder| folder.ends_with("refs")).filter_map(Path::parent) {
            if self.version(&repository.join("objects"))?.kind() == Kind::Folder {
                return Ok(Some(repository));
            }
        }
        Ok(None)
    }

    /// Whether a work tree of somebody else's is on `branch`, and no packed copy of that remains. The author's own work trees have their
    /// `HEAD` or its log among the edits.
    fn is_checked_out_by_another(&self, repository: &Path, branch: &Path) -> io::Result<bool> {
        let name = branch.strip_prefix(repository).unwrap_or(branch).as_os_str().as_encoded_bytes();
        let work_trees = repository.join("worktrees");
        let linked = self.destination.names_in(&work_trees)?.into_iter().map(|name| work_trees.join(name));
        for folder in linked.chain([repository.into()]) {
            let [head, log] = ["HEAD", "logs/HEAD"].map(|name| folder.join(name));
            let is_anothers = !self.edits.contains_key(&head)
                && !self.edits.contains_key(&log)
                && self.destination.stat(&log)?.is_some();
            if is_anothers && self.start_of(&head, Guarded::Head)?.trim_ascii_end() == [b"ref: ", name].concat() {
                let packed = self.start_of(&repository.join("packed-refs"), Guarded::PackedReferences)?;
                return Ok(listed_names(&packed).all(|listed| listed != name));
            }
        }
        Ok(false)
    }

    /// True also where that cannot be told.
    fn may_have_object(&mut self, objects: &Path, id: &[u8]) -> io::Result<bool> {
        let loose: PathBuf = [&id[..1], &id[1..]].map(hex::encode).iter().collect();
        for file in [loose, "info/alternates".into()] {
            if self.version(&objects.join(file))?.kind() == Kind::File {
                return Ok(true);
            }
        }
        if !self.pack_indexes.contains_key(objects) {
            self.pack_indexes.insert(objects.into(), self.read_pack_indexes(&objects.join("pack"))?);
        }
        Ok(self.pack_indexes[objects]
            .as_ref()
            .is_none_or(|all| all.iter().any(|index| index_lists(index, id) != Some(false))))
    }

    fn read_pack_indexes(&self, packs: &Path) -> io::Result<Option<Vec<Vec<u8>>>> {
        let mut indexes = Vec::new();
        for name in self.names_in(packs)?.iter().filter(|name| name.as_encoded_bytes().ends_with(b".idx")) {
            indexes.push(self.version(&packs.join(name))?);
        }
        let has_link = indexes.iter().chain([&self.version(packs)?]).any(|entry| entry.kind() == Kind::Link);
        if has_link || check_index_size(indexes.iter().map(Version::size).sum()).is_err() {
            return Ok(None);
        }
        indexes.iter().filter(|index| index.kind() == Kind::File).map(|index| index.bytes().map(Some)).collect()
    }

    fn version(&self, host: &Path) -> io::Result<Version> {
        self.edits.get(host).map_or_else(|| self.destination.version(host), |edit| Ok(edit.after.clone()))
    }

    fn start_of(&self, host: &Path, kind: Guarded) -> io::Result<Vec<u8>> {
        let file = self.version(host)?;
        if file.kind() == Kind::File { file.start(kind.judged_bytes() as u64) } else { Ok(Vec::new()) }
    }

    /// The names in `folder` before or after the edits.
    fn names_in(&self, folder: &Path) -> io::Result<BTreeSet<OsString>> {
        let edited =
            self.edits.range(folder.to_owned()..).map(|(host, _)| host).take_while(|host| host.starts_with(folder));
        Ok(edited
            .filter_map(|host| host.file_name().map(Into::into))
            .chain(self.destination.names_in(folder)?)
            .collect())
    }
}

fn id_in(reference: &[u8]) -> Option<Vec<u8>> {
    hex::decode(reference.trim_ascii_end()).ok().filter(|id| matches!(id.len(), 20 | 32))
}
