//! The spawn tree: depth, width, order, claims, timeouts and stops.

use crate::support::*;

fn deep(model: &Model, subagents: Value) -> World {
    World::with(model)
        .defaults(json!({ "subagents": { "maxSpawnDepth": 3 } }))
        .defaults(json!({ "subagents": subagents }))
}

#[test]
fn an_orchestrator_waits_for_its_child_and_only_then_reports() {
    let release = Latch::default();
    let model = Model::start({
        let release = release.clone();
        move |seen| match (seen.task(), seen.step()) {
            ("root", 0) => spawn([json!({ "task": "middle", "label": "middle" })]),
            ("middle", 0) => spawn([json!({ "task": "leaf" })]),
            ("leaf", _) => (release.pass(), say("leaf's find")).1,
            (task, _) => say(format!("{task} has {:?}", seen.results())),
        }
    });
    let world = deep(&model, json!({ "maxSpawnDepth": 2 }));
    let running = world.start(&["run", "root"]);
    eventually(|| world.status("middle") == "waiting" && world.status("agent:main:main") == "waiting");
    release.open();
    assert_eq!(running.finish().ok(), "root has [\"middle has [\\\"leaf's find\\\"]\"]\n");
    assert_eq!(
        ["middle", "leaf"].map(|task| model.of(task)[0].tools.contains(&"sessions_spawn".into())),
        [true, false]
    );
}

#[test]
fn a_leaf_cannot_spawn_even_if_the_operator_hands_it_session_tools() {
    let model = Model::start(obedient);
    let world = World::with(&model)
        .config(json!({ "tools": { "subagents": { "tools": { "alsoAllow": ["group:sessions"] } } } }));
    let task = json!([["sessions_spawn", { "task": "deeper" }], ["session_status", {}]]).to_string();
    holds(
        &world.order(json!([["sessions_spawn", { "task": task }]])),
        &["forbidden", "maxSpawnDepth", "Live subagents: 0"],
    );
    assert_eq!(world.sessions().len(), 2);
}

#[test]
fn concurrency_one_at_depth_three_with_each_level_waiting_completes() {
    let (busy, most) = (Watched::<usize>::default(), Watched::<usize>::default());
    let model = Model::start({
        let most = most.clone();
        move |seen| {
            let (depth, counted) = (seen.task().len() - 1, usize::from(seen.task().len() > 1));
            let now = busy.with(|busy| (*busy += counted, *busy).1);
            most.with(|most| *most = now.max(*most));
            let child = |name: &str| ("sessions_spawn", json!({ "task": format!("{}{name}", seen.task()) }));
            let answer = match seen.step() {
                _ if depth == 3 => say("1"),
                0 => calls([child("a"), child("b"), ("subagents", json!({ "action": "wait" }))]),
                _ => say(seen.results().iter().map(|count| count.parse::<u32>().unwrap()).sum::<u32>().to_string()),
            };
            (busy.with(|busy| *busy -= counted), answer).1
        }
    });
    let world = deep(&model, json!({ "maxConcurrent": 1 })).defaults(json!({ "maxConcurrent": 1 }));
    assert_eq!((world.run("r").ok().as_str(), most.with(|most| *most)), ("8\n", 1));
    assert_eq!(model.of("r").len(), 2, "the results join the turn that waited");
}

#[test]
fn a_spawn_past_the_child_limit_is_forbidden_and_a_repeated_task_points_to_the_first() {
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("root", 0) => spawn(["a", "b", "c"].map(|task| json!({ "task": task }))),
        ("root", 1) => spawn([json!({ "task": "a", "label": "again" })]),
        ("root", 2) => call("subagents", json!({ "action": "kill", "target": "all" })),
        ("root", _) => say("done"),
        _ => stall(),
    });
    let world = deep(&model, json!({ "maxChildrenPerAgent": 2 }));
    world.run("root").ok();
    let results: Vec<Value> =
        model.of("root").pop().unwrap().texts("tool").iter().map(|text| text.parse().unwrap()).collect();
    assert_eq!(
        (&results[2]["status"], &results[3]["runId"], &results[4]["killed"]),
        (&json!("forbidden"), &results[0]["runId"], &json!(2))
    );
    holds(&results[2].to_string(), &["maxChildrenPerAgent"]);
    assert_eq!(model.of("root").len(), 4, "a child that its parent killed wakes nobody");
}

#[test]
fn a_child_that_ends_or_is_killed_makes_room_for_one_more() {
    let child = |name: &str| ("sessions_spawn", json!({ "task": name, "label": name }));
    let act = |action: &str| ("subagents", json!({ "action": action, "target": "all" }));
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("root", 0) => calls([
            child("ends"),
            act("wait"),
            child("killed"),
            act("kill"),
            child("last"),
            child("extra"),
            act("kill"),
        ]),
        ("killed" | "last", _) => stall(),
        _ => say("done"),
    });
    let world = deep(&model, json!({ "maxChildrenPerAgent": 1 }));
    world.run("root").ok();
    assert_eq!(
        ["ends", "killed", "last", "extra"].map(|label| world.status(label)),
        ["completed", "cancelled", "cancelled", ""]
    );
}

#[test]
fn the_model_is_the_spawns_then_the_agents_then_the_default_then_the_callers() {
    let model = Model::start(obedient);
    let chosen = |own: Option<&str>, shared: Option<&str>, asked: Option<&str>| {
        let world =
            deep(&model, json!({ "model": shared })).agents(json!([{ "id": "main", "subagents": { "model": own } }]));
        world.order(json!([["sessions_spawn", { "task": "child", "model": asked, "thinking": "high" }]]));
        let child = model.of("child").pop().unwrap();
        assert_eq!(child.body["reasoning_effort"], "high");
        child.model
    };
    let (small, tiny) = (Some("mock/small"), Some("mock/tiny"));
    assert_eq!(
        [chosen(tiny, tiny, small), chosen(small, tiny, None), chosen(None, tiny, None), chosen(None, None, None)],
        ["small", "small", "tiny", "big"]
    );
}

#[test]
fn a_wrong_argument_is_a_result_that_names_the_cause() {
    let model = Model::start(obedient);
    let world = deep(&model, json!({ "models": ["mock/s*"] })).agents(json!([{ "id": "main" }, { "id": "other" }]));
    let attachment = |name: &str, content: &str| json!([{ "name": name, "content": content, "encoding": "base64" }]);
    for (field, value, cause) in [
        ("task", json!(" "), "task must hold some text"),
        ("model", json!("mock/none"), "mock/small"),
        ("model", json!("mock/tiny"), "subagents.models"),
        ("agentId", json!("ghost"), "main, other"),
        ("agentId", json!("other"), "allowAgents"),
        ("mode", json!("forever"), "mode: unknown variant"),
        ("colour", json!("red"), "unknown field `colour`"),
        ("after", json!(["nobody"]), "you have no subagent"),
        ("claims", json!(["/etc"]), "inside the mounts"),
        ("grants", json!({ "net": ["example.org"] }), "not a network rule"),
        ("attachments", attachment("../a", ""), "not a file name"),
        ("attachments", attachment("a", "!"), "not base64"),
        ("attachments", attachment("a", &"AAAA".repeat(400_000)), "limit of 1 MiB"),
        ("runtime", json!("acp"), "acp.allowedAgents"),
        ("thread", json!(true), "needs a chat channel"),
    ] {
        let mut arguments = json!({ "task": "x" });
        arguments[field] = value;
        world.call("sessions_spawn", arguments).ends(1, &[cause]);
    }
    assert_eq!(world.sessions().len(), 1);
}

#[test]
fn attachments_reach_even_a_narrowed_child() {
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("child", 0) => call("read", json!({ "path": seen.system.split("task: ").nth(1).unwrap().trim() })),
        _ => obedient(seen),
    });
    let spawn = json!({ "task": "child", "grants": { "read": ["docs"] }, "attachments": [{ "name": "数据.csv", "content": "YSxi", "encoding": "base64" }] });
    holds(&World::with(&model).order(json!([["sessions_spawn", spawn]])), &["\na,b\n"]);
}

#[test]
fn announce_chooses_who_hears_and_cleanup_archives_at_once() {
    let model = Model::start(|seen| {
        if seen.task().starts_with('[') { obedient(seen) } else { say(format!("{} speaks", seen.task())) }
    });
    let world = World::with(&model);
    let spawn = |to: &str| json!(["sessions_spawn", { "task": to, "label": to, "announce": to, "cleanup": "delete" }]);
    let printed = world.order(json!([spawn("none"), spawn("channel"), spawn("parent")]));
    assert!(
        printed.starts_with("[channel: completed]\nchannel speaks\n") && !printed.contains("none speaks"),
        "{printed}"
    );
    assert_eq!(world.transcript("main").iter().filter(|text| text.starts_with("[Subagent result]")).count(), 1);
    assert_eq!(world.creel(&["sessions", "list", "--json"]).json().as_array().unwrap().len(), 1);
    assert_eq!(world.transcript(&world.key("none")), ["none", "none speaks"]);
}

#[test]
fn a_child_starts_after_the_named_ones_with_their_results_or_fails_with_them() {
    let spawned = Latch::default();
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("root", 0) => {
            let steps = [
                ("a", vec![]),
                ("bad", vec![]),
                ("b", vec!["a"]),
                ("c", vec!["a", "b"]),
                ("d", vec!["bad"]),
                ("e", vec!["d", "a"]),
            ];
            spawn(steps.map(|(name, after)| json!({ "task": name, "label": name, "after": after })))
        }
        ("root", _) => (spawned.open(), say("ok")).1,
        ("bad", _) => (spawned.pass(), Answer::Raw(Response::new(400, "text/plain", "no"))).1,
        (task, _) => (spawned.pass(), say(format!("{task}({})", seen.results().join(",")))).1,
    });
    let world = deep(&model, json!({ "maxChildrenPerAgent": 6 }));
    world.run("root").ok();
    let told = world.transcript("main").join("\n");
    holds(&told, &["c(a(),b(a()))", "it was to start after bad, which ended as failed", "it was to start after d"]);
    assert_eq!((told.matches("[Subagent result]").count(), model.of("d").len() + model.of("e").len()), (6, 0));
}

#[test]
fn a_claim_keeps_others_out_until_its_holder_ends() {
    let release = Latch::default();
    let write = |path: &str| ("write", json!({ "path": path, "content": "x" }));
    let claim =
        |label: &str, claim: &str| ("sessions_spawn", json!({ "task": label, "label": label, "claims": [claim] }));
    let model = Model::start({
        let release = release.clone();
        move |seen| match (seen.task(), seen.step()) {
            ("root", 0) => calls([
                claim("owner", "src"),
                claim("rival", "./SRC/lib"),
                claim("site", "https://a.test/x/**"),
                claim("rival", "https://a.test/x/y"),
                write("src/parent"),
                write("src2"),
                ("sessions_spawn", json!({ "task": "next", "claims": ["src"], "after": ["owner"] })),
            ]),
            ("owner", 0) => (release.pass(), calls([write("src/owner")])).1,
            ("next", 0) => calls([write("src/next")]),
            ("site", _) => (release.pass(), say("done")).1,
            _ => say("done"),
        }
    });
    let world = World::with(&model)
        .defaults(json!({ "grants": { "net": ["https://a.test"] } }))
        .hostile(json!({ "write": ["/"] }));
    world.write("ws/src/kept", "x");
    let running = world.start(&["run", "root"]);
    model.wait_for("root", 1);
    let (results, owner) =
        (model.of("root")[1].texts("tool").into_iter().map(String::from).collect::<Vec<_>>(), world.key("owner"));
    assert_eq!(
        results.iter().map(|result| result.contains("is claimed by")).collect::<Vec<_>>(),
        [false, true, false, true, true, false, false]
    );
    holds(&results[1], &[&owner, "owner"]);
    holds(
        &world.attempt(&[], "unlink workspace/src/kept; rename workspace/src workspace/moved"),
        &["err access\nerr access", &owner],
    );
    world.creel(&["explain", "POST", "https://a.test/x/1"]).ends(1, &["is claimed by"]);
    release.open();
    running.finish().ok();
    assert_eq!(
        ["owner", "next", "parent"].map(|name| world.read(&format!("ws/src/{name}")).is_some()),
        [true, true, false]
    );
    world.call("write", write("src/parent").1).ok();
}

#[test]
fn a_timeout_is_reported_with_the_partial_text_and_the_last_calls() {
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("root", 0) => spawn([json!({ "task": "slow", "label": "slow", "runTimeoutSeconds": 2 })]),
        ("root", _) => say("noted"),
        (_, 0) => Answer::Reply(
            "All done!".into(),
            vec![("sessions_spawn".into(), json!({ "task": "below", "label": "below" }))],
        ),
        _ => Answer::Stall("half a thou".into()),
    });
    let world = deep(&model, json!({}));
    let response = world.creel(&["run", "--json", "root"]).ends(1, &["the subagent slow timed out"]).json();
    assert_eq!((&response["reply"], &response["subagentResults"][0]["status"]), (&json!("noted"), &json!("timeout")));
    holds(
        model.of("root").pop().unwrap().last(),
        &["status: timeout", "Partial result", "half a thou", r#"sessions_spawn {"task":"below""#],
    );
}

#[test]
fn a_stop_cancels_a_deep_tree_with_a_queued_child_and_a_sleeping_tool() {
    for by_signal in [false, true] {
        let model = Model::start(|seen| match (seen.task(), seen.step()) {
            ("root", 0) => spawn([json!({ "task": "middle", "label": "middle" })]),
            ("middle", 0) => spawn(["a", "b"].map(|name| json!({ "task": name, "label": name }))),
            // Either may get the one place in the lane.
            ("a" | "b", 0) => {
                calls([("attempt", ops("write workspace/asleep x; use sleep 600000")), ("ls", json!({}))])
            }
            _ => say("waiting"),
        });
        let world = deep(&model, json!({ "maxConcurrent": 1 })).hostile(json!({ "write": ["/"] }));
        let running = world.start(&["run", "root"]);
        eventually(|| world.read("ws/asleep").is_some() && world.status("agent:main:main") == "waiting");
        let (asked, sleeper) = (model.all().len(), if world.status("a") == "running" { "a" } else { "b" });
        if by_signal {
            running.signal(rustix::process::Signal::INT)
        } else {
            drop(world.creel(&["sessions", "stop", "main"]).ends(0, &["Stopped 4"]))
        }
        running.finish().ends(1, &["cancelled"]);
        world.creel(&["resume"]).ends(0, &["Nothing to resume"]);
        assert!(world.sessions().iter().all(|session| session["status"] == "cancelled"));
        assert_eq!(model.all().len(), asked);
        // The strict mock checks that what was cut off left a transcript that can go on.
        world.creel(&["run", "--session", &world.key(sleeper), "wake up"]).ok();
        holds(
            &model.all().pop().unwrap().texts("tool").join("\n"),
            &["may or may not have taken effect", "was not run"],
        );
    }
}

#[test]
fn steering_joins_the_childs_turn_and_yield_ends_the_parents() {
    let steered = Latch::default();
    let started = Latch::default();
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("root", 0) => spawn([json!({ "task": "child", "label": "kid" })]),
        ("root", 1) => {
            (started.pass(), call("subagents", json!({ "action": "steer", "target": "kid", "message": "turn left" }))).1
        }
        ("root", 2) => (steered.open(), call("sessions_yield", json!({}))).1,
        ("root", _) => say(seen.results().concat()),
        (_, 0) => (started.open(), steered.pass(), call("ls", json!({}))).2,
        _ => say(seen.last()),
    });
    World::with(&model).run("root").ends(0, &["[Message from session agent:main:main]\nturn left"]);
    assert_eq!((model.of("child").len(), model.of("root").len()), (2, 4));
}

#[test]
fn waiting_does_not_renew_a_turns_time_limit() {
    let model = Model::start(|_| {
        (std::thread::sleep(std::time::Duration::from_millis(100)), call("subagents", json!({ "action": "wait" }))).1
    });
    World::with(&model)
        .defaults(json!({ "timeoutSeconds": 1, "budget": { "modelCalls": 50 } }))
        .run("go")
        .ends(1, &["timeoutSeconds"]);
}

#[test]
fn the_same_task_with_another_attachment_is_other_work() {
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("root", step @ (0 | 1)) => {
            spawn([json!({ "task": "sum up", "attachments": [{ "name": "a", "content": step.to_string() }] })])
        }
        ("root", 2) => call("subagents", json!({ "action": "kill", "target": "all" })),
        ("root", _) => say(seen.last()),
        _ => stall(),
    });
    World::with(&model).run("root").ends(0, &[r#""killed":2"#]);
}

#[test]
fn more_children_than_wait_in_memory_all_run_once() {
    let go_on = Latch::default();
    let waiting = go_on.clone();
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("begin", 0) => spawn((0..110).map(|number| json!({ "task": format!("{number:03}") }))),
        ("begin", _) => {
            waiting.open();
            say(seen.results().len().to_string())
        }
        (task, _) => {
            waiting.pass();
            say(task)
        }
    });
    let subagents = json!({ "maxConcurrent": 1, "maxChildrenPerAgent": 110 });
    let world = World::with(&model).defaults(json!({ "subagents": subagents, "budget": { "modelCalls": 400 } }));
    assert_eq!(world.run("begin").ok(), "110\n");
    assert_eq!(model.all().iter().filter(|seen| seen.task() != "begin").count(), 110);
}
