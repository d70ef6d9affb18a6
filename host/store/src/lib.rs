//! Sessions, runs, mail and the audit log. The store is the truth: whatever must happen together commits together.
//!
//! [`Db`] holds the queries and [`Tx`] the changes. After every transaction, each session that it touched takes the
//! status that its rows imply, and a run with nothing left to do ends and is announced in that same commit.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod audit;
mod budgets;
mod claims;
mod clock;
mod damage;
mod db;
mod exchanges;
mod inbox;
mod jobs;
mod journal;
mod lifecycle;
mod mail;
mod open;
mod outbox;
mod owner;
mod runs;
mod search;
mod sessions;
mod settle;
#[cfg(test)]
mod testing;
mod transcript;
mod turns;

pub use audit::{AuditLog, AuditQuery, AuditRecord, CallOutcome, Started};
pub use budgets::{BudgetId, Call, RequestState};
pub use damage::unless_damaged;
pub use db::{Changes, Db, Error, Result, Store, Tx};
pub use exchanges::{Pending, Waited};
pub use inbox::Pairing;
pub use jobs::{DamagedJob, Job, Maker};
pub use journal::{Happened, Logged};
pub use lifecycle::{Restored, Retention, Stop};
pub use mail::Stack;
pub use open::Role;
pub use outbox::Outgoing;
pub use runs::{AcpSpec, AnnounceTo, ChildSpec, NewChild, Run, RunId};
pub use search::{Hit, searchable};
pub use sessions::{Note, Session, SessionFilter, SessionId, SessionPage};
pub use transcript::{Entry, EntryId, interrupted};
pub use turns::{NO_REPLY, Outcome, Turn, Work};
