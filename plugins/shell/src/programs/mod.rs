//! Lets the built-in shell start the listed programs.

mod dispatch;
mod environment;
mod file;
mod list;
mod running;
mod streaming;

pub use dispatch::Programs;
pub use environment::MADE_UP;
pub use file::{LINK_STAND_IN, is_venv_python};
