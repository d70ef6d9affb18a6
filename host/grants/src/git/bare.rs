//! Repositories whose folder is not named `.git`. Only their `HEAD` tells them from any other folder.

use std::path::Path;

use creel_core::path::fold;

use super::verdict::Verdict;
use crate::Disk;

/// What in such a folder decides which code git runs.
const STEERING: [&str; 4] = ["config", "config.worktree", "commondir", "hooks"];

/// Whether `host` is, or lies in, the settings or the hooks of such a repository. `folded` is `host`, folded.
pub(crate) fn steers_a_bare_repository(host: &Path, folded: &str, disk: Disk) -> bool {
    let is_steering = |path: &&Path| path.file_name().is_some_and(|name| STEERING.contains(&fold(name).as_str()));
    let is_repository = |folder: &Path| is_head_of_a_repository(&(disk.start_of)(&folder.join("HEAD")));
    folded.split('/').any(|name| STEERING.contains(&name))
        && !folded.contains("/.git/")
        && host.ancestors().filter(is_steering).filter_map(Path::parent).any(is_repository)
}

/// A bare repository that the operator made may change its branch. One whose `HEAD` stays the same is being moved.
pub(super) fn check_head(old: &[u8], new: &[u8]) -> Verdict {
    if !is_head_of_a_repository(new) || (is_head_of_a_repository(old) && old != new) {
        return Ok(());
    }
    Err("this HEAD would make its folder a bare git repository, whose config and hooks run code outside the sandbox; \
         make bare repositories in /tmp or $TMPDIR"
        .into())
}

/// Git takes a folder for a repository only if its `HEAD` starts with a reference or an object's id.
fn is_head_of_a_repository(content: &[u8]) -> bool {
    match content.strip_prefix(b"ref:") {
        Some(rest) => rest.trim_ascii_start().starts_with(b"refs/"),
        None => content.get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit)),
    }
}
