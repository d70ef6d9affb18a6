//! Judges what an undo would put back. That can be unsafe in four ways:
//!
//! - An agent wrote the old file, and its folder has since become one of hooks.
//! - The old index tracks a hidden file.
//! - The old attributes give a filter to a hidden file that has since come to be tracked.
//! - The old file is an owner's link, and while that was gone, another request has pointed git at its path.

use std::path::Path;

use creel_core::path::GuestPath;
use creel_grants::git::Guarded;

use super::error::{Error, Result};
use super::files::Files;
use super::guarded_content::JudgedContent;
use crate::layers::{Kind, Version};

const IS_CODE: &str = "your git now takes it for a hook or a config, and an agent may have written what it was";
const TRACKS_HIDDEN_FILE: &str = "it would make your git track a hidden file";
const FILTERS_HIDDEN_FILE: &str = "it could change the filter of a hidden file that your git tracks";
const STEERS_OTHER_WORK: &str = "an agent could not have made it, and other work, which stays, may lead through it";

/// What other requests have done, since those that are being undone began.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Since {
    NothingElseHasChanged,
    OthersHaveChangedFiles,
}

impl Files {
    /// Why `host` must not go from `now` to `restored`, if so.
    pub(crate) fn objection_to_restoring(
        &self,
        host: &Path,
        [now, restored]: [&Version; 2],
        since: Since,
    ) -> Result<Option<&'static str>> {
        if matches!(restored.kind(), Kind::Missing | Kind::Folder) || self.permit.mounts().holding(host).is_none() {
            return Ok(None);
        }
        if self.permit.is_named_code(host) {
            return Ok(Some(IS_CODE));
        }
        let guarded = self.permit.guarded(host);
        if restored.kind() == Kind::File && guarded == Some(Guarded::Index) {
            let index = restored.start(Guarded::Index.judged_bytes() as u64)?;
            let verdict = self.check_tracks_nothing_hidden(Guarded::Index, host, [&[], &index], &GuestPath::new(host));
            return if_refused(verdict, TRACKS_HIDDEN_FILE);
        }
        if restored.kind() == Kind::File && guarded == Some(Guarded::Attributes) {
            let [old, new] = [now, restored].map(|version| JudgedContent::of_version(version, Guarded::Attributes));
            let verdict = self.check_filters_of_hidden_files(host, [&old?.start, &new?.start], &GuestPath::new(host));
            if let Some(objection) = if_refused(verdict, FILTERS_HIDDEN_FILE)? {
                return Ok(Some(objection));
            }
        }
        // A pack that is put back alone may meet another index.
        let is_judged = (restored.kind() == Kind::Link || guarded.is_some()) && guarded != Some(Guarded::LooseObject);
        if is_judged
            && (since == Since::OthersHaveChangedFiles || matches!(guarded, Some(Guarded::Pack | Guarded::PackIndex)))
        {
            let verdict = self.check_merged_content(self.view(host), host, now, &mut restored.clone());
            return if_refused(verdict.map(drop), STEERS_OTHER_WORK);
        }
        Ok(None)
    }
}

fn if_refused(verdict: Result, objection: &'static str) -> Result<Option<&'static str>> {
    match verdict {
        Err(Error::Refused(_)) => Ok(Some(objection)),
        verdict => verdict.map(|()| None),
    }
}
