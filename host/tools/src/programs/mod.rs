//! Connects native programs to calls: under which permit they run, and when they must end.

mod overseer;
mod removal;
mod starter;
mod supervisor;
#[cfg(test)]
mod tests;

pub use removal::remove_tree;
pub(crate) use starter::{Starter, program_files};
pub use supervisor::Supervisor;
