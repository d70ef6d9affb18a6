//! The verdict on a request, and the clients that send the allowed ones.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use creel_core::Mask;
use creel_grants::{Egress, Refusal};
use parking_lot::Mutex;
use reqwest::Client;
use url::{Host, Url};

use super::address::{self, Resolver};
use super::pool::{IDLE_TIME, MAX_IDLE_PER_ORIGIN, PooledOrigins};
use crate::Call;
use crate::call::check_claims;
use crate::limits::MAX_URL_BYTES;

/// What all calls' requests share.
pub struct Network {
    pub(super) proxy: Option<Url>,
    hosts: Arc<BTreeMap<String, IpAddr>>,
    pub(crate) mask: Arc<Mask>,
    /// For public addresses only, and for any. Their pools are apart, so neither can borrow the other's connection.
    clients: [Clients; 2],
    pooled: Mutex<PooledOrigins>,
    may_use_http2: bool,
}

/// Each is built on first use, because loading the system's certificates takes milliseconds.
#[derive(Default)]
struct Clients {
    pooling: OnceLock<reqwest::Result<Client>>,
    closing: OnceLock<reqwest::Result<Client>>,
}

impl Network {
    pub fn new(settings: &creel_core::config::Network, mask: Arc<Mask>) -> Self {
        let hosts = settings.hosts.iter().map(|(name, address)| (name.to_ascii_lowercase(), *address)).collect();
        Self {
            proxy: settings.proxy.clone(),
            hosts: Arc::new(hosts),
            mask,
            clients: Default::default(),
            pooled: Mutex::default(),
            may_use_http2: true,
        }
    }

    /// In HTTP/2 requests share a connection, so a program that stopped reading would stall everyone's answers.
    #[must_use]
    pub fn for_programs(self) -> Self {
        Self { may_use_http2: false, ..self }
    }

    /// The verdict that a request would get. It looks the name up, and sends nothing.
    pub async fn check(&self, call: &Call, method: &str, url: &Url) -> Result<(), Refusal> {
        match judge(call, method, url)?.if_private {
            Some(refusal) if self.is_public(url).await.is_ok_and(|public| !public) => Err(refusal),
            _ => Ok(()),
        }
    }

    pub(super) async fn is_public(&self, url: &Url) -> std::io::Result<bool> {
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

    pub(super) fn client(&self, url: &Url, private_too: bool) -> Result<&Client, &reqwest::Error> {
        let Clients { pooling, closing } = &self.clients[usize::from(private_too)];
        let is_pooled = self.pooled.lock().admit(url.origin(), Instant::now());
        let (client, max_idle) = if is_pooled { (pooling, MAX_IDLE_PER_ORIGIN) } else { (closing, 0) };
        client.get_or_init(|| self.build_client(private_too, max_idle)).as_ref()
    }

    fn build_client(&self, private_too: bool, max_idle: usize) -> reqwest::Result<Client> {
        let mut builder = Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .pool_idle_timeout(IDLE_TIME)
            .pool_max_idle_per_host(max_idle)
            .dns_resolver(Arc::new(self.resolver(private_too)));
        if !self.may_use_http2 {
            builder = builder.http1_only();
        }
        if let Some(url) = &self.proxy {
            builder = builder.proxy(reqwest::Proxy::all(url.clone())?);
        }
        builder.build()
    }
}

pub(super) fn judge<'a>(call: &'a Call, method: &str, url: &Url) -> Result<Egress<'a>, Refusal> {
    let tried = format_args!("{method} {url}");
    let forbid = |reason: &str| Refusal::new(tried, "host", reason, None);
    let permit = call.permit.as_ref().ok_or_else(|| forbid("this call has no network"))?;
    if !url.username().is_empty() || url.password().is_some() || url.as_str().len() > MAX_URL_BYTES {
        return Err(forbid("a URL may hold no user name, and at most 16 KiB"));
    }
    let egress = permit.check_request(method, url)?;
    check_claims(&call.claims, tried, &|claim| claim.covers_request(method, url)).map(|()| egress)
}
