//! What every backend of the store promises. The tests use only the public `Store` API, and never SQL.

#![allow(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

mod approvals;
mod browsing;
mod budgets;
mod calls;
mod chats;
mod children;
mod claims;
mod cutoffs;
mod deadlines;
mod exchanges;
mod fence;
mod fixture;
mod history;
mod jobs;
mod processes;
mod samples;
mod sessions;
mod turns;
