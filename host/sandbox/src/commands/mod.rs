//! Components that a guest starts as if they were programs, as the shell does `python3`.
//!
//! A command is a fresh instance on a thread of its own. It shares the footprint, counts and memory of the call that
//! started it, and ends with that call. Its `call` export gets the command's name and `{args, cwd, env}`, works on WASI's
//! standard streams, and returns the exit code as its data.

mod launcher;
mod running;
mod streams;

pub use launcher::CommandLauncher;
pub use running::CommandCode;
