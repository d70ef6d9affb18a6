//! Finds and judges the objects that a tree or an index names `.lfsconfig`.
//!
//! Such an object must be there before it is named. Otherwise the owner could store it later, unjudged, by adding a program's file.

use std::path::Path;

use creel_core::path::GuestPath;
use creel_grants::git::objects::LfsConfigIds;
use creel_grants::git::{Guarded, check_lfs_config, lfs_config_in_force, lfs_configs_gained};

use super::error::Result;
use super::files::Files;
use super::git_blobs::{BlobSearch, repository_of};
use super::git_bytes::FileContent;
use crate::layers::View;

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
        let repository = repository_of(host.parent().unwrap_or(host));
        self.check_lfs_configs(view, lfs_configs_gained(old, new), &repository.join("objects"), None, asked)
    }

    /// Judges the blobs with the `unjudged` ids, which must be in `new_pack` (a pack and its index) or in the folder `objects`.
    pub(super) fn check_lfs_configs(
        &self,
        view: View<'_>,
        unjudged: LfsConfigIds,
        objects: &Path,
        new_pack: Option<[&FileContent; 2]>,
        asked: &GuestPath,
    ) -> Result {
        if unjudged.is_empty() {
            return Ok(());
        }
        // The one that the index has at the top is in force already, so naming it again changes nothing.
        let index = self.guarded_start(&objects.with_file_name("index"), Guarded::Index)?;
        let missing = &unjudged - &lfs_config_in_force(&index);
        let forbid = |reason: &str| self.forbid(format_args!("write {asked}"), reason);
        let judge = |content: &[u8]| check_lfs_config(content).map_err(|reason| forbid(&reason));
        let mut search = BlobSearch { files: self, missing, kind: Guarded::LfsConfig, asked, judge: &judge };
        if let Some(files) = new_pack {
            search.look_in_pack(files)?;
        }
        search.look_in_folder(view, objects)?;
        if search.missing.is_empty() { Ok(()) } else { Err(forbid(NOT_FOUND)) }
    }
}
