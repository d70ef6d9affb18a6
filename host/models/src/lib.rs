//! Streaming clients for OpenAI-compatible chat completions and Anthropic Messages.
//!
//! One call here is one attempt. The caller decides on retries, because each attempt is charged to a budget.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod anthropic;
mod client;
mod error;
mod model;
mod offer;
mod openai;
mod stream;

pub use client::Client;
pub use error::{Error, ErrorKind};
pub use model::{Model, Request};
pub use offer::Offer;
pub use stream::{Assembler, Delta};
