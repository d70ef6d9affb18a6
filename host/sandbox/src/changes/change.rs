//! A set of changed paths.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use creel_grants::Chain;
use creel_grants::git::{Guarded, have_same_entries, is_in_git_folder};

use crate::layers::{Kind, Version};

#[derive(Debug, Clone)]
pub(crate) struct Change {
    pub before: Version,
    pub after: Version,
}

/// By host path. In this order, a folder comes right before what it holds.
pub(super) type ByPath = BTreeMap<PathBuf, Change>;

/// What a draft, or a request, has changed.
#[derive(Debug, Default)]
pub struct Changes {
    pub(super) by_path: ByPath,
    /// The authority of each session that made them.
    pub authors: Vec<Chain>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.by_path.is_empty()
    }

    /// Adds the change, unless it changes nothing that matters.
    pub(super) fn add(&mut self, host: PathBuf, change: Change) -> io::Result<()> {
        if !means_the_same(&host, &change.before, &change.after)? {
            self.by_path.insert(host, change);
        }
        Ok(())
    }
}

/// Whether two versions of `host` are alike. Every `git status` may rewrite the index, for its cache of file times.
pub(super) fn means_the_same(host: &Path, one: &Version, other: &Version) -> io::Result<bool> {
    if one.is_same_as(other)? {
        return Ok(true);
    }
    let is_readable = |version: &Version| {
        version.kind() == Kind::File && !version.is_lost() && version.size() <= Guarded::Index.judged_bytes() as u64
    };
    let is_index = host.ends_with("index") && is_in_git_folder(host) && is_readable(one) && is_readable(other);
    Ok(is_index && have_same_entries(&one.bytes()?, &other.bytes()?))
}
