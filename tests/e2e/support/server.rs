//! A small HTTP server on loopback, which can also answer badly.

pub mod tls;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// Only a test that has failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The body as it came, for one that is not text.
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone, Default)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Sends keep-alives after the body, until the client leaves: comments, pings and empty deltas.
    pub endless: bool,
    /// Whether it departs from its API on purpose, and so is not held to the official types.
    pub is_off_spec: bool,
}

impl Response {
    pub fn new(status: u16, kind: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }.header("content-type", kind)
    }

    pub fn off_spec(self) -> Self {
        Self { is_off_spec: true, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

/// A value that threads can wait on.
#[derive(Default)]
pub struct Watched<T>(Arc<(Mutex<T>, Condvar)>);

impl<T> Clone for Watched<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Watched<T> {
    pub fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
        result
    }

    #[track_caller]
    pub fn wait(&self, holds: impl Fn(&T) -> bool) {
        let timed_out = self
            .0
            .1
            .wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, |value| !holds(value))
            .unwrap()
            .1
            .timed_out();
        assert!(!timed_out, "what the test waited for never happened");
    }
}

pub type Latch = Watched<bool>;

impl Latch {
    pub fn open(&self) {
        self.with(|open| *open = true);
    }

    pub fn pass(&self) {
        self.wait(|open| *open);
    }
}

pub struct Server {
    pub port: u16,
    pub requests: Watched<Vec<Request>>,
    connections: Watched<usize>,
    /// The name in its certificate, if it speaks HTTPS.
    tls_name: Option<String>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::listen(None, answer)
    }

    /// Speaks HTTPS as `name`. creel needs that name in `network.hosts`, and must trust [`tls::authority_pem`].
    pub fn start_tls(name: &str, answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::listen(Some(name), answer)
    }

    fn listen(tls_name: Option<&str>, answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            requests: Watched::default(),
            connections: Watched::default(),
            tls_name: tls_name.map(String::from),
        };
        let identity = tls_name.map(tls::identity);
        let (answer, requests, connections) = (Arc::new(answer), server.requests.clone(), server.connections.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                connections.with(|count| *count += 1);
                let (answer, requests, identity) = (answer.clone(), requests.clone(), identity.clone());
                let respond = move |request: Request| {
                    requests.with(|all| all.push(request.clone()));
                    answer(&request)
                };
                std::thread::spawn(move || match identity {
                    Some(identity) => tls::accept(identity, stream, |stream| exchange(stream, respond)),
                    None => exchange(&mut stream, respond),
                });
            }
        });
        server
    }

    pub fn authority(&self) -> String {
        format!("{}:{}", self.tls_name.as_deref().unwrap_or("127.0.0.1"), self.port)
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls_name.is_some() { "https" } else { "http" }, self.authority())
    }

    pub fn connections(&self) -> usize {
        self.connections.with(|count| *count)
    }

    pub fn last(&self) -> Request {
        self.requests.with(|all| all.last().cloned()).expect("no request came")
    }
}

fn exchange(stream: &mut (impl Read + Write), respond: impl FnOnce(Request) -> Response) {
    if let Some(request) = read(&mut *stream) {
        // A client may leave before the end.
        let _ = write(stream, respond(request));
    }
}

fn read(stream: impl Read) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    // A TLS handshake is no request, and its sender would wait for an answer.
    reader.fill_buf().ok()?.first().filter(|byte| byte.is_ascii_uppercase())?;
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.first()?.split(' ').map(String::from);
    let fields = head[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.to_string())).collect();
    let bytes = if headers.contains_key("transfer-encoding") {
        read_chunks(&mut reader)?
    } else {
        let mut bytes = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut bytes).ok()?;
        bytes
    };
    let body = String::from_utf8_lossy(&bytes).into();
    Some(Request { method: words.next()?, path: words.next()?, headers, body, bytes })
}

fn read_chunks(reader: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let size = u64::from_str_radix(&reader.lines().next()?.ok()?, 16).ok()?;
        reader.take(size).read_to_end(&mut bytes).ok()?;
        reader.read_exact(&mut [0; 2]).ok()?;
        if size == 0 {
            return Some(bytes);
        }
    }
}

fn write(stream: &mut impl Write, Response { status, headers, body, endless, .. }: Response) -> std::io::Result<()> {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    stream.write_all(
        &[format!("HTTP/1.1 {status} Test\r\nconnection: close\r\n{headers}\r\n").as_bytes(), &body].concat(),
    )?;
    for _ in (0..PATIENCE.as_millis() / 50).filter(|_| endless) {
        stream.write_all(b": keep-alive\n\n")?;
        stream.write_all(b"data: {\"type\":\"ping\",\"choices\":[{\"delta\":{\"content\":\"\"}}]}\n\n")?;
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
