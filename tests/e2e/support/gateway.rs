//! A running `creel serve`, and a client that can also ask badly.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use super::server::PATIENCE;
use super::{Running, Value, Watched, World};

pub struct Gateway {
    pub process: Running,
    pub port: u16,
    pub token: String,
    pub log: Watched<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }

    /// Asserts an error of the one shape, whose message holds `words`.
    #[track_caller]
    pub fn refused(&self, status: u16, words: &str) {
        let error = self.json(status);
        assert!(error["ok"] == false && error["error"]["message"].as_str().unwrap().contains(words), "{self:#?}");
    }
}

/// A POST if there is a body. A header that is given replaces the usual one. HTTP/1.0 keeps a stream free of chunks.
pub fn open(port: u16, path: &str, headers: &[(&str, &str)], body: &str) -> std::io::Result<BufReader<TcpStream>> {
    let (host, length) = (format!("127.0.0.1:{port}"), body.len().to_string());
    let usual = [("host", &*host), ("content-type", "application/json"), ("content-length", &length)];
    let all: std::collections::BTreeMap<_, _> = usual.into_iter().chain(headers.iter().copied()).collect();
    let fields: String = all.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let mut stream = TcpStream::connect(&host)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(
        format!("{} {path} HTTP/1.0\r\n{fields}\r\n{body}", if body.is_empty() { "GET" } else { "POST" }).as_bytes(),
    )?;
    Ok(BufReader::new(stream))
}

pub fn read_reply(mut stream: BufReader<TcpStream>) -> std::io::Result<Reply> {
    let head: String = stream
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .map(|line| line + "\n")
        .collect();
    let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let status =
        head.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or(std::io::ErrorKind::UnexpectedEof)?;
    Ok(Reply { status, head, body: std::io::read_to_string(stream.take(length.unwrap_or(u64::MAX)))? })
}

/// Collects a stream's lines as they come.
pub fn collect(stream: impl Read + Send + 'static) -> Watched<String> {
    let text = Watched::<String>::default();
    let written = text.clone();
    std::thread::spawn(move || {
        BufReader::new(stream)
            .lines()
            .map_while(Result::ok)
            .for_each(|line| written.with(|text| *text += &(line + "\n")))
    });
    text
}

impl Gateway {
    pub fn start(world: &World) -> Self {
        Self::start_with(world, &[])
    }

    pub fn start_with(world: &World, flags: &[&str]) -> Self {
        Self::launch(world, 0, flags)
    }

    pub fn start_on(world: &World, port: u16) -> Self {
        Self::launch(world, port, &[])
    }

    fn launch(world: &World, port: u16, flags: &[&str]) -> Self {
        let mut process = world.start(&[&["serve", "--verbose", "--port", &port.to_string()], flags].concat());
        let log = collect(process.child().stderr.take().unwrap());
        log.wait(|log| log.contains("Listening on") || log.contains("error"));
        let line = log.with(|log| {
            log.lines().find(|line| line.starts_with("Listening on")).unwrap_or_else(|| panic!("{log}")).to_string()
        });
        let token = world.read("home/gateway-token").unwrap_or_default().trim().into();
        Self { process, port: line.rsplit(':').next().unwrap().parse().unwrap(), token, log }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn open(&self, path: &str, headers: &[(&str, &str)], body: &str) -> BufReader<TcpStream> {
        open(self.port, path, &[&[("authorization", &*format!("Bearer {}", self.token))], headers].concat(), body)
            .unwrap()
    }

    pub fn ask(&self, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        read_reply(self.open(path, headers, body)).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ask(path, &[], "").json(200)
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.ask(path, &[], &body.to_string())
    }

    /// Stores a message, and returns its request's path.
    #[track_caller]
    pub fn send(&self, session: &str, message: &str) -> String {
        let accepted = self
            .post(&format!("/api/sessions/{session}/messages"), serde_json::json!({ "message": message }))
            .json(200);
        format!("/api/requests/{}?wait=50", accepted["requestId"])
    }

    /// The `field` of every item of a list, read in pages of two.
    #[track_caller]
    pub fn all(&self, path: &str, field: &str) -> Vec<Value> {
        let page =
            |cursor: String| self.get(&format!("{path}{}limit=2{cursor}", if path.contains('?') { '&' } else { '?' }));
        let pages = std::iter::successors(Some(page(String::new())), |last| {
            Some(page(format!("&cursor={}", last["next"].as_str()?)))
        });
        pages.flat_map(|page| page["items"].as_array().unwrap().clone()).map(|item| item[field].clone()).collect()
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str, times: usize) {
        self.log.wait(|log| log.matches(words).count() >= times);
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let log = self.log.with(|log| log.clone());
        std::thread::panicking().then(|| eprintln!("{log}"));
        assert!(!log.contains("panicked at") || std::thread::panicking(), "the gateway panicked: {log}");
    }
}
