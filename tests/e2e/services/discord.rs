use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;

use super::{PICTURE, Post, Press, Socket, State, TOKEN, answer, has_text, items, poll};
use crate::support::server::Request;
use crate::support::{Response, Value, Watched, json};

/// A person's direct channel is their number plus this.
const DIRECT: u32 = 1000;

pub fn event(post: &Post, root: &str) -> Value {
    let channel = post.thread.clone().unwrap_or_else(|| if post.in_group { 5 } else { DIRECT + post.from }.to_string());
    let attachments =
        Vec::from_iter(post.has_picture.then(|| json!({ "filename": "photo.png", "url": format!("{root}/cdn") })));
    let message = json!({
        "id": post.id.to_string(), "type": 0, "channel_id": channel, "guild_id": post.in_group.then_some("9"),
        "author": { "id": post.from.to_string(), "username": "member" }, "attachments": attachments,
        "content": format!("{}{}", if post.mentions_bot { "<@99> " } else { "" }, post.text),
        "mentions": Vec::from_iter(post.mentions_bot.then(|| json!({ "id": "99" }))),
    });
    json!({ "t": "MESSAGE_CREATE", "d": post.with_fields(message) })
}

pub fn press(press: &Press) -> Value {
    let user = json!({ "id": press.from.to_string(), "username": "member" });
    let mut interaction = json!({
        "id": press.id.to_string(), "type": 3, "token": format!("token-{}", press.id),
        "data": { "component_type": 2, "custom_id": press.data },
        "message": { "id": "1", "author": { "id": "99", "bot": true } },
    });
    if press.in_group {
        interaction["guild_id"] = "9".into();
        interaction["channel"] = json!({ "id": "5", "type": 0 });
        interaction["member"] = json!({ "user": user, "roles": [] });
    } else {
        interaction["channel"] = json!({ "id": (DIRECT + press.from).to_string(), "type": 1 });
        interaction["user"] = user;
    }
    json!({ "t": "INTERACTION_CREATE", "d": interaction })
}

/// The interaction's own token is all the login that this needs.
fn acknowledge(state: &mut State, id: &str, token: &str, body: &Value) -> Response {
    state.require(token == format!("token-{id}") && *body == json!({ "type": 6 }), "a wrong acknowledgement");
    if state.presses_are_stale {
        return answer(404, json!({ "message": "Unknown interaction", "code": 10062 }));
    }
    state.acknowledged_presses.push(id.parse().unwrap());
    Response::new(204, "text/plain", "")
}

pub fn serve(state: &mut State, request: &Request, body: &Value, socket_url: &str) -> Response {
    let authorization = request.headers.get("authorization");
    if request.path == "/cdn" {
        state.require(authorization.is_none(), "the token sent to the CDN");
        return Response::new(200, "image/png", PICTURE);
    }
    state.require(request.headers["user-agent"].starts_with("DiscordBot ("), "a wrong user agent");
    let path: Vec<_> = request.path.split('/').skip(1).collect();
    if let ["interactions", id, token, "callback"] = path[..] {
        return acknowledge(state, id, token, body);
    }
    if authorization != Some(&format!("Bot {TOKEN}")) {
        return answer(401, json!({ "message": "401: Unauthorized", "code": 0 }));
    }
    answer(
        200,
        match path[..] {
            ["gateway", "bot"] => json!({ "url": socket_url }),
            ["users", "@me", "channels"] => {
                json!({ "id": (DIRECT + body["recipient_id"].as_str().unwrap().parse::<u32>().unwrap()).to_string() })
            }
            ["channels", "70"] => json!({ "type": 11, "parent_id": "5" }),
            ["channels", "71"] => json!({ "type": 12, "parent_id": "5" }),
            ["channels", "72"] => return answer(403, json!({ "message": "Missing Access", "code": 50001 })),
            ["channels", _] => json!({ "type": 0, "parent_id": "4" }),
            ["channels", _, "threads"] if state.refuses_threads => {
                return answer(403, json!({ "message": "Missing Permissions", "code": 50013 }));
            }
            ["channels", _, "threads"] => json!({ "id": "70" }),
            ["channels", _, "typing"] => {
                state.typing += 1;
                return Response::new(204, "text/plain", "");
            }
            ["channels", channel, "messages"] => return send(state, channel.parse().unwrap(), body),
            _ => return answer(404, json!({ "message": "404: Not Found" })),
        },
    )
}

fn send(state: &mut State, channel: u32, body: &Value) -> Response {
    let text = body["content"].as_str().unwrap();
    state.require(
        (1..=2000).contains(&text.chars().count()) && body["nonce"].as_str().unwrap().len() <= 25,
        "a message past a limit",
    );
    state.require(body["allowed_mentions"] == json!({ "parse": [] }), "a message that may ping");
    let mut buttons = Vec::new();
    for row in items(&body["components"]) {
        state.require(row["type"] == 1 && (1..=5).contains(&items(&row["components"]).count()), "a malformed row");
        for button in items(&row["components"]) {
            let is_plain = button["type"] == 2 && matches!(button["style"].as_u64(), Some(1..=4));
            state.require(
                is_plain && has_text(&button["label"], 80) && has_text(&button["custom_id"], 100),
                "a malformed button",
            );
            buttons.push(button["custom_id"].as_str().unwrap().into());
        }
    }
    if state.refuses_buttons && !buttons.is_empty() {
        return answer(400, json!({ "message": "Invalid Form Body", "code": 50035 }));
    }
    let to = match channel {
        5 => "group".into(),
        70 | 71 => format!("group/{channel}"),
        direct => (direct - DIRECT).to_string(),
    };
    match state.failure() {
        Some(status) => answer(status, json!({ "message": "Missing Permissions", "code": 50013 })),
        None if state.sent.iter().any(|sent| sent.body["nonce"] == body["nonce"])
            || state.take(to, text, buttons, body, (5, 5)) =>
        {
            answer(200, json!({ "id": "1" }))
        }
        None => answer(429, json!({ "message": "You are being rate limited.", "retry_after": 0.5 })),
    }
}

/// Sequence 1 is `READY`. A new session hears only what comes after it, and a resumed one all that it has missed.
pub fn talk(state: &Watched<State>, socket: &mut Socket, url: &str) -> Result<(), ()> {
    let send = |socket: &mut Socket, payload: Value| socket.send(Message::text(payload.to_string())).map_err(drop);
    send(socket, json!({ "op": 10, "d": { "heartbeat_interval": 1000 } }))?;
    let mut next = None;
    while !state.with(State::is_cut) {
        let payload: Value = poll(socket)?.and_then(|message| message.to_text().ok()?.parse().ok()).unwrap_or_default();
        match (payload["op"].as_u64(), &payload["d"]) {
            (Some(2 | 6), data) if data["token"] != TOKEN => {
                socket.close(Some(CloseFrame { code: 4004.into(), reason: "".into() })).map_err(drop)?
            }
            (Some(1), _) => send(socket, json!({ "op": 11 }))?,
            (Some(2), data) => {
                let heard = state.with(|state| {
                    state.require(data["intents"] == 37377, "the wrong intents");
                    state.logins += 1;
                    state.acknowledged
                });
                send(
                    socket,
                    json!({ "op": 0, "s": heard + 1, "t": "READY", "d": { "session_id": "s", "resume_gateway_url": url, "user": { "id": "99" } } }),
                )?;
                next = Some(heard);
            }
            (Some(6), data) => {
                state.with(|state| state.resumes += 1);
                next = Some(data["seq"].as_u64().unwrap() as usize - 1);
            }
            _ => {}
        }
        if let Some((index, mut event)) =
            next.and_then(|index| Some((index, state.with(|state| state.events.get(index).cloned())?)))
        {
            (event["op"], event["s"], next) = (0.into(), (index + 2).into(), Some(index + 1));
            state.with(|state| state.acknowledged = index + 1);
            send(socket, event)?;
        }
    }
    Ok(())
}
