//! Pictures are scaled, upright and shown.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{SAMPLES, attach, site};
use crate::support::*;

fn size(picture: &[u8]) -> (usize, usize) {
    let size = imagesize::blob_size(picture).unwrap();
    (size.width, size.height)
}

fn picture_in(output: Ran) -> Vec<u8> {
    let output = output.json();
    STANDARD.decode(output["content"][0]["data"].as_str().unwrap_or_else(|| panic!("{output}"))).unwrap()
}

fn read_picture(world: &World, name: &str) -> Vec<u8> {
    world.write(&format!("ws/{name}"), &SAMPLES[name]);
    picture_in(world.call_as(&["--json"], "read", json!({ "path": name })))
}

/// Has Pillow compare each sample with what it became.
fn assert_looks_the_same(fitted: &[(&str, Vec<u8>)]) {
    let (world, [python, script]) = (World::new(), python("compare_pictures.py"));
    let mut command = world.command(&python);
    command.arg(script);
    for (number, (name, picture)) in fitted.iter().enumerate() {
        world.write(name, &SAMPLES[*name]);
        world.write(&number.to_string(), picture);
        command.args([name.to_string(), number.to_string()]);
    }
    Running::of(&mut command).finish().ok();
}

#[test]
fn a_phones_photo_is_scaled_and_upright_from_a_file_a_site_or_a_message() {
    let (server, world) = site();
    let fetched = picture_in(world.call_as(&["--json"], "web_fetch", json!({ "url": server.url() + "/photo.jpg" })));
    let seen = attach(&[("photo.jpg", &SAMPLES["photo.jpg"])]);
    holds(&seen.conversation(), &["[A picture of 3024×4032 pixels was scaled down to 1500×2000.]"]);
    let url = seen.body["messages"][1]["content"][1]["image_url"]["url"].as_str().unwrap();
    let attached = STANDARD.decode(url.strip_prefix("data:image/jpeg;base64,").unwrap()).unwrap();
    assert!((1000..=2000).contains(&size(&fetched).1), "{:?}", size(&fetched));
    assert_looks_the_same(
        &[fetched, attached, read_picture(&world, "photo.jpg")].map(|picture| ("photo.jpg", picture)),
    );
}

#[test]
fn every_orientation_and_kind_of_picture_looks_as_it_did() {
    let world = World::new();
    let turned = SAMPLES.keys().map(String::as_str).filter(|name| name.starts_with("turned"));
    let wide = ["print.jpg", "progressive.jpg", "wide.gif", "wide.webp", "palette.png", "clear.png", "deep.png"];
    let fitted: Vec<_> = turned.chain(wide).map(|name| (name, read_picture(&world, name))).collect();
    assert_eq!(fitted.iter().filter(|(_, picture)| size(picture) == (2000, 50)).count(), wide.len());
    assert_looks_the_same(&fitted);
}

#[test]
fn a_picture_that_fits_is_shown_as_it_is() {
    assert_eq!(read_picture(&World::new(), "small.png"), SAMPLES["small.png"]);
}

#[test]
fn a_large_picture_in_an_old_transcript_is_scaled_or_left_out_and_the_session_goes_on() {
    for (name, note) in [("palette.png", "2400×60 pixels was scaled down"), ("vast.png", "A picture is left out")] {
        let model = Model::start(obedient);
        let world = World::with(&model);
        world.write("ws/a.png", &SAMPLES["small.png"]);
        world.order(json!([["read", { "path": "a.png" }]]));
        let [small, large] = ["small.png", name].map(|name| STANDARD.encode(&SAMPLES[name]));
        let change = "UPDATE entries SET message = replace(message, ?1, ?2) WHERE instr(message, ?1)";
        assert_eq!(world.store().execute(change, [&small, &large]).unwrap(), 1);
        world.run("next").ok();
        let sent = model.all().pop().unwrap().conversation();
        assert!(sent.contains(note) && !sent.contains(&large), "{sent}");
    }
}
