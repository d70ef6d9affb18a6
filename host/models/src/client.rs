//! One request and its stream.

use std::collections::HashSet;
use std::time::Duration;

use creel_core::config::Api;
use creel_core::{Message, Part, Reply, Usage, text};
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Method, Response};
use tokio::time::{Instant, timeout, timeout_at};

use crate::http::{self, Http};
use crate::listing::Listings;
use crate::reply::Sink;
use crate::{Assembler, Completion, Error, ErrorKind, Model, Request, StopReason, events, pictures, wire};

#[derive(Default)]
pub struct Client {
    pub(crate) http: Http,
    pub(crate) listings: Listings,
}

impl Client {
    /// `used` always holds what the attempt has cost so far, so that it is right if the attempt fails or is dropped.
    pub async fn complete(
        &self,
        model: &Model<'_>,
        request: &Request<'_>,
        sink: Sink<'_>,
        used: &mut Usage,
    ) -> Result<Completion, Error> {
        let body = wire::encode(model, request)?;
        let sent_tokens = pictures::estimate_tokens(model, request.messages, body.len());
        let mut assembler = Assembler::new(model.provider.api, model.dialect.gives_stop_reason);
        let usage_so_far = |assembler: &Assembler| assembler.tokens(sent_tokens).priced(model);
        let silence = || {
            let seconds = request.idle_timeout.as_secs_f64();
            Error::new(ErrorKind::Silent, format!("nothing of the reply came for {seconds:.0} s (idleTimeoutSeconds)"))
        };

        *used = usage_so_far(&assembler);
        let mut deadline = Instant::now() + request.idle_timeout;
        let opened = timeout_at(deadline, self.open(model, body)).await.map_err(|_| silence())?;
        // A request that was turned away costs nothing.
        let response = opened.inspect_err(|_| *used = Usage::default())?;
        let chunks = response.bytes_stream().map_err(|error| std::io::Error::other(text::causes(&error.without_url())));
        let mut events = std::pin::pin!(events::data(chunks));
        while !assembler.has_ended()
            && let Some(data) = timeout_at(deadline, events.next()).await.map_err(|_| silence())?
        {
            let made_progress = assembler.push(&data?, sink);
            *used = usage_so_far(&assembler);
            if made_progress? {
                deadline = Instant::now() + request.idle_timeout;
            }
        }
        if assembler.has_ended() {
            // The end of the body has nearly always arrived too, and reading it lets the connection be used again.
            let _ = timeout(Duration::from_millis(20), events.next()).await;
        }

        let (mut parts, mut stop) = assembler.finish()?;
        if stop == StopReason::Finished {
            stop = unreported_cut_off(model, used).unwrap_or(stop);
        }
        ensure_call_ids(&mut parts, request.messages);
        Ok(Completion { reply: Reply { model: model.name.into(), parts, data: None, usage: *used }, stop })
    }

    /// Sends the request, and returns the response if it is a stream of events.
    async fn open(&self, model: &Model<'_>, body: Vec<u8>) -> Result<Response, Error> {
        let url = http::api_url(model.provider, wire::of(model.provider.api).path());
        let request = self.http.request(model.provider_name(), model.provider, Method::POST, &url)?;
        let request = request.header(ACCEPT, "text/event-stream").header(CONTENT_LENGTH, body.len());
        // reqwest would keep a copy of a plain body for as long as the model takes to answer.
        let body = reqwest::Body::wrap_stream(futures::stream::iter([std::io::Result::Ok(body)]));
        let response = http::send(request.body(body), &url).await?;
        if !response.status().is_success() {
            return Err(http::rejection(response).await);
        }
        let kind = response.headers().get(CONTENT_TYPE).map_or(&[][..], |kind| kind.as_bytes());
        if kind.starts_with(b"text/html") || kind.starts_with(b"application/json") {
            let mut error = http::rejection(response).await;
            error.message = format!("the answer is not an event stream; check the provider's baseUrl and api. {error}");
            return Err(error);
        }
        Ok(response)
    }
}

/// Finds a cut-off that only the token counts show. llama.cpp's Responses API calls such a reply completed.
fn unreported_cut_off(model: &Model<'_>, used: &Usage) -> Option<StopReason> {
    if model.provider.api != Api::Responses || model.dialect.gives_stop_reason {
        return None;
    }
    if model.entry.max_tokens.is_some_and(|most| used.output == u64::from(most)) {
        return Some(StopReason::Length(format!("it has all {} tokens", used.output)));
    }
    // The last token may stay out of the count.
    let is_full = model.window.is_some_and(|window| u64::from(window).abs_diff(used.total()) <= 1);
    is_full.then(|| StopReason::WindowFull(format!("{} tokens in all", used.total())))
}

/// Gives each call an id that every provider accepts, and that no other call in the conversation has.
fn ensure_call_ids(parts: &mut [Part], history: &[&Message]) {
    if !parts.iter().any(|part| matches!(part, Part::Call(_))) {
        return;
    }
    let mut taken = HashSet::new();
    for message in history {
        if let Message::Tool { call_id, .. } = message {
            taken.insert(call_id.clone());
        }
    }
    for part in parts {
        let Part::Call(call) = part else { continue };
        let is_accepted = text::is_name(&call.id) && call.id.len() <= 40;
        let is_new = taken.insert(call.id.clone());
        if !is_accepted || !is_new {
            call.id = format!("call_{}", uuid::Uuid::new_v4().simple());
        }
    }
}
