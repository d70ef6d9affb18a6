//! How nodes share work, and hand it over.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use super::*;

#[test]
fn the_subagents_of_one_tree_run_on_whichever_nodes_have_room() {
    let (arrived, go_on) = (Watched::<usize>::default(), Latch::default());
    let (children, waiting) = (arrived.clone(), go_on.clone());
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("begin", 0) => spawn(["a", "b", "c"].map(|task| json!({ "task": task }))),
        ("begin", _) => say(seen.results().join(" ")),
        (task, _) => {
            children.with(|count| *count += 1);
            waiting.pass();
            say(task)
        }
    });
    let world = clustered(&model, 60).defaults(json!({ "subagents": { "maxConcurrent": 1 } }));
    let gateways = [(); 3].map(|()| Gateway::start(&world));
    let request = gateways[0].send("main", "begin");
    arrived.wait(|count| *count == 3);
    eventually(|| nodes(&world).iter().all(|node| node["sessions"] == 1));
    world.creel(&["nodes"]).ends(0, &["leads", "works"]);
    go_on.open();
    assert_eq!(gateways[2].get(&request)["reply"], "a b c");
}

#[test]
fn any_node_streams_a_reply_that_another_is_writing_and_stops_it() {
    let model = Model::start(|seen| Answer::Stall(format!("words for {}", seen.task())));
    let world = clustered(&model, 60).defaults(json!({ "maxConcurrent": 1 }));
    let busy = Gateway::start(&world);
    busy.send("first", "one");
    model.seen.wait(|all| all.len() == 1);
    let _free = Gateway::start(&world);
    let events = gateway::collect(busy.open("/api/events", &[], ""));
    events.wait(|text| text.contains("event: open"));

    let body = json!({ "stream": true, "messages": [{ "role": "user", "content": "two" }] }).to_string();
    let stream = gateway::collect(busy.open("/v1/chat/completions", &[("x-openclaw-session-key", "second")], &body));
    stream.wait(|text| text.contains("two"));
    events.wait(|text| text.lines().any(|line| line.contains("\"text\"") && line.contains("agent:main:second")));
    busy.post("/api/sessions/second/stop", json!({})).json(200);
    eventually(|| nodes(&world)[1]["sessions"] == 0);
}

#[test]
fn a_node_that_is_told_to_end_hands_its_turns_over_without_waiting_for_its_lease() {
    let is_first = AtomicBool::new(true);
    let model = Model::start(move |_| if is_first.swap(false, Ordering::SeqCst) { stall() } else { say("taken over") });
    let world = clustered(&model, 600);
    let leaving = Gateway::start(&world);
    let request = leaving.send("main", "begin");
    model.seen.wait(|all| all.len() == 1);
    let staying = Gateway::start(&world);
    leaving.process.signal(Signal::TERM);
    assert_eq!(staying.get(&request)["reply"], "taken over");
    eventually(|| nodes(&world).len() == 1 && nodes(&world)[0]["leads"] == true);
}

#[test]
fn a_node_that_wakes_after_its_lease_has_run_out_runs_no_call_and_joins_again() {
    let (is_first, go_on) = (AtomicBool::new(true), Latch::default());
    let waiting = go_on.clone();
    let model = Model::start(move |seen| {
        if is_first.swap(false, Ordering::SeqCst) {
            waiting.pass();
        }
        if seen.after_tool() { say("done") } else { calls([mark(seen.task())]) }
    });
    let world = clustered(&model, 2);
    // The shell is compiled first, which on a busy machine could outlast a lease.
    world.call("exec", json!({ "command": "true" })).ok();
    let frozen = Gateway::start(&world);
    let request = frozen.send("main", "once");
    eventually(|| model.server.connections() > 0);
    frozen.process.signal(Signal::STOP);
    go_on.open();
    let other = Gateway::start(&world);
    assert_eq!(other.get(&request)["reply"], "done");

    frozen.process.signal(Signal::CONT);
    eventually(|| nodes(&world).len() == 2 && is_ready(&frozen));
    drop(other);
    assert_eq!(frozen.get(&frozen.send("next", "later"))["reply"], "done");
    assert_eq!([marks(&world, "once"), marks(&world, "later")], [1, 1]);
}

#[test]
fn a_session_stays_on_the_node_that_has_its_programs() {
    let model = Model::start(obedient);
    let world = clustered(&model, 60).programs(&["*"]);
    let order = |gateway: &Gateway, tool: &str, arguments: Value| {
        gateway.get(&gateway.send("main", &json!([[tool, arguments]]).to_string()))["reply"].to_string()
    };
    let first = Gateway::start(&world);
    let started = order(&first, "exec", json!({ "command": "sleep 600", "background": true }));
    let id: u32 = started.split("sessionId ").nth(1).unwrap().split(':').next().unwrap().parse().unwrap();
    let second = Gateway::start(&world);
    for _ in 0..3 {
        holds(&order(&second, "process", json!({ "action": "list" })), &["sleep 600"]);
    }
    holds(&world.order(json!([["process", { "action": "list" }]])), &["sleep 600"]);
    order(&second, "process", json!({ "action": "kill", "sessionId": id }));
    eventually(|| nodes(&world)[0]["sessions"] == 0);
}

#[test]
fn one_node_at_a_time_connects_a_chat() {
    let service = Server::start(|_| Response::new(500, "text/plain", "down"));
    let telegram = json!({ "botToken": "1:token", "apiRoot": service.url() });
    let world = clustered(&Model::start(obedient), 60).config(json!({ "channels": { "telegram": telegram } }));
    let (first, second) = (Gateway::start(&world), Gateway::start(&world));
    first.wait_for_log("trying again", 1);
    let tries = service.connections();
    eventually(|| service.connections() > tries);
    assert!(!second.log.with(|log| log.contains("telegram")));
    drop(first);
    second.wait_for_log("trying again", 1);
}

#[test]
fn a_node_with_another_config_or_home_says_so_and_takes_no_work() {
    let model = Model::start(|_| say("done"));
    let world = clustered(&model, 60);
    let _leader = Gateway::start(&world);
    let config = world.read("home/creel.json5").unwrap();
    let variant = |name: &str, more: &str| {
        world.write(&format!("home/{name}"), config.replacen('{', &format!("// a comment\n{{ {more},"), 1));
        Gateway::start_with(&world, &["--config", &format!("home/{name}")])
    };
    assert!(is_ready(&variant("port.json5", "gateway: { port: 1 }")));

    let apart = World::new();
    apart.write("home/creel.json5", &config);
    let wider = variant("wider.json5", "approvals: { enabled: true }");
    for (node, cause) in [(wider, "its config is not that of"), (Gateway::start(&apart), "does not share its home")] {
        node.wait_for_log(cause, 1);
        assert!(!is_ready(&node));
        world.creel(&["nodes"]).ends(0, &[cause]);
        let refused = node.post("/api/sessions/main/messages", json!({ "message": "hello" }));
        assert_eq!(refused.status, 503, "{refused:?}");
    }
    assert!(world.sessions().is_empty());
}

#[test]
fn a_folder_is_not_moved_while_another_node_changes_a_file_nor_a_file_changed_during_a_merge() {
    let world = clustered(&Model::start(obedient), 60);
    world.call("write", json!({ "path": "folder/a", "content": "old" })).ok();
    let lock = std::fs::File::open(world.path("home/owners/locks/files")).unwrap();
    let run = |command: &str| world.call("exec", json!({ "command": command }));
    lock.lock_shared().unwrap();
    run("echo new > b; mv b c").ok();
    holds(&format!("{:?}", run("mv folder moved")), &["has held the lock"]);
    lock.lock().unwrap();
    world.call("write", json!({ "path": "folder/a", "content": "new" })).ends(1, &["has held the lock"]);
    assert_eq!(world.read("ws/folder/a").unwrap(), "old");
}

#[test]
fn a_command_that_only_stands_beside_a_tree_does_not_take_it_over() {
    let model = Model::start(|seen| if seen.task() == "quick" { say("done") } else { stall() });
    let world = clustered(&model, 60);
    let _bystander = world.start(&["run", "--session", "beside", "wait"]);
    model.seen.wait(|all| all.len() == 1);
    let dying = world.start(&["run", "--session", "strict", "mine"]);
    model.seen.wait(|all| all.len() == 2);
    drop(dying);
    eventually(|| nodes(&world).len() == 1);
    world.creel(&["run", "--session", "later", "quick"]).ok();
    holds(&world.sql("SELECT owner FROM sessions WHERE key = 'agent:main:strict'"), &["config:"]);
    assert_eq!(model.of("mine").len(), 1);
}
