//! No way leads out of a draft, and none shows or ends one for whoever may not.

use super::*;

#[test]
fn a_follow_up_that_comes_before_the_first_write_stays_in_the_draft() {
    let (_model, world) = world();
    let gateway = Gateway::start(&world);
    let first = gateway.post("/api/sessions/main/messages", json!({ "message": "look", "draft": true })).json(200);
    gateway.get(&format!("/api/requests/{}?wait=50", first["requestId"]));
    gateway.get(&gateway.send("main", &json!([write("new", "text")]).to_string()));
    assert_eq!((world.read("ws/new"), world.changed("main")), (None, vec!["added new".into()]));
}

#[test]
fn in_a_draft_a_prompt_file_cannot_become_a_link() {
    let (_model, world) = world();
    let heard = world.draft(json!([
        exec("ln -s poem MEMORY.md"),
        exec("mkdir skills; ln -s ../poem skills/a"),
        exec("ln -s poem verse")
    ]));
    assert_eq!(heard.out.matches("cannot become a link").count(), 2, "{}", heard.out);
    assert_eq!(world.changed("main"), ["added skills/", "added verse"]);
}

#[test]
fn a_session_that_may_not_write_cannot_discard_a_draft() {
    let (_model, world) = world();
    world.order(json!([drafter("kid", json!([write("new", "text")]))]));
    let world = world.config(json!({ "tools": { "deny": ["write"] } }));
    holds(&world.order(json!([subagents("discard", "kid")])), &["does not admit `write`"]);
    assert_eq!(world.changed(&world.key("kid")), ["added new"]);
}

#[test]
fn a_session_in_one_draft_gives_no_work_to_a_session_in_another() {
    let (_model, world) = world();
    let world = world.config(json!({ "tools": { "sessions": { "visibility": "agent" } } }));
    world.creel(&["run", "--draft", "--session", "other", &json!([write("theirs", "")]).to_string()]).ok();
    let send = json!({ "sessionKey": "agent:main:other", "message": json!([write("mine", "")]).to_string() });
    holds(&world.draft(json!([["sessions_send", send]])).out, &["works in another draft"]);
    assert_eq!(world.changed("other"), ["added theirs"]);
}

#[test]
fn a_spawn_is_granted_no_path_that_the_draft_leads_elsewhere() {
    let (_model, world) = world();
    world.link("ws/out", "src");
    let spawn = json!(["sessions_spawn", { "task": "work", "grants": { "write": ["out"] } }]);
    holds(&world.draft(json!([exec("rm out; mkdir out"), spawn])).out, &["the draft has changed a link"]);
}

#[test]
fn a_diff_does_not_tell_whether_a_hidden_file_has_changed() {
    let (_model, world) = world();
    let look = json!([["session_changes", { "paths": ["MEMORY.md"] }], ["session_changes", { "paths": ["."] }]]);
    let spawn = json!(["sessions_spawn", { "task": look.to_string() }]);
    let heard = world.draft(json!([write("MEMORY.md", "private"), spawn])).out;
    assert!(heard.contains("private files are hidden") && !heard.contains("Left out"), "{heard}");
}

#[test]
fn the_announce_of_another_agents_draft_names_no_file() {
    let (_model, world) = world();
    let main = json!({ "id": "main", "grants": { "hide": ["plans"] }, "subagents": { "allowAgents": ["other"] } });
    let world = world.agents(json!([main, { "id": "other" }]));
    let task = json!([write("plans", "text")]).to_string();
    let heard = world.order(json!([["sessions_spawn", { "agentId": "other", "workspace": "draft", "task": task }]]));
    assert!(heard.contains("1 file") && !heard.contains("added plans"), "{heard}");
}
