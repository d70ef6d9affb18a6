//! Runs a parsed script.

pub mod arithmetic;
pub mod assign;
mod braces;
pub mod conditions;
pub mod execute;
mod expand;
mod fields;
mod parameters;
mod redirect;
pub mod shell;
mod simple;
pub mod subshell;
mod tilde;
pub mod variables;
