//! A remote server's requests. `rmcp` speaks streamable HTTP, and each request goes through the network layer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use creel_core::Mask;
use creel_sandbox::Requests;
use creel_sandbox::net::{Body, Delivery, Stop};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorData, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::FixedInterval;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse as Answer,
};
use sse_stream_of_rmcp::{Error as EventError, Sse, SseStream};

use super::conduct::{Conduct, MAX_MESSAGE_BYTES};
use super::definition::Remote;
use super::error::{ServerError, failed, quoted};

const SESSION: &str = "mcp-session-id";
const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, EventError>>;
type HttpError = StreamableHttpError<ServerError>;

/// What one call lends to a connection, so that each request is judged, counted and recorded as that call's.
#[derive(Clone)]
pub(super) struct Sender {
    pub requests: Requests,
    /// The access token of an OAuth login.
    pub token: Option<String>,
}

#[derive(Clone)]
pub(super) struct Http(Arc<Shared>);

struct Shared {
    remote: Remote,
    conduct: Arc<Conduct>,
    state: Mutex<State>,
}

struct State {
    sender: Sender,
    /// Hides the token, which the config's mask does not know.
    mask: Arc<Mask>,
    /// Between calls, nothing is sent but the news that the last one was cancelled.
    is_in_call: bool,
    /// This call's `tools/call` requests. There are several if a session is begun anew, or the tool asks for input.
    posted_calls: usize,
    /// Those of them that the server has turned away before it ran the tool.
    refused_calls: usize,
}

impl State {
    fn of_call(sender: Sender) -> Self {
        Self {
            mask: Arc::new(Mask::new(sender.token.clone())),
            sender,
            is_in_call: true,
            posted_calls: 0,
            refused_calls: 0,
        }
    }
}

impl Http {
    pub fn new(remote: Remote, sender: Sender, conduct: Arc<Conduct>) -> Self {
        Self(Arc::new(Shared { remote, conduct, state: Mutex::new(State::of_call(sender)) }))
    }

    pub fn transport(&self) -> StreamableHttpClientTransport<Self> {
        let mut resuming = FixedInterval::default();
        resuming.max_times = Some(3);
        resuming.duration = Duration::from_millis(500);
        let mut config = StreamableHttpClientTransportConfig::with_uri(self.0.remote.url.as_str());
        config.retry_config = Arc::new(resuming);
        StreamableHttpClientTransport::with_client(self.clone(), config)
    }

    pub fn begin_call(&self, sender: Sender) {
        *self.0.state.lock() = State::of_call(sender);
    }

    pub fn end_call(&self) {
        self.0.state.lock().is_in_call = false;
    }

    /// Whether it is certain that the tool has not run.
    pub fn has_turned_call_away(&self) -> bool {
        let state = self.0.state.lock();
        state.refused_calls > 0 && state.refused_calls == state.posted_calls
    }

    fn mask(&self) -> Arc<Mask> {
        self.0.state.lock().mask.clone()
    }

    /// Posts `message`, or without one asks for a stream of events.
    async fn send(
        &self,
        message: Option<&ClientJsonRpcMessage>,
        session: Option<&str>,
        headers: Headers,
    ) -> Result<Response<Body>, ServerError> {
        let Sender { requests, token } = {
            let state = self.0.state.lock();
            if !state.is_in_call && !message.is_some_and(is_cancellation) {
                return Err(failed("no call is under way"));
            }
            state.sender.clone()
        };
        let Remote { url, headers: fixed } = &self.0.remote;
        let mut request = Request::builder().uri(url.as_str()).header(ACCEPT, format!("{JSON}, {EVENTS}"));
        for (name, value) in fixed {
            request = request.header(name, value);
        }
        for (name, value) in headers {
            request = request.header(name, value);
        }
        if let Some(session) = session {
            request = request.header(SESSION, session);
        }
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let mut content = Vec::new();
        if let Some(message) = message {
            request = request.method(Method::POST).header(CONTENT_TYPE, JSON);
            content = serde_json::to_vec(message).map_err(failed)?;
        }
        let delivery = Delivery::Streamed { upload_length: Some(content.len() as u64) };
        Ok(requests.send(request.body(body_of(content)).map_err(failed)?, delivery).await?)
    }

    /// `None` if the server has forgotten the session, which `rmcp` then begins anew.
    async fn post(
        &self,
        message: &ClientJsonRpcMessage,
        session: Option<&str>,
        headers: Headers,
    ) -> Result<Option<Answer>, ServerError> {
        if is_tool_call(message) {
            self.0.state.lock().posted_calls += 1;
        }
        let response = self.send(Some(message), session, headers).await?;
        let (status, new_session) = (response.status(), header(&response, SESSION).map(String::from));
        let is_session_gone = status == StatusCode::NOT_FOUND && session.is_some();
        if is_tool_call(message) && (status == StatusCode::UNAUTHORIZED || is_session_gone) {
            self.0.state.lock().refused_calls += 1;
        }
        let request = match message {
            _ if status == StatusCode::UNAUTHORIZED => return Err(ServerError::Unauthorized),
            _ if is_session_gone => return Ok(None),
            ClientJsonRpcMessage::Request(request) => request,
            _ if status.is_success() => return Ok(Some(Answer::Accepted)),
            _ => return Err(failed(format_args!("it answered with status {status}"))),
        };
        if status.is_redirection() {
            let target = quoted(&self.mask().masked(header(&response, "location").unwrap_or_default()));
            return Err(failed(format_args!("it redirects to {target}; install that address, if you trust it")));
        }
        if status.is_success() && is_events(&response) {
            return Ok(Some(Answer::Sse(self.events(response.into_body()), new_session)));
        }
        let body = self.whole(response.into_body()).await?;
        // A server of an older version may turn away the request that asks for its versions in any words.
        let is_unknown_to_it = matches!(request.request, ClientRequest::DiscoverRequest(_))
            && status.is_client_error()
            && status != StatusCode::FORBIDDEN;
        let error = match serde_json::from_str(&body) {
            Ok(ServerJsonRpcMessage::Error(answer)) => answer.error,
            Ok(answer @ ServerJsonRpcMessage::Response(_)) if status.is_success() => {
                return Ok(Some(Answer::Json(answer, new_session)));
            }
            _ if is_unknown_to_it => ErrorData::invalid_request(format!("status {status}"), None),
            _ => {
                let words = quoted(&body);
                return Err(failed(format_args!("it answered with status {status} and {words}, which is not MCP")));
            }
        };
        Ok(Some(Answer::Json(ServerJsonRpcMessage::error(error, Some(request.id.clone())), new_session)))
    }

    async fn whole(&self, mut body: Body) -> Result<String, ServerError> {
        let (conduct, mut whole) = (&self.0.conduct, Vec::new());
        while let Some(piece) = body.try_next().await? {
            whole.extend_from_slice(&piece);
            if whole.len() > MAX_MESSAGE_BYTES {
                return Err(conduct.message_too_large());
            }
        }
        conduct.count_bytes(whole.len())?;
        Ok(self.mask().masked(String::from_utf8_lossy(&whole)))
    }

    fn events(&self, body: Body) -> Events {
        let (conduct, mask) = (self.0.conduct.clone(), self.mask());
        let counter = conduct.clone();
        let pieces = body.map(move |piece| match piece {
            Ok(piece) => counter.count_bytes(piece.len()).map(|()| piece),
            // A stream that breaks off may be resumed.
            Err(Stop::Failed(cause)) => Err(failed(cause)),
            Err(stop) => Err(counter.fail(stop.into())),
        });
        let checked = SseStream::from_bytes_stream(pieces).and_then(move |mut event| {
            let checked = check_event(&mut event, &conduct, &mask).map_err(|fault| conduct.fail(fault));
            future::ready(checked.map(|()| event).map_err(|fault| EventError::Body(fault.into())))
        });
        checked.boxed()
    }
}

fn check_event(event: &mut Sse, conduct: &Conduct, mask: &Mask) -> Result<(), ServerError> {
    conduct.count_message()?;
    let Some(data) = event.data.as_mut().filter(|data| !data.trim().is_empty()) else { return Ok(()) };
    if data.len() > MAX_MESSAGE_BYTES {
        return Err(conduct.message_too_large());
    }
    mask.string(data);
    let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
    match serde_json::from_str(data) {
        Ok(message) => conduct.note_news(&message),
        // `rmcp` would skip it, and the call would wait in vain.
        Err(_) if is_message => {
            return Err(failed(format_args!("it sent the event {}, which is not MCP", quoted(data))));
        }
        Err(_) => {}
    }
    Ok(())
}

impl StreamableHttpClient for Http {
    type Error = ServerError;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Answer, HttpError> {
        match self.post(&message, session.as_deref(), headers).await {
            Ok(answer) => answer.ok_or(HttpError::SessionExpired),
            // A cancellation that fails must not fail the next call.
            Err(error) if is_cancellation(&message) => Err(HttpError::Client(error)),
            Err(error) => Err(HttpError::Client(self.0.conduct.fail(error))),
        }
    }

    /// A session is left to expire. It ends between calls, when nothing would judge or record a request.
    async fn delete_session(&self, _: Arc<str>, _: Arc<str>, _: Option<String>, _: Headers) -> Result<(), HttpError> {
        Ok(())
    }

    /// Only resumes a call's stream. One that stayed open between calls would outlive the authority that opened it.
    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<Events, HttpError> {
        let last_event = last_event.and_then(|id| HeaderValue::try_from(id).ok());
        headers.insert(HeaderName::from_static("last-event-id"), last_event.ok_or(HttpError::ServerDoesNotSupportSse)?);
        let response = self.send(None, session.as_deref(), headers).await.map_err(HttpError::Client)?;
        if !response.status().is_success() || !is_events(&response) {
            return Err(HttpError::ServerDoesNotSupportSse);
        }
        Ok(self.events(response.into_body()))
    }
}

pub(super) fn body_of(content: Vec<u8>) -> Body {
    stream::iter([Ok(Bytes::from(content))]).boxed()
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_events(response: &Response<Body>) -> bool {
    header(response, CONTENT_TYPE.as_str()).is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENTS))
}

fn is_tool_call(message: &ClientJsonRpcMessage) -> bool {
    matches!(message, ClientJsonRpcMessage::Request(sent) if matches!(sent.request, ClientRequest::CallToolRequest(_)))
}

fn is_cancellation(message: &ClientJsonRpcMessage) -> bool {
    matches!(message, ClientJsonRpcMessage::Notification(sent)
        if matches!(sent.notification, ClientNotification::CancelledNotification(_)))
}
