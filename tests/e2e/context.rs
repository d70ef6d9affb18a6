//! A long session stays inside the model's window. `mock/tiny` has 16,000 tokens.

use crate::support::*;

const WINDOW_BYTES: usize = 16_000 * 3;

fn is_summary_request(seen: &Seen) -> bool {
    seen.system.starts_with("Summarise")
}

#[test]
fn six_large_results_fit_the_task_survives_and_the_full_outputs_stay_readable() {
    let model = Model::start(|seen| match seen.step() {
        0 => calls((0..6).map(|number| ("read", json!({ "path": number.to_string() })))),
        _ => say(seen.last().rsplit("messageId=").next().unwrap()),
    });
    let world = World::with(&model).defaults(json!({ "model": "mock/tiny" }));
    (0..6).for_each(|number| world.write(&format!("ws/{number}"), "x".repeat(45_000) + "THE END"));
    let hint = world.run("the task").ok();
    let sent = model.all().pop().unwrap();
    assert!(sent.body.to_string().len() < WINDOW_BYTES && sent.task() == "the task" && sent.texts("tool").len() == 6);
    let id: u64 = hint.split(' ').next().unwrap().parse().unwrap();
    world.call("sessions_history", json!({ "messageId": id, "offset": 44_000 })).ends(0, &["THE END"]);
}

#[test]
fn compaction_keeps_the_task_and_live_children_and_a_second_spawn_points_to_the_first() {
    let model = Model::start(|seen| match seen.last() {
        _ if is_summary_request(seen) => say("a summary"),
        "the child's work" => stall(),
        "the task" => spawn([json!({ "task": "the child's work", "label": "kid" })]),
        last if last.contains("killed") => say("done"),
        last if last.contains("running already") => call("subagents", json!({ "action": "kill", "target": "kid" })),
        _ if seen.task().contains("compacted") => spawn([json!({ "task": "the child's work" })]),
        _ => call("read", json!({ "path": "big" })),
    });
    let world = World::with(&model).defaults(json!({ "model": "mock/tiny" }));
    world.write("ws/big", "x".repeat(8000));
    assert_eq!(world.run("the task").ok(), "done\n");
    let compacted = model.all().into_iter().find(|seen| seen.task().contains("was compacted")).unwrap();
    holds(
        compacted.task(),
        &["a summary", "## First request\nthe task\n", &format!("kid, {}: the child's work", world.key("kid"))],
    );
    assert!(model.all().iter().all(|seen| seen.body.to_string().len() < WINDOW_BYTES));
    assert_eq!((world.sessions().len(), world.transcript("main")[0].as_str()), (2, "the task"));
}

#[test]
fn when_the_provider_says_too_long_the_context_shrinks_even_if_no_summary_can_be_had() {
    let model = Model::start(|seen| match seen.body.to_string().len() {
        _ if is_summary_request(seen) => Answer::Raw(Response::new(400, "text/plain", "no")),
        30_000.. => {
            Answer::Raw(Response::new(400, "application/json", r#"{"error":{"code":"context_length_exceeded"}}"#))
        }
        _ => say("fits"),
    });
    let world = World::with(&model);
    (0..6).for_each(|number| assert_eq!(world.run(&format!("message {number} {}", "x".repeat(6000))).ok(), "fits\n"));
    holds(model.all().pop().unwrap().task(), &["could not be summarised", "message 0"]);
}

/// Sends messages of 6,000 bytes to `mock/tiny` until one of them needs a summary, and returns how that one ran.
fn fill(world: &World, model: &Model) -> Ran {
    let mut runs = (0..).map(|number| world.run(&format!("message {number} {}", "x".repeat(6000))));
    runs.find(|_| model.all().iter().any(is_summary_request)).unwrap()
}

#[test]
fn a_summary_that_fails_is_tried_again_and_no_message_is_dropped_meanwhile() {
    for (status, failures, code) in [(429, 1, 0), (503, 4, 1), (400, 1, 0)] {
        let left = Watched::<u32>::default();
        left.with(|left| *left = failures);
        let model = Model::start(move |seen| match left.with(|left| *left) {
            _ if !is_summary_request(seen) => say("fine"),
            0 => say("a summary"),
            _ => {
                left.with(|left| *left -= 1);
                Answer::Raw(wire::error(status, "not now").header("retry-after", "0"))
            }
        });
        let world = World::with(&model).defaults(json!({ "model": "mock/tiny" }));
        fill(&world, &model).ends(code, &[]);
        world.run("next").ok();
        let summarised = model.all().into_iter().filter(is_summary_request).nth(failures as usize).unwrap();
        holds(summarised.task(), &["message 0 x", "message 1 x"]);
        let opening = model.all().pop().unwrap().task().to_string();
        assert!(opening.contains("a summary") && !opening.contains("could not be"), "{opening}");
    }
}

#[test]
fn a_history_that_is_many_windows_long_is_summarised_whole_piece_by_piece() {
    let model = Model::start(|seen| say(if is_summary_request(seen) { "a summary" } else { "fine" }));
    let world = World::with(&model);
    let messages: Vec<String> = (0..8).map(|number| format!("{} end of {number}", "x".repeat(15_000))).collect();
    messages.iter().for_each(|message| drop(world.run(message).ok()));
    world.creel(&["run", "--model", "mock/tiny", "and now?"]).ok();
    let sent: Vec<String> = model.all()[8..].iter().map(|seen| seen.body.to_string()).collect();
    assert!(sent.iter().all(|body| body.len() < WINDOW_BYTES));
    assert!(messages.iter().all(|message| sent.iter().any(|body| body.contains(message))));
}

#[test]
fn a_window_that_only_an_error_reveals_is_found_however_small_it_is() {
    const CAUSE: &str = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)";
    let model = Model::start(|seen| match seen.conversation().len() {
        8000.. => Answer::Raw(wire::error(400, CAUSE)),
        _ => say("fits"),
    });
    let world = World::with(&model);
    assert_eq!([world.run(&"x".repeat(120_000)).ok(), world.run("next").ok()], ["fits\n", "fits\n"]);
}

#[test]
fn a_session_that_was_compacted_for_a_large_window_goes_on_in_a_small_one() {
    let model = Model::start(|seen| say(if is_summary_request(seen) { "s".repeat(30_000) } else { "fine".into() }));
    let models = json!([{ "id": "big", "contextWindow": 100_000 }, { "id": "tiny", "contextWindow": 16_000 }]);
    let world = World::with(&model).config(json!({ "models": { "providers": { "mock": { "models": models } } } }));
    (0..9).for_each(|_| drop(world.run(&"x".repeat(36_000)).ok()));
    world.creel(&["run", "--model", "mock/tiny", "and now?"]).ok();
    assert!(model.all().iter().any(|seen| seen.model == "big" && is_summary_request(seen)));
    assert!(model.all().iter().all(|seen| seen.model == "big" || seen.body.to_string().len() < WINDOW_BYTES));
}

#[test]
fn a_compaction_that_did_not_help_is_not_kept() {
    let model = Model::start(|seen| match seen.model.as_str() {
        "small" if !is_summary_request(seen) => Answer::Raw(wire::error(400, "maximum context length")),
        _ => say("fine"),
    });
    let world = World::with(&model);
    (0..4).for_each(|_| drop(world.run(&"x".repeat(6000)).ok()));
    world.creel(&["run", "--model", "mock/small", "next"]).ends(1, &["maximum context length"]);
    world.run("last").ok();
    assert!(model.all().iter().any(is_summary_request));
    assert_eq!(model.all().pop().unwrap().texts("user").len(), 6);
}
