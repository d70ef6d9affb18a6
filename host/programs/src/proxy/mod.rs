//! The only way out for confined programs: an HTTP proxy that terminates all TLS itself.
//!
//! It holds no rule about where a request may go. It turns what a program sends into plain requests, and hands each to
//! that program's [`creel_sandbox::Requests`], as `wasi:http` does for a guest.

mod certificates;
mod client;
mod connection;
mod forward;
mod listener;
mod opening;

pub(crate) use client::Client;
pub(crate) use listener::{Pass, Proxy};

#[cfg(test)]
mod tests;
