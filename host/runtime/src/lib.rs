//! Runs creel's agents, their sessions and their subagents, inside your own program.
//!
//! ```no_run
//! # async fn example() -> Result<(), creel_runtime::Error> {
//! use creel_runtime::{Options, Request, Runtime};
//!
//! let runtime = Runtime::open(Options::default())?;
//! let response = runtime.run(Request::new("TODO").model("wasm/survey").workspace(".")).await?;
//! println!("{}: {}", response.status, response.reply);
//! # Ok(()) }
//! ```
//!
//! [`Options`] takes the config as a value, a [`HostTool`] and a [`Model`] of your own. [`Runtime::stream`] gives a
//! request's events, and [`Runtime::transcript`] a session's messages. `examples/embedding.rs` uses them all.
//!
//! Turns run on the Tokio runtime in which [`Runtime::open`] was called. The database, and any guest that runs for long,
//! have threads of their own.

#![warn(missing_docs)]

mod acp;
mod approvals;
mod attachments;
mod blocking;
mod brain;
mod caller;
mod cluster;
mod compact;
mod custom_model;
mod custom_tool;
mod error;
mod event;
mod identity;
mod intake;
#[doc(hidden)]
pub mod internal;
mod jobs;
mod keepers;
mod lanes;
mod message;
mod models;
mod names;
mod options;
mod parts;
mod progress;
mod request;
mod response;
mod responses;
mod runtime;
mod scheduler;
mod scratch;
mod session_tools;
mod signals;
mod skills;
mod stream;
mod subscribers;
mod target;
mod traces;
mod turn;
mod uploads;
mod workspace_text;

pub use caller::Caller;
pub use creel_core::{Content, Status, ToolOutput, ToolSpec, Usage};
pub use custom_model::{Model, ModelError, ModelReply, ModelRequest};
pub use custom_tool::{HostCall, HostTool};
pub use error::Error;
pub use event::{Event, Events};
pub use message::{Message, Role, ToolCall, TranscriptEntry};
pub use options::Options;
pub use request::Request;
pub use response::{Response, SubagentResult, Ticket};
pub use runtime::Runtime;
pub use stream::RequestStream;
