//! What goes into a system prompt.

use crate::support::*;

fn furnished(model: &Model) -> World {
    let world = World::with(model);
    for name in ["AGENTS", "TOOLS", "SOUL", "IDENTITY", "USER", "MEMORY"] {
        world.write(&format!("ws/{name}.md"), format!("about-{name}"));
    }
    world.write(
        "ws/skills/knots/SKILL.md",
        "\u{feff}---\r\nname: knots\r\ndescription: >\r\n  Tie a\r\n  bowline\r\n---\r\nthe body",
    );
    world.write("ws/skills/nets/skill.md", "---\ndescription: Mend nets\n---\n");
    world
}

#[test]
fn a_subagent_gets_two_prompt_files_no_history_and_no_spawn() {
    let model = Model::start(obedient);
    furnished(&model).order(json!([["sessions_spawn", { "task": "the task" }]]));
    let (parent, child) = (&model.all()[0], &model.of("the task")[0]);
    assert_eq!((parent.system.matches("about-").count(), child.system.matches("about-").count()), (6, 2));
    holds(&child.system, &["about-AGENTS", "about-TOOLS"]);
    assert_eq!(child.messages.len(), 1);
    let is_withheld = |tool: &String| tool.starts_with("session") || tool.starts_with("memory");
    assert!(child.tools.contains(&"read".into()));
    assert_eq!(child.tools.iter().filter(|tool| is_withheld(tool)).collect::<Vec<_>>(), ["session_changes"]);
}

#[test]
fn skills_are_found_where_openclaw_finds_them_and_check_names_each_that_is_left_out() {
    let model = Model::start(|_| say("done"));
    let world = World::with(&model);
    let skill =
        |folder: &str, front: &str| world.write(&format!("ws/{folder}/SKILL.md"), format!("---\n{front}\n---\n"));
    skill("skills/colon", "description: Use when: the user asks");
    skill("skills/colon/examples/inner", "description: Its own material");
    skill("skills/group/a/b/grouped", "description: In a group");
    skill(".agents/skills/shared", "description: For every host");
    skill("skills/quiet", "description: Never listed\ndisable-model-invocation: true");
    skill(".agents/skills/colon", "description: Second of its name");
    skill("skills/bare", "name: bare");
    skill("skills/1/2/3/4/5/6/7", "description: Too deep");
    skill("free", "description: Open to subagents");
    world.link("ws/skills/group/a/b/linked", "../../../../free");
    std::fs::create_dir(world.path("ws/linked")).unwrap();
    world.link("ws/skills/linked", "../linked");
    world.link("ws/linked/inner", "../free");
    world.write("ws/skills/wide/SKILL.md", b"\xff\xfe-\0-\0-\0");

    world.run("[]").ok();
    let system = model.all()[0].system.clone();
    let listed: Vec<&str> = system.lines().filter(|line| line.contains("SKILL.md)")).collect();
    assert_eq!(
        listed,
        [
            "- colon (skills/colon/SKILL.md): Use when: the user asks",
            "- grouped (skills/group/a/b/grouped/SKILL.md): In a group",
            "- shared (.agents/skills/shared/SKILL.md): For every host",
        ]
    );
    let warnings = world.agents(json!([{ "id": "main", "skills": ["colon", "gone"] }])).creel(&["check"]).err;
    let causes = [
        "no description",
        "linked/inner is left",
        "UTF-8",
        "a link this deep",
        "6 folders deep",
        "the name colon too",
        "`gone`",
    ];
    assert_eq!(warnings.lines().count(), causes.len(), "{warnings}");
    for (line, cause) in warnings.lines().zip(causes) {
        holds(line, &[cause]);
    }
}

#[test]
fn a_subagent_cannot_write_a_skill_in_either_folder() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    world.write("ws/free/SKILL.md", "old");
    std::fs::create_dir_all(world.path("ws/.agents/skills")).unwrap();
    world.link("ws/.agents/skills/linked", "../../free");
    let paths = ["skills/a/SKILL.md", ".agents/skills/a/SKILL.md", "free/SKILL.md"];
    let writes = Value::from_iter(paths.map(|path| json!(["write", { "path": path, "content": "new" }])));
    world.order(json!([["sessions_spawn", { "task": writes.to_string() }]]));
    assert_eq!(paths.map(|path| world.read(&format!("ws/{path}"))), [None, None, Some("old".into())]);
}

#[test]
fn skills_are_listed_not_inlined_and_a_child_gets_those_that_it_is_given() {
    let model = Model::start(obedient);
    let world = furnished(&model);
    world.write("ws/skills/broken/SKILL.md", "no front matter");
    let spawns = [
        json!({ "task": "with", "skills": ["knots"] }),
        json!({ "task": "without" }),
        json!({ "task": "x", "skills": ["sails"] }),
    ];
    let ran = world.run(&Value::from_iter(spawns.map(|spawn| json!(["sessions_spawn", spawn]))).to_string());
    ran.ends(0, &["the known ones are knots, nets", "skills/broken/SKILL.md is left out"]);
    holds(
        &model.all()[0].system,
        &["- knots (skills/knots/SKILL.md): Tie a bowline\n", "- nets (skills/nets/skill.md): Mend nets"],
    );
    let mentions = |task: &str| ["knots", "nets", "the body"].map(|word| model.of(task)[0].system.contains(word));
    assert_eq!([mentions("with"), mentions("without")], [[true, false, false], [false; 3]]);
}

#[test]
fn the_host_reads_prompt_files_as_a_guest_would() {
    let model = Model::start(obedient);
    let world = World::with(&model)
        .agents(json!([{ "id": "main", "permissions": ["sessions_spawn"], "grants": { "hide": ["USER.md"] } }]));
    ["outside.txt", "ws/USER.md", "ws/MEMORY.md"]
        .into_iter()
        .for_each(|path| world.write(path, format!("secret of {path}")));
    world.link("ws/SOUL.md", "../outside.txt");
    world.link("ws/TOOLS.md", "MEMORY.md");
    world.write("ws/agents.md", "\u{feff}规则\r\nbe brief");
    rustix::fs::mkfifoat(rustix::fs::CWD, world.path("ws/IDENTITY.md"), rustix::fs::Mode::RWXU).unwrap();
    world.run(r#"[["sessions_spawn", { "task": "child" }]]"#).ends(0, &["SOUL.md is left out of the prompt"]);
    let (parent, child) = (&model.all()[0].system, &model.of("child")[0].system);
    holds(parent, &["# AGENTS.md\n规则\nbe brief\n", "secret of ws/MEMORY.md"]);
    assert!(
        !parent.contains("outside.txt") && !parent.contains("USER.md") && !child.contains("secret"),
        "{parent}\n{child}"
    );
}

#[test]
fn a_long_prompt_file_is_cut_and_says_so() {
    let model = Model::start(obedient);
    let world = World::with(&model).defaults(json!({ "bootstrapMaxChars": 10 }));
    world.write("ws/AGENTS.md", "字".repeat(100));
    world.run("hi").ok();
    holds(&model.all()[0].system, &[&format!("\n{}\n[AGENTS.md is cut here", "字".repeat(10))]);
}

#[test]
fn a_parameter_is_offered_only_where_the_config_lets_it_work() {
    let model = Model::start(|_| say("hi"));
    let acp = json!({ "allowedAgents": ["x"], "agents": { "x": { "command": "x" } } });
    for (config, offered) in [(json!({}), false), (json!({ "acp": acp, "channels": { "telegram": {} } }), true)] {
        World::with(&model).config(config).run("hello").ok();
        let tools = model.all().pop().unwrap().body["tools"].to_string();
        assert_eq!(["\"acpAgentId\"", "\"thread\"", "\"delivery\""].map(|name| tools.contains(name)), [offered; 3]);
    }
}

#[test]
fn only_a_spawner_that_has_programs_is_told_how_to_narrow_them() {
    let model = Model::start(|_| say("hi"));
    let world =
        World::with(&model).agents(json!([{ "id": "main" }, { "id": "coder", "grants": { "programs": ["git"] } }]));
    for (agent, is_offered) in [("main", false), ("coder", true)] {
        world.creel(&["run", "--agent", agent, "hello"]).ok();
        assert_eq!(
            model.all().pop().unwrap().body["tools"].to_string().contains("\"programs\":"),
            is_offered,
            "{agent}"
        );
    }
}

#[test]
fn a_model_is_told_of_other_agents_only_where_there_are_any() {
    let model = Model::start(|_| say("hi"));
    for (agents, told) in [(json!([{ "id": "main" }]), false), (json!([{ "id": "main" }, { "id": "other" }]), true)] {
        World::with(&model).agents(agents).run("hello").ok();
        let tools = model.all().pop().unwrap().body["tools"].to_string();
        assert_eq!([tools.contains("agents_list"), tools.contains("agentId")], [told; 2]);
    }
}

#[test]
fn the_model_knows_the_users_time_and_the_prompt_stays_the_same_as_it_passes() {
    let model = Model::start(|_| say("hi"));
    let world = World::with(&model).defaults(json!({ "userTimezone": "Asia/Shanghai" }));
    world.run("first").ok();
    // 20:00 on 1 March 2100 in UTC.
    world.store().execute("UPDATE entries SET at = 4107614400000", ()).unwrap();
    world.run("second").ok();
    let [first, second] = &model.all()[..] else { panic!() };
    let today = jiff::Timestamp::now().in_tz("Asia/Shanghai").unwrap();
    holds(&first.system, &["zone is Asia/Shanghai", &today.strftime(" %Y-%m-").to_string(), "(UTC+08:00)"]);
    holds(second.task(), &["It is now Tuesday 2100-03-02 04:00 (UTC+08:00)"]);
    assert_eq!(first.system, second.system);
}

#[test]
fn a_change_to_memory_reaches_the_model_without_changing_what_it_was_sent_before() {
    let model = Model::start(|_| say("hi"));
    let mut world = furnished(&model);
    world.run("first").ok();
    world.write("ws/MEMORY.md", "about-MEMORY\nlikes crabs");
    ["second", "third"].into_iter().for_each(|message| drop(world.run(message).ok()));
    let [first, second, third] = &model.all()[..] else { panic!() };
    assert_eq!([&first.system; 2], [&second.system, &third.system]);
    let notice = "[Notice from the host]\nThis was added to MEMORY.md:\nlikes crabs\n";
    assert_eq!(third.texts("user"), ["first", notice, "second", "third"]);

    world = world.config(
        json!({ "secrets": { "s": { "value": "likes crabs", "sendTo": "https://example.org", "query": "k" } } }),
    );
    world.run("now that it is a secret").ok();
    assert!(!model.server.last().body.contains("crabs"));

    world.write("ws/MEMORY.md", "about-MEMORY\nlikes crabs\nand more crabs");
    world.run("once more").ok();
    world = world.defaults(json!({ "grants": { "hide": ["MEMORY.md"] } }));
    world.run("fourth").ok();
    let sent = model.server.last().body;
    assert!(!sent.contains("about-MEMORY") && !sent.contains("crabs"), "{sent}");
}
