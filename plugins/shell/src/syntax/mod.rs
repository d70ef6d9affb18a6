//! Reads bash's syntax into a tree.

mod commands;
mod conditions;
mod cursor;
pub mod tree;
mod words;

pub use commands::parse;
pub use cursor::{is_name, name_length};
