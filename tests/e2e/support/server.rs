//! A small HTTP server on loopback, which can also answer badly.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// Only a test that has failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub struct Request {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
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
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            requests: Watched::default(),
            connections: Watched::default(),
        };
        let (answer, requests, connections) = (Arc::new(answer), server.requests.clone(), server.connections.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                connections.with(|count| *count += 1);
                let (answer, requests) = (answer.clone(), requests.clone());
                std::thread::spawn(move || {
                    let request = read(&stream)?;
                    requests.with(|all| all.push(request.clone()));
                    write(&stream, answer(&request)).ok()
                });
            }
        });
        server
    }

    pub fn authority(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.authority())
    }

    pub fn connections(&self) -> usize {
        self.connections.with(|count| *count)
    }

    pub fn last(&self) -> Request {
        self.requests.with(|all| all.last().cloned()).expect("no request came")
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    // A TLS handshake is no request, and its sender would wait for an answer.
    reader.fill_buf().ok()?.first().filter(|byte| byte.is_ascii_uppercase())?;
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.first()?.split(' ').map(String::from);
    let fields = head[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.to_string())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some(Request { path: words.nth(1)?, headers, body: String::from_utf8_lossy(&body).into() })
}

fn write(mut stream: &TcpStream, Response { status, headers, body, endless, .. }: Response) -> std::io::Result<()> {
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
