//! The proxy between clients and a site that each test plays itself, on loopback.

mod bodies;
mod clients;
mod connections;
mod verdicts;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use creel_core::Home;
use creel_core::config::Config;
use creel_grants::{Authority, Chain, NetworkUse};
use creel_sandbox::{Call, Control, Footprint, Network, Requests};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;

use super::client::Client;
use super::listener::{Bounds, Pass, Proxy};

const TOKEN: &str = "marker-token-0123456789";
const OK: &str = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok";

/// A program that is granted `http://site.test:PORT`, where `site` listens. `other.test` has the same address.
struct World {
    proxy: Proxy,
    pass: Pass,
    footprint: Footprint,
    config: Arc<Config>,
    site: TcpListener,
    port: u16,
}

impl World {
    async fn new() -> Self {
        Self::with(Bounds::default(), |_| {}).await
    }

    async fn with_secret() -> Self {
        Self::with(Bounds::default(), |config| {
            let site = grants(config)["net"][0].clone();
            config["secrets"] = json!({ "api": { "value": TOKEN, "sendTo": site, "header": "Authorization" } });
            grants(config)["secrets"] = json!(["api"]);
        })
        .await
    }

    async fn with(bounds: Bounds, change: impl FnOnce(&mut Value)) -> Self {
        let site = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = site.local_addr().unwrap().port();
        let mut config = json!({
            "network": { "hosts": { "site.test": "127.0.0.1", "other.test": "127.0.0.1" } },
            "agents": { "defaults": { "workspace": "/ws", "grants": { "net": [format!("http://site.test:{port}")] } } },
        });
        change(&mut config);
        let home = Home::new("/h".into(), "/h".into());
        let config = Arc::new(Config::parse(home, Path::new("/ws/creel.json5"), &config.to_string()).unwrap());
        let listener = std::net::TcpListener::bind("0.0.0.0:0").unwrap();
        let proxy = Proxy::start_within(bounds, listener, &Handle::current()).unwrap();
        let (pass, footprint) = admit(&proxy, &config);
        Self { proxy, pass, footprint, config, site, port }
    }

    fn url(&self, path: &str) -> String {
        format!("http://site.test:{}{path}", self.port)
    }

    async fn send(&self, bytes: &str) -> Peer {
        let mut client = Peer::connect(&self.pass).await;
        client.write(bytes).await;
        client
    }

    async fn get(&self, path: &str) -> Peer {
        self.send(&format!("GET {} HTTP/1.1\r\nconnection: close\r\n\r\n", self.url(path))).await
    }

    async fn tunnel(&self, host: &str) -> Peer {
        let mut client = self.send(&format!("CONNECT {host}:{} HTTP/1.1\r\n\r\n", self.port)).await;
        assert_eq!(client.read_through("\r\n\r\n").await, "HTTP/1.1 200 OK\r\n\r\n");
        client
    }

    /// The site's side of the next request, and that request's head.
    async fn accept(&self) -> (Peer, String) {
        let mut site = Peer(in_time(self.site.accept()).await.unwrap().0);
        let head = site.read_through("\r\n\r\n").await;
        (site, head)
    }

    /// Answers the next request and hangs up. Returns the request's head.
    async fn answer(&self, bytes: &str) -> String {
        let (mut site, head) = self.accept().await;
        site.write(bytes).await;
        head
    }

    /// Checks that no request has reached the site, by sending one and seeing it arrive first.
    async fn assert_site_is_untouched(&self) {
        let _client = self.get("/first").await;
        holds(&self.answer(OK).await, &["GET /first "]);
    }

    fn refusals(&self) -> String {
        self.footprint.take().refusals.iter().map(|refusal| format!("{refusal}\n")).collect()
    }

    fn notes(&self) -> String {
        Vec::from_iter(self.footprint.take().notes).join("\n")
    }
}

fn grants(config: &mut Value) -> &mut Value {
    &mut config["agents"]["defaults"]["grants"]
}

fn admit(proxy: &Proxy, config: &Arc<Config>) -> (Pass, Footprint) {
    let chain = Chain::root("main".parse().unwrap(), None, "/h/scratch/1/tmp".into());
    let authority = Authority::resolve(config, &chain, creel_sandbox::fs::DISK).unwrap();
    let permit = Arc::new(authority.permit("shell", NetworkUse::Granted, None));
    let call = Call { permit: Some(permit.clone()), ..Call::powerless(*permit.limits(), "{}".into()) };
    let network = Arc::new(Network::new(&config.network, Arc::new(config.mask())));
    let footprint = call.footprint.clone();
    let requests = Requests::new(network, call, Arc::new(Control::for_background_programs()));
    (proxy.admit(Client { footprint: footprint.clone(), requests: Arc::new(move || Ok(requests.clone())) }), footprint)
}

/// One end of a connection.
struct Peer(TcpStream);

impl Peer {
    async fn connect(pass: &Pass) -> Self {
        Self(TcpStream::connect(pass.url().trim_start_matches("http://")).await.unwrap())
    }

    async fn write(&mut self, bytes: &str) {
        in_time(self.0.write_all(bytes.as_bytes())).await.unwrap();
    }

    async fn read_through(&mut self, end: &str) -> String {
        let mut bytes = Vec::new();
        while !bytes.ends_with(end.as_bytes()) {
            let byte = in_time(self.0.read_u8()).await;
            bytes.push(byte.unwrap_or_else(|error| panic!("{error} after {}", String::from_utf8_lossy(&bytes))));
        }
        String::from_utf8(bytes).unwrap()
    }

    /// Reads to the end of the connection. The text is returned as `Err` if that end was a reset.
    async fn rest(&mut self) -> Result<String, String> {
        let mut bytes = Vec::new();
        let end = in_time(self.0.read_to_end(&mut bytes)).await;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        if end.is_ok() { Ok(text) } else { Err(text) }
    }
}

/// Makes a test fail where it would hang.
async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(25), future).await.expect("it never happened")
}

#[track_caller]
fn holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{}", creel_core::text::shorten(text, 2000));
    }
}

#[track_caller]
fn lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in:\n{}", creel_core::text::shorten(text, 2000));
    }
}
