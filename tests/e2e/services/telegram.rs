use std::time::Duration;

use super::{PICTURE, Post, Press, State, TOKEN, answer, has_text, items};
use crate::support::server::Request;
use crate::support::{Response, Value, Watched, json};

fn chat(person: u32, in_group: bool) -> Value {
    if in_group {
        json!({ "id": -5, "type": "supergroup", "is_forum": true })
    } else {
        json!({ "id": person, "type": "private" })
    }
}

pub fn press(press: &Press) -> Value {
    let message =
        json!({ "message_id": 1, "from": { "id": 99, "is_bot": true }, "chat": chat(press.from, press.in_group) });
    let from = json!({ "id": press.from, "is_bot": false, "first_name": "member" });
    json!({ "callback_query": { "id": press.id.to_string(), "from": from, "message": message, "data": press.data } })
}

pub fn event(post: &Post) -> Value {
    let chat = chat(post.from, post.in_group);
    let mut message = json!({ "message_id": post.id, "from": { "id": post.from, "is_bot": false, "first_name": "member" }, "chat": chat });
    message[if post.has_picture { "caption" } else { "text" }] =
        format!("{}{}", if post.mentions_bot { "@Creel_Bot " } else { "" }, post.text).into();
    if post.has_picture {
        message["photo"] = json!([{ "file_id": "small" }, { "file_id": "large" }]);
    }
    if let Some(topic) = &post.thread {
        (message["message_thread_id"], message["is_topic_message"]) = (topic.parse().unwrap(), true.into());
    }
    json!({ "message": post.with_fields(message) })
}

fn refuse(status: u16, description: &str) -> Response {
    answer(
        status,
        json!({ "ok": false, "error_code": status, "description": description, "parameters": { "retry_after": 1 } }),
    )
}

pub fn serve(state: &Watched<State>, request: &Request, body: &Value) -> Response {
    if request.path == format!("/file/bot{TOKEN}/photos/large") {
        return Response::new(200, "image/png", PICTURE);
    }
    let result = match request.path.strip_prefix(&format!("/bot{TOKEN}/")) {
        None => return refuse(401, "Unauthorized"),
        Some("getMe") => json!({ "id": 99, "username": "creel_bot" }),
        Some("getFile") => json!({ "file_path": format!("photos/{}", body["file_id"].as_str().unwrap()) }),
        Some("createForumTopic") => json!({ "message_thread_id": 70 }),
        Some("sendChatAction") => {
            state.with(|state| state.typing += 1);
            true.into()
        }
        Some("answerCallbackQuery") if state.with(|state| state.presses_are_stale) => {
            return refuse(400, "Bad Request: query is too old");
        }
        Some("answerCallbackQuery") => {
            let id = body["callback_query_id"].as_str().unwrap().parse().unwrap();
            state.with(|state| state.acknowledged_presses.push(id));
            true.into()
        }
        Some("sendMessage") => return state.with(|state| send(state, body)),
        Some(_) => {
            std::thread::sleep(Duration::from_millis(10));
            let Some(updates) = state.with(|state| updates(state, body)) else {
                return Response::default();
            };
            updates
        }
    };
    answer(200, json!({ "ok": true, "result": result }))
}

fn updates(state: &mut State, asked: &Value) -> Option<Value> {
    state.acknowledged = state.acknowledged.max(asked["offset"].as_u64().unwrap() as usize);
    let wants_presses = items(&asked["allowed_updates"]).any(|kind| kind == "callback_query");
    state.require(wants_presses, "a poll that leaves out presses");
    let numbered = |(id, event): (usize, &Value)| {
        let mut event = event.clone();
        event["update_id"] = id.into();
        event
    };
    (!state.is_cut()).then(|| state.events.iter().enumerate().skip(state.acknowledged).map(numbered).collect())
}

fn send(state: &mut State, body: &Value) -> Response {
    let raw = body["text"].as_str().unwrap();
    let (text, entities) =
        if body["parse_mode"] == "HTML" { parse(raw) } else { Some((raw.into(), 0)) }.unwrap_or_default();
    state.require(!text.trim().is_empty(), "an empty message, or unbalanced tags");
    state.require(
        text.encode_utf16().count() <= 4096 && raw.len() <= 32 << 10 && entities <= 100,
        "a message past a limit",
    );
    if let Some(status) = state.failure() {
        return refuse(status, "Forbidden: bot was blocked by the user");
    }
    let mut buttons = Vec::new();
    for button in items(&body["reply_markup"]["inline_keyboard"]).flat_map(items) {
        state.require(has_text(&button["text"], 64) && has_text(&button["callback_data"], 64), "a malformed button");
        buttons.push(button["callback_data"].as_str().unwrap().into());
    }
    if state.refuses_buttons && !buttons.is_empty() {
        return refuse(400, "Bad Request: BUTTON_DATA_INVALID");
    }
    if text.contains("unparsable") && entities > 0 {
        return refuse(400, "Bad Request: can't parse entities");
    }
    let (chat, rate) =
        if body["chat_id"] == -5 { ("group".into(), (20, 60)) } else { (body["chat_id"].to_string(), (1, 1)) };
    let topic = body["message_thread_id"].as_u64().map(|topic| format!("/{topic}")).unwrap_or_default();
    if state.take(chat + &topic, &text, buttons, body, rate) {
        answer(200, json!({ "ok": true, "result": {} }))
    } else {
        refuse(429, "Too Many Requests")
    }
}

/// The text and the number of tags, unless a tag is unknown or out of balance.
fn parse(html: &str) -> Option<(String, usize)> {
    let mut pieces = html.split('<');
    let (mut text, mut open, mut entities) = (pieces.next()?.to_string(), Vec::new(), 0);
    for piece in pieces {
        let (tag, rest) = piece.split_once('>')?;
        match tag.split(' ').next()? {
            name @ ("b" | "i" | "s" | "a" | "code" | "pre" | "blockquote") => {
                open.push(name);
                entities += 1;
            }
            name => open.pop().filter(|opened| name.strip_prefix('/') == Some(opened)).map(drop)?,
        }
        text += rest;
    }
    let text = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&amp;", "&")]
        .iter()
        .fold(text, |text, (entity, plain)| text.replace(entity, plain));
    open.is_empty().then_some((text, entities))
}
