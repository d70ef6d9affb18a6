//! Judges what an undo would put back.
//!
//! That may be an agent's own earlier work, which passed when it was written. Since then the owner may have made its folder one of
//! hooks. Or it may be the owner's link, and while that was gone, another request may have pointed git through its place.

use std::path::Path;

use creel_core::path::GuestPath;
use creel_grants::git::Guarded;

use super::error::{Error, Result};
use super::files::Files;
use crate::layers::{Kind, Version};

const IS_CODE: &str = "your git now takes it for a hook or a config, and an agent may have written what it was";
const TRACKS_HIDDEN_FILE: &str = "it would make your git track a hidden file";
const STEERS_OTHER_WORK: &str =
    "an agent could not have made it, and what another request has made since may lead through it";

impl Files {
    /// Why `host` must not go from `now` to `restored`, if so.
    pub(crate) fn objection_to_restoring(
        &self,
        host: &Path,
        [now, restored]: [&Version; 2],
        has_other_work: bool,
    ) -> Result<Option<&'static str>> {
        if matches!(restored.kind(), Kind::Missing | Kind::Folder) || self.permit.mounts().holding(host).is_none() {
            return Ok(None);
        }
        if self.permit.is_named_code(host) {
            return Ok(Some(IS_CODE));
        }
        let guarded = self.permit.guarded(host);
        let (verdict, objection) = if restored.kind() == Kind::File && guarded == Some(Guarded::Index) {
            let index = restored.start(Guarded::Index.judged_bytes() as u64)?;
            let asked = GuestPath::new(host);
            (self.check_tracks_nothing_hidden(Guarded::Index, host, [&[], &index], &asked), TRACKS_HIDDEN_FILE)
        } else if has_other_work && (restored.kind() == Kind::Link || guarded.is_some()) {
            (self.check_merged_content(host, now, &mut restored.clone()).map(drop), STEERS_OTHER_WORK)
        } else {
            return Ok(None);
        };
        match verdict {
            Err(Error::Refused(_)) => Ok(Some(objection)),
            verdict => verdict.map(|()| None),
        }
    }
}
