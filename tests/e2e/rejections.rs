//! No one entry that a provider rejects can break a session for good.

use base64::Engine;

use crate::support::wire::{Ending, Format, error};
use crate::support::*;

/// The PNG in a request, in any format.
fn sent_png(seen: &Seen) -> Option<Vec<u8>> {
    let conversation = seen.conversation();
    let data = conversation[conversation.find("iVBORw0K")?..].split('"').next()?;
    base64::engine::general_purpose::STANDARD.decode(data).ok()
}

fn world(model: &Model, format: Format) -> World {
    World::with(model).defaults(json!({ "model": format.model() }))
}

#[test]
fn a_picture_is_scaled_to_what_providers_take() {
    for format in Format::ALL {
        let model = Model::start(obedient);
        let world = world(&model, format);
        world.write("ws/tall.png", png(128, 9000));
        holds(&world.order(json!([["read", { "path": "tall.png" }]])), &["128×9000 pixels was scaled down"]);
        let sent = imagesize::blob_size(&sent_png(&model.all()[1]).unwrap()).unwrap();
        assert_eq!((sent.width, sent.height), (28, 2000));
    }
}

#[test]
fn a_picture_that_is_rejected_is_left_out_and_stays_out() {
    let rejections =
        [error(400, "Could not process image"), error(400, "no"), error(500, "image input is not supported")];
    for (format, rejection) in Format::ALL.into_iter().zip(rejections) {
        let model =
            Model::start(
                move |seen| if sent_png(seen).is_some() { Answer::Raw(rejection.clone()) } else { obedient(seen) },
            );
        let world = world(&model, format);
        world.write("ws/a.png", png(8, 8));
        world
            .run(r#"[["read", { "path": "a.png" }]]"#)
            .ends(0, &["A picture is left out here", "the transcript still has it"]);
        world.run("next").ok();
        assert_eq!(model.all().len(), 4);
        holds(&world.transcript("main")[2], &["[image/png image]"]);
    }
}

#[test]
fn text_that_is_rejected_or_refused_fails_its_own_turn_only() {
    let setbacks: [fn(Format) -> Response; 3] = [
        |_| error(400, "no"),
        |_| error(400, "against the usage_policy"),
        |format| format.reply("", &[], Ending::Refused),
    ];
    for (format, setback) in Format::ALL.into_iter().zip(setbacks) {
        let model = Model::start(move |seen| {
            if seen.conversation().contains("poison") { Answer::Raw(setback(seen.format)) } else { obedient(seen) }
        });
        let world = world(&model, format);
        world.write("ws/page", "poison");
        world.run("fine").ok();
        world.run(r#"[["read", { "path": "page" }]]"#).ends(1, &["failed"]);
        world.run("next").ends(0, &["This is left out", "next"]);
        world.run("more poison").ends(1, &["failed"]);
        world.run("last").ok();
        assert_eq!(model.all().pop().unwrap().task(), "fine");
        assert!(world.transcript("main").contains(&"poison".to_string()));
    }
}

#[test]
fn nothing_stays_withheld_when_withholding_did_not_help() {
    let is_broken = Latch::default();
    let broken = is_broken.clone();
    let model =
        Model::start(
            move |seen| if broken.with(|is| *is) { Answer::Raw(error(400, "bad parameter")) } else { obedient(seen) },
        );
    let world = World::with(&model);
    world.write("ws/a.png", png(8, 8));
    world.order(json!([["read", { "path": "a.png" }]]));
    is_broken.open();
    ["first", "second"].into_iter().for_each(|message| drop(world.run(message).ends(1, &["HTTP 400: bad parameter"])));
    is_broken.with(|is| *is = false);
    world.run("third").ends(0, &["first\nsecond\nthird"]);
    assert!(sent_png(&model.all().pop().unwrap()).is_some());
}

#[test]
fn the_cause_behind_a_routers_error_is_shown() {
    let body =
        json!({ "error": { "message": "Provider returned error", "metadata": { "raw": "the region is closed" } } });
    let model = Model::after([Response::new(400, "application/json", body.to_string())]);
    World::with(&model).run("go").ends(1, &["Provider returned error: the region is closed"]);
}

#[test]
fn an_entry_that_is_rejected_further_back_fails_one_turn_only() {
    for earlier in [&["poison"][..], &["poison", "fine"]] {
        let model = Model::start(|seen| match seen.model.as_str() {
            "small" if seen.conversation().contains("poison") => Answer::Raw(error(400, "content_filter")),
            _ => say(seen.last()),
        });
        let world = World::with(&model);
        earlier.iter().for_each(|message| drop(world.run(message).ok()));
        let run = |message| world.creel(&["run", "--model", "mock/small", message]);
        run("first").ends(1, &["content_filter"]);
        assert_eq!([run("second").ok(), run("third").ok()], ["second\n", "third\n"]);
    }
}

#[test]
fn one_rejection_withholds_no_words_and_a_second_spares_those_of_a_turn_that_failed_otherwise() {
    let model = Model::after([error(402, "no credit"), error(400, "no"), error(400, "no")]);
    let world = World::with(&model);
    ["innocent", "suspect"].into_iter().for_each(|message| drop(world.run(message).ends(1, &[])));
    let heard = world.run("last").ok();
    assert!(heard.starts_with("innocent\n[This is left out") && heard.ends_with("\nlast\n(end)\n"), "{heard}");
}
