//! Finds and judges the objects that a tree or an index names `.lfsconfig`.
//!
//! Such an object must be there before it is named. Otherwise the owner could store it later, unjudged, by adding a program's file.

use std::path::Path;

use creel_core::path::GuestPath;
use creel_grants::git::objects::{Bytes, LfsConfigIds, PackReader, read_loose_blob};
use creel_grants::git::{Guarded, check_lfs_config, common_folder_of, lfs_config_in_force, lfs_configs_gained};

use super::error::Result;
use super::files::Files;
use super::git_bytes::{FileContent, with_other_extension};
use crate::layers::{Kind, View};

const NOT_FOUND: &str = "it names a .lfsconfig that is not among the repository's own objects, or is too large to judge. \
    Clone with --no-local and without --filter, or in $HOME";

impl Files {
    /// Judges changing the index at `host` from `old` to `new`.
    pub(super) fn check_lfs_configs_in_index(
        &self,
        view: View<'_>,
        host: &Path,
        [old, new]: [&[u8]; 2],
        asked: &GuestPath,
    ) -> Result {
        let folder = host.parent().unwrap_or(host);
        let repository = common_folder_of(folder).unwrap_or(folder);
        self.check_lfs_configs(view, lfs_configs_gained(old, new), &repository.join("objects"), None, asked)
    }

    /// Judges the blobs with the `unjudged` ids, which must be in `new_pack` (a pack and its index) or in the folder `objects`.
    pub(super) fn check_lfs_configs(
        &self,
        view: View<'_>,
        mut unjudged: LfsConfigIds,
        objects: &Path,
        new_pack: Option<[&FileContent; 2]>,
        asked: &GuestPath,
    ) -> Result {
        if unjudged.is_empty() {
            return Ok(());
        }
        // The one that the index has at the top is in force already, so naming it again changes nothing.
        let index = self.guarded_start(&objects.with_file_name("index"), Guarded::Index)?;
        unjudged = &unjudged - &lfs_config_in_force(&index);
        if let Some(files) = new_pack {
            self.check_packed_lfs_configs(&mut unjudged, files, asked)?;
        }
        self.check_loose_lfs_configs(view, &mut unjudged, objects, asked)?;
        let packs = objects.join("pack");
        let names = if view.version(&packs)?.kind() == Kind::Folder { view.names_in(&packs)? } else { Vec::new() };
        for index in names.iter().map(|name| packs.join(name)).filter(|file| file.extension() == Some("idx".as_ref())) {
            self.check_packed_lfs_configs(
                &mut unjudged,
                [&FileContent::at(view, &with_other_extension(&index, "pack"))?, &FileContent::at(view, &index)?],
                asked,
            )?;
        }
        if unjudged.is_empty() { Ok(()) } else { Err(self.forbid(format_args!("write {asked}"), NOT_FOUND)) }
    }

    fn check_loose_lfs_configs(
        &self,
        view: View<'_>,
        unjudged: &mut LfsConfigIds,
        objects: &Path,
        asked: &GuestPath,
    ) -> Result {
        self.check_found_lfs_configs(unjudged, asked, |id| {
            let name: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
            let Some((folder, rest)) = name.split_at_checked(2) else { return Ok(None) };
            let file = FileContent::at(view, &objects.join(folder).join(rest))?;
            let file = self.reader_of(&file);
            if file.size() == 0 {
                Ok(None)
            } else {
                self.refuse_if_invalid(read_loose_blob(&file, id, most_bytes()), asked)
            }
        })
    }

    fn check_packed_lfs_configs(
        &self,
        unjudged: &mut LfsConfigIds,
        files: [&FileContent; 2],
        asked: &GuestPath,
    ) -> Result {
        let Some(id_size) = unjudged.first().map(Vec::len) else { return Ok(()) };
        let [pack, index] = files.map(|file| self.reader_of(file));
        let Some(reader) = self.refuse_if_invalid(PackReader::new(&pack, &index, id_size), asked)? else {
            return Ok(());
        };
        self.check_found_lfs_configs(unjudged, asked, |id| self.refuse_if_invalid(reader.blob(id, most_bytes()), asked))
    }

    /// Judges each of `unjudged` that `find` has, and takes it out of them.
    fn check_found_lfs_configs(
        &self,
        unjudged: &mut LfsConfigIds,
        asked: &GuestPath,
        find: impl Fn(&[u8]) -> Result<Option<Vec<u8>>>,
    ) -> Result {
        for id in unjudged.clone() {
            if let Some(content) = find(&id)? {
                check_lfs_config(&content).map_err(|reason| self.forbid(format_args!("write {asked}"), &reason))?;
                unjudged.remove(&id);
            }
        }
        Ok(())
    }
}

fn most_bytes() -> u64 {
    Guarded::LfsConfig.judged_bytes() as u64
}
