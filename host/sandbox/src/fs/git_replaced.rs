//! Makes a program's git notice a file that was replaced by one of the same size and time.
//!
//! That git sees other owners and inode numbers than the index remembers, so it is set to compare only the size and the second of
//! modification. The files of one checkout share that second, so it would miss `mv next.cfg prod.cfg`. creel therefore compares the time of
//! change for it, and shows it an index without the times of the files that it must read. The index on the disk stays as it is.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use creel_grants::git::objects::blob_id;
use creel_grants::git::{Guarded, Remembered, forget_times, is_in_git_folder, remembered_files};
use parking_lot::Mutex;

use super::error::{Error, Result};
use super::file::File;
use super::files::Files;

/// Git itself reads a file that is past either limit.
const MAX_HASHED_FILE_BYTES: u64 = 16 << 20;
const MAX_HASHED_BYTES: u64 = 256 << 20;
const MAX_KEPT_IDS: usize = 200_000;

/// The ids of files' content, by their device, inode and time of change.
///
/// In a repository that was copied, every time of change is new. Without these, each `git status` would read every file.
#[derive(Default)]
pub struct BlobIds(Mutex<HashMap<[u64; 4], Vec<u8>>>);

impl Files {
    /// What a program must read in place of the content of `file`, if that is an index which would mislead its git. The size is the same.
    pub fn corrected_index(&self, file: &File, ids: &BlobIds) -> Result<Option<Vec<u8>>> {
        if !file.path.as_path().ends_with("index") {
            return Ok(None);
        }
        let (host, size) = (file.status.lock().host.clone(), file.handle().metadata()?.len());
        if !is_in_git_folder(&host) || size > Guarded::Index.judged_bytes() as u64 {
            return Ok(None);
        }
        let mut index = vec![0; size as usize];
        file.handle().read_exact_at(&mut index, 0)?;
        let (tracked, mut replaced, mut bytes_left) = (remembered_files(&index), Vec::new(), MAX_HASHED_BYTES);
        for work_tree in self.work_trees_for_programs(host.parent().unwrap_or(&host))? {
            for (host, remembered, found) in self.changed_unnoticed(&work_tree, &tracked)? {
                if !self.has_id(&host, &found, remembered.id_in(&index), ids, &mut bytes_left) {
                    replaced.push(remembered);
                }
            }
        }
        forget_times(&mut index, &replaced);
        Ok((!replaced.is_empty()).then_some(index))
    }

    /// The work trees of `git_folder` that lie in a mount. One that a program has linked is named there by its path in the sandbox.
    fn work_trees_for_programs(&self, git_folder: &Path) -> Result<Vec<PathBuf>> {
        let mut trees = self.named_work_trees(git_folder)?;
        let link = self.guarded_start(&git_folder.join("gitdir"), Guarded::WorkTreeLink)?;
        if !link.is_empty() {
            trees.extend(self.targets_of_pointer(git_folder, &link).iter().filter_map(|to| Some(to.parent()?.into())));
        }
        trees.sort();
        trees.dedup();
        trees.retain(|tree| self.permit.mounts().holding(tree).is_some());
        Ok(trees)
    }

    /// The readable files of which only the time of change shows that something has happened. A hidden one must seem unchanged.
    fn changed_unnoticed(
        &self,
        work_tree: &Path,
        tracked: &[(PathBuf, Remembered)],
    ) -> Result<Vec<(PathBuf, Remembered, Metadata)>> {
        let mut changed = Vec::new();
        for neighbours in tracked.chunk_by(|(one, _), (other, _)| one.parent() == other.parent()) {
            if self.control.must_stop() {
                return Err(Error::Stopped);
            }
            let is_plain = |way: &&Path| way.components().all(|part| matches!(part, Component::Normal(_)));
            let Some(way) = neighbours[0].0.parent().filter(is_plain) else { continue };
            let place: PathBuf = work_tree.iter().chain(way).collect();
            let Ok(Some(folder)) = self.view(&place).folder(&place) else { continue };
            for (path, remembered) in neighbours {
                if let Some(name) = path.file_name()
                    && let Ok(Some(found)) = folder.stat(name)
                    && differs_only_in_time_of_change(remembered, &found)
                    && self.permit.may_read(&place.join(name))
                {
                    changed.push((place.join(name), *remembered, found));
                }
            }
        }
        Ok(changed)
    }

    /// Whether the file's content has the blob id `id`. False if it cannot be read within the limits.
    fn has_id(&self, host: &Path, found: &Metadata, id: &[u8], ids: &BlobIds, bytes_left: &mut u64) -> bool {
        let version = [found.dev(), found.ino(), found.ctime() as u64, found.ctime_nsec() as u64];
        if let Some(known) = ids.0.lock().get(&version) {
            return known == id;
        }
        if !found.is_file() || found.len() > MAX_HASHED_FILE_BYTES.min(*bytes_left) {
            return false;
        }
        *bytes_left -= found.len();
        let Ok(content) = self.view(host).version(host).and_then(|file| file.start(found.len())) else { return false };
        let (found_id, mut ids) = (blob_id(id.len(), &content), ids.0.lock());
        if ids.len() >= MAX_KEPT_IDS {
            ids.clear();
        }
        ids.entry(version).or_insert(found_id) == id
    }
}

/// An index holds the low 32 bits of each number. A submodule's times mean nothing to git.
fn differs_only_in_time_of_change(remembered: &Remembered, found: &Metadata) -> bool {
    let Remembered { size, modified, changed, .. } = *remembered;
    !found.is_dir()
        && (size, modified.as_secs() as u32) == (found.len() as u32, found.mtime() as u32)
        && (changed.as_secs() as u32, changed.subsec_nanos()) != (found.ctime() as u32, found.ctime_nsec() as u32)
}
