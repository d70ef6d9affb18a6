//! An event, whichever way it came.

use creel_admin::Envelope;
use creel_core::Chat;
use serde_json::Value;

use super::content;
use crate::content::Reference;
use crate::fault::Result;
use crate::http::{id, items, string};
use crate::inbox::{Inbox, Message, Press};

/// Events carry no names, and looking one up needs a permission that a bot should not ask for.
const SENDER_NAME: &str = "member";

/// Anything but a person's message or press of a button is skipped. `me` is the bot's open id.
pub(super) async fn take(inbox: &Inbox, me: &str, event: &Value) -> Result {
    if let Some(press) = read_press(inbox, event) {
        return inbox.receive_press(press).await;
    }
    match read(inbox, me, event) {
        Some(message) => inbox.receive(message).await,
        None => Ok(()),
    }
}

/// A callback does not say whether its chat is a group. Buttons are sent only to direct chats, so it is the presser's.
fn read_press(inbox: &Inbox, event: &Value) -> Option<Press> {
    if event["header"]["event_type"] != "card.action.trigger" {
        return None;
    }
    let sender = id(&event["event"]["operator"]["open_id"])?;
    let chat = inbox.chat(None, &sender);
    Some(Press {
        envelope: Envelope { chat, sender, guild: None, roles: Vec::new(), addressed: true },
        id: id(&event["header"]["event_id"])?,
        sender_name: SENDER_NAME.into(),
        data: string(&event["event"]["action"]["value"]["command"]).into(),
    })
}

fn read(inbox: &Inbox, me: &str, event: &Value) -> Option<Message> {
    let (from, message) = (&event["event"]["sender"], &event["event"]["message"]);
    let is_message = event["header"]["event_type"] == "im.message.receive_v1" && from["sender_type"] == "user";
    let (sender, message_id) = (id(&from["sender_id"]["open_id"]).filter(|_| is_message)?, id(&message["message_id"])?);
    let group = if message["chat_type"] == "p2p" { None } else { Some(id(&message["chat_id"])?) };
    // A plain reply has a root too, but no thread.
    let thread = id(&message["thread_id"]).map(|_| id(&message["root_id"]).unwrap_or_else(|| message_id.clone()));
    let chat = Chat { thread, has_threads: group.is_some(), ..inbox.chat(group, &sender) };

    let kind = string(&message["message_type"]);
    let mut content = content::read(&message_id, kind, string(&message["content"]));
    let is_me = |mention: &Value| mention["id"]["open_id"] == me;
    let bare = content::with_names(&content.text, &message["mentions"], is_me);
    // A message of nothing but the bot's name is still a call for it.
    content.text =
        if bare.is_empty() { content::with_names(&content.text, &message["mentions"], |_| false) } else { bare };
    if kind == content::BUNDLE {
        content.references.push(Reference { label: "Forwarded messages", message_id: message_id.clone() });
    }
    // Every message in a thread answers the one that opened it.
    if let Some(parent) = id(&message["parent_id"]).filter(|parent| chat.thread.as_ref() != Some(parent)) {
        content.references.push(Reference { label: "In reply to a message", message_id: parent });
    }

    let addressed = items(&message["mentions"]).any(is_me);
    let envelope = Envelope { chat, sender, guild: None, roles: Vec::new(), addressed };
    Some(Message { envelope, id: message_id, sender_name: SENDER_NAME.into(), content })
}
