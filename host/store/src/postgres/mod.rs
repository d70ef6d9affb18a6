//! The store on PostgreSQL, for several machines.
//!
//! Writes take turns under one advisory lock, as they do on SQLite. So each operation sees all earlier ones, and ids grow
//! in the order of commits. Reads, leases and claims take no part in that.

mod address;
mod connection;
mod database;
mod lease;
mod listener;
mod nodes;
mod notices;
mod pool;
mod renewal;
mod schema;
mod transactions;
mod translate;

pub(crate) use connection::Postgres;
pub(crate) use database::Database;
pub(crate) use schema::connect_to_fill;
