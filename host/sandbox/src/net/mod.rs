//! The only way out, for a guest's `wasi:http` and for the proxy of native programs: one checked request at a time.
//!
//! The host follows no redirect, so each hop is a new request that is checked afresh.

mod address;
mod body;
mod masking;
mod network;
mod pool;
mod requests;
mod unpacking;
mod wasi;

pub use body::{Body, Delivery, Stop};
pub use network::Network;
pub use requests::Requests;
