//! Feishu's events by HTTP.

use std::io::BufReader;
use std::net::{Shutdown, TcpStream};

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeEncrypt, KeyIvInit};
use base64::Engine;
use sha2::{Digest, Sha256};

use crate::services::feishu::{self, VERIFICATION_TOKEN};
use crate::services::{Kind, Post, Press, Service};
use crate::support::gateway::{open, read_reply};
use crate::support::*;

const KEY: &str = "encrypt-key-marker";

fn world(service: &Service, model: &Model) -> World {
    let keys = json!({ "connectionMode": "webhook", "webhookPort": 0, "encryptKey": KEY, "verificationToken": VERIFICATION_TOKEN });
    World::with(model).config(service.config(keys))
}

fn seal(event: &Value, key: &str) -> String {
    let cipher = cbc::Encryptor::<aes::Aes256>::new_from_slices(&Sha256::digest(key), &[7; 16]).unwrap();
    let sealed = [vec![7; 16], cipher.encrypt_padded_vec::<Pkcs7>(event.to_string().as_bytes())].concat();
    json!({ "encrypt": base64::engine::general_purpose::STANDARD.encode(sealed) }).to_string()
}

/// Sends `body`, signed with `key`.
fn send(gateway: &Gateway, body: &str, key: &str) -> BufReader<TcpStream> {
    gateway.wait_for_log("/feishu/events", 1);
    let port = gateway
        .log
        .with(|log| log.split("/feishu/events").next().unwrap().rsplit(':').next().unwrap().parse().unwrap());
    let signature = format!("{:x}", Sha256::digest(format!("17nonce{key}{body}")));
    let headers =
        [("x-lark-request-timestamp", "17"), ("x-lark-request-nonce", "nonce"), ("x-lark-signature", &signature)];
    open(port, "/feishu/events", &headers, body).unwrap()
}

#[test]
fn it_takes_only_events_that_are_encrypted_signed_and_hold_the_token() {
    let (service, model) = (Service::start(Kind::Feishu), Model::start(|seen| say(format!("re {}", seen.last()))));
    let world = world(&service, &model);
    let gateway = Gateway::start(&world);
    let post = |body: &str, key: &str| read_reply(send(&gateway, body, key)).unwrap();
    let challenge = json!({ "type": "url_verification", "challenge": "abc", "token": VERIFICATION_TOKEN });
    assert_eq!(post(&seal(&challenge, KEY), "unsigned").json(200), json!({ "challenge": "abc" }));

    let event = |id, text: &str| feishu::event(&Post { id, from: 1, text: text.into(), ..Post::default() });
    let (forged, mut wrong_token) = (event(1, "forged"), event(1, "forged"));
    wrong_token["header"]["token"] = "guess".into();
    for (body, key) in [
        (seal(&forged, KEY), "guess"),
        (seal(&forged, "guess"), KEY),
        (forged.to_string(), KEY),
        (seal(&wrong_token, KEY), KEY),
        ("{".into(), KEY),
    ] {
        assert_eq!(post(&body, key).status, 401);
    }
    let real = seal(&event(2, "real"), KEY);
    std::thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(|| post(&real, KEY).json(200)))));
    post(&seal(&event(3, "last"), KEY), KEY).json(200);
    assert_eq!(service.wait_for(2), ["1: re real", "1: re last"]);
}

#[test]
fn a_press_counts_only_if_it_is_signed() {
    let (service, model) = (Service::start(Kind::Feishu), Model::start(obedient));
    let world = world(&service, &model).config(json!({ "tools": { "ask": ["write"] } }));
    let gateway = Gateway::start(&world);
    let post = |event: Value, key: &str| read_reply(send(&gateway, &seal(&event, KEY), key)).unwrap();
    let text = json!([["write", { "path": "a", "content": "written" }]]).to_string();
    post(feishu::event(&Post { id: 1, from: 1, text, ..Post::default() }), KEY).json(200);
    let buttons = service.wait_for_question().buttons;
    let press = |id, data: &str| feishu::press(&Press { id, from: 1, data: data.into(), ..Press::default() });

    assert_eq!(post(press(2, buttons.last().unwrap()), "guess").status, 401);
    assert_eq!(post(press(3, &buttons[0]), KEY).json(200), json!({}));
    service.wait_for_words("(end)");
    assert_eq!(world.read("ws/a").as_deref(), Some("written"));
}

#[test]
fn a_hang_up_during_a_download_loses_no_message() {
    let (service, model) = (Service::start(Kind::Feishu), Model::start(|seen| say(seen.task())));
    let world = world(&service, &model);
    let gateway = Gateway::start(&world);
    service.state.with(|state| state.holds_downloads = true);
    let post = Post { id: 1, from: 1, has_picture: true, text: "look".into(), ..Post::default() };
    let connection = send(&gateway, &seal(&feishu::event(&post), KEY), KEY);
    service.server.requests.wait(|all| all.iter().any(|request| request.path.contains("/resources/")));
    connection.get_ref().shutdown(Shutdown::Write).unwrap();
    assert!(read_reply(connection).is_err(), "the gateway should have seen the hang-up");
    service.state.with(|state| state.holds_downloads = false);
    holds(&service.wait_for(1)[0], &["look", "[Attached: "]);
}
