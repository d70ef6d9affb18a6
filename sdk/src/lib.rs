//! Write tools and agents for creel.
//!
//! A plugin is a `cdylib` crate built for `wasm32-wasip2`. Ordinary `std::fs` code works in it, and reaches only
//! what the plugin declares and the calling agent was granted.
//!
//! ```
//! /// Count the words in a file.
//! #[creel_sdk::tool]
//! fn word_count(/** File to read. */ path: String) -> creel_sdk::Result<usize> {
//!     Ok(std::fs::read_to_string(path)?.split_whitespace().count())
//! }
//! creel_sdk::plugin! { tools: [word_count], needs: [read] }
//! ```
//!
//! A tool stays a plain function, so `cargo test` can call it natively. For a session's own logic, see [`Agent`].

#![warn(missing_docs)]

mod agent;
mod context;
mod export;
pub mod http;
mod output;
pub mod program;

pub use agent::{Agent, Announce, Event, Step, ToolResult};
pub use context::{Context, context};
pub use creel_sdk_macros::tool;
pub use output::Output;
pub use serde_json::{Value, json};
pub use {schemars, serde, serde_json};

/// Any error. Its text is what the model reads, so say what to do next.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// What a tool or an agent's step returns. `?` works on any error, and on a `String`.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Writes a line to the host's log, formatted like `println!`. `creel --verbose` shows it; the model never sees it.
#[macro_export]
macro_rules! log {
    ($($format:tt)*) => { ::std::eprintln!($($format)*) };
}

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::agent::step;
    pub use crate::export::*;
}
