//! The official servers from npm and PyPI, and one on the official Python SDK, all unchanged.

use super::*;

#[test]
fn the_filesystem_server_on_the_root_reads_the_workspace_and_nothing_private() {
    let world = World::new().defaults(json!({ "grants": { "hide": [".env"] } }));
    for file in ["ws/notes.txt", "ws/MEMORY.md", "ws/.env", "diary.txt"] {
        world.write(file, format!("the text of {file}"));
    }
    let server = installed("servers/node_modules/.bin/mcp-server-filesystem");
    world.install_server("files2", &["--write", "/", "--agent", "main", "--", &server, "/"]).ok();
    let mut session = world.session(&[]);
    let mut read = |path: &str| session.call("files2_read_text_file", json!({ "path": path }));
    assert_eq!(read("/workspace/notes.txt").text, "the text of ws/notes.txt");
    // The world's root is the user's home.
    let outside = [world.host("diary.txt"), world.host("home/creel.json5")];
    for path in ["/workspace/MEMORY.md", "/workspace/.env", &outside[0], &outside[1]] {
        let refused = read(path).fails(&[]);
        assert!(!refused.text.contains("the text of"), "{refused:?}");
    }
    read("/workspace/MEMORY.md").fails(&["private files are hidden"]);
    let listing = session.call("files2_list_directory", json!({ "path": "/workspace" })).text;
    assert_eq!(listing, "[FILE] notes.txt");
    session.call("files2_write_file", json!({ "path": "/workspace/new.txt", "content": "new" })).ok();
    assert_eq!(world.read("ws/new.txt").as_deref(), Some("new"));
}

#[test]
fn the_git_server_commits() {
    let world = World::new();
    Running::of(world.command("/usr/bin/git").args(["init", "-q", "ws"])).finish().ok();
    world.write("ws/poem", "a line\n");
    let server = installed("python/bin/mcp-server-git");
    world.install_server("git", &["--write", ".", "--agent", "main", "--", &server, "--repository", "/workspace"]).ok();
    let mut session = world.session(&[]);
    holds(&session.call("git_git_status", json!({ "repo_path": "/workspace" })).text, &["poem"]);
    session.call("git_git_add", json!({ "repo_path": "/workspace", "files": ["poem"] })).ok();
    session.call("git_git_commit", json!({ "repo_path": "/workspace", "message": "Add a poem" })).ok();
    let log = Running::of(world.command("/usr/bin/git").args(["-C", "ws", "log", "--format=%s", "--name-only"]));
    assert_eq!(log.finish().ok(), "Add a poem\n\npoem\n");
}

#[test]
fn the_everything_server_gives_text_pictures_links_and_structured_results() {
    let mut world = World::new();
    world.env.push(("OF_THE_HOST", KEY.into()));
    world
        .install_server(
            "all",
            &["--agent", "main", "--", &installed("servers/node_modules/.bin/mcp-server-everything")],
        )
        .ok();
    let picture = world.call_as(&["--json"], "all_get-tiny-image", json!({})).json();
    assert_eq!(picture["content"][1]["mimeType"], "image/png");
    let weather = world.call_as(&["--json"], "all_get-structured-content", json!({ "location": "Chicago" })).json();
    assert!(weather["structuredContent"]["temperature"].is_number(), "{weather}");
    let mut session = world.session(&[]);
    assert_eq!(session.call("all_echo", json!({ "message": "你好" })).text, "Echo: 你好");
    session.call("all_get-sum", json!({ "a": 1 })).fails(&["was not run", "b"]);
    holds(&session.call("all_get-resource-links", json!({ "count": 1 })).text, &["demo://"]);
    holds(
        &session.call("all_trigger-long-running-operation", json!({ "duration": 0.2, "steps": 2 })).text,
        &["completed"],
    );
    let variables = session.call("all_get-env", json!({})).text;
    assert!(variables.contains("/run/creel/home") && !variables.contains(KEY), "{variables}");
}

#[test]
fn a_local_server_on_the_python_sdk_speaks_the_current_version() {
    let world = World::new();
    let [python, script] = python("mcp_sdk_server.py");
    world.install_server("sdk", &["--agent", "main", "--", &python, &script, "stdio"]).ok();
    assert_eq!(world.pinned("sdk")["server"]["protocol"], "2026-07-28");
    let sum = world.call_as(&["--json"], "sdk_add", json!({ "a": 2, "b": 3 })).json();
    assert_eq!(sum["structuredContent"], json!({ "result": 5 }));
}
