//! Bounded downloads.

use std::time::Duration;

use creel_admin::MAX_COMPONENT_BYTES;
use creel_core::text::{causes, one_line, shorten};
use creel_runtime::Error;
use reqwest::{Client, Response, StatusCode};

/// For one whole request, so that a server which drips bytes cannot hold it for ever.
const TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a download or an upload failed.
#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error("{}", causes(.0))]
    Http(reqwest::Error),
    #[error("the server answered {status}: {body}")]
    Status { status: StatusCode, body: String },
    #[error("the server sent more than the limit of {0} bytes")]
    TooLarge(u64),
    #[error("its manifest is unusable: {0}")]
    Manifest(serde_json::Error),
    #[error("the component is malformed: {0}")]
    Component(wasmparser::BinaryReaderError),
    /// The registry's answer is not one that creel can go on with.
    #[error("{0}")]
    Registry(&'static str),
}

/// A URL may hold a secret, so it is left out.
impl From<reqwest::Error> for TransferError {
    fn from(error: reqwest::Error) -> Self {
        Self::Http(error.without_url())
    }
}

impl TransferError {
    /// The cause may hold a server's words, so it stays on one short line.
    pub fn at(self, source: &str) -> Error {
        Error::Failed(format!("{source}: {}", one_line(&shorten(&self.to_string(), 500))))
    }
}

pub fn client(may_use_plain_http: bool) -> Result<Client, TransferError> {
    let builder =
        Client::builder().https_only(!may_use_plain_http).user_agent(concat!("creel/", env!("CARGO_PKG_VERSION")));
    Ok(builder.timeout(TIMEOUT).connect_timeout(CONNECT_TIMEOUT).build()?)
}

/// The body of a successful response, if it has at most `limit` bytes.
pub async fn body(mut response: Response, limit: u64) -> Result<Vec<u8>, TransferError> {
    let status = response.status();
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= limit
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    if !status.is_success() {
        return Err(TransferError::Status { status, body: String::from_utf8_lossy(&bytes).into_owned() });
    }
    if bytes.len() as u64 > limit {
        return Err(TransferError::TooLarge(limit));
    }
    Ok(bytes)
}

pub async fn component(url: &str, may_use_plain_http: bool) -> Result<Vec<u8>, TransferError> {
    body(client(may_use_plain_http)?.get(url).send().await?, MAX_COMPONENT_BYTES).await
}
