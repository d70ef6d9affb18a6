//! The audit log: JSON lines, in one file for each UTC day, or for each day and machine.
//!
//! A call has a line before it runs and a line after it, which share a `call` id; one that was not run has only the
//! second. A reader gets one record for each call. A start without an end is a call that its process did not outlive.
//!
//! It is not in SQLite because it is written around every call. One `write` to a file opened for appending costs a
//! fraction of a commit, survives a crash of the process, and is atomic among processes.

mod erase;
mod files;
mod log;
mod read;
mod record;
#[cfg(test)]
mod tests;
mod write;
mod writers;

pub use erase::DeletedSession;
pub(crate) use log::Started;
pub use log::{AuditError, AuditLog};
pub use record::{ApprovalRecord, AuditQuery, AuditRecord, CallOutcome, CallPlace};
