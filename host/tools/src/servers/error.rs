//! Why a server gave no result.

use creel_core::text;
use creel_grants::Refusal;
use creel_sandbox::net::Stop;
use creel_sandbox::programs::StartError;

const MAX_QUOTED_BYTES: usize = 500;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ServerError {
    #[error("{0}")]
    Refused(Box<Refusal>),
    /// A remote server answered with status 401.
    #[error("it does not accept the request's credentials (status 401)")]
    Unauthorized,
    /// It answered with an error, and can take the next call.
    #[error("it answered with the error {code}: {}", quoted(message))]
    Answered { code: i32, message: String },
    /// A local server has exited, or was stopped.
    #[error("{0}")]
    Ended(String),
    #[error("{0}")]
    Failed(String),
}

impl From<Refusal> for ServerError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl From<Stop> for ServerError {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Refused(refusal) => Self::Refused(refusal),
            Stop::Noted(cause) | Stop::Failed(cause) => Self::Failed(cause),
        }
    }
}

impl From<StartError> for ServerError {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Refused(refusal) => Self::Refused(refusal),
            StartError::NotFound(cause) | StartError::Failed(cause) => Self::Failed(cause),
        }
    }
}

pub(super) fn failed(cause: impl ToString) -> ServerError {
    ServerError::Failed(cause.to_string())
}

/// A server's own words, in quotes on one short line, so that they cannot pass for the host's. Mask them first.
pub(super) fn quoted(words: &str) -> String {
    format!("{:?}", text::shorten(words.trim(), MAX_QUOTED_BYTES))
}
