//! The store's operations, in SQL that both databases take. `Db` has the queries, and `Tx` the changes.

mod announce;
mod approval_rows;
mod approvals;
mod archive;
mod budgets;
mod claims;
mod clearing;
mod columns;
mod cutoffs;
mod deadlines;
mod endings;
mod exchanges;
mod fence;
mod history;
mod inbox;
mod jobs;
mod journal;
mod mail;
mod outbox;
mod requests;
mod rows;
mod runs;
mod search;
mod sessions;
mod spawning;
mod spending;
mod status;
mod stopping;
mod transaction;
mod transcript;
mod trees;
mod turns;

pub(crate) use deadlines::Moment;
pub(crate) use transaction::{Db, Member, Process, Tx};
pub(crate) use trees::{GATEWAYS, LEFT_UNDER_CONFIG};
