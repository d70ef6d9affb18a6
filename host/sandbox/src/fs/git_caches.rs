//! Lets a program write git's caches, such as a commit-graph, without any git outside coming to believe them.
//!
//! A forged cache can make git show other content for a commit, or crash, and creel cannot judge one. Nor can it refuse them, since a
//! local clone copies them and gives up at the first error. But git does without them. So each is stored with a first byte that makes
//! git ignore it, is shown whole only to its maker, and is removed when that ends.

use std::os::unix::fs::FileExt;
use std::path::Path;

use creel_core::path::{join, within};
use creel_grants::git::{Guarded, SPOILS_A_CACHE};

use super::error::Result;
use super::files::Files;

impl Files {
    /// What to store, if a program writes `bytes` at the start of the cache at `host`.
    pub(super) fn spoil_cache(&self, host: &Path, bytes: &[u8]) -> Vec<u8> {
        self.spoilt_caches.lock().insert(host.into());
        let mut stored = bytes.to_vec();
        if let Some(first) = stored.first_mut() {
            *first |= SPOILS_A_CACHE;
        }
        stored
    }

    /// Sets the first byte of `copy`, which is made to move a file from `was` to `will_be`, as its new name needs it.
    pub(super) fn adapt_copy_of_cache(&self, copy: &std::fs::File, was: &Path, will_be: &Path) -> Result {
        let mut first = [0];
        let length = copy.read_at(&mut first, 0)?;
        let first = &mut first[..length];
        self.restore_start_of_cache(was, first);
        if self.permit.is_for_programs() && self.permit.guarded(will_be) == Some(Guarded::Cache) {
            return Ok(copy.write_all_at(&self.spoil_cache(will_be, first), 0)?);
        }
        Ok(copy.write_all_at(first, 0)?)
    }

    /// Turns the first bytes of the file at `host`, as the disk has them, into those that were written.
    pub(super) fn restore_start_of_cache(&self, host: &Path, start: &mut [u8]) {
        if let Some(first) = start.first_mut().filter(|_| self.spoilt_caches.lock().contains(host)) {
            *first &= !SPOILS_A_CACHE;
        }
    }

    /// Call it once a folder has moved.
    pub(super) fn follow_spoilt_caches(&self, was: &Path, is_now: &Path) {
        let mut caches = self.spoilt_caches.lock();
        let inside = caches.range(was.to_owned()..).take_while(|cache| within(cache, was));
        for cache in inside.cloned().collect::<Vec<_>>() {
            caches.remove(&cache);
            caches.extend(cache.strip_prefix(was).map(|rest| join(is_now, rest)));
        }
    }
}
