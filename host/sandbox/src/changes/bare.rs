//! Keeps an undo from putting a bare git repository together. While a folder has no `HEAD`, an agent may write its
//! settings and hooks, which git would run outside the sandbox.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use creel_core::path::fold;
use creel_grants::git::{Guarded, STEERING, is_head_of_a_repository, is_in_git_folder};

use super::change::ByPath;
use super::error::{Conflict, Error, Result};
use crate::layers::{Kind, Version, View};

/// Fails if `edits` to the disk bring a repository's `HEAD` together with settings or hooks.
pub(super) fn check_makes_no_repository(edits: &ByPath) -> Result {
    let after = |host: &Path| match edits.get(host) {
        Some(edit) => Ok(edit.after.clone()),
        None => View::disk().version(host),
    };
    let is_steering = |path: &&Path| path.file_name().is_some_and(|name| STEERING.contains(&fold(name).as_str()));
    let mut conflicts = Vec::new();
    for (host, edit) in edits.iter().filter(|(host, edit)| edit.after.stamp.is_some() && !is_in_git_folder(host)) {
        let mut is_unsafe = false;
        let is_named_head = host.file_name().map(fold) == Some(fold(OsStr::new("HEAD")));
        if is_named_head && is_head(&edit.after)? && !is_head(&edit.before)? {
            for name in STEERING {
                is_unsafe |= after(&host.with_file_name(name))?.stamp.is_some();
            }
        }
        for steering in host.ancestors().filter(is_steering) {
            is_unsafe |= is_head(&after(&steering.with_file_name("HEAD"))?)?;
        }
        if is_unsafe {
            let reason = "it would complete a bare git repository, whose settings or hooks an agent may have written";
            conflicts.push(Conflict { host: host.clone(), reason });
        }
    }
    if conflicts.is_empty() { Ok(()) } else { Err(Error::Conflicts(conflicts)) }
}

/// Git also takes a link for a `HEAD`.
fn is_head(version: &Version) -> io::Result<bool> {
    Ok(match version.kind() {
        Kind::Link => true,
        Kind::File => is_head_of_a_repository(&version.start(Guarded::Head.judged_bytes() as u64)?),
        _ => false,
    })
}
