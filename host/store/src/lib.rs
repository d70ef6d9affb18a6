//! Sessions, runs and mail. The store is the truth: whatever must happen together commits together.
//!
//! [`Store`] is an async handle, and each of its operations is one transaction. `api` lists the operations, `records`
//! holds what they take and give, `tables` has their SQL, and `sqlite` or `postgres` runs it. After every change, each
//! session that it touched takes the status that its rows imply, and a run with nothing left to do ends and is announced
//! in that same commit.
//!
//! The store holds no rules. Limits and texts are passed in, and what must be decided in the middle of a commit is asked
//! of `creel_grants` and `creel_core::routing`.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod api;
mod commits;
mod copy;
mod database;
mod error;
mod owner;
mod postgres;
mod records;
mod sql;
mod sqlite;
mod tables;
mod workers;

pub use api::{Destination, Store};
pub use error::{Error, Result, unless_conflict, unless_damaged};
pub use records::*;
pub use sqlite::{MemoryDatabase, StoreFile};
