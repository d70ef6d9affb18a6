//! One request to a model and its reply, whichever provider answers.
//!
//! One call here is one attempt, and ends in a [`StopReason`] or an [`ErrorKind`]. The caller decides what follows,
//! because each attempt is charged to a budget.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod client;
mod discovery;
mod error;
mod events;
mod http;
mod large;
mod listing;
mod model;
mod offer;
mod pictures;
mod reply;
mod request;
mod schema;
mod stream;
mod tokens;
mod wire;

pub use client::Client;
pub use error::{Error, ErrorKind, Suspect};
pub use listing::Listed;
pub use model::Model;
pub use offer::Offer;
pub use pictures::limit_pictures;
pub use reply::{Completion, Delta, StopReason};
pub use request::Request;
pub use stream::Assembler;
