//! The one shape of every error.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use creel_runtime::Error;
use schemars::JsonSchema;
use serde::Serialize;

pub type Result<T = Response> = std::result::Result<T, Failure>;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Failure {
    /// Always `false`.
    ok: bool,
    error: Cause,
    #[serde(skip)]
    status: StatusCode,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Cause {
    /// The status in words, such as `not_found`.
    r#type: String,
    /// What went wrong, and how to put it right.
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let r#type = status.canonical_reason().unwrap_or("error").to_lowercase().replace(' ', "_");
        Self { ok: false, error: Cause { r#type, message: message.into() }, status }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn message(&self) -> &str {
        &self.error.message
    }

    pub fn stopping() -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the gateway is stopping; a message that it took is answered in its session after the next start",
        )
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Usage(_) => StatusCode::BAD_REQUEST,
            Error::Unknown(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => (header::RETRY_AFTER, "1"),
            // OpenAI's clients repeat a request after a 5xx, which would store its message twice.
            _ => (header::HeaderName::from_static("x-should-retry"), "false"),
        };
        (self.status, [(advice.0, HeaderValue::from_static(advice.1))], Json(self)).into_response()
    }
}

/// axum refuses an unknown route or a malformed body in plain text.
pub async fn as_json(response: Response) -> Response {
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    let status = match response.status() {
        status if is_json || !status.is_client_error() => return response,
        StatusCode::UNPROCESSABLE_ENTITY => StatusCode::BAD_REQUEST,
        status => status,
    };
    let said = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
    let message = match status {
        _ if !said.is_empty() => String::from_utf8_lossy(&said),
        StatusCode::BAD_REQUEST => "the request does not have the shape that /api/openapi.json gives".into(),
        _ => "there is no such route for this method; /api/openapi.json lists them".into(),
    };
    Failure::new(status, message).into_response()
}
