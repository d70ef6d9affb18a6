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
use crate::fault::{Fault, Result};
use crate::http::{Socket, id, open_socket};
use crate::inbox::{Inbox, Listener};

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HEARTBEAT_ACK: u64 = 11;
/// The type of an interaction with a message's component.
const COMPONENT: u64 = 3;
/// Guilds, their messages, direct messages, and message content.
const INTENTS: u32 = 1 | 1 << 9 | 1 << 12 | 1 << 15;
const HELLO_TIMEOUT: Duration = Duration::from_secs(15);
/// Discord allows one identify in this time.
const IDENTIFY_GAP: Duration = Duration::from_secs(5);

/// What is needed to resume the stream of events.
#[derive(Clone, Serialize, Deserialize)]
struct Position {
    session: String,
    url: String,
    /// The bot's own id.
    me: String,
    /// Of the last event that was dealt with.
    sequence: u64,
}

/// How a connection ended, if not by a fault.
enum End {
    Resume,
    StartAnew,
}

#[async_trait::async_trait]
impl Listener for Discord {
    async fn listen(&self, inbox: &Inbox) -> Result {
        listen(self, inbox).await
    }
}

async fn listen(discord: &Discord, inbox: &Inbox) -> Result {
    // Another bot, or another API root, must not resume this one's session.
    let login = Sha256::digest(format!("{} {}", discord.api.root, discord.token));
    let stored_as = format!("discord {:.16x}", login);
    let position: Option<Position> = inbox.chats().value(&stored_as).await?.flatten();
    let url = match &position {
        Some(position) => position.url.clone(),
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
            if position.is_some()
                && discord.call("/gateway/bot", None).await.is_ok()
                && open_socket(url.as_str()).await.is_err() =>
        {
            return forget(inbox, &stored_as).await.and(Err(fault));
        }
        opened => opened?,
    };
    // Events are dealt with beside the socket, so that a slow download cannot make it miss a heartbeat.
    let (events, queue) = mpsc::channel(1024);
    // Nor may a download delay the acknowledgement of a press.
    let (presses, unacknowledged) = mpsc::channel(64);
    let (ended, taken, ()) = tokio::join!(
        read_socket(discord, socket, position.clone(), events, presses),
        take_events(discord, inbox, &stored_as, position, queue),
        acknowledge_presses(discord, inbox, unacknowledged)
    );
    taken?;
    if let End::StartAnew = ended? {
        forget(inbox, &stored_as).await?;
        tokio::time::sleep(IDENTIFY_GAP).await;
    }
    Ok(())
}

async fn forget(inbox: &Inbox, stored_as: &str) -> Result {
    inbox.warn("Discord has ended the session, and does not repeat messages that were written since the last one");
    Ok(inbox.chats().save_value(stored_as, &None::<Position>).await?)
}

/// Keeps the socket alive, and passes its events on.
async fn read_socket(
    discord: &Discord,
    mut socket: Socket,
    position: Option<Position>,
    events: mpsc::Sender<Value>,
    presses: mpsc::Sender<Value>,
) -> Result<End> {
    let hello = timeout(HELLO_TIMEOUT, socket.next()).await.ok().flatten().transpose()?.map(|hello| parse(&hello));
    let period = hello
        .and_then(|hello| hello["d"]["heartbeat_interval"].as_f64())
        .ok_or_else(|| Fault::passing("the gateway sent no hello"))?;
    let period = Duration::from_millis(period.clamp(100.0, 600_000.0) as u64);
    let mut sequence = position.as_ref().map(|position| position.sequence);
    let properties = json!({ "os": std::env::consts::OS, "browser": "creel", "device": "creel" });
    let opening = match position {
        Some(position) => {
            frame(RESUME, json!({ "token": discord.token, "session_id": position.session, "seq": position.sequence }))
        }
        None => frame(IDENTIFY, json!({ "token": discord.token, "intents": INTENTS, "properties": properties })),
    };
    socket.send(opening).await?;
    let mut beats = interval_at(Instant::now() + period.mul_f64(fastrand::f64()), period);
    let mut is_acknowledged = true;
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
                let is_press = payload["t"] == "INTERACTION_CREATE" && payload["d"]["type"] == COMPONENT;
                if is_press {
                    // With so many before it, the acknowledgement would be too late anyway.
                    let _ = presses.try_send(payload["d"].clone());
                }
                if is_press || payload["t"] == "READY" || payload["t"] == "MESSAGE_CREATE" {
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

/// Takes each event, and then stores how far the stream has come.
async fn take_events(
    discord: &Discord,
    inbox: &Inbox,
    stored_as: &str,
    mut position: Option<Position>,
    mut queue: mpsc::Receiver<Value>,
) -> Result {
    while let Some(event) = queue.recv().await {
        let (data, sequence) = (&event["d"], event["s"].as_u64().unwrap_or(0));
        if event["t"] == "READY" {
            let text = |key: &str| data[key].as_str().map(String::from);
            let known = text("session_id").zip(text("resume_gateway_url")).zip(id(&data["user"]["id"]));
            position = known.map(|((session, url), me)| Position { session, url, me, sequence });
        } else if let Some(position) = &mut position {
            if event["t"] == "INTERACTION_CREATE" {
                discord.take_press(inbox, data).await?;
            } else {
                discord.take(inbox, &position.me, data).await?;
            }
            position.sequence = sequence;
        }
        inbox.chats().save_value(stored_as, &position).await?;
    }
    Ok(())
}

/// A press counts even if this fails, as it does for one that is replayed after a restart.
async fn acknowledge_presses(discord: &Discord, inbox: &Inbox, mut presses: mpsc::Receiver<Value>) {
    while let Some(interaction) = presses.recv().await {
        if let Err(fault) = discord.acknowledge(&interaction).await {
            inbox.warn(format_args!("a press of a button could not be acknowledged: {fault}"));
        }
    }
}

fn frame(op: u64, data: Value) -> Message {
    Message::text(json!({ "op": op, "d": data }).to_string())
}

fn parse(message: &Message) -> Value {
    message.to_text().ok().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}
