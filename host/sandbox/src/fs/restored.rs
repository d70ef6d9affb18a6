//! Judges what an undo would put back.
//!
//! That may be an agent's own earlier work, which passed when it was written. Since then the owner may have made its folder one of
//! hooks, or made a hidden file that an old index names.

use std::path::Path;

use creel_core::path::GuestPath;
use creel_grants::git::Guarded;

use super::error::{Error, Result};
use super::files::Files;
use crate::layers::{Kind, Version};

impl Files {
    /// Why `host` must not become `restored`, if so.
    pub(crate) fn objection_to_restoring(&self, host: &Path, restored: &Version) -> Result<Option<&'static str>> {
        if matches!(restored.kind(), Kind::Missing | Kind::Folder) {
            return Ok(None);
        }
        if self.permit.is_named_code(host) {
            return Ok(Some("your git now takes it for a hook or a config, and an agent may have written what it was"));
        }
        if restored.kind() != Kind::File || self.permit.guarded(host) != Some(Guarded::Index) {
            return Ok(None);
        }
        let index = restored.start(Guarded::Index.judged_bytes() as u64)?;
        match self.check_tracks_nothing_hidden(Guarded::Index, host, [&[], &index], &GuestPath::new(host)) {
            Err(Error::Refused(_)) => Ok(Some("it would make your git track a hidden file")),
            verdict => verdict.map(|()| None),
        }
    }
}
