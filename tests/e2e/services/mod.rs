//! Mocks of the chat services, behind one face. Each holds its client to the service's documented limits.

mod discord;
pub mod feishu;
mod telegram;

use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::support::server::Request;
use crate::support::{Response, Server, Value, Watched, json};

pub const TOKEN: &str = "123456:marker-of-the-bot";
/// The smallest start that passes for a PNG.
pub const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\n";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Telegram,
    Discord,
    Feishu,
}

/// A person's message. People and groups are numbers, which each service spells in its own way.
#[derive(Debug, Clone, Default)]
pub struct Post {
    pub id: u32,
    pub from: u32,
    pub in_group: bool,
    pub thread: Option<String>,
    pub mentions_bot: bool,
    pub has_picture: bool,
    pub text: String,
    /// Fields in the service's own shape, which go over those of the message. A null removes one.
    pub fields: Value,
}

impl Post {
    fn with_fields(&self, mut message: Value) -> Value {
        for (key, value) in self.fields.as_object().into_iter().flatten() {
            message[key] = value.clone();
        }
        message.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        message
    }
}

/// A person's press of a button, on a message of the bot's.
#[derive(Debug, Clone, Default)]
pub struct Press {
    pub id: u32,
    pub from: u32,
    pub in_group: bool,
    pub data: String,
}

#[derive(Debug, Clone)]
pub struct Sent {
    /// A person's number, or `group`, and then `/` and the thread.
    pub to: String,
    /// As a reader sees it.
    pub text: String,
    /// The data that a press of each button sends.
    pub buttons: Vec<String>,
    pub body: Value,
    at: Instant,
}

#[derive(Default)]
pub struct State {
    /// Every event so far, in the service's shape, and how many of them the client has acknowledged.
    events: Vec<Value>,
    acknowledged: usize,
    pub sent: Vec<Sent>,
    pub typing: usize,
    pub logins: usize,
    pub resumes: usize,
    /// Messages are answered with this status, and this many have been.
    pub failing: Option<u16>,
    pub failed: usize,
    /// A message with buttons is refused.
    pub refuses_buttons: bool,
    /// The ids of the presses that Telegram and Discord have had an acknowledgement for.
    pub acknowledged_presses: Vec<u32>,
    /// Telegram and Discord refuse each acknowledgement as too late.
    pub presses_are_stale: bool,
    /// Discord's and Feishu's files do not come while this is set.
    pub holds_downloads: bool,
    /// The Discord bot lacks the right to open threads.
    pub refuses_threads: bool,
    /// The items that Feishu gives for a message's id.
    pub stored: std::collections::BTreeMap<String, Value>,
    /// Rises to cut the open connection, and falls when that is done.
    cuts: usize,
    broken_rules: Vec<String>,
}

impl State {
    /// Takes a message, unless its chat has had `most` within `seconds`.
    fn take(
        &mut self,
        to: String,
        text: &str,
        buttons: Vec<String>,
        body: &Value,
        (most, seconds): (usize, u64),
    ) -> bool {
        let recent =
            |sent: &&Sent| sent.to.split('/').next() == to.split('/').next() && sent.at.elapsed().as_secs() < seconds;
        let has_room = self.sent.iter().filter(recent).count() < most;
        self.sent.extend(has_room.then(|| Sent {
            to,
            text: text.into(),
            buttons,
            body: body.clone(),
            at: Instant::now(),
        }));
        has_room
    }

    fn require(&mut self, holds: bool, rule: &str) {
        self.broken_rules.extend((!holds).then(|| rule.into()));
    }

    fn failure(&mut self) -> Option<u16> {
        self.failing.inspect(|_| self.failed += 1)
    }

    fn is_cut(&mut self) -> bool {
        std::mem::take(&mut self.cuts) > 0
    }
}

pub struct Service {
    pub kind: Kind,
    pub state: Watched<State>,
    pub server: Server,
    next_id: std::cell::Cell<u32>,
}

fn answer(status: u16, body: Value) -> Response {
    Response::new(status, "application/json", body.to_string())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn has_text(value: &Value, most_bytes: usize) -> bool {
    value.as_str().is_some_and(|text| (1..=most_bytes).contains(&text.len()))
}

type Socket = WebSocket<TcpStream>;

/// The next message within a moment, if there is one; `Err` once the connection has ended.
fn poll(socket: &mut Socket) -> Result<Option<Message>, ()> {
    match socket.read() {
        Err(tungstenite::Error::Io(error)) if error.kind() == std::io::ErrorKind::WouldBlock => Ok(None),
        read => read.map(Some).map_err(drop),
    }
}

impl Service {
    pub fn start(kind: Kind) -> Self {
        let (state, sockets) = (Watched::<State>::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let socket_url = format!("ws://{}", sockets.local_addr().unwrap());
        let (for_sockets, for_requests, url) = (state.clone(), state.clone(), socket_url.clone());
        std::thread::spawn(move || {
            for mut socket in sockets.incoming().flatten().filter_map(|stream| tungstenite::accept(stream).ok()) {
                socket.get_ref().set_read_timeout(Some(Duration::from_millis(10))).unwrap();
                let _ = if kind == Kind::Discord {
                    discord::talk(&for_sockets, &mut socket, &url)
                } else {
                    feishu::talk(&for_sockets, &mut socket)
                };
            }
        });
        let server = Server::start(move |request: &Request| {
            let body = request.body.parse().unwrap_or_default();
            match kind {
                Kind::Telegram => telegram::serve(&for_requests, request, &body),
                Kind::Discord => {
                    for_requests.wait(|state| !(state.holds_downloads && request.path == "/cdn"));
                    for_requests.with(|state| discord::serve(state, request, &body, &socket_url))
                }
                Kind::Feishu => {
                    for_requests.wait(|state| !(state.holds_downloads && request.path.contains("/resources/")));
                    for_requests.with(|state| feishu::serve(state, request, &body, &socket_url))
                }
            }
        });
        Self { kind, state, server, next_id: 100.into() }
    }

    pub fn name(&self) -> &'static str {
        ["telegram", "discord", "feishu"][self.kind as usize]
    }

    pub fn person(&self, number: u32) -> String {
        format!("{}{number}", if self.kind == Kind::Feishu { "ou_" } else { "" })
    }

    pub fn group(&self) -> &'static str {
        ["-5", "5", "oc_5"][self.kind as usize]
    }

    /// A config in which person 1 is the owner and the group is listed, with `more` keys for the channel.
    pub fn config(&self, more: Value) -> Value {
        let mut keys = match self.kind {
            Kind::Telegram => json!({ "botToken": TOKEN, "groups": { "-5": {} } }),
            Kind::Discord => json!({ "token": TOKEN, "guilds": { "9": { "channels": { "5": {} } } } }),
            Kind::Feishu => json!({ "appId": "cli_1", "appSecret": TOKEN, "groups": { "oc_5": {} } }),
        };
        (keys["apiRoot"], keys["allowFrom"]) = (self.server.url().into(), json!([self.person(1)]));
        keys.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({ "channels": { self.name(): keys } })
    }

    /// Returns the post with its id, so that it can be repeated.
    pub fn post(&self, mut post: Post) -> Post {
        if post.id == 0 {
            post.id = self.next_id.replace(self.next_id.get() + 1);
        }
        self.push(match self.kind {
            Kind::Telegram => telegram::event(&post),
            Kind::Discord => discord::event(&post, &self.server.url()),
            Kind::Feishu => feishu::event(&post),
        });
        post
    }

    /// Returns the press with its id, so that it can be repeated.
    pub fn send_press(&self, mut press: Press) -> Press {
        if press.id == 0 {
            press.id = self.next_id.replace(self.next_id.get() + 1);
        }
        self.push(match self.kind {
            Kind::Telegram => telegram::press(&press),
            Kind::Discord => discord::press(&press),
            Kind::Feishu => feishu::press(&press),
        });
        press
    }

    /// Presses a button in the person's direct chat.
    pub fn press(&self, from: u32, data: &str) -> Press {
        self.send_press(Press { from, data: data.into(), ..Press::default() })
    }

    pub fn push(&self, event: Value) {
        self.state.with(|state| state.events.push(event));
    }

    pub fn write(&self, from: u32, text: &str) -> Post {
        self.post(Post { from, text: text.into(), ..Post::default() })
    }

    pub fn mention(&self, from: u32, text: &str) -> Post {
        self.post(Post { from, text: text.into(), in_group: true, mentions_bot: true, ..Post::default() })
    }

    /// Drops the client's connection without a word.
    pub fn cut(&self) {
        self.state.with(|state| state.cuts += 1);
        self.state.wait(|state| state.cuts == 0);
    }

    /// Waits until the bot has sent `count` messages, and returns all as `to: text`.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<String> {
        self.state.wait(|state| state.sent.len() >= count);
        self.sent().iter().map(|sent| format!("{}: {}", sent.to, sent.text)).collect()
    }

    /// Waits for a message that `is_it`, and returns the first.
    #[track_caller]
    fn wait_for_message(&self, is_it: impl Fn(&Sent) -> bool) -> Sent {
        self.state.wait(|state| state.sent.iter().any(&is_it));
        self.sent().into_iter().find(is_it).unwrap()
    }

    #[track_caller]
    pub fn wait_for_words(&self, words: &str) -> Sent {
        self.wait_for_message(|sent| sent.text.contains(words))
    }

    #[track_caller]
    pub fn wait_for_question(&self) -> Sent {
        self.wait_for_message(|sent| !sent.buttons.is_empty())
    }

    pub fn sent(&self) -> Vec<Sent> {
        self.state.with(|state| state.sent.clone())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let broken = self.state.with(|state| state.broken_rules.clone());
        assert!(broken.is_empty() || std::thread::panicking(), "{:?} would not stand for: {broken:?}", self.kind);
    }
}
