//! Receives the browser's return from an authorization server, on a loopback port.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use futures::{StreamExt, future, stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::form_urlencoded;

const MAX_HEAD_BYTES: u64 = 64 << 10;
/// Browsers open connections that they never use.
const MAX_CONNECTIONS: usize = 16;
const WAIT_FOR_REQUEST: Duration = Duration::from_secs(10);

pub(super) type Query = HashMap<String, String>;

pub(super) struct Callback {
    listener: TcpListener,
    pub address: String,
}

impl Callback {
    pub async fn listen() -> io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", 0)).await?;
        Ok(Self { address: format!("http://{}/callback", listener.local_addr()?), listener })
    }

    /// The query of the first request that holds `state`. Any page can send others, so they are turned away.
    pub async fn receive(&self, state: &str) -> Option<Query> {
        let connections = stream::unfold((), |()| async { Some((self.listener.accept().await.ok()?.0, ())) });
        let answered = connections.map(|connection| tokio::time::timeout(WAIT_FOR_REQUEST, answer(connection, state)));
        let queries =
            answered.buffer_unordered(MAX_CONNECTIONS).filter_map(|query| future::ready(query.ok().flatten()));
        std::pin::pin!(queries).next().await
    }
}

async fn answer(mut connection: TcpStream, state: &str) -> Option<Query> {
    let mut lines = BufReader::new((&mut connection).take(MAX_HEAD_BYTES)).lines();
    let first = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let query = first.strip_prefix("GET /callback?").and_then(|rest| rest.split(' ').next()).unwrap_or_default();
    let query: Query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let is_ours = query.get("state").is_some_and(|given| given == state);
    let (status, text) = if is_ours {
        ("200 OK", "You can close this page, and go back to creel.")
    } else {
        ("400 Bad Request", "This is not the login that creel is waiting for.")
    };
    let length = text.len();
    let head =
        format!("HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {length}\r\nconnection: close");
    let _ = connection.write_all(format!("{head}\r\n\r\n{text}").as_bytes()).await;
    is_ours.then_some(query)
}
