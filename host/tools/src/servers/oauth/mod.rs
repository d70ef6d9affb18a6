//! Logging in to a remote server, with OAuth 2.1 as MCP specifies it.
//!
//! `discovery` finds the authorization server, `flow` gets a `login` with the user's help, and `tokens` keeps it fresh.

mod callback;
mod discovery;
mod flow;
mod login;
mod tokens;
mod web;

pub use flow::PendingLogin;
pub(super) use login::LOGIN_FILE;
pub use login::Login;
pub(super) use tokens::{renewed_token, token};
