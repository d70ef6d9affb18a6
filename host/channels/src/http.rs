//! Requests to a service, with limits of time and size.

use std::time::Duration;

use creel_core::config::Login;
use creel_core::text;
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::fault::{Fault, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Longer than a long poll.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_JSON_BYTES: usize = 16 << 20;

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub struct Api {
    pub client: Client,
    pub root: String,
    media_max_bytes: usize,
}

pub struct Answer {
    pub status: u16,
    /// `Null` unless it is JSON.
    pub body: Value,
    retry_after: Option<f64>,
}

impl Answer {
    /// The fault that its status means. `said` and `retry_after` are from the service's own shape of body.
    pub fn fault(&self, said: &Value, code: &Value, retry_after: &Value) -> Fault {
        let cause = format!(
            "the service answered {}: {}",
            self.status,
            text::shorten(said.as_str().unwrap_or("no reason given"), 300)
        );
        let retry_after =
            retry_after.as_f64().or(self.retry_after).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        match self.status {
            // What is not JSON comes from something on the way, which has not judged the request.
            408 | 409 | 429 | 500.. => Fault::Passing { cause, retry_after },
            _ if self.body.is_null() => Fault::Passing { cause, retry_after },
            _ => Fault::Refused { cause, code: code.as_i64().unwrap_or(0) },
        }
    }
}

impl Api {
    pub fn new(login: &Login) -> Result<Self> {
        let client = Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        let client = client.build().map_err(|error| Fault::Login(text::causes(&error)))?;
        Ok(Self {
            client,
            root: login.api_root.as_str().trim_end_matches('/').into(),
            media_max_bytes: login.media_max_bytes,
        })
    }

    /// A POST of `body`, or without one a GET.
    pub fn request(&self, path: &str, body: Option<&Value>) -> RequestBuilder {
        let request = self
            .client
            .request(if body.is_some() { Method::POST } else { Method::GET }, format!("{}{path}", self.root));
        match body {
            Some(body) => request.json(body),
            None => request,
        }
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Answer> {
        let response = request.send().await.map_err(unreachable)?;
        let seconds = |name| response.headers().get(name)?.to_str().ok()?.parse().ok();
        let (status, retry_after) =
            (response.status().as_u16(), seconds("retry-after").or(seconds("x-ogw-ratelimit-reset")));
        let body = serde_json::from_slice(&read(response, MAX_JSON_BYTES).await?).unwrap_or_default();
        Ok(Answer { status, body, retry_after })
    }

    pub async fn download(&self, request: RequestBuilder) -> Result<Vec<u8>> {
        let response = request.send().await.map_err(unreachable)?;
        if !response.status().is_success() {
            return Err(Fault::refused(format_args!("the service answered {}", response.status())));
        }
        read(response, self.media_max_bytes).await
    }
}

async fn read(mut response: Response, most: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        if bytes.len() + chunk.len() > most {
            return Err(Fault::refused(format_args!("it is larger than {} MiB", most >> 20)));
        }
        bytes.extend(chunk);
    }
    Ok(bytes)
}

/// The URL is left out, because Telegram's hold the token.
fn unreachable(error: reqwest::Error) -> Fault {
    Fault::passing(format_args!("the service cannot be reached: {}", text::causes(&error.without_url())))
}

pub async fn open_socket(url: &str) -> Result<Socket> {
    let opened = tokio::time::timeout(CONNECT_TIMEOUT, tokio_tungstenite::connect_async(url)).await;
    Ok(opened.map_err(|_| Fault::passing("the service did not answer within 15 s"))??.0)
}

/// An id that is safe in a path, from a string or a number.
pub fn id(value: &Value) -> Option<String> {
    let text = value.as_str().map(String::from).or_else(|| Some(value.as_i64()?.to_string()))?;
    let is_plain = (1..=128).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    is_plain.then_some(text)
}

/// The items of a list; none for anything else.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The text of a string; empty for anything else.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
