//! Telegram's Bot API, by long polling.

mod content;
mod html;
mod media;
mod rich;

use std::time::Duration;

use creel_admin::Envelope;
use creel_core::{Button, Chat};
use serde_json::{Value, json};

use crate::content::Remote;
use crate::fault::{Fault, Result};
use crate::http::{Api, id, items, string};
use crate::inbox::{Inbox, Listener, Message, Press};
use crate::service::Service;

const POLL_SECONDS: u32 = 30;
/// Between polls that come back empty, in case something on the way does not hold them open.
const IDLE: Duration = Duration::from_millis(100);

pub struct Telegram {
    api: Api,
    token: String,
}

impl Telegram {
    pub fn new(api: Api, token: String) -> Self {
        Self { api, token }
    }

    async fn call(&self, method: &str, body: Value) -> Result<Value> {
        let mut answer = self.api.call(self.api.request(&format!("/bot{}/{method}", self.token), Some(&body))).await?;
        match answer.status {
            200 if answer.body["ok"] == true => Ok(answer.body["result"].take()),
            401 | 404 if answer.body["ok"] == false => {
                Err(Fault::Login("Telegram refuses the botToken; get the right one from @BotFather".into()))
            }
            _ => {
                Err(answer.fault(&answer.body["description"], &Value::Null, &answer.body["parameters"]["retry_after"]))
            }
        }
    }

    /// Takes a `callback_query`. The person's client shows the button as busy until that is answered.
    async fn take_press(&self, inbox: &Inbox, query: &Value) -> Result {
        if let Some(press) = read_press(inbox, query) {
            inbox.receive_press(press).await?;
        }
        // Telegram refuses a late answer, as after a restart. The press counts all the same.
        if let Err(fault) = self.call("answerCallbackQuery", json!({ "callback_query_id": query["id"] })).await {
            inbox.warn(format_args!("a press of a button could not be acknowledged: {fault}"));
        }
        Ok(())
    }
}

/// Whether Telegram refused a message for its HTML, so that the plain text may still pass.
fn is_about_markup(cause: &str) -> bool {
    ["entit", "empty", "too long"].iter().any(|word| cause.to_lowercase().contains(word))
}

fn address(chat: &Chat) -> Value {
    let number = |id: &str| id.parse::<i64>().map_or_else(|_| id.into(), Value::from);
    let mut body = json!({ "chat_id": number(&chat.id) });
    if let Some(topic) = &chat.thread {
        body["message_thread_id"] = number(topic);
    }
    body
}

fn keyboard(buttons: &[Button]) -> Value {
    let row: Value =
        buttons.iter().map(|button| json!({ "text": button.label, "callback_data": button.command })).collect();
    json!({ "inline_keyboard": [row] })
}

#[async_trait::async_trait]
impl Listener for Telegram {
    async fn listen(&self, inbox: &Inbox) -> Result {
        let (me, mut offset) = (self.call("getMe", json!({})).await?, 0);
        loop {
            // Asking from an offset is what acknowledges the updates before it.
            let asked =
                json!({ "offset": offset, "timeout": POLL_SECONDS, "allowed_updates": ["message", "callback_query"] });
            let updates = self.call("getUpdates", asked).await?;
            let before = offset;
            for update in items(&updates) {
                if let Some(message) = read(inbox, &me, &update["message"]) {
                    inbox.receive(message).await?;
                }
                if let Some(query) = update.get("callback_query") {
                    self.take_press(inbox, query).await?;
                }
                offset = update["update_id"].as_i64().map_or(offset, |id| id.saturating_add(1));
            }
            if offset == before {
                tokio::time::sleep(IDLE).await;
            }
        }
    }
}

#[async_trait::async_trait]
impl Service for Telegram {
    fn split(&self, markdown: &str) -> Vec<String> {
        html::parts(markdown)
    }

    async fn send(&self, chat: &Chat, part: &str, buttons: &[Button], _nonce: &str) -> Result {
        let (mut body, html) = (address(chat), html::render(part));
        // For a preview Telegram would fetch the link, which lets a reply reach hosts that no grant allows.
        body["link_preview_options"] = json!({ "is_disabled": true });
        if !buttons.is_empty() {
            body["reply_markup"] = keyboard(buttons);
        }
        if !html.is_blank() {
            let mut formatted = body.clone();
            formatted["text"] = html.markup.into();
            formatted["parse_mode"] = "HTML".into();
            match self.call("sendMessage", formatted).await {
                Err(Fault::Refused { cause, .. }) if is_about_markup(&cause) => {}
                sent => return sent.map(drop),
            }
        }
        body["text"] = part.into();
        self.call("sendMessage", body).await.map(drop)
    }

    fn pace(&self, chat: &Chat) -> Duration {
        Duration::from_secs(if chat.is_group { 3 } else { 1 })
    }

    async fn open_thread(&self, chat: &Chat, name: &str) -> Result<String> {
        let mut body = address(chat);
        body["name"] = name.into();
        id(&self.call("createForumTopic", body).await?["message_thread_id"])
            .ok_or_else(|| Fault::refused("the topic has no id"))
    }

    async fn typing(&self, chat: &Chat) -> Result<Option<Duration>> {
        let mut body = address(chat);
        body["action"] = "typing".into();
        self.call("sendChatAction", body).await.map(|_| Some(Duration::from_secs(4)))
    }

    async fn fetch(&self, file: &Remote) -> Result<Vec<u8>> {
        let found = self.call("getFile", json!({ "file_id": file.locator })).await?;
        let path = found["file_path"].as_str().ok_or_else(|| Fault::refused("Telegram gives no path for it"))?;
        self.api.download(self.api.request(&format!("/file/bot{}/{path}", self.token), None)).await
    }
}

/// `None` for anything but a person's message to this bot.
fn read(inbox: &Inbox, me: &Value, message: &Value) -> Option<Message> {
    let (from, place) = (&message["from"], &message["chat"]);
    let sender = id(&from["id"]).filter(|_| !content::is_notice(message))?;
    // Behind `sender_chat` may stand any of a group's or a channel's admins.
    if from["is_bot"] == true || !message["sender_chat"].is_null() {
        inbox.skip(&id(&place["id"])?, "it is from a bot, a channel or an anonymous admin");
        return None;
    }
    let chat = chat_of(inbox, message, &sender)?;
    let mut content = content::read(message);
    let without = me["username"].as_str().and_then(|name| without_mention(&content.text, name));
    let answers_me = content::answered(message).is_some_and(|answered| answered["from"]["id"] == me["id"]);
    let addressed = without.is_some() || (answers_me && !me["id"].is_null());
    if let Some(text) = without.filter(|text| !text.is_empty()) {
        content.text = text;
    }
    let for_another_bot = chat.is_group && names_a_bot(&content.text);
    let envelope = Envelope { chat, sender, guild: None, roles: Vec::new(), addressed };
    let sender_name = from["first_name"].as_str().unwrap_or_default().into();
    // Each bot numbers a person's messages from 1, so a new bot's must not pass for the old one's.
    let id = format!("{}:{}", me["id"], id(&message["message_id"])?);
    (!for_another_bot).then_some(Message { envelope, id, sender_name, content })
}

/// The query's `from` is who pressed. Its `message` is the bot's own, and only says where.
fn read_press(inbox: &Inbox, query: &Value) -> Option<Press> {
    let sender = id(&query["from"]["id"])?;
    let chat = chat_of(inbox, &query["message"], &sender)?;
    Some(Press {
        envelope: Envelope { chat, sender, guild: None, roles: Vec::new(), addressed: true },
        id: id(&query["id"])?,
        sender_name: string(&query["from"]["first_name"]).into(),
        data: string(&query["data"]).into(),
    })
}

/// Where a message stands, if that is a group or the direct chat with `sender`.
fn chat_of(inbox: &Inbox, message: &Value, sender: &str) -> Option<Chat> {
    let place = &message["chat"];
    let group = match place["type"].as_str()? {
        "private" => None,
        "group" | "supergroup" => Some(id(&place["id"])?),
        _ => return None,
    };
    // Outside topics, this field numbers chains of replies.
    let thread = id(&message["message_thread_id"]).filter(|_| message["is_topic_message"] == true);
    Some(Chat { thread, has_threads: place["is_forum"] == true, ..inbox.chat(group, sender) })
}

/// Whether the text begins with `/command@bot`.
fn names_a_bot(text: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let first = text.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next()?.split_once('@'));
    first.is_some_and(|(command, bot)| is_word(command) && is_word(bot))
}

/// The text without its first `@name`, if it has one.
fn without_mention(text: &str, name: &str) -> Option<String> {
    let (lower, mention) = (text.to_ascii_lowercase(), format!("@{}", name.to_ascii_lowercase()));
    let is_whole = |(at, _): &(usize, &str)| {
        !lower[at + mention.len()..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
    };
    let (at, _) = lower.match_indices(&mention).find(is_whole)?;
    Some(format!("{}{}", &text[..at], &text[at + mention.len()..]).trim().into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_with_an_at_sign_is_no_command_for_another_bot() {
        let texts = ["/start@other_bot now", "/srv/node_modules/@types is huge", "/start", "mail a@b"];
        assert_eq!(texts.map(super::names_a_bot), [true, false, false, false]);
    }
}
