//! The store's operations. Each change is one transaction, unless its comment says otherwise.
//!
//! An operation that changes anything goes ahead once it has been polled, even if its future is then dropped. None of
//! the futures needs a Tokio runtime. Where the result holds another `Result`, the inner error is a change that was
//! declined, and the outer one a failure of the store.

mod approvals;
mod chats;
mod handle;
mod history;
mod jobs;
mod requests;
mod runs;
mod sessions;
mod transcripts;
mod trees;
mod turns;

pub use handle::Store;
