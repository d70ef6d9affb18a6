//! HTTP requests, through the host.
//!
//! The host checks each request against the grants, adds any secret that is bound to its origin, and masks secrets
//! in the response.
//!
//! ```no_run
//! # fn main() -> creel_sdk::Result<()> {
//! let repo: creel_sdk::Value = creel_sdk::http::get("https://api.github.com/repos/rust-lang/rust").send()?.ok()?.json()?;
//! # Ok(()) }
//! ```

use std::io::{Read, Write};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use url::{Position, Url};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme};

use crate::Result;

/// A request being built.
#[derive(Debug, Clone)]
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    method: String,
    url: String,
    query: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    redirects: u32,
    timeout: Option<Duration>,
}

/// A whole response.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The URL that answered, after redirects.
    pub url: String,
    /// The headers, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

/// Begins a GET request.
pub fn get(url: impl Into<String>) -> Request {
    request("GET", url)
}

/// Begins a POST request.
pub fn post(url: impl Into<String>) -> Request {
    request("POST", url)
}

/// Begins a request with any method.
pub fn request(method: &str, url: impl Into<String>) -> Request {
    let (query, headers, body) = Default::default();
    Request { method: method.to_ascii_uppercase(), url: url.into(), query, headers, body, redirects: 10, timeout: None }
}

impl Request {
    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Adds a query parameter, and encodes it.
    pub fn query(mut self, name: &str, value: impl Into<String>) -> Self {
        self.query.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Sets a JSON body and its content type.
    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        Ok(self.header("content-type", "application/json").body(serde_json::to_vec(body)?))
    }

    /// How many redirects to follow; 10 unless set. With 0, a redirect is returned as it is.
    pub fn redirects(mut self, most: u32) -> Self {
        self.redirects = most;
        self
    }

    /// How long to wait for each answer. Unless it is set, only the call's own time limit ends the wait.
    pub fn timeout(mut self, patience: Duration) -> Self {
        self.timeout = Some(patience);
        self
    }

    /// Sends the request. Each redirect is a new request, which the host checks afresh.
    pub fn send(mut self) -> Result<Response> {
        let mut url = Url::parse(&self.url)
            .map_err(|error| format!("{:?} is not a URL like https://example.org/: {error}", self.url))?;
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        for _ in 0..=self.redirects {
            let response = self.exchange(&url).map_err(|error| format!("{} {url}: {error}", self.method))?;
            let redirected = matches!(response.status, 301..=303 | 307 | 308) && self.redirects > 0;
            let Some(location) = response.header("location").filter(|_| redirected) else { return Ok(response) };
            let next = url.join(location)?;
            if next.origin() != url.origin() {
                self.headers.retain(|(name, _)| name != "authorization" && name != "cookie");
            }
            if response.status <= 303 && self.method != "HEAD" {
                (self.method, self.body) = ("GET".into(), Vec::new());
                self.headers.retain(|(name, _)| !name.starts_with("content-"));
            }
            url = next;
        }
        Err(format!("{} redirects more than {} times", self.url, self.redirects).into())
    }

    fn exchange(&self, url: &Url) -> Result<Response> {
        if !cfg!(target_family = "wasm") {
            return Err("HTTP works only inside creel; keep it out of the code that unit tests call".into());
        }
        let scheme = match url.scheme() {
            "http" => Scheme::Http,
            "https" => Scheme::Https,
            _ => return Err("only http and https URLs can be fetched".into()),
        };
        let headers: Vec<_> =
            self.headers.iter().map(|(name, value)| (name.clone(), value.clone().into_bytes())).collect();
        let request = OutgoingRequest::new(
            Fields::from_list(&headers).map_err(|error| format!("a header was refused: {error:?}"))?,
        );
        request
            .set_method(&Method::Other(self.method.clone()))
            .and(request.set_scheme(Some(&scheme)))
            .and(request.set_authority(Some(&url[Position::BeforeHost..Position::AfterPort])))
            .and(request.set_path_with_query(Some(&url[Position::BeforePath..Position::AfterQuery])))
            .map_err(|()| "the method or URL is malformed")?;
        let body = request.body().map_err(|()| "the body is taken")?;
        let options = RequestOptions::new();
        let nanoseconds = self.timeout.and_then(|patience| patience.as_nanos().try_into().ok());
        options.set_first_byte_timeout(nanoseconds).map_err(|()| "the host takes no timeout")?;
        let pending = outgoing_handler::handle(request, Some(options)).map_err(explain)?;
        // The host stops reading the body of a request that it refuses, and the response then says why.
        let _ = body.write().map(|mut stream| stream.write_all(&self.body).and_then(|()| Write::flush(&mut stream)));
        let _ = OutgoingBody::finish(body, None);
        pending.subscribe().block();
        let response = pending.get().and_then(Result::ok).ok_or("no response came")?.map_err(explain)?;

        let text = |(name, value): (String, Vec<u8>)| (name, String::from_utf8_lossy(&value).into_owned());
        let headers = response.headers().entries().into_iter().map(text).collect();
        let (incoming, mut body) = (response.consume().map_err(|()| "the body is taken")?, Vec::new());
        incoming.stream().map_err(|()| "the body is taken")?.read_to_end(&mut body)?;
        Ok(Response { status: response.status(), url: url.to_string(), headers, body })
    }
}

fn explain(code: ErrorCode) -> String {
    match code {
        ErrorCode::HttpRequestDenied => "the host refused the request".into(),
        ErrorCode::HttpResponseTimeout => "no answer came in time".into(),
        ErrorCode::InternalError(Some(cause)) => cause,
        other => format!("{other:?}"),
    }
}

impl Response {
    /// The first header with this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The response if its status is 2xx, or else an error that holds the status and the start of the body.
    pub fn ok(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let start: String = self.text().chars().take(500).collect();
        Err(format!("{} answered with status {}: {start}", self.url, self.status).into())
    }

    /// The body as UTF-8, with invalid bytes replaced.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body)
            .map_err(|error| format!("{} did not answer with the expected JSON: {error}", self.url).into())
    }
}
