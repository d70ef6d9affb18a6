//! What a Discord message holds.

use serde_json::Value;

use crate::content::{Content, Remote, join_lines, strings_under};
use crate::http::{items, string};

const REPLY: u64 = 19;

pub fn read(message: &Value) -> Content {
    let mut content = body(message);
    let answered = &message["referenced_message"];
    if answered.is_object() {
        content.quote(&format!("In reply to {}", name(&answered["author"])), body(answered));
    } else if message["type"] == REPLY {
        content.note("In reply to a message that is deleted or out of reach", "");
    }
    content
}

pub fn name(user: &Value) -> &str {
    user["global_name"].as_str().unwrap_or(string(&user["username"]))
}

fn body(message: &Value) -> Content {
    let mut content = Content { text: string(&message["content"]).into(), ..Content::default() };
    for file in items(&message["attachments"]) {
        if let Some(url) = file["url"].as_str() {
            content.files.push(Remote { name: string(&file["filename"]).into(), locator: url.into() });
        }
    }
    for sticker in items(&message["sticker_items"]) {
        content.note(&format!("Sticker {}", string(&sticker["name"])), "");
    }
    // An embed's pictures are only named: they may lie on any host.
    for embed in items(&message["embeds"]) {
        content
            .note("Embed", &strings_under(&["title", "description", "name", "value", "text", "content", "url"], embed));
    }
    let components = strings_under(&["content", "label", "description", "url"], &message["components"]);
    if !components.is_empty() {
        content.note("Card", &components);
    }
    if let Some(poll) = message.get("poll").filter(|poll| poll.is_object()) {
        let mut lines = vec![string(&poll["question"]["text"]).to_string()];
        for answer in items(&poll["answers"]).map(|answer| &answer["poll_media"]) {
            lines.push(format!("- {}", answer["text"].as_str().unwrap_or(string(&answer["emoji"]["name"]))));
        }
        content.note("Poll", &join_lines(lines));
    }
    if message["activity"].is_object() {
        content.note(&format!("Invitation to an activity {}", string(&message["application"]["name"])), "");
    }
    // A snapshot does not say who wrote it.
    for snapshot in items(&message["message_snapshots"]) {
        content.quote("Forwarded", body(&snapshot["message"]));
    }
    content
}
