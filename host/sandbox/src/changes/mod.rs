//! Reviewing, merging and taking back what [`crate::layers`] has recorded. Every function here blocks.
//!
//! A merge and an undo are one operation: a three-way merge of each changed path, made as one transaction. They differ
//! in which version is the base.

mod bare;
mod change;
mod destination;
mod drafts;
mod entries;
mod error;
mod history;
mod moves;
mod open_databases;
mod packed_references;
mod patch;
mod plan;
mod prune;
mod references;
mod review;
mod shallow;
mod staging;
#[cfg(test)]
mod tests;
mod three_way;
mod transaction;
mod truncation;
mod undo;

pub use change::Changes;
pub use drafts::{Merge, begin_draft, discard_draft, draft_changes, has_draft};
pub use error::{Conflict, Error};
pub use history::History;
pub use patch::PatchFor;
pub use prune::prune;
pub use review::{ChangedFile, LineCounts, Review};
pub use transaction::recover;
