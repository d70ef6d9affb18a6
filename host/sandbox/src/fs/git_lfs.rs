//! Finds and judges the objects that a tree or an index names `.lfsconfig`.
//!
//! Such an object must be there before it is named. Otherwise the owner could store it later, unjudged, by adding a program's file.

use std::path::Path;

use creel_core::path::GuestPath;
use creel_grants::git::objects::{Bytes, LfsConfigs, PackReader, read_loose_blob};
use creel_grants::git::{Guarded, check_lfs_config, lfs_configs_gained};

use super::error::Result;
use super::files::Files;
use super::git_objects::{Planned, Reading};
use crate::layers::Kind;

const NOT_FOUND: &str = "it names a .lfsconfig that is not among the repository's own objects, or is too large to judge. \
    Clone with --no-local and without --filter, or in $HOME";

impl Files {
    /// Judges changing the index at `host` from `old` to `new`.
    pub(super) fn check_lfs_configs_in_index(&self, host: &Path, [old, new]: [&[u8]; 2], asked: &GuestPath) -> Result {
        let mut folders = host.ancestors().skip(1);
        let is_of_work_tree = host.ancestors().nth(2).is_some_and(|above| above.ends_with("worktrees"));
        let repository = folders.nth(if is_of_work_tree { 2 } else { 0 }).unwrap_or(host);
        self.check_lfs_configs(lfs_configs_gained(old, new), &repository.join("objects"), None, asked)
    }

    /// Looks for `ids` in `new_pack`, which is a pack and its index, and in the folder `objects`.
    pub(super) fn check_lfs_configs(
        &self,
        mut ids: LfsConfigs,
        objects: &Path,
        new_pack: Option<[&Planned; 2]>,
        asked: &GuestPath,
    ) -> Result {
        if ids.is_empty() {
            return Ok(());
        }
        new_pack.map_or(Ok(()), |files| self.take_packed(&mut ids, files, asked))?;
        self.take_loose(&mut ids, objects, asked)?;
        let packs = objects.join("pack");
        let view = self.view(&packs);
        let names = if view.version(&packs)?.kind() == Kind::Folder { view.names_in(&packs)? } else { Vec::new() };
        for index in names.iter().map(|name| packs.join(name)).filter(|file| file.extension() == Some("idx".as_ref())) {
            self.take_packed(&mut ids, [&self.beside(&index, "pack")?, &self.stored_at(&index)?], asked)?;
        }
        if ids.is_empty() { Ok(()) } else { Err(self.forbid(format_args!("write {asked}"), NOT_FOUND)) }
    }

    fn take_loose(&self, ids: &mut LfsConfigs, objects: &Path, asked: &GuestPath) -> Result {
        self.take_each_found(ids, asked, |id| {
            let name: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
            let Some((folder, rest)) = name.split_at_checked(2) else { return Ok(None) };
            let file = self.stored_at(&objects.join(folder).join(rest))?;
            let file = Reading(&file, &self.control);
            if file.size() == 0 {
                Ok(None)
            } else {
                self.refuse_if_invalid(read_loose_blob(&file, id, most_bytes()), asked)
            }
        })
    }

    fn take_packed(&self, ids: &mut LfsConfigs, files: [&Planned; 2], asked: &GuestPath) -> Result {
        let Some(id_size) = ids.first().map(Vec::len) else { return Ok(()) };
        let [pack, index] = files.map(|file| Reading(file, &self.control));
        let Some(reader) = self.refuse_if_invalid(PackReader::new(&pack, &index, id_size), asked)? else {
            return Ok(());
        };
        self.take_each_found(ids, asked, |id| self.refuse_if_invalid(reader.blob(id, most_bytes()), asked))
    }

    /// Judges each of `ids` that `find` has, and takes it out of them.
    fn take_each_found(
        &self,
        ids: &mut LfsConfigs,
        asked: &GuestPath,
        find: impl Fn(&[u8]) -> Result<Option<Vec<u8>>>,
    ) -> Result {
        for id in ids.clone() {
            if let Some(content) = find(&id)? {
                check_lfs_config(&content).map_err(|reason| self.forbid(format_args!("write {asked}"), &reason))?;
                ids.remove(&id);
            }
        }
        Ok(())
    }
}

fn most_bytes() -> u64 {
    Guarded::LfsConfig.judged_bytes() as u64
}
