//! One call's requests: each is judged, given its secrets, counted, sent and recorded.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use creel_core::config::{Placement, Secret};
use creel_core::text;
use creel_grants::{Egress, Refusal};
use futures::{StreamExt, TryStreamExt, future};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use url::Url;

use super::address::Private;
use super::body::{self, Body, Delivery, Stop};
use super::masking::{self, Masker};
use super::network::{Network, judge};
use super::unpacking::{self, Coding};
use crate::limits::{MAX_CONNECTIONS, MAX_REQUESTS};
use crate::{Call, Control, Footprint};

/// A package manager makes about two requests for each package, and up to 64 at once.
const MAX_PROGRAM_REQUESTS: u64 = 100_000;
const MAX_PROGRAM_CONNECTIONS: usize = 128;
/// A streamed answer that says it is no longer than this is read whole, so that its masked length can be stated.
const MAX_MEASURED_BYTES: u64 = 256 << 10;

/// Some servers let these replace the method, path or host that was checked.
const OVERRIDES: [&str; 7] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
    "x-forwarded-host",
    "forwarded",
];

/// One call's requests. Clones share their counts.
#[derive(Clone)]
pub struct Requests(Arc<Shared>);

struct Shared {
    network: Arc<Network>,
    call: Call,
    control: Arc<Control>,
    connections: Arc<Semaphore>,
    program_connections: Arc<Semaphore>,
}

impl Requests {
    pub fn new(network: Arc<Network>, call: Call, control: Arc<Control>) -> Self {
        Self(Arc::new(Shared {
            network,
            call,
            control,
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            program_connections: Arc::new(Semaphore::new(MAX_PROGRAM_CONNECTIONS)),
        }))
    }

    pub fn footprint(&self) -> &Footprint {
        &self.0.call.footprint
    }

    /// Sends `request` if it is allowed, and returns the masked answer. The request has an absolute URI, and no header
    /// that is about one connection.
    ///
    /// A refusal or a limit is put in the footprint. A failure is masked, and is left to the caller to report.
    pub async fn send(&self, request: Request<Body>, delivery: Delivery) -> Result<Response<Body>, Stop> {
        self.exchange(request, delivery).await.map_err(|stop| self.reported(stop))
    }

    async fn exchange(&self, request: Request<Body>, delivery: Delivery) -> Result<Response<Body>, Stop> {
        let Shared { network, call, .. } = &*self.0;
        let (http::request::Parts { method, uri, mut headers, .. }, upload) = request.into_parts();
        // What is judged is this parsed URL, and it is also what is sent.
        let mut url =
            Url::parse(&uri.to_string()).map_err(|error| Stop::Failed(format!("the URL is malformed: {error}")))?;
        let egress = judge(call, method.as_str(), &url)?;
        let connection = self.wait_for_connection().await?;
        self.check_unresolved_address(&egress, &url).await?;
        self.count_head(url.as_str(), &headers, delivery)?;

        let address = format!("{method} {}", &url[..url::Position::AfterPath]);
        remove_in_any_spelling(&mut headers, &OVERRIDES);
        headers.remove(HOST);
        let stated_length = headers.remove(CONTENT_LENGTH).is_some();
        let must_unpack = delivery == Delivery::Whole && unpacking::is_asked_for(&headers);
        let mut masker = Masker::new(network.mask.clone(), call.config_watch.clone(), &url, egress.knows_a_secret);
        if masker.server_knows_a_secret() {
            ask_for_a_plain_answer(&mut headers)?;
        }
        egress.secrets.iter().try_for_each(|(name, secret)| attach(name, secret, &mut url, &mut headers))?;
        // The client does not always hand back the error of a body that it was sending.
        let upload_stop = Arc::new(OnceLock::new());
        let payload = match delivery {
            Delivery::Whole => body::collect(self.counted(upload)).await?.into(),
            Delivery::Streamed { upload_length } => {
                self.check_total(self.spent().load(Relaxed).saturating_add(upload_length.unwrap_or(0)))?;
                if stated_length || upload_length != Some(0) {
                    state_length(&mut headers, upload_length)?;
                }
                self.streamed_upload(upload, upload_length, upload_stop.clone())
            }
        };

        let private_too = egress.if_private.is_none() || network.proxy.is_some();
        let client = network.client(&url, private_too).map_err(|error| Stop::Failed(text::causes(error)))?;
        let new_entry = call.footprint.add_request(method.as_str(), &url);
        let is_head = method == Method::HEAD;
        let sent = client.request(method, url).headers(headers).body(payload).send().await;
        let mut response = sent.map_err(|error| match &egress.if_private {
            Some(refusal) if Private::caused(&error) => {
                call.footprint.retract_request(new_entry);
                refusal.clone().into()
            }
            _ => upload_stop.get().cloned().unwrap_or_else(|| failure(error)),
        })?;
        let is_whole_body = !is_head && response.status() != StatusCode::PARTIAL_CONTENT;
        let coding = if must_unpack && is_whole_body { unpacking::take_coding(response.headers_mut())? } else { None };
        masker.is_unmaskable = response.status() != StatusCode::NOT_MODIFIED
            && (is_compressed(response.headers()) || is_range_of_bytes(&response));
        if masker.is_unmaskable && masker.server_knows_a_secret() {
            let reason = "the request was sent, but its answer is withheld: this server gets a secret, and a compressed or partial answer cannot be masked";
            return Err(Refusal::new(address, "host", reason, None).into());
        }
        self.count_head("", response.headers(), delivery)?;
        let length = if is_head { Some(0) } else { response.content_length() };
        let answer = self.answer(response, length, coding, masker, delivery, connection).await?;
        Ok(if call.notes_masked_answers { answer.map(|body| self.noting_masks(body, address)) } else { answer })
    }

    fn noting_masks(&self, body: Body, address: String) -> Body {
        let requests = self.clone();
        let note = move |piece: &bytes::Bytes| {
            if requests.0.network.mask.is_shown_in(piece) {
                let address = text::shorten(&address, 400);
                requests.footprint().note(format!(
                    "the answer to {address} holds [secret], which creel puts in place of a secret, or of a part of one"
                ));
            }
        };
        body.inspect_ok(note).boxed()
    }

    /// Counts a request, and waits until few enough others are under way.
    async fn wait_for_connection(&self) -> Result<OwnedSemaphorePermit, Stop> {
        let (most, connections) = if self.0.control.has_program_limits() {
            (MAX_PROGRAM_REQUESTS, &self.0.program_connections)
        } else {
            (MAX_REQUESTS, &self.0.connections)
        };
        if self.0.control.spent.requests.fetch_add(1, Relaxed) >= most {
            return Err(self.limit_met(format!("the call reached the limit of {most} requests")));
        }
        connections.clone().acquire_owned().await.map_err(|error| Stop::Failed(error.to_string()))
    }

    /// A name is checked by the resolver, on the very addresses that are dialled. An address literal never reaches the
    /// resolver, and a proxy does its own dialling.
    async fn check_unresolved_address(&self, egress: &Egress<'_>, url: &Url) -> Result<(), Stop> {
        let network = &self.0.network;
        let is_unresolved = url.domain().is_none() || network.proxy.is_some();
        let Some(refusal) = egress.if_private.as_ref().filter(|_| is_unresolved) else { return Ok(()) };
        match network.is_public(url).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(refusal.clone().into()),
            Err(error) => Err(Stop::Failed(format!("cannot look the host up: {error}"))),
        }
    }

    fn streamed_upload(&self, upload: Body, length: Option<u64>, stopped: Arc<OnceLock<Stop>>) -> reqwest::Body {
        if length == Some(0) {
            return Vec::new().into();
        }
        let requests = self.clone();
        reqwest::Body::wrap_stream(
            self.counted(upload).map_err(move |stop| stopped.get_or_init(|| requests.reported(stop)).clone()),
        )
    }

    /// `length` is that of the body before it is masked. Only a whole answer has a `coding` to unpack.
    async fn answer(
        &self,
        response: reqwest::Response,
        length: Option<u64>,
        coding: Option<Coding>,
        masker: Masker,
        delivery: Delivery,
        connection: OwnedSemaphorePermit,
    ) -> Result<Response<Body>, Stop> {
        let mask = masker.mask()?;
        let mut head = masking::head(&mask, &response);
        let mut received = self.counted(response.bytes_stream().map_err(failure).boxed());
        if delivery == Delivery::Whole || length.is_some_and(|length| length <= MAX_MEASURED_BYTES) {
            match body::collect(received).await {
                Ok(mut whole) => {
                    if let Some(coding) = coding {
                        whole = unpacking::unpack(coding, &whole, |bytes| self.count(bytes)).await?;
                    }
                    return Ok(masking::whole(&*masker.mask()?, head, whole));
                }
                Err(stop) if delivery == Delivery::Whole => return Err(stop),
                Err(stop) => received = body::once(Err(stop)),
            }
        }
        if length.is_none() || !mask.is_empty() {
            head.headers_mut().remove(CONTENT_LENGTH);
        }
        let requests = self.clone();
        let pieces = masking::stream(masker, received).map_err(move |stop| {
            // The connection is in use for as long as the body is.
            let _connection = &connection;
            requests.reported(stop)
        });
        Ok(head.map(|()| pieces.boxed()))
    }

    /// Ends `body` with an error at the piece that passes the call's network limit.
    fn counted(&self, body: Body) -> Body {
        let requests = self.clone();
        body.and_then(move |piece| future::ready(requests.count(piece.len()).map(|()| piece))).boxed()
    }

    /// A component makes too few requests for their heads to matter. A program, whose requests are streamed, does not.
    fn count_head(&self, url: &str, headers: &HeaderMap, delivery: Delivery) -> Result<(), Stop> {
        if delivery == Delivery::Whole {
            return Ok(());
        }
        self.count(url.len() + headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>())
    }

    fn count(&self, bytes: usize) -> Result<(), Stop> {
        self.check_total(self.spent().fetch_add(bytes as u64, Relaxed) + bytes as u64)
    }

    fn spent(&self) -> &AtomicU64 {
        &self.0.control.spent.network
    }

    fn check_total(&self, bytes: u64) -> Result<(), Stop> {
        let Shared { call, control, .. } = &*self.0;
        let limit = control.network_limit(&call.limits);
        if bytes > limit {
            let (megabytes, key) = (limit >> 20, control.limits_key());
            let cause = format!("the call reached its network limit of {megabytes} MiB ({key}.networkMb)");
            return Err(self.limit_met(cause));
        }
        Ok(())
    }

    fn limit_met(&self, cause: String) -> Stop {
        if self.0.control.has_program_limits() {
            let _ = self.0.control.spent.met_network_limit.set(cause.clone());
        }
        Stop::Noted(cause)
    }

    fn reported(&self, mut stop: Stop) -> Stop {
        match &mut stop {
            Stop::Refused(refusal) => self.footprint().refused((**refusal).clone(), false),
            Stop::Noted(note) => self.footprint().note(note.clone()),
            Stop::Failed(cause) => self.0.network.mask.string(cause),
        }
        stop
    }
}

/// A secret in a compressed or partial answer would get past the mask.
fn ask_for_a_plain_answer(headers: &mut HeaderMap) -> Result<(), Stop> {
    remove_in_any_spelling(headers, &["range", "request-range"]);
    let inserted = headers.try_insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    inserted.map(drop).map_err(|error| Stop::Failed(error.to_string()))
}

fn is_compressed(headers: &HeaderMap) -> bool {
    headers.get_all(CONTENT_ENCODING).iter().any(|coding| !unpacking::is_plain(coding.as_bytes()))
        || headers.get_all(TRANSFER_ENCODING).iter().any(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
}

/// The URL is left out, because its query may hold a secret.
fn failure(error: reqwest::Error) -> Stop {
    Stop::Failed(text::causes(&error.without_url()))
}

/// Left to itself, the client sends a stream in chunks, which some servers refuse, and drops that of a GET.
fn state_length(headers: &mut HeaderMap, length: Option<u64>) -> Result<(), Stop> {
    let inserted = match length {
        Some(length) => headers.try_insert(CONTENT_LENGTH, length.into()),
        None => headers.try_insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
    };
    inserted.map(drop).map_err(|error| Stop::Failed(error.to_string()))
}

/// To a CGI or WSGI application, `a_b` and `a-b` are one header.
fn remove_in_any_spelling(headers: &mut HeaderMap, names: &[&str]) {
    let is_named = |name: &&HeaderName| names.contains(&name.as_str().replace('_', "-").as_str());
    for name in headers.keys().filter(is_named).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

/// Some APIs give this status to a page of whole items too.
fn is_range_of_bytes(response: &reqwest::Response) -> bool {
    let range = response.headers().get(CONTENT_RANGE).map(|range| range.as_bytes().to_ascii_lowercase());
    response.status() == StatusCode::PARTIAL_CONTENT && range.is_none_or(|range| range.starts_with(b"bytes"))
}

fn attach(name: &str, secret: &Secret, url: &mut Url, headers: &mut HeaderMap) -> Result<(), Stop> {
    let unusable = |why: &dyn std::fmt::Display| {
        Stop::Noted(format!("nothing was sent, because the secret {name} cannot be used: {why}"))
    };
    let value = format!("{}{}", secret.prefix, secret.value.reveal().map_err(|why| unusable(&why))?);
    match &secret.placement {
        Placement::Header(header) => {
            let mut value = HeaderValue::from_str(&value).map_err(|why| unusable(&why))?;
            value.set_sensitive(true);
            headers
                .try_insert(HeaderName::try_from(header).map_err(|why| unusable(&why))?, value)
                .map_err(|why| unusable(&why))?;
        }
        Placement::Query(parameter) => {
            // The others keep their spelling, since a server may tell one from another.
            let is_another = |pair: &&str| {
                url::form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(key, _)| key != *parameter)
            };
            let others = Vec::from_iter(url.query().unwrap_or_default().split('&').filter(is_another)).join("&");
            url.set_query(Some(&others));
            url.query_pairs_mut().append_pair(parameter, &value);
        }
    }
    Ok(())
}
