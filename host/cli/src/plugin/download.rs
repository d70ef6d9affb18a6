//! Bounded downloads.

use std::time::Duration;

use creel_admin::MAX_COMPONENT_BYTES;
use creel_core::text::{causes, one_line, shorten};
use creel_runtime::Error;
use reqwest::{Client, Response, Url};

use crate::Result;

/// For one whole request, so that a server which drips bytes cannot hold it for ever.
const PATIENCE: Duration = Duration::from_secs(600);

pub fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

pub fn client(plain_http_too: bool) -> std::result::Result<Client, String> {
    let builder = creel_tls::client_builder()
        .https_only(!plain_http_too)
        .user_agent(concat!("creel/", env!("CARGO_PKG_VERSION")));
    builder.timeout(PATIENCE).connect_timeout(Duration::from_secs(30)).build().map_err(cause)
}

pub fn cause(error: reqwest::Error) -> String {
    causes(&error.without_url())
}

/// The cause holds a server's words, so it stays on one short line.
pub fn failed(source: &str, cause: &str) -> Error {
    Error::Failed(format!("{source}: {}", one_line(&shorten(cause, 500))))
}

/// The body of a successful response, if it has at most `limit` bytes.
pub async fn body(mut response: Response, limit: u64) -> std::result::Result<Vec<u8>, String> {
    let (status, mut bytes) = (response.status(), Vec::new());
    while let (true, Some(chunk)) = (bytes.len() as u64 <= limit, response.chunk().await.map_err(cause)?) {
        bytes.extend_from_slice(&chunk);
    }
    match bytes.len() as u64 {
        _ if !status.is_success() => Err(format!("the server answered {status}: {}", String::from_utf8_lossy(&bytes))),
        length if length > limit => Err(format!("the server sent more than the limit of {limit} bytes")),
        _ => Ok(bytes),
    }
}

/// Plain HTTP can be tampered with on the way, so it needs a digest to check against.
pub async fn component(url: &str, pinned: bool) -> Result<Vec<u8>> {
    let trusted = pinned || url.parse().is_ok_and(|url| is_loopback(&url));
    if url.starts_with("http:") && !trusted {
        return Err(Error::Usage("a plain http URL needs --digest sha256:…; or use https".into()));
    }
    let fetch = async { body(client(trusted)?.get(url).send().await.map_err(cause)?, MAX_COMPONENT_BYTES).await };
    fetch.await.map_err(|cause| failed(url, &cause))
}
