//! The store in one SQLite file, for the processes of one machine.

mod connections;
mod database;
mod file;
mod open;
mod statements;
mod store_file;

pub use connections::MemoryDatabase;
pub(crate) use database::Database;
pub(crate) use open::{in_memory, open_to_fill};
pub use store_file::StoreFile;
