//! MCP servers as plugins.
//!
//! A `definition` says how to reach a server. `call` runs one tool call: it takes the caller's `connection` from the
//! `pool`, or has `opening` make one. A connection runs `rmcp`'s client over the `pipes` of a confined program, or over
//! `http` through the network layer. `listing` pins the tools, and `proposal` is the way to an installed server.

mod call;
mod client;
mod conduct;
mod connection;
mod definition;
mod error;
mod fetching;
mod http;
mod listing;
mod oauth;
mod opening;
mod pipes;
mod pool;
mod proposal;
mod results;

pub(crate) use call::call;
pub use definition::{Code, CodeIsGone, Endpoint, Local, Manager, Package, Remote, Server, is_loopback};
pub(crate) use definition::{packages_folder, packages_of};
pub use error::ServerError;
pub use listing::{ToolChange, changes};
pub use oauth::{Login, PendingLogin};
pub(crate) use pool::Pool;
pub use proposal::{Proposal, ServerOffer, Trial};
