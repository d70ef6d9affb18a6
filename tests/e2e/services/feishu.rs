use tokio_tungstenite::tungstenite::Message;

use super::{PICTURE, Post, Press, Socket, State, TOKEN, answer, has_text, items, poll};
use crate::support::server::Request;
use crate::support::{Response, Value, Watched, json};

pub const VERIFICATION_TOKEN: &str = "verification-marker";

pub fn event(post: &Post) -> Value {
    let text = format!("{}{}", if post.mentions_bot { "@_user_1 " } else { "" }, post.text);
    let rich =
        json!({ "title": "", "content": [[{ "tag": "text", "text": text }, { "tag": "img", "image_key": "img_1" }]] });
    let (kind, content) = if post.has_picture { ("post", rich) } else { ("text", json!({ "text": text })) };
    let message = json!({
        "message_id": format!("om_{}", post.id), "message_type": kind, "content": content.to_string(),
        "chat_id": if post.in_group { "oc_5" } else { "oc_direct" }, "chat_type": if post.in_group { "group" } else { "p2p" },
        "thread_id": post.thread.as_ref().map(|_| "omt_1"), "root_id": post.thread.as_ref().map(|root| format!("om_{root}")),
        "mentions": Vec::from_iter(post.mentions_bot.then(|| json!({ "key": "@_user_1", "id": { "open_id": "ou_99" }, "name": "creel" }))),
    });
    let sender = json!({ "sender_type": "user", "sender_id": { "open_id": format!("ou_{}", post.from) } });
    let header = json!({ "event_type": "im.message.receive_v1", "token": VERIFICATION_TOKEN });
    json!({ "schema": "2.0", "header": header, "event": { "sender": sender, "message": post.with_fields(message) } })
}

pub fn press(press: &Press) -> Value {
    let header = json!({ "event_type": "card.action.trigger", "event_id": format!("e{}", press.id), "token": VERIFICATION_TOKEN });
    let event = json!({
        "operator": { "open_id": format!("ou_{}", press.from) }, "token": "c-1", "host": "im_message",
        "action": { "tag": "button", "value": { "command": press.data } },
        "context": { "open_message_id": "om_70", "open_chat_id": if press.in_group { "oc_5" } else { "oc_direct" } },
    });
    json!({ "schema": "2.0", "header": header, "event": event })
}

fn refuse(status: u16, code: u32) -> Response {
    answer(status, json!({ "code": code, "msg": "refused" }))
}

pub fn serve(state: &mut State, request: &Request, body: &Value, socket_url: &str) -> Response {
    let token = format!("t-{}", state.logins);
    match request.path.as_str() {
        "/open-apis/auth/v3/tenant_access_token/internal" if body["app_secret"] != TOKEN => refuse(200, 10014),
        "/open-apis/auth/v3/tenant_access_token/internal" => {
            answer(200, json!({ "code": 0, "tenant_access_token": token, "expire": 7200 }))
        }
        "/callback/ws/endpoint" => answer(
            200,
            json!({ "code": 0, "data": { "URL": format!("{socket_url}/?service_id=7"), "ClientConfig": { "PingInterval": 120 } } }),
        ),
        _ if request.headers["authorization"] != format!("Bearer {token}") => refuse(400, 99_991_663),
        "/open-apis/bot/v3/info" => answer(200, json!({ "code": 0, "bot": { "open_id": "ou_99" } })),
        path if path.ends_with("/resources/img_1?type=image") => Response::new(200, "image/png", PICTURE),
        "/open-apis/im/v1/messages/om_70/reply" if body["reply_in_thread"] == true => {
            send(state, "group/70", request, body)
        }
        "/open-apis/im/v1/messages?receive_id_type=chat_id" if body["receive_id"] == "oc_5" => {
            send(state, "group", request, body)
        }
        "/open-apis/im/v1/messages?receive_id_type=open_id" => {
            send(state, &body["receive_id"].as_str().unwrap()[3..], request, body)
        }
        path if path.ends_with("?card_msg_content_type=user_card_content") => {
            match state.stored.get(path.rsplit(['/', '?']).nth(1).unwrap()) {
                Some(items) => answer(200, json!({ "code": 0, "data": { "items": items } })),
                None => refuse(400, 230_027),
            }
        }
        _ => refuse(400, 230_001),
    }
}

fn send(state: &mut State, to: &str, request: &Request, body: &Value) -> Response {
    let content: Value = body["content"].as_str().unwrap().parse().unwrap();
    let card = content["body"]["elements"][0]["content"].as_str();
    let text = card.or(content["text"].as_str()).unwrap();
    state.require(request.body.len() <= 30 << 10, "a message past a limit");
    state.require(!text.to_lowercase().contains("<at"), "a message that pings");
    let mut buttons = Vec::new();
    for button in items(&content["body"]["elements"]).filter(|element| element["tag"] == "button") {
        let (label, behavior) = (&button["text"], &button["behaviors"][0]);
        state.require(
            label["tag"] == "plain_text" && has_text(&label["content"], 100) && behavior["type"] == "callback",
            "a malformed button",
        );
        state.require(content["config"]["enable_forward"] == false, "buttons that can be forwarded");
        buttons.push(behavior["value"]["command"].as_str().unwrap().into());
    }
    if state.refuses_buttons && !buttons.is_empty() {
        return refuse(400, 230_099);
    }
    let is_repeat = body["uuid"].is_string() && state.sent.iter().any(|sent| sent.body["uuid"] == body["uuid"]);
    match state.failure() {
        Some(status) => refuse(status, 230_013),
        None if card.is_some_and(|card| card.contains("unparsable")) => refuse(400, 230_099),
        None if is_repeat || state.take(to.into(), text, buttons, body, (5, 1)) => {
            answer(200, json!({ "code": 0, "data": { "message_id": "om_70" } }))
        }
        None => refuse(400, 230_020),
    }
}

/// A protobuf field of bytes, of at most 16 KiB.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8 | 0x80, (bytes.len() >> 7) as u8], bytes].concat()
}

/// Sends each event in two frames, the second first, until it is acknowledged.
pub fn talk(state: &Watched<State>, socket: &mut Socket) -> Result<(), ()> {
    let mut offered = None;
    while !state.with(State::is_cut) {
        if poll(socket)?.is_some_and(|message| message.into_data().ends_with(br#"{"code":200}"#)) {
            state.with(|state| state.acknowledged += 1);
        }
        let (index, event) =
            state.with(|state| (state.acknowledged, state.events.get(state.acknowledged).map(Value::to_string)));
        let Some(event) = event.filter(|_| offered.replace(index) != Some(index)) else { continue };
        let (first, second) = event.as_bytes().split_at(event.len() / 2);
        for (number, half) in [("1", second), ("0", first)] {
            let headers = [("type", "event"), ("message_id", &index.to_string()), ("sum", "2"), ("seq", number)]
                .map(|(key, value)| field(5, &[field(1, key.as_bytes()), field(2, value.as_bytes())].concat()));
            socket
                .send(Message::binary([vec![8, 0, 16, 0, 24, 7, 32, 1], headers.concat(), field(8, half)].concat()))
                .map_err(drop)?;
        }
    }
    Ok(())
}
