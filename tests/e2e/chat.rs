//! `creel chat`: here through a pipe, and in the modules also on a terminal.

mod compacting;
mod picture;
mod showing;
mod typing;

use crate::support::*;

#[test]
fn it_stays_usable_while_children_run_and_stop_cancels_them() {
    let model = Model::start(|seen| match seen.last() {
        "begin" => spawn([json!({ "task": "slow", "label": "kid" })]),
        "slow" => stall(),
        last => say(format!("heard {}", &last[..3])),
    });
    let world = World::with(&model);
    let mut chat = world.start(&["chat"]);
    chat.send("begin");
    model.wait_for("slow", 0);
    chat.send("are you there?");
    eventually(|| world.transcript("main").contains(&"heard are".into()));
    ["/subagents", "/subagents info kid", "/subagents log 1", "/status", "/nonsense", "/stop"]
        .into_iter()
        .for_each(|line| chat.send(line));
    chat.finish().ends(
        0,
        &[
            "heard are\n",
            "1. kid: running",
            "Task: slow",
            "user\n  slow",
            "Live subagents: 1",
            "unknown command",
            "Stopped 2",
        ],
    );
    assert_eq!(world.status("kid"), "cancelled");
}

#[test]
fn the_user_can_spawn_steer_send_to_and_kill_subagents() {
    let steered = Latch::default();
    let model = Model::start({
        let steered = steered.clone();
        move |seen| match (seen.task(), seen.step()) {
            ("endless", _) => stall(),
            ("quick", 0) => (steered.pass(), call("ls", json!({}))).1,
            _ => say(seen.last().lines().last().unwrap()),
        }
    });
    let world = World::with(&model);
    let mut chat = world.start(&["chat"]);
    ["/subagents spawn main quick", "/subagents spawn main endless", "/subagents spawn ghost x"]
        .into_iter()
        .for_each(|line| chat.send(line));
    model.wait_for("quick", 0);
    ["/subagents steer 1 go left", "/subagents kill 2"].into_iter().for_each(|line| chat.send(line));
    eventually(|| world.transcript("main").concat().contains("status: cancelled"));
    steered.open();
    eventually(|| world.transcript("main").concat().contains("```\ngo left\n```"));
    chat.send("/subagents send 1 one more");
    chat.finish().ends(0, &["Started agent:main:subagent:", "unknown agent `ghost`"]);
    holds(&world.transcript("main").concat(), &["```\none more\n```"]);
}

#[test]
fn model_switches_the_model_and_new_starts_afresh() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    let mut chat = world.start(&["chat"]);
    ["/model mock/none", "/model mock/small", "/etc/hosts is a message"].into_iter().for_each(|line| chat.send(line));
    chat.finish().ends(0, &["unknown model", "Model: mock/small"]);
    let mut chat = world.start(&["chat"]);
    ["/new", "second"].into_iter().for_each(|line| chat.send(line));
    assert_eq!(chat.finish().ok(), "Started a new session\nsecond\n(end)\n");
    assert_eq!(model.all().iter().map(|seen| seen.model.clone()).collect::<Vec<_>>(), ["small", "big"]);
}
