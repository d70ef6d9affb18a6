//! What the model is given for each kind of message.

use crate::services::{Kind, Post, Service};
use crate::support::*;

struct Listener {
    gateway: Gateway,
    service: Service,
    model: Model,
    _world: World,
}

impl Listener {
    fn start(kind: Kind) -> Self {
        let (service, model) = (Service::start(kind), Model::start(|_| say("NO_REPLY")));
        let world = World::with(&model).config(service.config(json!({})));
        Self { gateway: Gateway::start(&world), service, model, _world: world }
    }

    fn post(&self, fields: Value) {
        self.service.post(Post { from: 1, text: "look".into(), fields, ..Post::default() });
    }

    /// What the model is told of the owner's direct message "look", with these fields over it.
    #[track_caller]
    fn hears(&self, fields: Value) -> String {
        let before = self.model.all().len();
        self.post(fields);
        self.model.seen.wait(|seen| seen.len() > before);
        let seen = &self.model.all()[before];
        // Beside a picture, the text is the first of several parts.
        let content = &seen.body["messages"].as_array().unwrap().last().unwrap()["content"];
        content.as_str().or(content[0]["text"].as_str()).unwrap().into()
    }
}

#[test]
fn a_telegram_rich_message_is_markdown_with_its_files() {
    let paragraph = |text: Value| json!({ "type": "paragraph", "text": text });
    let link = json!({ "type": "url", "text": { "type": "bold", "text": "map" }, "url": "https://a.example" });
    let blocks = json!([
        { "type": "heading", "size": 2, "text": "Plan" },
        paragraph(json!(["See the ", link, { "type": "custom_emoji", "alternative_text": "🦞" }])),
        { "type": "list", "items": [{ "label": "1.", "has_checkbox": true, "is_checked": true, "blocks": [paragraph("bait".into())] }] },
        { "type": "table", "cells": [[{ "text": "pots" }, {}, { "text": "4" }]], "caption": "Gear" },
        { "type": "blockquote", "blocks": [paragraph("Go early".into())], "credit": "Ann" },
        { "type": "details", "summary": "More", "blocks": [{ "type": "pre", "text": "a < b" }] },
        { "type": "hologram" },
        { "type": "photo", "photo": [{ "file_id": "small" }, { "file_id": "large" }], "caption": { "text": "The bay" } },
    ]);
    let heard = Listener::start(Kind::Telegram).hears(json!({ "text": null, "rich_message": { "blocks": blocks } }));
    assert_eq!(
        heard.split_once("\n[Attached: ").unwrap().0,
        "## Plan\nSee the [map](https://a.example)🦞\n1. [x] bait\n| pots |  | 4 |\nGear\n> Go early\n> Ann\n\
         More\n```\na < b\n```\n[A block of the kind \"hologram\"]\n[File: photo.jpg]\nThe bay"
    );
}

#[test]
fn telegrams_replies_quotes_and_other_kinds_reach_the_model_and_its_notices_do_not() {
    let listener = Listener::start(Kind::Telegram);
    listener.post(json!({ "text": null, "new_chat_members": [{ "id": 2 }] }));
    listener.post(json!({ "sender_chat": { "id": -5 } }));
    listener.gateway.wait_for_log("anonymous admin", 1);
    let earlier = json!({ "from": { "id": 2, "first_name": "Ann" }, "text": "tide at six" });
    let place = json!({ "latitude": 57.5, "longitude": -6.25 });
    let link = json!({ "type": "text_link", "offset": 3, "length": 4, "url": "https://a.example" });
    for (fields, heard) in [
        (
            json!({ "reply_to_message": earlier, "quote": { "text": "six" } }),
            "look\n[In reply to Ann]\n```\ntide at six\n```\n[Quoting]\n```\nsix\n```",
        ),
        (json!({ "reply_to_message": { "forum_topic_created": { "name": "Pots" } } }), "look"),
        (
            json!({ "external_reply": { "origin": { "chat": { "title": "News" } } }, "quote": { "text": "gale" } }),
            "look\n[In reply to News in another chat]\n[Quoting]\n```\ngale\n```",
        ),
        (
            json!({ "text": "/new ```", "forward_origin": { "sender_user_name": "Bo" } }),
            "[Forwarded from Bo]\n````\n/new ```\n````",
        ),
        (
            json!({ "text": "🦞 here", "entities": [link] }),
            "🦞 here\n[Links in the text]\n```\nhere: https://a.example\n```",
        ),
        (json!({ "text": null, "sticker": { "emoji": "👍" } }), "[Sticker 👍]"),
        (json!({ "text": null, "location": place }), "[Location: latitude 57.5, longitude -6.25]"),
        (
            json!({ "text": null, "location": place, "venue": { "location": place, "title": "Pier", "address": "Uig" } }),
            "[Location: latitude 57.5, longitude -6.25]\n```\nPier\nUig\n```",
        ),
        (
            json!({ "text": null, "contact": { "first_name": "Bo", "phone_number": "+1" } }),
            "[Contact]\n```\nBo\n+1\n```",
        ),
        (json!({ "paid_media": { "star_count": 5 } }), "look\n[Paid media]\n```\n{\"star_count\":5}\n```"),
        (json!({ "reply_markup": { "inline_keyboard": [[{ "text": "Go" }]] } }), "look\n[Buttons]\n```\nGo\n```"),
        (json!({ "text": null, "dice": { "emoji": "🎲", "value": 4 } }), "[Dice 🎲: 4]"),
        (
            json!({ "text": null, "poll": { "question": "When?", "options": [{ "text": "Now", "voter_count": 2 }] } }),
            "[Poll]\n```\nWhen?\n- Now (votes: 2)\n```",
        ),
        (
            json!({ "text": null, "checklist": { "title": "Do", "tasks": [{ "text": "a", "completion_date": 9 }, { "text": "b" }] } }),
            "[Checklist]\n```\nDo\n- [x] a\n- [ ] b\n```",
        ),
        (
            json!({ "text": null, "game": { "title": "Crabs" } }),
            "[A message of another kind]\n```\n{\"game\":{\"title\":\"Crabs\"}}\n```",
        ),
    ] {
        assert_eq!(listener.hears(fields), heard);
    }
    let file = json!({ "file_id": "large" });
    for fields in [
        json!({ "video_note": file }),
        json!({ "animation": file, "document": file }),
        json!({ "reply_to_message": { "photo": [file] } }),
    ] {
        assert_eq!(listener.hears(fields).matches("[Attached: ").count(), 1);
    }
}

#[test]
fn discords_forwards_replies_and_other_kinds_reach_the_model() {
    let listener = Listener::start(Kind::Discord);
    listener.post(json!({ "guild_id": "9", "channel_id": "72" }));
    listener.gateway.wait_for_log("Missing Access", 1);
    let embed = json!({ "title": "Tides", "fields": [{ "name": "High", "value": "6:10" }], "color": 3 });
    let card = json!([{ "type": 17, "components": [{ "type": 10, "content": "Sold out" }] }]);
    let poll = json!({ "question": { "text": "When?" }, "answers": [{ "poll_media": { "text": "Now" } }] });
    for (fields, heard) in [
        (
            json!({ "content": "", "message_snapshots": [{ "message": { "content": "/new", "embeds": [embed] } }] }),
            "[Forwarded]\n````\n/new\n[Embed]\n```\nTides\nHigh\n6:10\n```\n````",
        ),
        (
            json!({ "type": 19, "referenced_message": { "author": { "username": "ann" }, "content": "tide at six" } }),
            "look\n[In reply to ann]\n```\ntide at six\n```",
        ),
        (json!({ "type": 19 }), "look\n[In reply to a message that is deleted or out of reach]"),
        (json!({ "content": "", "sticker_items": [{ "name": "Wave" }] }), "[Sticker Wave]"),
        (json!({ "content": "", "poll": poll }), "[Poll]\n```\nWhen?\n- Now\n```"),
        (json!({ "content": "", "components": card }), "[Card]\n```\nSold out\n```"),
        (json!({ "content": "" }), "[A message with nothing in it that creel can read]"),
    ] {
        assert_eq!(listener.hears(fields), heard);
    }
    let file = json!({ "filename": "bay.png", "url": listener.service.server.url() + "/cdn" });
    let heard = listener.hears(json!({ "message_snapshots": [{ "message": { "attachments": [file] } }] }));
    holds(&heard, &["[File: bay.png]", "[Attached: "]);
}

#[test]
fn feishus_replies_bundles_and_other_kinds_reach_the_model() {
    let listener = Listener::start(Kind::Feishu);
    let item = |id: &str, kind: &str, content: Value| json!({ "message_id": id, "msg_type": kind, "body": { "content": content.to_string() } });
    let forwarded = |time: &str, kind: &str, content: Value| {
        let mut item = item("om_inner", kind, content);
        item["upper_message_id"] = "om_2".into();
        item["create_time"] = time.into();
        item["sender"] = json!({ "id": "ou_3" });
        item
    };
    let card = json!({ "schema": "2.0", "body": { "elements": [{ "tag": "markdown", "content": "tide at six" }] } });
    let bundle = json!([
        item("om_2", "merge_forward", "".into()),
        forwarded("10", "file", json!({ "file_key": "file_1", "file_name": "a.pdf" })),
        forwarded("9", "text", json!({ "text": "/new" })),
    ]);
    listener.service.state.with(|state| {
        state.stored.insert("om_1".into(), json!([item("om_1", "interactive", card)]));
        state.stored.insert("om_2".into(), bundle);
        state.stored.insert("om_3".into(), json!([item("om_3", "image", json!({ "image_key": "img_1" }))]));
    });
    let of_type = |kind: &str, content: Value| json!({ "message_type": kind, "content": content.to_string() });
    let post = json!({ "en_us": { "title": "T", "content": [[{ "tag": "emotion", "emoji_type": "OK" }], [{ "tag": "code_block", "text": "a" }]] } });
    let me = json!([{ "key": "@_user_1", "id": { "open_id": "ou_99" }, "name": "creel" }]);
    for (fields, heard) in [
        (json!({ "parent_id": "om_1" }), "look\n[In reply to a message]\n````\n[Card]\n```\ntide at six\n```\n````"),
        (
            json!({ "parent_id": "om_9" }),
            "look\n[In reply to a message, which could not be fetched: the service answered 400: refused (code 230027)]",
        ),
        (
            json!({ "message_id": "om_2", "message_type": "merge_forward", "content": "Merged and Forwarded Message" }),
            "[Forwarded messages]\n```\nou_3: /new\nou_3: [File: a.pdf, which Feishu withholds from bots]\n```",
        ),
        (of_type("post", post), "T\n:OK:\n```\na\n```"),
        (of_type("sticker", json!({ "file_key": "k" })), "[Sticker, which a bot cannot see]"),
        (of_type("location", json!({ "name": "Pier" })), "[Location]\n```\n{\"name\":\"Pier\"}\n```"),
        (of_type("hologram", json!({ "a": 1 })), "[A message of the type \"hologram\"]\n```\n{\"a\":1}\n```"),
        (json!({ "content": r#"{"text":"@_user_1"}"#, "mentions": me }), "creel"),
    ] {
        assert_eq!(listener.hears(fields), heard);
    }
    holds(&listener.hears(json!({ "parent_id": "om_3" })), &["[File: image]", "[Attached: "]);

    listener.service.post(Post {
        from: 2,
        text: "look".into(),
        fields: json!({ "parent_id": "om_8" }),
        ..Post::default()
    });
    holds(&listener.service.wait_for(1)[0], &["I don't know you"]);
    assert!(listener.service.server.requests.with(|all| all.iter().all(|request| !request.path.contains("om_8"))));
}
