//! What a Telegram message holds.

use serde_json::{Map, Value};

use super::media::{files, place};
use super::rich;
use crate::content::{Content, join_lines, strings_under};
use crate::http::{items, string};

/// How the fields begin that make a message Telegram's own notice, such as of a new member or a pin.
const NOTICES: &str = "boost_added channel_chat_created chat_background_set chat_owner_ checklist_tasks_ community_chat_ \
                       connected_website delete_chat_photo direct_message_price_changed forum_topic_ general_forum_topic_ \
                       giveaway_completed giveaway_created group_chat_created left_chat_member managed_bot_created \
                       message_auto_delete_timer_changed migrate_ new_chat_ paid_message_price_changed pinned_message \
                       poll_option_ proximity_alert_triggered supergroup_chat_created suggested_post_approv \
                       suggested_post_declined suggested_post_paid suggested_post_refunded video_chat_ write_access_allowed";
/// Fields that say where a message stands, and not what is in it.
const CONTEXT: &str = "chat date external_reply forward_origin from is_topic_message message_id message_thread_id origin \
                       link_preview_options quote reply_to_message reply_to_story";

pub fn is_notice(message: &Value) -> bool {
    let mut keys = message.as_object().into_iter().flat_map(Map::keys);
    keys.any(|key| NOTICES.split(' ').any(|start| key.starts_with(start)))
}

/// The message in the same chat that this one answers.
pub fn answered(message: &Value) -> Option<&Value> {
    // Every message in a topic answers the one that opened it.
    message.get("reply_to_message").filter(|answered| answered.is_object() && answered["forum_topic_created"].is_null())
}

pub fn read(message: &Value) -> Content {
    let mut content = own_or_forwarded(message);
    if let Some(answered) = answered(message) {
        content.quote(&format!("In reply to {}", name(&answered["from"])), own_or_forwarded(answered));
    }
    if let Some(elsewhere) = message.get("external_reply") {
        content.quote(&format!("In reply to {} in another chat", author(&elsewhere["origin"])), body(elsewhere));
    }
    if message["reply_to_story"].is_object() {
        content.note("In reply to a story, which a bot cannot see", "");
    }
    if let Some(quoted) = message["quote"]["text"].as_str() {
        content.note("Quoting", quoted);
    }
    content
}

fn own_or_forwarded(message: &Value) -> Content {
    let Some(origin) = message.get("forward_origin") else { return body(message) };
    let mut content = Content::default();
    content.quote(&format!("Forwarded from {}", author(origin)), body(message));
    content
}

fn body(message: &Value) -> Content {
    let written = message["text"].as_str().unwrap_or(string(&message["caption"]));
    let mut content = Content { text: written.into(), files: files(message), ..Content::default() };
    if let Some(blocks) = message["rich_message"].get("blocks") {
        content.text = rich::blocks(blocks, &mut content.files);
    }
    let links = items(&message["entities"]).chain(items(&message["caption_entities"]));
    let links = join_lines(links.filter_map(|entity| hidden_link(written, entity)));
    if !links.is_empty() {
        content.note("Links in the text", &links);
    }
    note_attachments(message, &mut content);
    if content.is_empty() {
        let mut fields = message.as_object().cloned().unwrap_or_default();
        fields.retain(|key, _| CONTEXT.split(' ').all(|known| known != key));
        if !fields.is_empty() {
            content.note_raw("A message of another kind", &fields.into());
        }
    }
    if let Some(buttons) = message.get("reply_markup") {
        content.note("Buttons", &strings_under(&["text", "url"], buttons));
    }
    content
}

fn note_attachments(message: &Value, content: &mut Content) {
    if let Some(sticker) = message.get("sticker") {
        content.note(&format!("Sticker {}", string(&sticker["emoji"])), "");
    }
    // A venue's message has a `location` too.
    if let Some(location) = message["venue"].get("location").or(message.get("location")) {
        let venue = ["title", "address"].map(|key| string(&message["venue"][key]));
        content.note(&place(location), &join_lines(venue));
    }
    if let Some(contact) = message.get("contact") {
        content.note(
            "Contact",
            &join_lines([&name(contact), string(&contact["phone_number"]), string(&contact["vcard"])]),
        );
    }
    if let Some(media) = message.get("paid_media") {
        content.note_raw("Paid media", media);
    }
    if let Some(dice) = message.get("dice") {
        content.note(&format!("Dice {}: {}", string(&dice["emoji"]), dice["value"]), "");
    }
    if let Some(poll) = message.get("poll") {
        let mut lines = vec![string(&poll["question"]).to_string(), string(&poll["description"]).to_string()];
        for option in items(&poll["options"]) {
            lines.push(format!("- {} (votes: {})", string(&option["text"]), option["voter_count"]));
            content.files.extend(files(&option["media"]));
        }
        content.files.extend(files(&poll["media"]));
        content.note("Poll", &join_lines(lines));
    }
    if let Some(checklist) = message.get("checklist") {
        let mut lines = vec![string(&checklist["title"]).to_string()];
        for task in items(&checklist["tasks"]) {
            let is_done = task["completion_date"].as_u64().is_some_and(|date| date > 0);
            lines.push(format!("- [{}] {}", if is_done { 'x' } else { ' ' }, string(&task["text"])));
        }
        content.note("Checklist", &join_lines(lines));
    }
}

/// `words: URL`, for a link whose address is not in the text. Telegram counts in UTF-16 units.
fn hidden_link(text: &str, entity: &Value) -> Option<String> {
    let url = entity["url"].as_str()?;
    let (offset, length) = (entity["offset"].as_u64()? as usize, entity["length"].as_u64()? as usize);
    let words: Vec<u16> = text.encode_utf16().skip(offset).take(length).collect();
    Some(format!("{}: {url}", String::from_utf16_lossy(&words)))
}

/// Who wrote a forwarded message.
fn author(origin: &Value) -> String {
    let known = ["sender_user", "sender_chat", "chat"].into_iter().find_map(|key| origin.get(key));
    known.map_or_else(|| string(&origin["sender_user_name"]).into(), name)
}

/// Of a person or a chat.
fn name(who: &Value) -> String {
    let parts: Vec<&str> = ["title", "first_name", "last_name"].iter().filter_map(|key| who[key].as_str()).collect();
    parts.join(" ")
}
