//! One request and its stream.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use creel_core::config::Api;
use creel_core::{Message, Part, Reply, text};
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use sse_stream::SseByteStream;

use crate::stream::{Assembled, Sink, Tokens};
use crate::{Assembler, Error, Model, Request, anthropic, openai};

/// A reply of 128,000 tokens, sent one token an event, takes about half of this.
const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// For a server that reports no usage, so that budgets still bind.
const BYTES_PER_TOKEN: usize = 4;

#[derive(Default)]
pub struct Client {
    /// For servers on this machine, and for the rest.
    http: [OnceLock<Result<reqwest::Client, String>>; 2],
}

impl Client {
    pub async fn complete(&self, model: &Model<'_>, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, Error> {
        let (api, base) = (model.provider.api, model.provider.base_url.as_str().trim_end_matches('/'));
        let url = match api {
            Api::OpenAi => format!("{base}/chat/completions"),
            Api::Anthropic => format!("{}/v1/messages", base.trim_end_matches("/v1")),
        };
        let (body, headers) = (body(model, request)?, headers(model)?);
        let sent = body.len();
        // reqwest would keep a copy of a plain body for as long as the model takes to answer.
        let body = reqwest::Body::wrap_stream(futures::stream::iter([std::io::Result::Ok(body)]));
        let response =
            self.http(model)?.post(&url).headers(headers).header(CONTENT_LENGTH, sent).body(body).send().await;
        let response = response
            .map_err(|error| Error::passing(format!("cannot reach {url}: {}", text::causes(&error.without_url()))))?;
        let is_stream = response.headers().get(CONTENT_TYPE).is_none_or(|kind| {
            !kind.as_bytes().starts_with(b"text/html") && !kind.as_bytes().starts_with(b"application/json")
        });
        if !response.status().is_success() || !is_stream {
            return Err(rejection(response).await);
        }

        let Assembled { mut parts, tokens } = assemble(api, response, sink).await?;
        name_calls(&mut parts, request.messages);
        let estimate = || {
            let received = serde_json::to_string(&parts).map_or(0, |text| text.len());
            Tokens {
                fresh: sent.div_ceil(BYTES_PER_TOKEN) as u64,
                output: received.div_ceil(BYTES_PER_TOKEN) as u64,
                ..Tokens::default()
            }
        };
        let usage = tokens.unwrap_or_else(estimate).priced(model.entry.cost);
        Ok(Reply { model: model.name.into(), parts, data: None, usage })
    }

    fn http(&self, model: &Model<'_>) -> Result<&reqwest::Client, Error> {
        let url = &model.provider.base_url;
        let local = url.scheme() == "http" && matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"));
        let build = || {
            // A redirect would carry the key to a host that the config never named.
            let builder = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(Duration::from_secs(10));
            // A local server needs no proxy, and no certificates, which take milliseconds to load.
            let builder = if local { builder.no_proxy().tls_certs_only([]) } else { builder };
            builder.build().map_err(|error| text::causes(&error))
        };
        self.http[usize::from(local)].get_or_init(build).as_ref().map_err(Error::lasting)
    }
}

/// Only the text outlives this call. As a tree of values it is several times larger, and thousands may be waiting.
fn body(model: &Model<'_>, request: &Request<'_>) -> Result<Vec<u8>, Error> {
    #[derive(serde::Serialize)]
    struct Body<'a> {
        #[serde(flatten)]
        rest: serde_json::Value,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tools: Vec<&'a serde_json::value::RawValue>,
    }
    let api = model.provider.api;
    let rest = match api {
        Api::OpenAi => openai::body(model, request),
        Api::Anthropic => anthropic::body(model, request),
    };
    let tools = request.tools.iter().map(|tool| tool.json(api)).collect();
    serde_json::to_vec(&Body { rest, tools }).map_err(|error| Error::lasting(error.to_string()))
}

fn headers(model: &Model<'_>) -> Result<HeaderMap, Error> {
    let name = model.provider_name();
    let unusable =
        |key: &str, why: String| Error::lasting(format!("models.providers.{name}.{key} cannot be used: {why}"));
    let key =
        model.provider.api_key.as_ref().map(|key| key.reveal().map_err(|why| unusable("apiKey", why))).transpose()?;
    let mut headers = vec![("content-type", "application/json".to_string()), ("accept", "text/event-stream".into())];
    match model.provider.api {
        Api::OpenAi => {
            headers.extend(key.filter(|key| !key.is_empty()).map(|key| ("authorization", format!("Bearer {key}"))))
        }
        Api::Anthropic => headers
            .extend([("anthropic-version", "2023-06-01".into())].into_iter().chain(key.map(|key| ("x-api-key", key)))),
    }
    for (header, value) in &model.provider.headers {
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

async fn rejection(mut response: reqwest::Response) -> Error {
    let mut body = Vec::new();
    while let (true, Ok(Some(chunk))) = (body.len() < MAX_ERROR_BYTES, response.chunk().await) {
        body.extend_from_slice(&chunk);
    }
    let mut error =
        Error::from_response(response.status().as_u16(), response.headers(), &String::from_utf8_lossy(&body));
    if response.status().is_success() {
        error.message =
            format!("the answer is not an event stream; check the provider's baseUrl and api. {}", error.message);
    }
    error
}

async fn assemble(api: Api, response: reqwest::Response, sink: Sink<'_>) -> Result<Assembled, Error> {
    let mut total = 0;
    let bytes = response
        .bytes_stream()
        .map_err(|error| std::io::Error::other(text::causes(&error.without_url())))
        .and_then(move |chunk| {
            total += chunk.len();
            std::future::ready(if total > MAX_STREAM_BYTES {
                Err(std::io::Error::other("it is longer than 64 MiB"))
            } else {
                Ok(chunk)
            })
        });
    // Some servers close without the blank line that ends their last event.
    let bytes = bytes.chain(futures::stream::iter([Ok("\n\n".into())]));
    let (mut events, mut assembler) = (std::pin::pin!(SseByteStream::new(bytes)), Assembler::new(api));
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| Error::passing(format!("the stream broke: {}", text::causes(&error))))?;
        if assembler.push(event.data.as_deref().unwrap_or_default(), sink)? {
            // Reading on to the end, which has nearly always come too, lets the connection be used again.
            let _ = tokio::time::timeout(Duration::from_millis(20), events.next()).await;
            break;
        }
    }
    assembler.finish()
}

/// Gives each call an id that every provider accepts, and that no other call in the conversation has.
fn name_calls(parts: &mut [Part], history: &[&Message]) {
    let earlier = history
        .iter()
        .filter_map(|message| if let Message::Tool { call_id, .. } = message { Some(call_id.clone()) } else { None });
    let mut taken: Option<HashSet<String>> = None;
    for part in parts {
        let Part::Call(call) = part else { continue };
        let taken = taken.get_or_insert_with(|| earlier.clone().collect());
        if !text::is_name(&call.id) || call.id.len() > 40 || !taken.insert(call.id.clone()) {
            call.id = format!("call_{}", uuid::Uuid::new_v4().simple());
        }
    }
}
