//! Drafts and undo, the audit log, plugins, schedules and cost.

use super::{MARKUP, at_each_size};
use crate::support::*;

fn writes(files: &[(&str, &str)]) -> String {
    let write = |(path, content): &(&str, &str)| json!(["write", { "path": path, "content": content }]);
    Value::from_iter(files.iter().map(write)).to_string()
}

#[test]
fn a_draft_is_reviewed_merged_in_part_and_discarded_and_the_merge_is_undone() {
    at_each_size(|browser| {
        let model = Model::start(obedient);
        let world = World::with(&model);
        world.write("ws/poem", "one\ntwo\n");
        let gateway = Gateway::start(&world);
        browser.sign_in(&gateway);
        browser.press("New");
        browser.type_into(".switch input", " ");
        browser.say(&writes(&[("poem", &format!("one\n{MARKUP}\u{202e}\n")), ("extra", "more\n")]));
        browser.wait_for(".steps", "(end)");

        browser.press_in(".rail", "Inbox");
        browser.press_in(".rows", "");
        browser.wait_for(".changes-head", "2 files (1 added, 1 modified)");
        browser.wait_for(".file:last-child", &format!("1 1 one 2 - two 2 + {MARKUP}\\u{{202e}}"));
        browser.inspect("changes");
        assert_eq!(world.read("ws/poem").unwrap(), "one\ntwo\n");
        browser.type_into(".file:first-child > input", " ");
        browser.press("Merge 1 file");
        browser.wait_for(".done", "Merged 1 file");
        holds(&world.read("ws/poem").unwrap(), &[MARKUP]);

        browser.press("Discard…");
        browser.inspect("confirm");
        browser.press("Discard");
        browser.wait_for(".changes-head", "Its last request that changed files");
        browser.press("Undo…");
        browser.press("Undo");
        browser.wait_for(".done", "Undid 1 request");
        browser.wait_for(".tab-body", "No changes to review");
        assert_eq!([world.read("ws/poem"), world.read("ws/extra")], [Some("one\ntwo\n".into()), None]);
    });
}

#[test]
fn the_audit_log_plugins_schedules_and_cost_say_what_is_so() {
    at_each_size(|browser| {
        let model = Model::start(obedient);
        let job = json!({ "name": "digest", "schedule": { "every": "6h" }, "message": "Sum up" });
        // A reply has 100 tokens in and 10 out.
        let cheap = json!([{ "id": "big", "cost": { "input": 2.5, "output": 0 } }]);
        let world = World::with(&model)
            .config(json!({ "cron": { "jobs": [job] }, "models": { "providers": { "mock": { "models": cheap } } } }));
        world.write("home/plugins/weather/plugin.json", "{torn");
        let gateway = Gateway::start(&world);
        browser.sign_in(&gateway);

        browser.press_in(".rail", "Schedules");
        browser.wait_for(".job", "Last run Never");
        browser.press("Run now");
        browser.wait_for(".history", "completed Sum up (end) $0.00025");
        browser.wait_for(".job .facts", "completed");
        browser.inspect("schedules");
        browser.press_in(".history", "");
        browser.wait_for(".target", "Sum up");
        browser.back();
        let world = world.config(json!({ "cron": { "enabled": false } }));
        gateway.wait_for_log("the config was reloaded", 1);

        let order = json!([["ls", {}], ["read", { "path": world.host("outside") }]]);
        gateway.get(&gateway.send("main", &order.to_string()));
        browser.wait_for(".job", "Next run None, while cron.enabled is false");
        browser.press_in(".rail", "Audit");
        eventually(|| browser.count(".audited") == 2);
        browser.press("Refusals");
        browser.wait_for(".calls", &format!("To allow it creel grant --agent main read {}", world.host("outside")));
        assert_eq!(browser.count(".audited"), 1);
        browser.inspect("audit");
        browser.press("Show in the transcript");
        browser.wait_for(".target .call[open]:nth-child(2)", "Refused by agent main");
        browser.visit("audit?tool=ls&outcome=ok&session=agent:main:main");
        browser.wait_for(".calls", "ok ls");
        assert_eq!(browser.count(".audited"), 1);
        browser.type_into("input[name=plugin]", "web");
        browser.wait_for("main", "No call matches");

        browser.press_in(".rail", "Plugins");
        browser.wait_for(".plugin", "damaged its plugin.json is damaged");
        browser.wait_for(".cards", "Needs Whatever the session has Usable by main");
        browser.inspect("plugins");

        world.creel(&["sessions", "archive", "main"]).ok();
        browser.press_in(".rail", "Cost");
        browser.wait_for(".figures", "Cost $0.00075 Tokens in 300 Tokens out 30");
        browser.wait_for("main", "mock/big 330 $0.00075");
        assert_eq!(browser.count(".bar"), 30);
        browser.inspect("cost");
        browser.press("Agents");
        browser.wait_for(".legend", "main");
        browser.press("7 days");
        eventually(|| browser.count(".bar") == 7);
    });
}
