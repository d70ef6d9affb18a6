//! What a Feishu message holds.

use creel_core::text;
use serde_json::Value;

use crate::content::{Content, Remote, join_lines, strings_under};
use crate::http::{id, items, string};

/// The type of a message that forwards several. They are not in its event.
pub const BUNDLE: &str = "merge_forward";
const MAX_MENTIONS: usize = 100;

/// `json` is the message's `content`, whose shape depends on its type.
pub fn read(message_id: &str, kind: &str, json: &str) -> Content {
    let mut content = Content::default();
    let fields: Value = serde_json::from_str(json).unwrap_or_else(|_| json.into());
    match kind {
        BUNDLE => return content,
        "text" => content.text = string(&fields["text"]).into(),
        "post" => {
            // A post may stand under the name of its language.
            let by_language = fields.as_object().and_then(|all| all.values().find(|post| post["content"].is_array()));
            let post = by_language.unwrap_or(&fields);
            let mut lines = vec![string(&post["title"]).to_string()];
            lines.extend(items(&post["content"]).map(|line| items(line).map(piece).collect()));
            content.text = lines.join("\n").trim().into();
            content.files.extend(items(&post["content"]).flat_map(items).filter_map(|part| file(message_id, part)));
        }
        "image" | "file" | "audio" | "media" | "video" => content.files.extend(file(message_id, &fields)),
        "interactive" => content.note("Card", &strings_under(&["title", "text", "content", "href", "url"], &fields)),
        "sticker" => content.note("Sticker, which a bot cannot see", ""),
        "folder" => content.note("Folder, which a bot cannot open", string(&fields["file_name"])),
        _ => {}
    }
    if content.is_empty() {
        content.note_raw(&label(kind), &fields);
    }
    content
}

/// For the types whose few fields explain themselves.
fn label(kind: &str) -> String {
    let known = match kind {
        "location" => "Location",
        "vote" => "Poll",
        "todo" => "Task",
        "share_chat" => "Shared group",
        "share_user" => "Contact",
        "calendar" | "general_calendar" | "share_calendar_event" => "Calendar event",
        "video_chat" => "Video call",
        "hongbao" => "Red packet",
        _ => return format!("A message of the type {kind:?}"),
    };
    known.into()
}

/// One element in a line of a post.
fn piece(piece: &Value) -> String {
    let words = string(&piece["text"]);
    match string(&piece["tag"]) {
        "at" => string(&piece["user_id"]).into(),
        "a" => format!("[{words}]({})", string(&piece["href"])),
        "emotion" => format!(":{}:", string(&piece["emoji_type"])),
        "code_block" => text::fenced(words.trim_end()),
        "hr" => "---".into(),
        _ => words.into(),
    }
}

fn file(message_id: &str, holder: &Value) -> Option<Remote> {
    let (kind, key) = match id(&holder["file_key"]) {
        Some(key) => ("file", key),
        None => ("image", id(&holder["image_key"])?),
    };
    let name = holder["file_name"].as_str().unwrap_or(kind).into();
    Some(Remote { name, locator: format!("{message_id}/resources/{key}?type={kind}") })
}

/// `text` with a name in place of each mention's key, or nothing where the mention is `left_out`.
pub fn with_names(text: &str, mentions: &Value, left_out: impl Fn(&Value) -> bool) -> String {
    let mut mentions: Vec<&Value> =
        items(mentions).filter(|mention| !string(&mention["key"]).is_empty()).take(MAX_MENTIONS).collect();
    // `@_user_1` begins `@_user_10`.
    mentions.sort_by_key(|mention| std::cmp::Reverse(string(&mention["key"]).len()));
    let mut text = text.to_string();
    for mention in mentions {
        text = text.replace(string(&mention["key"]), if left_out(mention) { "" } else { string(&mention["name"]) });
    }
    text.trim().into()
}

/// Reads the `items` that Feishu gives for `message_id`: that message, and for a bundle all that it forwards.
pub fn of_fetched(message_id: &str, found: &Value) -> Option<Content> {
    let read_item = |item: &Value| {
        let mut content = read(message_id, string(&item["msg_type"]), string(&item["body"]["content"]));
        content.text = with_names(&content.text, &item["mentions"], |_| false);
        content
    };
    let (own, mut forwarded): (Vec<&Value>, Vec<&Value>) =
        items(found).partition(|item| item["message_id"] == message_id && string(&item["upper_message_id"]).is_empty());
    if forwarded.is_empty() {
        return own.first().map(|item| read_item(item));
    }
    forwarded.sort_by_key(|item| string(&item["create_time"]).parse::<u64>().ok());
    let mut lines = Vec::new();
    // The messages of a bundle inside the bundle are in the same list.
    for item in forwarded.into_iter().filter(|item| item["msg_type"] != BUNDLE) {
        let Content { text, mut notes, files, .. } = read_item(item);
        notes.extend(files.iter().map(|file| format!("[File: {}, which Feishu withholds from bots]", file.name)));
        let said = join_lines([text].into_iter().chain(notes));
        lines.push(format!("{}: {said}", string(&item["sender"]["id"])));
    }
    Some(Content { text: join_lines(lines), ..Content::default() })
}
