//! What an operating system gives a shell: tasks, pipes and files. A guest has one thread and no processes.

pub mod error;
pub mod files;
pub mod reader;
pub mod stream;
pub mod tasks;
pub mod walk;
pub mod writer;
