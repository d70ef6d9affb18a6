//! The headers that name an agent, a session and a trace.

use axum::http::HeaderMap;

use crate::error::{Failure, Result};

pub const AGENT_HEADER: &str = "x-openclaw-agent-id";
pub const SESSION_HEADER: &str = "x-openclaw-session-key";

/// A blank header counts as missing.
pub fn header(headers: &HeaderMap, name: &str) -> Result<Option<String>> {
    let value = headers.get(name).map(|value| str::from_utf8(value.as_bytes())).transpose();
    let value = value.map_err(|_| Failure::bad_request(format!("the header {name} is not UTF-8")))?;
    Ok(value.map(str::trim).filter(|value| !value.is_empty()).map(Into::into))
}

/// The caller's W3C trace context. A malformed one is no error.
pub fn traceparent(headers: &HeaderMap) -> Option<String> {
    header(headers, "traceparent").ok().flatten()
}
