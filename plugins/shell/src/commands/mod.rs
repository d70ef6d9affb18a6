//! The built-in commands. Each takes only the flags that it lists, and streams its bytes where its work allows.

mod archives;
mod awk;
mod builtins;
mod call;
mod curl;
mod diff;
pub mod dispatch;
mod files;
mod filters;
mod flags;
mod jq;
mod numbers;
mod patch;
mod runners;
mod search;
mod sed;
mod table;

pub use table::all;
