//! What every request passes: its `Host` and `Origin`, and but for a few routes the token and the limits.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State as Extract};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use creel_core::config::Gateway;
use futures::StreamExt;
use subtle::ConstantTimeEq;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{self, Failure, Result};
use crate::state::{Shared, State};

const MAX_BODY_BYTES: usize = 2 << 20;
/// A request to OpenAI's routes carries its whole conversation, and pictures.
const MAX_COMPLETION_BYTES: usize = 8 << 20;
/// A message may carry files.
const MAX_MESSAGE_BYTES: usize = 24 << 20;
/// How soon a stream ends once its token is no longer the gateway's.
const TOKEN_CHECK: Duration = Duration::from_millis(500);
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// The hash is that of the import map in the console's `index.html`. A `data:` picture is one from a transcript.
const POLICY: &str = "default-src 'self'; script-src 'self' 'sha256-rOxocLbetisORCD02nnlfpO7N2wPxFM0gVnPjX0enmY='; \
    img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Checks `Host` and `Origin`, and gives every response its fixed headers.
pub async fn every_route(Extract(state): Shared, request: Request, next: Next) -> Response {
    let verdict = check_names(&state.admin.config().gateway, request.headers());
    let mut response = match verdict {
        Ok(()) => error::as_json(next.run(request).await).await,
        Err(failure) => failure.into_response(),
    };
    let fixed = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    state.traffic.count(response.status());
    response
}

/// A page elsewhere can point its own name at this machine, but it cannot forge an address, or its origin.
fn check_names(settings: &Gateway, headers: &HeaderMap) -> Result<()> {
    let allowed = &settings.control_ui.allowed_origins;
    let refuse = |what: &str| {
        Failure::new(
            StatusCode::FORBIDDEN,
            format!("this {what} is not allowed; add its origin to gateway.controlUi.allowedOrigins"),
        )
    };
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_ours = |host: &Authority| {
        let name = host.host().to_ascii_lowercase();
        !host.as_str().contains('@')
            && (name == "localhost"
                || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || allowed.iter().any(|origin| origin.host_str() == Some(&name)))
    };
    let host = host.filter(is_ours).ok_or_else(|| refuse("Host"))?;
    let is_ours = |origin: &HeaderValue| {
        *origin == *format!("http://{host}") || allowed.iter().any(|url| *origin == *url.origin().ascii_serialization())
    };
    if headers.get_all(header::ORIGIN).iter().all(is_ours) { Ok(()) } else { Err(refuse("Origin")) }
}

/// Checks the token and the limits, for every route that does or tells anything.
pub async fn private_route(Extract(state): Shared, request: Request, next: Next) -> Result {
    let offered = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let token = state.token().inspect_err(|error| tracing::debug!("{error}")).ok();
    let is_offered = |token: &String| offered.is_some_and(|offered| offered.as_bytes().ct_eq(token.as_bytes()).into());
    let Some(token) = token.filter(is_offered) else {
        let how =
            "send `Authorization: Bearer <token>`, with gateway.auth.token or the file gateway-token in creel's home";
        return Err(Failure::new(StatusCode::UNAUTHORIZED, how));
    };
    let open = OpenRequest::take(&state)?;
    let most = match request.uri().path() {
        path if path.starts_with("/v1/") => MAX_COMPLETION_BYTES,
        path if path.ends_with("/messages") || path.ends_with("/steer") => MAX_MESSAGE_BYTES,
        _ => MAX_BODY_BYTES,
    };
    let (parts, body) = request.into_parts();
    let request = Request::from_parts(parts, read(body, most).await?);
    let handling = AbortOnDropHandle::new(state.workers.spawn(next.run(request)));
    let handled = state.stopping.run_until_cancelled(handling).await.ok_or_else(Failure::stopping)?;
    let response = handled.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    if response.body().size_hint().exact().is_some() {
        return Ok(response);
    }
    // A stream counts as open until it ends.
    let guarded = |body: Body| body.into_data_stream().take_until(revoked(state, token)).inspect(move |_| _ = &open);
    Ok(response.map(|body| Body::from_stream(guarded(body))))
}

/// Returns once `token` is no longer the gateway's.
async fn revoked(state: Arc<State>, token: String) {
    loop {
        tokio::time::sleep(TOKEN_CHECK).await;
        if !state.token().is_ok_and(|current| current == token) {
            return;
        }
    }
}

async fn read(body: Body, most: usize) -> Result<Body> {
    let too_large = || {
        Failure::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a body may have at most {} MiB here; put more in a file in the workspace", most >> 20),
        )
    };
    if body.size_hint().lower() > most as u64 {
        return Err(too_large());
    }
    let read = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, most)).await;
    let read = read.map_err(|_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive within 30 s"))?;
    read.map(Body::from).map_err(|_| too_large())
}

/// Counts against `gateway.maxConcurrentRequests` until it is dropped.
struct OpenRequest(Arc<State>);

impl OpenRequest {
    fn take(state: &Arc<State>) -> Result<Self> {
        let most = state.admin.config().gateway.max_concurrent_requests;
        let earlier = state.traffic.open.fetch_add(1, Ordering::Relaxed);
        let open = Self(state.clone());
        let full =
            || format!("{most} requests are open already; try again later, or raise gateway.maxConcurrentRequests");
        if earlier < most { Ok(open) } else { Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, full())) }
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.traffic.open.fetch_sub(1, Ordering::Relaxed);
    }
}
