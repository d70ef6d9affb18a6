//! The store on SQLite. `Db` has the queries and `Tx` the changes; `Database` runs them.

mod announce;
mod approval_rows;
mod approvals;
mod archive;
mod budgets;
mod claims;
mod clearing;
mod columns;
mod connections;
mod cutoffs;
mod database;
mod deadlines;
mod exchanges;
mod fence;
mod inbox;
mod jobs;
mod journal;
mod mail;
mod open;
mod outbox;
mod owner;
mod requests;
mod rows;
mod runs;
mod search;
mod sessions;
mod spawning;
mod status;
mod stopping;
mod transaction;
mod transcript;
mod trees;
mod turns;

pub use connections::MemoryDatabase;
pub(crate) use database::Database;
