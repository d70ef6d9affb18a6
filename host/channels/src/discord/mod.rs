//! Discord's HTTP API, version 10.

mod content;
mod gateway;

use std::collections::HashMap;
use std::time::Duration;

use creel_admin::Envelope;
use creel_core::{Button, Chat};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::content::Remote;
use crate::fault::{Fault, Result};
use crate::http::{Api, id, items, string};
use crate::inbox::{Inbox, Message, Press};
use crate::service::Service;
use crate::split::split;

const MAX_CHARS: usize = 2000;
const MAX_REMEMBERED: usize = 10_000;
const TEXT_CHANNEL: u64 = 0;
const PUBLIC_THREAD: u64 = 11;
const THREADS: std::ops::RangeInclusive<u64> = 10..=12;
const ACTION_ROW: u8 = 1;
const BUTTON: u8 = 2;
const GREY_STYLE: u8 = 2;
const DEFERRED_UPDATE: u8 = 6;
/// Discord takes no later acknowledgement of a press.
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(3);
/// For an embed Discord would fetch the link, which lets a reply reach hosts that no grant allows.
const SUPPRESS_EMBEDS: u8 = 1 << 2;
/// Discord requires this form.
const USER_AGENT: &str = concat!("DiscordBot (creel, ", env!("CARGO_PKG_VERSION"), ")");

pub struct Discord {
    api: Api,
    token: String,
    /// Each person's direct channel.
    direct: Remembered<String>,
    /// Each channel's type, and its parent if it is a thread.
    channels: Remembered<(u64, Option<String>)>,
}

#[derive(Default)]
struct Remembered<T>(Mutex<HashMap<String, T>>);

impl<T: Clone> Remembered<T> {
    async fn get_or(&self, key: &str, find: impl Future<Output = Result<T>>) -> Result<T> {
        if let Some(known) = self.0.lock().get(key) {
            return Ok(known.clone());
        }
        let found = find.await?;
        let mut all = self.0.lock();
        if all.len() >= MAX_REMEMBERED {
            all.clear();
        }
        Ok(all.entry(key.into()).or_insert(found).clone())
    }
}

impl Discord {
    pub fn new(api: Api, token: String) -> Self {
        let token = token.strip_prefix("Bot ").unwrap_or(&token).into();
        Self { api, token, direct: Remembered::default(), channels: Remembered::default() }
    }

    async fn call(&self, path: &str, body: Option<Value>) -> Result<Value> {
        let request = self.api.request(path, body.as_ref()).header("authorization", format!("Bot {}", self.token));
        let answer = self.api.call(request.header("user-agent", USER_AGENT)).await?;
        match answer.status {
            200..300 => Ok(answer.body),
            401 => Err(wrong_token()),
            _ => Err(answer.fault(&answer.body["message"], &answer.body["code"], &answer.body["retry_after"])),
        }
    }

    async fn channel(&self, chat: &Chat) -> Result<String> {
        let open = async {
            let opened = self.call("/users/@me/channels", Some(json!({ "recipient_id": chat.id }))).await?;
            id(&opened["id"]).ok_or_else(|| Fault::refused("the direct channel has no id"))
        };
        if chat.is_group {
            Ok(chat.thread.as_ref().unwrap_or(&chat.id).clone())
        } else {
            self.direct.get_or(&chat.id, open).await
        }
    }

    /// The chat that a server's channel or thread is. `None` if Discord will not say.
    async fn server_chat(&self, inbox: &Inbox, channel: String, sender: &str) -> Result<Option<Chat>> {
        let find = async {
            let about = self.call(&format!("/channels/{channel}"), None).await?;
            let kind = about["type"].as_u64().unwrap_or(u64::MAX);
            Ok((kind, id(&about["parent_id"]).filter(|_| THREADS.contains(&kind))))
        };
        let (kind, parent) = match self.channels.get_or(&channel, find).await {
            // Its parent may be a channel that is switched off, so a message of unknown place is skipped.
            Err(fault @ Fault::Refused { .. }) => {
                inbox.skip(&channel, format_args!("the channel cannot be looked up: {fault}"));
                return Ok(None);
            }
            found => found?,
        };
        let thread = parent.is_some().then(|| channel.clone());
        // A new thread is public, so it must not carry on what was asked in a private one.
        let has_threads = matches!(kind, TEXT_CHANNEL | PUBLIC_THREAD);
        Ok(Some(Chat { thread, has_threads, ..inbox.chat(Some(parent.unwrap_or(channel)), sender) }))
    }

    /// Takes an `INTERACTION_CREATE` that is a press of a button.
    async fn take_press(&self, inbox: &Inbox, interaction: &Value) -> Result {
        let (guild, member) = (id(&interaction["guild_id"]), &interaction["member"]);
        let user = if guild.is_some() { &member["user"] } else { &interaction["user"] };
        let (Some(sender), Some(channel), Some(press_id)) =
            (id(&user["id"]), id(&interaction["channel"]["id"]), id(&interaction["id"]))
        else {
            return Ok(());
        };
        let chat = if guild.is_some() {
            let Some(chat) = self.server_chat(inbox, channel, &sender).await? else { return Ok(()) };
            chat
        } else {
            inbox.chat(None, &sender)
        };
        let roles = items(&member["roles"]).filter_map(id).collect();
        let press = Press {
            envelope: Envelope { chat, sender, guild, roles, addressed: true },
            id: press_id,
            sender_name: content::name(user).into(),
            data: string(&interaction["data"]["custom_id"]).into(),
        };
        inbox.receive_press(press).await
    }

    /// Tells Discord that a press has arrived, and leaves the message as it is.
    async fn acknowledge(&self, interaction: &Value) -> Result {
        let press_id = id(&interaction["id"]).ok_or_else(|| Fault::refused("it has no id"))?;
        let token: String = url::form_urlencoded::byte_serialize(string(&interaction["token"]).as_bytes()).collect();
        let body = json!({ "type": DEFERRED_UPDATE });
        let request = self.api.request(&format!("/interactions/{press_id}/{token}/callback"), Some(&body));
        let answer = self.api.call(request.header("user-agent", USER_AGENT).timeout(ACKNOWLEDGE_WITHIN)).await?;
        match answer.status {
            200..300 => Ok(()),
            _ => Err(answer.fault(&answer.body["message"], &answer.body["code"], &Value::Null)),
        }
    }

    /// Takes a `MESSAGE_CREATE`, if it is a person's plain message or reply.
    async fn take(&self, inbox: &Inbox, me: &str, message: &Value) -> Result {
        let (author, guild) = (&message["author"], id(&message["guild_id"]));
        let is_plain = matches!(message["type"].as_u64(), None | Some(0 | 19))
            && author["bot"] != true
            && message["webhook_id"].is_null();
        let (Some(sender), Some(channel), Some(message_id), true) =
            (id(&author["id"]), id(&message["channel_id"]), id(&message["id"]), is_plain)
        else {
            return Ok(());
        };
        let chat = if guild.is_some() {
            let Some(chat) = self.server_chat(inbox, channel, &sender).await? else { return Ok(()) };
            chat
        } else {
            self.direct.get_or(&sender, async { Ok(channel) }).await?;
            inbox.chat(None, &sender)
        };
        let addressed =
            items(&message["mentions"]).chain([&message["referenced_message"]["author"]]).any(|user| user["id"] == me);
        let mut content = content::read(message);
        let bare = content.text.replace(&format!("<@{me}>"), "").replace(&format!("<@!{me}>"), "");
        if !bare.trim().is_empty() {
            content.text = bare.trim().into();
        }
        let roles = items(&message["member"]["roles"]).filter_map(id).collect();
        let envelope = Envelope { chat, sender, guild, roles, addressed };
        inbox.receive(Message { envelope, id: message_id, sender_name: content::name(author).into(), content }).await
    }
}

fn action_row(buttons: &[Button]) -> Value {
    let component = |button: &Button| json!({ "type": BUTTON, "style": GREY_STYLE, "label": button.label, "custom_id": button.command });
    json!({ "type": ACTION_ROW, "components": Value::from_iter(buttons.iter().map(component)) })
}

fn wrong_token() -> Fault {
    Fault::Login("Discord refuses the token; reset it under Bot in the developer portal".into())
}

#[async_trait::async_trait]
impl Service for Discord {
    fn split(&self, markdown: &str) -> Vec<String> {
        split(markdown, MAX_CHARS)
    }

    async fn send(&self, chat: &Chat, part: &str, buttons: &[Button], nonce: &str) -> Result {
        let mut body = json!({ "content": part, "allowed_mentions": { "parse": [] }, "flags": SUPPRESS_EMBEDS, "nonce": nonce, "enforce_nonce": true });
        if !buttons.is_empty() {
            body["components"] = json!([action_row(buttons)]);
        }
        self.call(&format!("/channels/{}/messages", self.channel(chat).await?), Some(body)).await.map(drop)
    }

    fn pace(&self, _: &Chat) -> Duration {
        Duration::from_secs(1)
    }

    async fn open_thread(&self, chat: &Chat, name: &str) -> Result<String> {
        let opened = self
            .call(&format!("/channels/{}/threads", chat.id), Some(json!({ "name": name, "type": PUBLIC_THREAD })))
            .await?;
        id(&opened["id"]).ok_or_else(|| Fault::refused("the thread has no id"))
    }

    async fn typing(&self, chat: &Chat) -> Result<Option<Duration>> {
        self.call(&format!("/channels/{}/typing", self.channel(chat).await?), Some(json!({}))).await?;
        Ok(Some(Duration::from_secs(8)))
    }

    async fn fetch(&self, file: &Remote) -> Result<Vec<u8>> {
        // The URL is signed, and lies on another host, which must not get the token.
        self.api.download(self.api.client.get(&file.locator)).await
    }
}
