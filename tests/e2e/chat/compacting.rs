//! `/compact` and `/cost`.

use crate::support::*;

fn chat(world: &World, lines: &[&str]) -> Ran {
    let mut chat = world.start(&["chat"]);
    lines.iter().for_each(|line| chat.send(line));
    chat.finish()
}

fn is_for_a_summary(seen: &Seen) -> bool {
    seen.system.starts_with("Summarise")
}

#[test]
fn compact_replaces_the_conversation_for_the_model_and_is_paid_for() {
    let model = Model::start(|seen| say(if is_for_a_summary(seen) { "the gist".into() } else { "words ".repeat(500) }));
    let world = World::with(&model);
    chat(&world, &["/compact"]).ends(0, &["nothing to compact"]);
    ["one", "two"].into_iter().for_each(|message| drop(world.run(message).ok()));
    chat(&world, &["/compact", "/compact", "/cost", "three"])
        .ends(0, &["Compacted 4 messages: about 2", "nothing to compact", "This session: 330 tokens · $0."]);
    let last = model.all().pop().unwrap();
    holds(last.task(), &["the gist", "## First request\none"]);
    assert!(last.last() == "three" && !last.conversation().contains("words"), "{}", last.conversation());
    assert_eq!(world.transcript("main").len(), 6);
}

#[test]
fn a_compaction_that_fails_is_stopped_or_meets_work_changes_nothing() {
    let model = Model::start(|seen| match seen.last() {
        "slow" => stall(),
        last if is_for_a_summary(seen) && last.contains("two") => stall(),
        _ if is_for_a_summary(seen) => Answer::Raw(wire::error(401, "no entry")),
        _ => say("ok"),
    });
    let world = World::with(&model);
    world.run("one").ok();
    chat(&world, &["/compact", "two"]).ends(0, &["error: nothing was compacted: mock/big", "no entry"]);
    chat(&world, &["/compact", "three", "/stop"]).ends(0, &["stopped; nothing was compacted"]);
    assert_eq!(model.of("one").pop().unwrap().texts("user"), ["one", "two", "three"]);
    let _working = world.start(&["run", "slow"]);
    model.wait_for("one", 3);
    chat(&world, &["/compact"]).ends(0, &["the session is at work"]);
}
