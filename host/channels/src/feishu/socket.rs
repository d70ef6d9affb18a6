//! Feishu's long connection: events in protobuf frames over a WebSocket. Feishu documents it only through its SDKs.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use futures::{SinkExt, StreamExt};
use prost::Message as _;
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

use super::{Feishu, checked, event};
use crate::fault::{Fault, Result};
use crate::http::open_socket;
use crate::inbox::Inbox;

const CONTROL: i32 = 0;
const DATA: i32 = 1;
const DEFAULT_PING_SECONDS: u64 = 120;
const PONG_GRACE: Duration = Duration::from_secs(10);
/// Of events whose pieces have not all come.
const MAX_PENDING_BYTES: usize = 16 << 20;

#[derive(Clone, prost::Message)]
struct Frame {
    #[prost(uint64, required, tag = "1")]
    sequence: u64,
    #[prost(uint64, required, tag = "2")]
    log_id: u64,
    #[prost(int32, required, tag = "3")]
    service: i32,
    #[prost(int32, required, tag = "4")]
    method: i32,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(string, optional, tag = "6")]
    payload_encoding: Option<String>,
    #[prost(string, optional, tag = "7")]
    payload_type: Option<String>,
    #[prost(bytes = "vec", optional, tag = "8")]
    payload: Option<Vec<u8>>,
    #[prost(string, optional, tag = "9")]
    new_log_id: Option<String>,
}

#[derive(Clone, prost::Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl Frame {
    fn ping(service: i32) -> Self {
        Self {
            service,
            method: CONTROL,
            headers: vec![Header { key: "type".into(), value: "ping".into() }],
            ..Self::default()
        }
    }

    fn header(&self, key: &str) -> &str {
        self.headers.iter().find(|header| header.key == key).map_or("", |header| &header.value)
    }
}

/// Joins events that come in several frames.
#[derive(Default)]
struct Pieces {
    pending: HashMap<String, BTreeMap<usize, Vec<u8>>>,
    bytes: usize,
}

impl Pieces {
    /// The whole event, once its last piece has come.
    fn add(&mut self, frame: &mut Frame) -> Option<Vec<u8>> {
        let (payload, count) =
            (frame.payload.take().unwrap_or_default(), frame.header("sum").parse().unwrap_or(1_usize));
        if count <= 1 {
            return Some(payload);
        }
        let id = frame.header("message_id");
        self.bytes += payload.len() + id.len() + 100;
        if self.bytes > MAX_PENDING_BYTES {
            // What is not acknowledged comes again.
            *self = Self::default();
        }
        let pieces = self.pending.entry(id.into()).or_default();
        pieces.insert(frame.header("seq").parse().ok()?, payload);
        if pieces.len() != count {
            return None;
        }
        Some(self.pending.remove(id)?.into_values().flatten().collect())
    }
}

pub(super) async fn listen(feishu: &Feishu, inbox: &Inbox, me: &str) -> Result {
    let login = json!({ "AppID": feishu.app_id, "AppSecret": feishu.secret });
    let endpoint =
        checked(feishu.api.call(feishu.api.request("/callback/ws/endpoint", Some(&login))).await?)?["data"].take();
    let url: url::Url =
        endpoint["URL"].as_str().unwrap_or_default().parse().map_err(|_| Fault::passing("Feishu names no endpoint"))?;
    let service =
        url.query_pairs().find(|(key, _)| key == "service_id").and_then(|(_, id)| id.parse().ok()).unwrap_or(0);
    let period = Duration::from_secs(
        endpoint["ClientConfig"]["PingInterval"].as_u64().unwrap_or(DEFAULT_PING_SECONDS).clamp(1, 600),
    );
    let (mut socket, mut pieces) = (open_socket(url.as_str()).await?, Pieces::default());
    let (mut pings, mut heard) = (tokio::time::interval(period), Instant::now());
    pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let message = tokio::select! {
            biased;
            message = socket.next() => message.ok_or_else(|| Fault::passing("the connection was dropped"))??,
            _ = pings.tick() => {
                if heard.elapsed() > period * 2 + PONG_GRACE {
                    return Err(Fault::passing("the connection has gone silent"));
                }
                socket.send(Message::binary(Frame::ping(service).encode_to_vec())).await?;
                continue;
            }
        };
        heard = Instant::now();
        let Message::Binary(bytes) = message else { continue };
        let Some(mut frame) = Frame::decode(bytes).ok().filter(|frame| frame.method == DATA) else { continue };
        let Some(whole) = pieces.add(&mut frame) else { continue };
        let taken = event::take(inbox, me, &serde_json::from_slice(&whole).unwrap_or_default()).await;
        // Feishu sends again what gets anything but 200.
        frame.payload = Some(json!({ "code": if taken.is_ok() { 200 } else { 500 } }).to_string().into());
        socket.send(Message::binary(frame.encode_to_vec())).await?;
        taken?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ping_has_every_required_field_even_at_zero() {
        let hex: String = Frame::ping(7).encode_to_vec().iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "08001000180720002a0c0a0474797065120470696e67");
    }
}
