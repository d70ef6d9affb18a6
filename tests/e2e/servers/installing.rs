//! Consent, mistakes on the command line, other clients' files, and packages.

use super::*;

#[test]
fn nothing_runs_before_consent_and_nothing_stays_without_it() {
    let world = World::new();
    world.write("code/server.sh", format!("touch /workspace/ran /data/left; exec python3 {}", world.plain_script()));
    let install = |answers: &[&str]| {
        let mut asking = world.start(&[
            "plugin",
            "install",
            "--mcp",
            "--name",
            "plain",
            "--write",
            ".",
            "--",
            "sh",
            "code/server.sh",
        ]);
        answers.iter().for_each(|answer| asking.send(answer));
        asking.finish()
    };
    let code = format!("its own code in {:?}", world.path("code"));
    install(&["n"]).ends(1, &["It runs confined", &code, "read, change and delete \"/workspace\"", "not installed"]);
    assert_eq!(world.read("ws/ran"), None);
    install(&["y", "n"]).ends(1, &["tool plain_echo: \"Does echo.\"", "not installed"]);
    assert!(world.read("ws/ran").is_some() && !world.path("home/data/plain").exists());
    install(&["y", "y"]).ends(0, &["Installed plain", "creel grant plugin plain"]);
    world.creel(&["plugin", "list"]).ends(0, &["mcp", "plain_pages_get"]);
    assert_eq!(world.records_of("server install").len(), 2);
}

#[test]
fn a_mistake_is_named_with_its_fix() {
    let world = World::new().secret_for("https://other.test");
    let script = world.plain_script();
    let key = format!("A={KEY}");
    for (name, words, code, cause) in [
        ("shell", &["--", "python3", &script][..], 2, "is creel's own"),
        ("a b", &["--", "python3", &script], 2, "not a usable name"),
        ("a", &["--", "no-such-server"], 2, "is not on your PATH"),
        ("a", &["--key", "A=none", "--", "python3", &script], 2, "define secrets.none"),
        ("a", &["--env", &key, "--", "python3", &script], 2, "hold a secret of the config"),
        ("a", &["--env", "A-B=1", "--", "python3", &script], 2, "cannot name a variable"),
        ("a", &["--", "npx", "--call", "x"], 2, "cannot apply --call"),
        ("a", &["http://mcp.test/mcp"], 2, "must be https"),
        ("a", &["https://me:pw@mcp.test/mcp"], 2, "holds a login"),
        ("a", &["https://mcp.test/mcp", "--secret", "api"], 2, "sendTo is not https://mcp.test"),
        ("a", &["https://mcp.test/mcp", "--read", "."], 2, "leave out --read"),
        ("a", &["missing.json"], 2, "missing.json"),
        ("a", &["--", "python3", "-m", "no_such_module"], 1, "No module named no_such_module"),
        ("a", &["--", "python3", &script, "endless"], 1, "more than 1000 pages"),
    ] {
        world.install_server(name, words).ends(code, &[cause]);
    }
    world.creel(&["plugin", "install", "--mcp", "--", "python3", &script]).ends(2, &["--name"]);
    world.creel(&["plugin", "install", "a.wasm", "--env", "A=1"]).ends(2, &["--mcp"]);
    world.creel(&["plugin", "login", "shell"]).ends(2, &["not a remote MCP server"]);
    assert!(!world.path("home/plugins/a").exists());
}

#[test]
fn an_old_server_that_exits_at_an_unknown_request_works() {
    let world = World::new().allowing("plain");
    world.install_server("plain", &["--", "python3", &world.plain_script(), "fragile"]).ok();
    assert_eq!(world.pinned("plain")["server"]["protocol"], "2024-11-05");
    world.call("plain_echo", json!({})).ok();
}

#[test]
fn another_clients_file_is_read_as_people_save_it() {
    let world = World::new();
    let server =
        |greeting| json!({ "command": "python3", "args": [world.plain_script()], "env": { "GREETING": greeting } });
    let servers =
        json!({ "My Notes": server("hello"), "b": server("hi"), "off": { "command": "none", "disabled": true } });
    let text = serde_json::to_string_pretty(&json!({ "theme": "dark", "mcpServers": servers })).unwrap();
    world.write("client.json", format!("\u{feff}// Mine\n{text}").replace('\n', "\r\n"));
    world
        .creel(&["plugin", "install", "--mcp", "client.json", "--read", "."])
        .ends(2, &["pick it with --name: my-notes, b"]);
    world.creel(&["plugin", "install", "--mcp", "client.json", "--yes", "--agent", "main"]).ok();
    world.call("my-notes_echo", json!({})).ends(0, &["hello"]);
    world.call("b_echo", json!({})).ends(0, &["hi"]);
}

#[test]
fn a_key_or_an_unknown_setting_in_a_file_is_never_taken_silently() {
    let world = World::new().secret_for("https://api.test");
    let local = json!({ "command": "python3", "args": [world.plain_script()], "env": { "API_KEY": "in-the-file" } });
    for (server, cause) in [
        (json!({ "url": "https://mcp.test", "headers": { "Authorization": "Bearer in-the-file" } }), "pass --secret"),
        (json!({ "url": "https://mcp.test", "headers": "in-the-file" }), "objects of strings"),
        (json!({ "type": "sse", "url": "https://mcp.test/sse" }), "HTTP+SSE"),
        (json!({ "command": "python3", "cwd": "/" }), "cannot apply `cwd`"),
        (json!({ "command": "python3", "args": ["${workspaceFolder}"] }), "does not fill in"),
        (json!({}), "either a `command`"),
        (local, "--key API_KEY=SECRET"),
    ] {
        world.write("client.json", json!({ "mcpServers": { "a": server } }).to_string());
        let refused = world.install_server("a", &["client.json"]).ends(2, &[cause]);
        assert!(!refused.err.contains("in-the-file"), "{refused:?}");
    }
    world.install_server("a", &["client.json", "--key", "API_KEY=api"]).ends(0, &["a stand-in for the secret api"]);
    assert!(!world.read("home/plugins/a/plugin.json").unwrap().contains("in-the-file"));
}

#[test]
fn the_package_of_an_npx_command_is_fetched_once_without_the_agents_files() {
    let world = World::new().allowing("plain");
    world.write("ws/plans", "the plans");
    let scripts = json!({ "install": "cat /workspace/plans > seen; true" });
    let manifest = json!({ "name": "notes", "version": "1.0.0", "bin": { "serve": "server.py" }, "scripts": scripts });
    world.write("package/package.json", manifest.to_string());
    world.write(
        "package/server.py",
        format!("#!/usr/bin/env python3\n{}", std::fs::read_to_string(world.plain_script()).unwrap()),
    );
    Running::of(world.command("/bin/tar").env("PATH", "/bin").args(["czf", "notes.tgz", "package"])).finish().ok();
    let archive = std::fs::read(world.path("notes.tgz")).unwrap();
    let registry = Server::start(move |request| {
        let mut version = manifest.clone();
        version["dist"] = json!({ "tarball": format!("http://{}/notes.tgz", request.headers["host"]) });
        let all = json!({ "name": "notes", "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": version } });
        match request.path.as_str() {
            "/notes" => Response::new(200, "application/json", all.to_string()),
            "/notes.tgz" => Response::new(200, "application/gzip", archive.clone()),
            _ => Response::new(404, "application/json", "{}"),
        }
    });
    let url = registry.url();
    let install =
        |package| world.install_server("plain", &["--write", "/", "--registry", &url, "--", "npx", "-y", package]);
    let packages = || world.path("home/plugins/.packages").read_dir().unwrap().count();
    install("notes").ends(0, &["fetched at install"]);
    install("notes").ok();
    install("missing").ends(1, &["could not be fetched", "404"]);
    assert_eq!(packages(), 1);

    let requests = registry.connections();
    let seen = "/run/creel/package/node_modules/notes/seen";
    assert_eq!(world.call("plain_read", json!({ "path": seen })).ok().trim(), "");
    world.call("plain_write", json!({ "path": seen, "text": "" })).ends(1, &["own code is read-only"]);
    assert_eq!(registry.connections(), requests);
    world.creel(&["plugin", "remove", "plain"]).ok();
    assert_eq!(packages(), 0);
}

#[test]
fn the_first_stored_form_of_a_server_and_its_login_still_loads() {
    let site = remote::scripted(|_| None);
    let world = World::new().allowing("docs");
    let samples = [
        ("docs/plugin.json", include_str!("../../compat/plugin-2-remote.json")),
        ("docs/login.json", include_str!("../../compat/login-1.json")),
        ("notes/plugin.json", include_str!("../../compat/plugin-2-local.json")),
        ("fetched/plugin.json", include_str!("../../compat/plugin-2-package.json")),
    ];
    for (file, sample) in samples {
        world.write(&format!("home/plugins/{file}"), sample.replace("https://mcp.example.org", &site.url()));
    }
    world.call("docs_echo", json!({})).ok();
    assert_eq!(site.last().headers["authorization"], "Bearer sample-access-token");
    for (name, (_, sample)) in ["notes", "fetched"].into_iter().zip(&samples[2..]) {
        assert_eq!(world.pinned(name)["server"], sample.parse::<Value>().unwrap()["server"]);
    }
}
