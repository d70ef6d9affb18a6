//! Requests to a provider's address, with its key.

use std::sync::OnceLock;
use std::time::Duration;

use creel_core::config::{Api, Provider};
use creel_core::text;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Response};

use crate::{Error, ErrorKind};

const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Http {
    local: OnceLock<Result<reqwest::Client, Error>>,
    remote: OnceLock<Result<reqwest::Client, Error>>,
}

/// The address of one of the API's paths. Anthropic's base address is configured without `/v1`, and the others' with it.
pub(crate) fn api_url(provider: &Provider, path: &str) -> String {
    match provider.api {
        Api::Anthropic => server_url(provider, &format!("v1/{path}")),
        Api::Chat | Api::Responses => format!("{}/{path}", provider.base_url.as_str().trim_end_matches('/')),
    }
}

/// The address of one of the server's own routes, which lie beside `/v1`.
pub(crate) fn server_url(provider: &Provider, path: &str) -> String {
    format!("{}/{path}", provider.base_url.as_str().trim_end_matches('/').trim_end_matches("/v1"))
}

impl Http {
    /// Begins a request with the provider's key and headers. `name` is the provider's, for error messages.
    pub fn request(&self, name: &str, provider: &Provider, method: Method, url: &str) -> Result<RequestBuilder, Error> {
        let headers = headers(name, provider)?;
        Ok(self.client(provider)?.request(method, url).headers(headers))
    }

    fn client(&self, provider: &Provider) -> Result<&reqwest::Client, Error> {
        let url = &provider.base_url;
        let is_local = url.scheme() == "http" && matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"));
        let build = || {
            // A redirect would carry the key to a host that the config never named.
            let builder = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(Duration::from_secs(10));
            // A local server needs no proxy, and no certificates, which take milliseconds to load.
            let builder = if is_local { builder.no_proxy().tls_certs_only([]) } else { builder };
            builder.build().map_err(|error| Error::new(ErrorKind::Unreachable, text::causes(&error)))
        };
        let client = if is_local { &self.local } else { &self.remote };
        client.get_or_init(build).as_ref().map_err(Error::clone)
    }
}

pub(crate) async fn send(request: RequestBuilder, url: &str) -> Result<Response, Error> {
    request.send().await.map_err(|error| {
        // A server may close a kept connection just as it is used again, as llama.cpp does after a stream.
        let kind =
            if error.is_connect() || error.is_timeout() { ErrorKind::Unreachable } else { ErrorKind::Unavailable };
        Error::new(kind, format!("cannot reach {url}: {}", text::causes(&error.without_url())))
    })
}

/// The start of the body, of about `most` bytes.
pub(crate) async fn read_up_to(response: &mut Response, most: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < most
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body
}

/// The error that a response stands for.
pub(crate) async fn rejection(mut response: Response) -> Error {
    let body = read_up_to(&mut response, MAX_ERROR_BYTES).await;
    Error::from_response(response.status().as_u16(), response.headers(), &String::from_utf8_lossy(&body))
}

fn headers(name: &str, provider: &Provider) -> Result<HeaderMap, Error> {
    let unusable = |key: &str, why: String| {
        Error::new(ErrorKind::Authentication, format!("models.providers.{name}.{key} cannot be used: {why}"))
    };
    let mut headers = vec![("content-type", "application/json".to_string())];
    if provider.api == Api::Anthropic {
        headers.push(("anthropic-version", "2023-06-01".into()));
    }
    if let Some(key) = &provider.api_key {
        let key = key.reveal().map_err(|why| unusable("apiKey", why))?;
        if provider.api == Api::Anthropic && !provider.dialect.bearer_key {
            headers.push(("x-api-key", key));
        } else if !key.is_empty() {
            headers.push(("authorization", format!("Bearer {key}")));
        }
    }
    for (header, value) in &provider.headers {
        headers.push((header, value.reveal().map_err(|why| unusable("headers", why))?));
    }
    let mut map = HeaderMap::new();
    for (header, value) in headers {
        let (Ok(header), Ok(mut value)) = (HeaderName::try_from(header), HeaderValue::try_from(value)) else {
            return Err(unusable("headers", format!("{header:?} or its value is not valid in HTTP")));
        };
        value.set_sensitive(true);
        map.insert(header, value);
    }
    Ok(map)
}
