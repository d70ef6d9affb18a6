//! Subagents in drafts, and what their parent does with those.

use super::*;
use crate::examples::Example;

#[test]
fn three_children_try_one_task_and_the_parent_merges_the_one_whose_tests_pass() {
    let example = Example::titled("Three tries", &[]);
    let orders = example.orders.clone();
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("Fix it.", step @ (0 | 1)) => Answer::Reply(String::new(), orders[step * 2].clone()),
        ("Fix it.", _) => say(seen.conversation()),
        (task, 0) => {
            let body = if task.contains("sorted") { "sorted(numbers)[len(numbers) // 2]" } else { "numbers[0]" };
            let fix = json!({ "path": "median.py", "content": format!("def median(numbers):\n    return {body}\n") });
            Answer::Reply(String::new(), [("write".into(), fix)].into_iter().chain(orders[1].clone()).collect())
        }
        (task, _) => {
            say(format!("{task}: {}", if seen.last().contains("1 passed") { "they pass" } else { "they fail" }))
        }
    });
    let world = World::new();
    example.configure(&world, &model, &[]);
    world.write("home/workspaces/main/median.py", "def median(numbers):\n    pass\n");
    world.write(
        "home/workspaces/main/test_median.py",
        "from median import *\ndef test():\n    assert median([9, 1, 5]) == 5\n",
    );

    let heard = world.run("Fix it.").ok();
    holds(
        &heard,
        &[
            "sorted().: they pass",
            "a heap.: they fail",
            "quickselect.: they fail",
            "modified median.py",
            "+    return sorted",
        ],
    );
    holds(&world.read("home/workspaces/main/median.py").unwrap(), &["sorted(numbers)"]);
    assert!(world.sessions().iter().all(|session| session["draft"] == false));
}

#[test]
fn two_children_change_different_parts_of_one_file_and_both_merges_hold() {
    let example = Example::titled("Two children, one file", &[]);
    let orders = example.orders.clone();
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("Revise it.", step @ (0 | 1)) => Answer::Reply(String::new(), orders[step].clone()),
        (task, 0) => {
            let line = if task.contains("opening") { "line 1." } else { "line 20." };
            call("edit", json!({ "path": "guide.md", "oldText": line, "newText": "revised" }))
        }
        _ => say("done"),
    });
    let world = World::new();
    example.configure(&world, &model, &[]);
    world.write("home/workspaces/main/guide.md", lines(&[]));
    world.run("Revise it.").ends(0, &["Changed 1 file"]);
    assert_eq!(world.read("home/workspaces/main/guide.md"), Some(lines(&[(1, "revised"), (20, "revised")])));
    world.creel(&["undo"]).ok();
    assert_eq!(world.read("home/workspaces/main/guide.md"), Some(lines(&[])));
}

#[test]
fn a_parent_is_told_of_a_conflict_and_the_draft_waits_for_the_operator() {
    let (_model, world) = world();
    let spawns =
        json!([drafter("a", json!([edit_line(2, "a")])), drafter("b", json!([edit_line(2, "b"), write("b", "b")]))]);
    world.run(&spawns.to_string()).ends(0, &["Its draft", "added b\nmodified poem", "2 unmerged drafts"]);
    holds(
        &world.order(json!([subagents("merge", "a"), subagents("merge", "b")])),
        &[r#""merged":1"#, "poem: somebody else"],
    );
    assert_eq!([world.read("ws/poem"), world.read("ws/b")], [Some(lines(&[(2, "a")])), None]);
    holds(&world.creel(&["audit", "--json"]).ok(), &[&world.host("ws/poem")]);
    world.creel(&["merge", &world.key("b"), "b"]).ok();
    assert_eq!(world.changed(&world.key("b")), ["modified poem"]);
}

#[test]
fn a_drafts_children_work_in_it_or_in_drafts_of_it() {
    let (_model, world) = world();
    let before = world.contents("ws");
    let sharing = json!(["sessions_spawn", { "label": "shares", "task": json!([exec("cat a > shared")]).to_string() }]);
    let isolated =
        json!(["sessions_spawn", { "workspace": "isolated", "task": json!([write("own", "")]).to_string() }]);
    world.draft(json!([
        write("a", "root's"),
        sharing,
        isolated,
        drafter("inner", json!([exec("cat a > inner; rm a")]))
    ]));
    assert_eq!(world.changed("main"), ["added a", "added shared"]);
    world.creel(&["changes", &world.key("shares")]).ends(2, &["name agent:main:main instead"]);
    world.order(json!([subagents("merge", "inner")]));
    assert_eq!(
        (world.changed("main"), world.contents("ws")),
        (vec!["added inner".into(), "added shared".into()], before)
    );
    world.creel(&["merge"]).ok();
    assert_eq!(world.bash("ws", "cat inner shared"), "root'sroot's");
}

#[test]
fn a_merge_is_the_parents_own_write_and_a_diff_shows_it_nothing_hidden() {
    let (_model, world) = world();
    let main = json!({ "id": "main", "grants": { "hide": ["secret"], "readOnly": ["src/**"] }, "subagents": { "allowAgents": ["free"] } });
    let world = world.agents(json!([main, { "id": "free", "workspace": "../ws" }]));
    let spawn = |label, calls| {
        let mut spawn = drafter(label, calls);
        spawn[1]["agentId"] = "free".into();
        spawn
    };
    world.order(json!([
        spawn("a", json!([write("secret", "the word"), write("ok", "")])),
        spawn("b", json!([write("src/new", "")]))
    ]));
    let before = world.contents("ws");
    let heard = world.order(json!([subagents("diff", "a"), subagents("merge", "a"), subagents("merge", "b")]));
    holds(&heard, &["added ok", "Left out: 1 file", "hidden from this session", "it is read-only"]);
    assert!(!heard.contains("secret") && !heard.contains("the word"), "{heard}");
    assert_eq!(world.contents("ws"), before);
}

#[test]
fn a_draft_cannot_be_left_through_another_session() {
    let (_model, world) = world();
    let tools = json!({ "sessions": { "visibility": "agent" }, "subagents": { "tools": { "alsoAllow": ["sessions_send", "subagents"] } } });
    let world = world.config(json!({ "tools": tools }));
    let send = |to: &str, calls: Value| json!(["sessions_send", { "sessionKey": to, "message": calls.to_string() }]);
    world.creel(&["run", "--session", "other", "hello"]).ok();
    let ask_parent = send("agent:main:main", json!([subagents("merge", "kid")]));
    let heard = world
        .order(json!([drafter("kid", json!([send("agent:main:other", json!([write("by-other", "")])), ask_parent]))]));
    holds(&heard, &["works in it"]);
    assert_eq!((world.changed(&world.key("kid")), world.read("ws/by-other")), (vec!["added by-other".into()], None));
}

#[test]
fn nothing_is_merged_or_undone_under_a_session_that_is_working() {
    let model = Model::start(|seen| match seen.task() {
        "work" if seen.after_tool() => stall(),
        "work" => call("write", json!({ "path": "a", "content": "" })),
        _ => obedient(seen),
    });
    let world = World::with(&model);
    let mut chat = world.start(&["chat"]);
    chat.send(&json!([["sessions_spawn", { "label": "kid", "workspace": "draft", "task": "work" }]]).to_string());
    model.wait_for("work", 1);
    world.creel(&["merge", &world.key("kid")]).ends(1, &["still has work"]);
    world.creel(&["undo"]).ends(1, &["still has work"]);
    world.call("subagents", json!({ "action": "merge", "target": "kid" })).ends(1, &["still working"]);
    assert_eq!(world.read("ws/a"), None);
}
