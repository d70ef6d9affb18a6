//! Connects native programs to calls: under which permit they run, and when they must end.

mod caller_marks;
mod overseer;
mod starter;
mod supervisor;
#[cfg(test)]
mod tests;

pub use caller_marks::AbandonedScratch;
pub(crate) use starter::{SHELL, Starter, program_files};
pub(crate) use supervisor::NotingLauncher;
pub use supervisor::Supervisor;
