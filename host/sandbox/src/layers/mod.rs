//! What lies between a judged change and the disk: drafts, and the copies that undo needs. Nothing here judges.
//!
//! A draft is a folder in creel's home. Its `files` mirror the host's paths, and hold only what it has changed. A FIFO
//! there, which no tool can make, is a *whiteout*: it marks a name as removed. A draft and a request's undo data each
//! have a log of what every changed path was before. A draft's `bases` has the content of files that it removed and then
//! made again, since it keeps none at a removal.

mod author;
mod draft;
mod keeper;
pub(crate) mod log;
mod version;
mod view;

pub use author::Author;
pub(crate) use draft::{Draft, make_whiteout};
pub use keeper::Keeper;
pub(crate) use keeper::{ChangeGuard, Extent, Outcome, PartName};
pub(crate) use version::{Content, Kind, Stamp, Version};
pub use view::trail_for;
pub(crate) use view::{Listing, View, Way, in_draft};

/// The largest file whose lines are compared and merged.
pub(crate) const MAX_TEXT_BYTES: u64 = 8 << 20;
/// The file that marks a part of a request's history as undone.
pub(crate) const UNDONE: &str = "undone";
