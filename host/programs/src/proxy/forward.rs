//! Hands one request to the program's `Requests`, and turns the outcome into an HTTP answer.

use std::fmt::Display;

use bytes::Bytes;
use creel_core::text;
use creel_grants::Refusal;
use creel_sandbox::net::{Body, Delivery, Stop};
use futures::{StreamExt, TryStreamExt};
use http::header::{CONNECTION, CONTENT_TYPE, UPGRADE};
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyDataStream, Full, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use url::Host;

use super::client::Client;

/// Hop-by-hop headers, which are not forwarded. Nor are those that `Connection` names or that start with `Proxy-`. The
/// proxy answers `Expect` itself, and passes no trailers on.
const HOP_HEADERS: [&str; 8] =
    ["connection", "expect", "http2-settings", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];

const MACHINES_LOCALHOST: &str = "through the proxy, localhost is the machine's. To reach a server in the sandbox, connect directly: that needs no grant";

pub type Answer = UnsyncBoxBody<Bytes, Stop>;

/// Where a tunnel leads: the target of its `CONNECT`, by the protocol that the client spoke in it.
#[derive(Clone)]
pub struct Origin {
    pub scheme: Scheme,
    pub authority: Authority,
}

pub async fn forward(client: &Client, origin: Option<&Origin>, request: Request<Incoming>) -> Response<Answer> {
    let (mut head, upload) = request.into_parts();
    head.uri = match destination(origin, &head) {
        Ok(uri) => uri,
        Err(reason) => return explain(&refuse(client, format!("{} {}", head.method, head.uri), reason)),
    };
    let tried = format!("{} {}", head.method, head.uri);
    if head.headers.get_all(UPGRADE).iter().any(|protocol| !is_optional_upgrade(protocol.as_bytes())) {
        let reason = "programs can send only plain HTTP requests, and this asks for an Upgrade, such as to a WebSocket";
        return explain(&refuse(client, tried, reason));
    }
    let is_for_loopback = head.uri.host().is_some_and(is_loopback);
    remove_hop_headers(&mut head.headers);
    let delivery = Delivery::Streamed { upload_length: upload.size_hint().exact() };
    let upload = BodyDataStream::new(upload).map_err(|error| Stop::Failed(text::causes(&error))).boxed();

    // Note failures for the call's result: many clients show neither a 502's body nor why a download broke off.
    let footprint = client.footprint.clone();
    let note_failure = move |stop: &Stop| {
        if let Stop::Failed(cause) = stop {
            let address = text::shorten(tried.split('?').next().unwrap_or_default(), 400);
            footprint.note(text::one_line(&format!("{address} failed: {cause}")));
        }
    };
    let requests = match (client.requests)() {
        Ok(requests) => requests,
        Err(cause) => return explain(&Stop::Noted(cause)),
    };
    match requests.send(Request::from_parts(head, upload), delivery).await {
        Ok(mut response) => {
            remove_hop_headers(response.headers_mut());
            response.map(|body| frames(body.inspect_err(note_failure).boxed()))
        }
        Err(stop) => {
            note_failure(&stop);
            if is_for_loopback && matches!(stop, Stop::Refused(_)) {
                client.footprint.note(MACHINES_LOCALHOST);
            }
            explain(&stop)
        }
    }
}

/// Records a refusal of something that the proxy cannot carry, whatever the grants are.
pub fn refuse(client: &Client, tried: impl Display, reason: impl Into<String>) -> Stop {
    let refusal = Refusal::new(tried, "host", reason, None);
    client.footprint.refused(refusal.clone(), false);
    refusal.into()
}

/// The URL that a request goes to. In a tunnel, the request supplies only the path and query: its `Host` header, and
/// any host in its URI, are ignored.
fn destination(origin: Option<&Origin>, head: &http::request::Parts) -> Result<Uri, &'static str> {
    if head.method == Method::CONNECT {
        return Err("a CONNECT must name a host and a port, and cannot be sent inside a tunnel");
    }
    let Some(Origin { scheme, authority }) = origin else {
        return head.uri.scheme().map(|_| head.uri.clone()).ok_or("a request to the proxy must have a whole URL");
    };
    let path = head.uri.path_and_query().filter(|path| path.path().starts_with('/'));
    let path = path.ok_or("a request's path must start with /")?;
    let uri = Uri::builder().scheme(scheme.clone()).authority(authority.clone()).path_and_query(path.clone());
    uri.build().map_err(|_| "its URL is malformed")
}

/// A client that offers these, as cargo does, goes on in HTTP/1.1 if the offer is dropped.
fn is_optional_upgrade(protocol: &[u8]) -> bool {
    protocol == b"h2c" || protocol.starts_with(b"TLS/")
}

fn is_loopback(host: &str) -> bool {
    match Host::parse(host) {
        Ok(Host::Domain(name)) => name.trim_end_matches('.') == "localhost",
        Ok(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Ok(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => false,
    }
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let mut names: Vec<HeaderName> =
        lists.flat_map(|list| list.split(',')).filter_map(|name| name.trim().parse().ok()).collect();
    let is_for_one_hop = |name: &str| HOP_HEADERS.contains(&name) || name.starts_with("proxy-");
    names.extend(headers.keys().filter(|name| is_for_one_hop(name.as_str())).cloned());
    for name in names {
        headers.remove(name);
    }
}

/// An error makes hyper drop the connection without ending the body, so the client sees that it was cut off.
fn frames(body: Body) -> Answer {
    UnsyncBoxBody::new(StreamBody::new(body.then(|piece| async move {
        if piece.is_err() {
            // Let hyper flush first. At an error it drops what it has not yet written, which may include the status.
            tokio::task::yield_now().await;
        }
        piece.map(Frame::data)
    })))
}

fn explain(stop: &Stop) -> Response<Answer> {
    let words = Full::new(Bytes::from(format!("{stop}\n")));
    let mut response = Response::new(Answer::new(http_body_util::BodyExt::map_err(words, |never| match never {})));
    *response.status_mut() = match stop {
        Stop::Refused(_) | Stop::Noted(_) => StatusCode::FORBIDDEN,
        Stop::Failed(_) => StatusCode::BAD_GATEWAY,
    };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
