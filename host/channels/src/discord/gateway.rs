//! Discord's gateway. Where the stream stands is kept in the store, so that a restart resumes it as a reconnect does.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, timeout};
use tokio_tungstenite::tungstenite::Message;

use super::{Discord, wrong_token};
use crate::http::{Socket, id, open_socket};
use crate::inbox::Inbox;
use crate::service::{Fault, Result};

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HEARTBEAT_ACK: u64 = 11;
/// Guilds, their messages, direct messages, and message content.
const INTENTS: u32 = 1 | 1 << 9 | 1 << 12 | 1 << 15;
const HELLO_TIMEOUT: Duration = Duration::from_secs(15);
/// Discord allows one identify in this time.
const IDENTIFY_GAP: Duration = Duration::from_secs(5);

#[derive(Clone, Serialize, Deserialize)]
struct Place {
    session: String,
    url: String,
    me: String,
    /// Of the last event that was dealt with.
    sequence: u64,
}

/// How a connection ended, if not by a fault.
enum End {
    Resume,
    StartAnew,
}

pub(super) async fn listen(discord: &Discord, inbox: &Inbox) -> Result {
    // Another bot, or another API root, must not resume this one's session.
    let login = Sha256::digest(format!("{} {}", discord.api.root, discord.token));
    let mark = format!("discord {:.16x}", login);
    let place: Option<Place> = inbox.chats().value(&mark).await?.flatten();
    let url = match &place {
        Some(place) => place.url.clone(),
        None => discord.call("/gateway/bot", None).await?["url"]
            .as_str()
            .ok_or_else(|| Fault::passing("Discord names no gateway"))?
            .into(),
    };
    let mut url: url::Url = url.parse().map_err(Fault::passing)?;
    url.set_query(Some("v=10&encoding=json"));
    let socket = match open_socket(url.as_str()).await {
        // If Discord itself answers, it is the old session's server that is gone.
        Err(fault)
            if place.is_some()
                && discord.call("/gateway/bot", None).await.is_ok()
                && open_socket(url.as_str()).await.is_err() =>
        {
            return forget(inbox, &mark).await.and(Err(fault));
        }
        opened => opened?,
    };
    // Events are dealt with beside the socket, so that a slow download cannot make it miss a heartbeat.
    let (events, queue) = mpsc::channel(1024);
    let (ended, dealt) =
        tokio::join!(pump(discord, socket, place.clone(), events), deal(discord, inbox, &mark, place, queue));
    dealt?;
    if let End::StartAnew = ended? {
        forget(inbox, &mark).await?;
        tokio::time::sleep(IDENTIFY_GAP).await;
    }
    Ok(())
}

async fn forget(inbox: &Inbox, mark: &str) -> Result {
    inbox.warn("Discord has ended the session, and does not repeat messages that were written since the last one");
    Ok(inbox.chats().save_value(mark, &None::<Place>).await?)
}

async fn pump(discord: &Discord, mut socket: Socket, place: Option<Place>, events: mpsc::Sender<Value>) -> Result<End> {
    let hello = timeout(HELLO_TIMEOUT, socket.next()).await.ok().flatten().transpose()?.map(|hello| parse(&hello));
    let period = hello
        .and_then(|hello| hello["d"]["heartbeat_interval"].as_f64())
        .ok_or_else(|| Fault::passing("the gateway sent no hello"))?;
    let period = Duration::from_millis(period.clamp(100.0, 600_000.0) as u64);
    let mut sequence = place.as_ref().map(|place| place.sequence);
    let properties = json!({ "os": std::env::consts::OS, "browser": "creel", "device": "creel" });
    let opening = match place {
        Some(place) => {
            frame(RESUME, json!({ "token": discord.token, "session_id": place.session, "seq": place.sequence }))
        }
        None => frame(IDENTIFY, json!({ "token": discord.token, "intents": INTENTS, "properties": properties })),
    };
    socket.send(opening).await?;
    let (mut beats, mut is_acknowledged) =
        (interval_at(Instant::now() + period.mul_f64(fastrand::f64()), period), true);
    beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    // The socket is dropped without a close frame: a normal close would end the session.
    loop {
        let message = tokio::select! {
            biased;
            () = events.closed() => return Ok(End::Resume),
            message = socket.next() => message.ok_or_else(|| Fault::passing("the connection was dropped"))??,
            _ = beats.tick() => {
                if !std::mem::take(&mut is_acknowledged) {
                    return Err(Fault::passing("the gateway has stopped answering"));
                }
                socket.send(frame(HEARTBEAT, json!(sequence))).await?;
                continue;
            }
        };
        if let Message::Close(reason) = &message {
            return closed(reason.as_ref().map_or(0, |reason| reason.code.into()));
        }
        let payload = parse(&message);
        match payload["op"].as_u64() {
            Some(DISPATCH) => {
                sequence = payload["s"].as_u64().or(sequence);
                if payload["t"] == "READY" || payload["t"] == "MESSAGE_CREATE" {
                    let _ = events.send(payload).await;
                }
            }
            Some(HEARTBEAT) => socket.send(frame(HEARTBEAT, json!(sequence))).await?,
            Some(HEARTBEAT_ACK) => is_acknowledged = true,
            Some(INVALID_SESSION) if payload["d"] != true => return Ok(End::StartAnew),
            Some(RECONNECT | INVALID_SESSION) => return Ok(End::Resume),
            _ => {}
        }
    }
}

fn closed(code: u16) -> Result<End> {
    match code {
        4004 => Err(wrong_token()),
        4014 => Err(Fault::Login(
            "Discord refuses the bot's intents; switch on Message Content Intent in the developer portal".into(),
        )),
        4010..=4013 => Err(Fault::Login(format!("Discord closed the connection for good, with the code {code}"))),
        4003 | 4007 | 4009 => Ok(End::StartAnew),
        _ => Ok(End::Resume),
    }
}

async fn deal(
    discord: &Discord,
    inbox: &Inbox,
    mark: &str,
    mut place: Option<Place>,
    mut queue: mpsc::Receiver<Value>,
) -> Result {
    while let Some(event) = queue.recv().await {
        let (data, sequence) = (&event["d"], event["s"].as_u64().unwrap_or(0));
        if event["t"] == "READY" {
            let text = |key: &str| data[key].as_str().map(String::from);
            let known = text("session_id").zip(text("resume_gateway_url")).zip(id(&data["user"]["id"]));
            place = known.map(|((session, url), me)| Place { session, url, me, sequence });
        } else if let Some(place) = &mut place {
            discord.take(inbox, &place.me, data).await?;
            place.sequence = sequence;
        }
        inbox.chats().save_value(mark, &place).await?;
    }
    Ok(())
}

fn frame(op: u64, data: Value) -> Message {
    Message::text(json!({ "op": op, "d": data }).to_string())
}

fn parse(message: &Message) -> Value {
    message.to_text().ok().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}
