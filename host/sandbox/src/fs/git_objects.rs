//! The verdict on a change to an object or a pack.

use std::path::Path;

use creel_core::path::{GuestPath, fold};
use creel_grants::git::Guarded;
use creel_grants::git::objects::{check_are_a_pair, check_checksum, check_loose_object, check_pack};

use super::error::{Error, Result};
use super::files::Files;
use super::git_bytes::{FileContent, with_other_extension};
use crate::layers::{Kind, View};

/// The names of its packs come early in a `multi-pack-index`, and there is room here for those of 20,000.
const PACK_NAMES_WITHIN_BYTES: u64 = 1 << 20;

impl Files {
    /// Judges giving `new` to the loose object, the pack, the pack's index or the cache at `host`. The caller has locked its folder.
    pub(super) fn check_objects(
        &self,
        view: View<'_>,
        kind: Guarded,
        host: &Path,
        new: &FileContent,
        asked: &GuestPath,
    ) -> Result {
        if new.size == 0 {
            return Ok(());
        }
        if kind == Guarded::Cache {
            return Err(self.refuse_cache(asked));
        }
        let reading = |file| self.reader_of(file);
        let objects = host.ancestors().nth(2).unwrap_or(host);
        if kind == Guarded::LooseObject {
            let lfs_configs = check_loose_object(&reading(new), &id_of_loose_object(host));
            return self.check_lfs_configs(view, self.refuse_if_invalid(lfs_configs, asked)?, objects, None, asked);
        }
        let is_index = kind == Guarded::PackIndex;
        if !is_index && self.is_in_a_pack_list(host)? {
            let reason = "a multi-pack-index says where to read in a pack of that name; remove that first";
            return Err(self.forbid(format_args!("write {asked}"), reason));
        }
        if !is_index {
            self.refuse_if_invalid(check_checksum(&reading(new)), asked)?;
        }
        let other = self.paired_pack_file(host, if is_index { "pack" } else { "idx" })?;
        let [pack, index] = if is_index { [&other, new] } else { [new, &other] };
        let lfs_configs = self.refuse_if_invalid(check_pack(&reading(pack), &reading(index)), asked)?;
        self.check_lfs_configs(view, lfs_configs, objects, Some([pack, index]), asked)
    }

    pub(super) fn refuse_cache(&self, asked: &GuestPath) -> Error {
        let reason = "git would believe this cache, and creel cannot judge it; leave it out, since git does without";
        self.forbid(format_args!("write {asked}"), reason)
    }

    /// Fails unless `index`, which is to be at `host`, has its pack beside it.
    pub(super) fn check_has_its_pack(&self, host: &Path, index: &FileContent, asked: &GuestPath) -> Result {
        let pack = self.paired_pack_file(host, "pack")?;
        self.refuse_if_invalid(check_are_a_pair(&self.reader_of(&pack), &self.reader_of(index)), asked)
    }

    fn is_in_a_pack_list(&self, pack: &Path) -> Result<bool> {
        let index = with_other_extension(pack, "idx");
        let name = index.file_name().unwrap_or_default().as_encoded_bytes();
        let (view, chain) = (self.view(pack), pack.with_file_name("multi-pack-index.d"));
        let mut lists = vec![pack.with_file_name("multi-pack-index")];
        if view.version(&chain)?.kind() == Kind::Folder {
            lists.extend(view.names_in(&chain)?.iter().map(|name| chain.join(name)));
        }
        for list in lists {
            let start = view.version(&list)?.start(PACK_NAMES_WITHIN_BYTES)?;
            if start.windows(name.len()).any(|bytes| bytes == name) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Its folder's name is the first byte of its id, and its own name the rest.
fn id_of_loose_object(host: &Path) -> Vec<u8> {
    let names = [host.parent().and_then(Path::file_name), host.file_name()].map(|name| fold(name.unwrap_or_default()));
    let digits: Vec<u8> =
        names.concat().chars().filter_map(|digit| digit.to_digit(16)).map(|digit| digit as u8).collect();
    digits.as_chunks().0.iter().map(|[high, low]| high * 16 + low).collect()
}
