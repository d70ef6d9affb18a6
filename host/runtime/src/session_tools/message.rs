//! `message`.

use creel_core::Channel;
use creel_core::schedule::Destination;
use creel_grants::chat::{self, MAX_WAITING_MESSAGES};
use creel_store::ChatMessage;
use creel_tools::Traits;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::call::{Result, ToolContext, failed};
use super::definition::{REPEATABLE, SessionTool};
use super::send::check_message;

/// Send a chat message now: to this chat, or to a person or group that the config names.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ChatSend {
    message: String,
    channel: Option<Channel>,
    #[serde(alias = "to")]
    target: Option<String>,
    #[schemars(skip)]
    account_id: Option<String>,
    #[schemars(skip)]
    #[serde(rename = "action")]
    _action: Option<Action>,
}

/// OpenClaw's tool has more.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Send,
}

impl SessionTool for ChatSend {
    const NAME: &str = "message";
    const TRAITS: Traits = Traits { is_offered: |authority| !authority.config().channels.0.is_empty(), ..REPEATABLE };

    async fn run(self, context: ToolContext<'_>) -> Result {
        check_message(&self.message)?;
        let to = self.target.filter(|to| !to.is_empty());
        let destination = Destination { channel: self.channel, to, account_id: self.account_id };
        let chat =
            chat::reachable(context.config, &context.access.chain, context.turn.scope.chat.as_ref(), &destination)?;
        let accepted = json!({ "status": "accepted", "channel": chat.channel, "target": chat.id });
        let message = ChatMessage { chat, text: self.message, max_waiting: MAX_WAITING_MESSAGES };
        if !context.store.queue_message(message, Some(context.result(&accepted))).await? {
            return Err(failed(format!(
                "{MAX_WAITING_MESSAGES} messages are waiting for that chat already; try again later"
            )));
        }
        context.committed(accepted)
    }
}
