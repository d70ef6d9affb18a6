//! Feishu's and Lark's open API.

mod content;
mod event;
mod listen;
mod socket;
mod webhook;

use std::time::{Duration, Instant};

use creel_core::config::{Login, Webhook};
use creel_core::{Button, Chat};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::content::{Content, Remote};
use crate::fault::{Fault, Result};
use crate::http::{Answer, Api, id};
use crate::service::Service;
use crate::split::split;

/// A card may have 30 KB, and escaping it twice can make one character seven bytes.
const MAX_CHARS: usize = 4000;
const WRONG_LOGIN: [i64; 3] = [10003, 10014, 10015];
const STALE_TOKEN: [i64; 2] = [99_991_661, 99_991_663];
const TOO_FAST: [i64; 2] = [99_991_400, 230_020];
const CARD_REFUSED: i64 = 230_099;
const TOKEN_MARGIN: Duration = Duration::from_secs(180);

pub struct Feishu {
    api: Api,
    app_id: String,
    secret: String,
    webhook: Option<Webhook>,
    /// The tenant's access token, and until when to use it.
    token: Mutex<Option<(String, Instant)>>,
}

impl Feishu {
    pub fn new(api: Api, secret: String, login: &Login) -> Self {
        Self { api, app_id: login.app_id.clone(), secret, webhook: login.webhook.clone(), token: Mutex::default() }
    }

    async fn token(&self) -> Result<String> {
        let mut kept = self.token.lock().await;
        if let Some((token, _)) = kept.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Ok(token.clone());
        }
        let login = json!({ "app_id": self.app_id, "app_secret": self.secret });
        let answer =
            self.api.call(self.api.request("/open-apis/auth/v3/tenant_access_token/internal", Some(&login))).await?;
        // Whatever else is wrong here, it is no verdict on the message that is waiting.
        let body = checked(answer).map_err(|fault| match fault {
            Fault::Refused { code, .. } if WRONG_LOGIN.contains(&code) => wrong_login(),
            other => Fault::passing(other),
        })?;
        let token = body["tenant_access_token"].as_str().ok_or_else(|| Fault::passing("Feishu gave no token"))?;
        let lasts = Duration::from_secs(body["expire"].as_u64().unwrap_or(0).min(86_400)).saturating_sub(TOKEN_MARGIN);
        Ok(kept.insert((token.into(), Instant::now() + lasts)).0.clone())
    }

    async fn call(&self, path: &str, body: Option<Value>) -> Result<Value> {
        let request = self.api.request(&format!("/open-apis{path}"), body.as_ref()).bearer_auth(self.token().await?);
        match checked(self.api.call(request).await?) {
            Err(Fault::Refused { code, cause }) if STALE_TOKEN.contains(&code) => {
                *self.token.lock().await = None;
                Err(Fault::passing(cause))
            }
            answered => answered,
        }
    }

    /// Returns the message's id. A thread is known by the id of its first message.
    async fn post(&self, chat: &Chat, kind: &str, content: Value, nonce: Option<String>) -> Result<Option<String>> {
        let mut body = json!({ "msg_type": kind, "content": content.to_string() });
        if let Some(nonce) = nonce {
            body["uuid"] = nonce.into();
        }
        let path = if let Some(root) = &chat.thread {
            body["reply_in_thread"] = true.into();
            format!("/im/v1/messages/{root}/reply")
        } else {
            body["receive_id"] = chat.id.as_str().into();
            format!("/im/v1/messages?receive_id_type={}", if chat.is_group { "chat_id" } else { "open_id" })
        };
        Ok(id(&self.call(&path, Some(body)).await?["data"]["message_id"]))
    }
}

fn wrong_login() -> Fault {
    Fault::Login("Feishu refuses the appId or the appSecret; copy them from the app's credentials page".into())
}

fn checked(answer: Answer) -> Result<Value> {
    let code = &answer.body["code"];
    match answer.fault(&answer.body["msg"], code, &Value::Null) {
        _ if *code == 0 => Ok(answer.body),
        Fault::Refused { cause, code } if TOO_FAST.contains(&code) => Err(Fault::passing(cause)),
        Fault::Refused { cause, code } => Err(Fault::Refused { cause: format!("{cause} (code {code})"), code }),
        fault => Err(fault),
    }
}

fn card(markdown: &str, buttons: &[Button]) -> Value {
    let mut elements = vec![json!({ "tag": "markdown", "content": markdown })];
    for Button { label, command } in buttons {
        elements.push(json!({
            "tag": "button",
            "text": { "tag": "plain_text", "content": label },
            "behaviors": [{ "type": "callback", "value": { "command": command } }],
        }));
    }
    let mut card = json!({ "schema": "2.0", "body": { "elements": elements } });
    if !buttons.is_empty() {
        // A press is taken to be in a direct chat, so the buttons must stay there.
        card["config"] = json!({ "enable_forward": false });
    }
    card
}

/// Breaks every `<at>` tag with a character of no width: in text and in cards, it would notify people.
fn without_pings(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut safe = pieces.next().unwrap_or_default().to_string();
    for piece in pieces {
        let name = piece.trim_start().split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        safe += if name.eq_ignore_ascii_case("at") { "<\u{200b}" } else { "<" };
        safe += piece;
    }
    safe
}

#[async_trait::async_trait]
impl Service for Feishu {
    fn split(&self, markdown: &str) -> Vec<String> {
        split(&without_pings(markdown), MAX_CHARS)
    }

    async fn send(&self, chat: &Chat, part: &str, buttons: &[Button], nonce: &str) -> Result {
        match self.post(chat, "interactive", card(part, buttons), Some(nonce.into())).await {
            Err(Fault::Refused { code: CARD_REFUSED, .. }) => {
                self.post(chat, "text", json!({ "text": part }), Some(format!("{nonce}t"))).await
            }
            sent => sent,
        }
        .map(drop)
    }

    fn pace(&self, _: &Chat) -> Duration {
        Duration::from_millis(250)
    }

    async fn open_thread(&self, chat: &Chat, name: &str) -> Result<String> {
        let first = self.post(chat, "text", json!({ "text": without_pings(name) }), None).await?;
        first.ok_or_else(|| Fault::refused("the message has no id"))
    }

    async fn typing(&self, _: &Chat) -> Result<Option<Duration>> {
        Ok(None)
    }

    async fn fetch(&self, file: &Remote) -> Result<Vec<u8>> {
        let request = self.api.request(&format!("/open-apis/im/v1/messages/{}", file.locator), None);
        self.api.download(request.bearer_auth(self.token().await?)).await
    }

    async fn look_up(&self, message_id: &str) -> Result<Content> {
        // Without the parameter, a card such as creel's own reply comes as a request to upgrade the client.
        let path = format!("/im/v1/messages/{message_id}?card_msg_content_type=user_card_content");
        let found = content::of_fetched(message_id, &self.call(&path, None).await?["data"]["items"]);
        found.ok_or_else(|| Fault::refused("Feishu gives no such message"))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_tag_that_pings_is_broken() {
        assert_eq!(super::without_pings("<atomic> < AT id=all> <at>"), "<atomic> <\u{200b} AT id=all> <\u{200b}at>");
    }
}
