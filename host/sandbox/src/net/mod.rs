//! The only way out for a guest: `wasi:http`, one checked request at a time.
//!
//! The host follows no redirect, so each hop is a new request that is checked afresh. A response is read whole
//! before the guest sees it, so that no secret can be split across the mask.

mod address;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use creel_core::config::{Placement, Secret};
use creel_core::{Mask, text};
use creel_grants::{Egress, Refusal};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, HOST, RANGE};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use reqwest::Client;
use tokio::sync::Semaphore;
use url::{Host, Url};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use self::address::{Private, Resolver};
use crate::Call;
use crate::call::check_claims;
use crate::limits::{MAX_CONNECTIONS, MAX_REQUESTS, MAX_URL_BYTES};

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

/// What all calls' requests share.
pub struct Network {
    proxy: Option<Url>,
    hosts: Arc<BTreeMap<String, IpAddr>>,
    pub(crate) mask: Arc<Mask>,
    /// For public addresses only, and for any. Their pools are apart, so neither can borrow the other's connection.
    clients: [OnceLock<reqwest::Result<Client>>; 2],
}

impl Network {
    pub fn new(settings: &creel_core::config::Network, mask: Arc<Mask>) -> Self {
        let hosts = settings.hosts.iter().map(|(name, address)| (name.to_ascii_lowercase(), *address)).collect();
        Self { proxy: settings.proxy.clone(), hosts: Arc::new(hosts), mask, clients: Default::default() }
    }

    /// The verdict that a request would get. It looks the name up, and sends nothing.
    pub async fn check(&self, call: &Call, method: &str, url: &Url) -> Result<(), Refusal> {
        match judge(call, method, url)?.if_private {
            Some(refusal) if self.is_public(url).await.is_ok_and(|public| !public) => Err(refusal),
            _ => Ok(()),
        }
    }

    async fn is_public(&self, url: &Url) -> std::io::Result<bool> {
        Ok(match url.host() {
            Some(Host::Domain(name)) => self.resolver(true).addresses(name).await?.into_iter().all(address::is_public),
            Some(Host::Ipv4(address)) => address::is_public(address.into()),
            Some(Host::Ipv6(address)) => address::is_public(address.into()),
            None => false,
        })
    }

    fn resolver(&self, private_too: bool) -> Resolver {
        Resolver { hosts: self.hosts.clone(), private_too }
    }

    /// Built on first use, because loading the system's certificates takes milliseconds.
    fn client(&self, private_too: bool) -> Result<&Client, &reqwest::Error> {
        self.clients[usize::from(private_too)].get_or_init(|| self.build_client(private_too)).as_ref()
    }

    fn build_client(&self, private_too: bool) -> reqwest::Result<Client> {
        let mut builder = Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .dns_resolver(Arc::new(self.resolver(private_too)));
        if let Some(url) = &self.proxy {
            builder = builder.proxy(reqwest::Proxy::all(url.clone())?);
        }
        builder.build()
    }
}

fn judge<'a>(call: &'a Call, method: &str, url: &Url) -> Result<Egress<'a>, Refusal> {
    let tried = format_args!("{method} {url}");
    let forbid = |reason: &str| Refusal::new(tried, "host", reason, None);
    let permit = call.permit.as_ref().ok_or_else(|| forbid("this call has no network"))?;
    if !url.username().is_empty() || url.password().is_some() || url.as_str().len() > MAX_URL_BYTES {
        return Err(forbid("a URL may hold no user name, and at most 16 KiB"));
    }
    let egress = permit.check_request(method, url)?;
    check_claims(&call.claims, tried, &|claim| claim.covers_request(method, url)).map(|()| egress)
}

/// One call's requests.
pub(crate) struct Requests(Arc<Shared>);

struct Shared {
    network: Arc<Network>,
    call: Call,
    connections: Semaphore,
    count: AtomicU64,
    bytes: AtomicU64,
}

enum Stop {
    Refused(Box<Refusal>),
    /// A limit or a missing secret. The caller is told even if the guest says nothing.
    Noted(String),
    Failed(String),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl Requests {
    pub fn new(network: Arc<Network>, call: Call) -> Self {
        let connections = Semaphore::new(MAX_CONNECTIONS);
        Self(Arc::new(Shared { network, call, connections, count: AtomicU64::new(0), bytes: AtomicU64::new(0) }))
    }
}

type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Requests {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Done), Error>> + Send> {
        let shared = self.0.clone();
        Box::new(async move {
            let patience = options.and_then(|options| options.first_byte_timeout).unwrap_or(Duration::MAX);
            let exchange = tokio::time::timeout(patience, shared.exchange(request))
                .await
                .map_err(|_| Error::HttpResponseTimeout)?;
            let (footprint, mask) = (&shared.call.footprint, &shared.network.mask);
            let response = exchange.map_err(|stop| match stop {
                Stop::Refused(refusal) => {
                    footprint.refused(*refusal, false);
                    Error::HttpRequestDenied
                }
                Stop::Noted(note) => {
                    footprint.note(note);
                    Error::HttpRequestDenied
                }
                Stop::Failed(cause) => Error::InternalError(Some(mask.masked(cause))),
            })?;
            let response = response.map(|body| Full::new(body).map_err(Error::from).boxed_unsync());
            Ok((response, Box::new(async { Ok(()) }) as Done))
        })
    }
}

impl Shared {
    async fn exchange(&self, request: Request<WasiBody>) -> Result<Response<Bytes>, Stop> {
        let (http::request::Parts { method, uri, mut headers, .. }, mut body) = request.into_parts();
        // What is judged is this parsed URL, and it is also what is sent.
        let mut url =
            Url::parse(&uri.to_string()).map_err(|error| Stop::Failed(format!("the URL is malformed: {error}")))?;
        let egress = judge(&self.call, method.as_str(), &url)?;
        if self.count.fetch_add(1, Relaxed) >= MAX_REQUESTS {
            return Err(Stop::Noted(format!("the call reached the limit of {MAX_REQUESTS} requests")));
        }
        let _connection = self.connections.acquire().await;
        // A name is checked by the resolver, on the very addresses that are dialled. An address literal never
        // reaches the resolver, and a proxy does its own dialling.
        let unresolved = url.domain().is_none() || self.network.proxy.is_some();
        if let Some(refusal) = egress.if_private.as_ref().filter(|_| unresolved)
            && !self
                .network
                .is_public(&url)
                .await
                .map_err(|error| Stop::Failed(format!("cannot look the host up: {error}")))?
        {
            return Err(refusal.clone().into());
        }

        let address = format!("{method} {}", &url[..url::Position::AfterPath]);
        for name in OVERRIDES.into_iter().chain([HOST.as_str(), CONTENT_LENGTH.as_str()]) {
            headers.remove(name);
        }
        egress.secrets.iter().try_for_each(|(name, secret)| attach(name, secret, &mut url, &mut headers))?;
        let mut payload = Vec::new();
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(|error| Stop::Failed(error.to_string()))?.into_data().unwrap_or_default();
            self.collect(&mut payload, &data)?;
        }

        let private_too = egress.if_private.is_none() || self.network.proxy.is_some();
        let client = self.network.client(private_too).map_err(|error| Stop::Failed(text::causes(error)))?;
        let failed = |error: reqwest::Error| match &egress.if_private {
            Some(refusal) if Private::caused(&error) => refusal.clone().into(),
            _ => Stop::Failed(text::causes(&error.without_url())),
        };
        self.call.footprint.add(|effects| &mut effects.requests, || text::shorten(&address, 400).into_owned());
        let mut response = client.request(method, url).headers(headers).body(payload).send().await.map_err(failed)?;
        if !egress.secrets.is_empty()
            && response.headers().get_all(CONTENT_ENCODING).iter().any(|coding| coding != "identity")
        {
            return Err(Refusal::new(
                address,
                "host",
                "the answer to a request with a secret is compressed, so it cannot be masked",
                None,
            )
            .into());
        }
        let mut received = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            self.collect(&mut received, &chunk)?;
        }
        Ok(self.masked(&response, received))
    }

    fn collect(&self, buffer: &mut Vec<u8>, more: &[u8]) -> Result<(), Stop> {
        let limit = self.call.limits.network_bytes();
        if self.bytes.fetch_add(more.len() as u64, Relaxed) + more.len() as u64 > limit {
            return Err(Stop::Noted(format!(
                "the call reached its network limit of {} MiB (grants.limits.networkMb)",
                limit >> 20
            )));
        }
        buffer.extend_from_slice(more);
        Ok(())
    }

    fn masked(&self, original: &reqwest::Response, received: Vec<u8>) -> Response<Bytes> {
        let mask = &self.network.mask;
        let body = match mask.bytes(&received) {
            std::borrow::Cow::Owned(masked) => masked,
            std::borrow::Cow::Borrowed(_) => received,
        };
        let mut response = Response::new(Bytes::from(body));
        *response.status_mut() = original.status();
        for (name, value) in original.headers().iter().filter(|(name, _)| !mask.holds_in_any_case(name.as_str())) {
            let length = (name == CONTENT_LENGTH && !response.body().is_empty()).then(|| response.body().len().into());
            if let Some(value) = length.or_else(|| HeaderValue::from_bytes(&mask.bytes(value.as_bytes())).ok()) {
                let _ = response.headers_mut().try_append(name, value);
            }
        }
        response
    }
}

fn attach(name: &str, secret: &Secret, url: &mut Url, headers: &mut HeaderMap) -> Result<(), Stop> {
    let unusable = |why: &dyn std::fmt::Display| {
        Stop::Noted(format!("nothing was sent, because the secret {name} cannot be used: {why}"))
    };
    let value = format!("{}{}", secret.prefix, secret.value.reveal().map_err(|why| unusable(&why))?);
    // A compressed or partial echo would get past the mask.
    headers.remove(RANGE);
    headers.try_insert(ACCEPT_ENCODING, HeaderValue::from_static("identity")).map_err(|why| unusable(&why))?;
    match &secret.placement {
        Placement::Header(header) => {
            let mut value = HeaderValue::from_str(&value).map_err(|why| unusable(&why))?;
            value.set_sensitive(true);
            headers
                .try_insert(HeaderName::try_from(header).map_err(|why| unusable(&why))?, value)
                .map_err(|why| unusable(&why))?;
        }
        Placement::Query(parameter) => {
            let others: Vec<_> = url.query_pairs().into_owned().filter(|(key, _)| key != parameter).collect();
            url.query_pairs_mut().clear().extend_pairs(others).append_pair(parameter, &value);
        }
    }
    Ok(())
}
