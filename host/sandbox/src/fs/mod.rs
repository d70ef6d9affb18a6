//! The only filesystem that guests and programs have, and the one through which the host reads a workspace.
//!
//! Every operation first finds the host path that it would really touch, after links, and has that path judged.
//! It then acts on one name in one open folder, and follows no link, so the verdict cannot be raced.
//!
//! `files` holds a call's state. The operations are layered on it: first `quota`, `resolve`, `storage`, `look` and `inspect`; then git's
//! rules, in the `git_*` files and `guard`; then `write`, `replace`, `open`, `change`, `link` and `rename`. Last come `whole` for the host,
//! `merged` for merges, `undo_check` for undo, `wasi` for guests and `native` for programs.

mod change;
mod convert;
mod error;
mod file;
mod files;
mod git_attribute_sources;
mod git_attributes;
mod git_blobs;
mod git_bytes;
mod git_caches;
mod git_copy;
mod git_file;
mod git_hidden;
mod git_hidden_filters;
mod git_lfs;
mod git_link;
mod git_lock;
mod git_objects;
mod git_place;
mod git_quarantine;
mod git_replaced;
mod git_stand_in;
mod git_worktree;
mod guard;
mod guarded_content;
mod hard_links;
mod hold;
mod index_lock;
mod inspect;
mod installed;
mod link;
mod lock;
mod look;
mod merged;
mod modes;
mod moved_file;
mod native;
mod null;
mod open;
mod own_locks;
mod quota;
mod recent;
mod rename;
mod replace;
mod resolve;
mod storage;
mod streams;
#[cfg(test)]
mod tests;
mod undo_check;
mod usage;
mod wasi;
mod whole;
mod write;

pub use error::{Error, Result};
pub use file::{File, has_other_names};
pub use files::Files;
pub use git_replaced::BlobIds;
pub use git_stand_in::StandIn;
pub use installed::visible_program;
pub(crate) use lock::lock_cluster_files;
pub use look::Entry;
pub use modes::runs_as_root;
pub use native::OnDisk;
pub use open::Open;
pub(crate) use replace::{inherit, rename_to_new_name};
pub use resolve::is_plain_target;
pub(crate) use storage::lock_draft;
pub(crate) use undo_check::Since;
pub(crate) use wasi::{Filesystem, FilesystemView, replace_in};

pub use crate::disk::{DISK, MAX_LINKS, open_without_links, trail};
pub use crate::layers::trail_for;
