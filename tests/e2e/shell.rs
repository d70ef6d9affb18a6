//! `exec`, beside the machine's own bash.

mod failures;
mod limits;

use creel_runtime::{Options, Runtime};

use crate::support::*;

/// One command on each line, with `⏎` for a line break.
const COMMANDS: &str = include_str!("shell_commands.txt");

fn furnish(world: &World, folder: &str) {
    let _ = std::fs::remove_dir_all(world.path(folder));
    for (path, text) in [
        ("notes.txt", "alpha one\nBeta two\nalpha three\n\ngamma TODO four\n"),
        ("data.csv", "name,qty,price\npear,3,1.50\napple,10,0.25\nfig,3,2.00\napple,5,0.30\n"),
        (
            "package.json",
            r#"{"name":"demo","version":"1.2.3","deps":{"b":"2","a":"1"},"items":[{"id":1,"ok":true},{"id":2,"ok":false}]}"#,
        ),
        ("src/main.rs", "fn main() {\n    // TODO: greet\n    helper();\n}\n"),
        ("src/lib.rs", "pub fn helper() {}\nfn unused() {}\n"),
        ("src/deep/mod.rs", "// nothing\n"),
        ("docs/说明 书.md", "# 标题\n龙虾 café\n"),
        ("crlf.txt", "a\r\nb\r\n"),
        (".hidden", "x\n"),
    ] {
        world.write(&format!("{folder}/{path}"), text);
    }
}

fn files(world: &World, folder: &str) -> Vec<(String, Option<String>)> {
    let entry = |path: std::path::PathBuf| {
        (path.strip_prefix(world.path(folder)).unwrap().display().to_string(), std::fs::read_to_string(&path).ok())
    };
    world.snapshot(folder).into_keys().map(entry).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_give_the_same_output_exit_code_and_files_as_bash() {
    assert_same_as_bash(World::new()).await;
}

/// Where programs are listed, the shell collects output in another way, and sees paths as commands.
#[tokio::test(flavor = "multi_thread")]
async fn a_list_of_programs_changes_no_built_in_command() {
    assert_same_as_bash(World::new().programs(&["git"])).await;
}

async fn assert_same_as_bash(world: World) {
    let caller = Runtime::open(Options::default().home(world.path("home"))).unwrap().caller(None).unwrap();
    let mut differences = Vec::new();
    for command in COMMANDS.lines().map(|line| line.replace('⏎', "\n")) {
        ["ws", "real"].into_iter().for_each(|folder| furnish(&world, folder));
        let mut bash = world.command("/bin/bash");
        bash.current_dir(world.path("real"))
            .env("PATH", "/usr/bin:/bin")
            .env("LC_ALL", "C.UTF-8")
            .args(["--norc", "-c", &command]);
        let real = bash.output().unwrap();
        let expected = (json!(String::from_utf8_lossy(&real.stdout)), json!(real.status.code()), files(&world, "real"));
        let output = caller.call("exec", &json!({ "command": command }).to_string()).await;
        let data = output.structured_content.clone().unwrap_or_default();
        if (data["stdout"].clone(), data["exitCode"].clone(), files(&world, "ws")) != expected {
            differences.push(format!(
                "{command}\n  bash: {} {}\n  exec: {:?}",
                expected.0,
                expected.1,
                output.to_text()
            ));
        }
    }
    assert!(COMMANDS.lines().count() >= 100 && differences.is_empty(), "{}", differences.join("\n"));
}

fn exec(world: &World, command: &str) -> Ran {
    world.call("exec", json!({ "command": command }))
}

#[test]
fn without_a_write_permission_it_cannot_write() {
    let world = World::new().agents(json!([{ "id": "main", "permissions": ["read", "exec"] }]));
    furnish(&world, "ws");
    let before = world.snapshot("ws");
    for command in [
        "echo x > notes.txt",
        "sed -i s/a/b/ notes.txt",
        "rm -r src",
        "mv notes.txt /tmp",
        "mkdir new",
        "echo x | tee -a new",
    ] {
        exec(&world, command).ends(1, &["writing files needs a tool policy that admits `write`"]);
    }
    assert_eq!(world.snapshot("ws"), before);
    assert_eq!(exec(&world, "sort -r crlf.txt > /tmp/a; wc -l < /tmp/a").ok(), "2\n");
}

#[test]
fn curl_needs_the_network_grant_and_web_fetch() {
    let server = Server::start(|request| {
        Response::new(
            if request.path == "/" { 200 } else { 404 },
            "text/plain",
            json!({ "got": request.body }).to_string(),
        )
    });
    let (world, url) = (World::new(), server.url());
    exec(&world, &format!("curl -s {url}")).ends(1, &["creel grant --agent main net"]);
    let world = world
        .defaults(json!({ "grants": { "net": [url] } }))
        .agents(json!([{ "id": "main", "permissions": ["exec", "write"] }]));
    exec(&world, &format!("curl -s {url}")).ends(1, &["admits `web_fetch`"]);
    assert_eq!(server.connections(), 0);
    world.creel(&["grant", "tool", "web_fetch"]).ok();
    let script = format!(
        "curl -sSL -H 'X-A: 1' -d a=1 -d b=2 {url} -o out -w '%{{http_code}}\\n'; jq -r .got out; curl -sf {url}/gone 2>/dev/null; echo $?"
    );
    assert_eq!(exec(&world, &script).ok(), "200\na=1&b=2\n22\n");
}

#[test]
fn sleep_ends_at_the_timeout_and_a_missing_command_says_what_there_is() {
    let world = World::new().defaults(json!({ "grants": { "limits": { "timeoutSeconds": 3, "outputKb": 4 } } }));
    exec(&world, "sleep 50").ends(1, &["grants.limits.timeoutSeconds"]);
    world.call("exec", json!({ "command": "sleep 50", "timeout": 1 })).ends(1, &["timeout"]);
    exec(&world, "cargo build").ends(1, &["command not found", "awk base64 cat", "[exit code 127]"]);
    exec(&world, "cargo build").ends(1, &["`creel grant program NAME`"]);
    exec(&world, "seq 100000").ends(0, &["1\n2\n", "\n[5", "more bytes. Redirect", "99999\n100000\n"]);
    let in_background = world.call("exec", json!({ "command": "touch made", "background": true }));
    in_background.ends(1, &["nothing was started", "creel grant program"]);
    assert_eq!(world.read("ws/made"), None);
    assert_eq!(
        world.call("bash", json!({ "command": "echo $A $PWD", "workdir": "/tmp", "env": { "A": "1" } })).ok(),
        "1 /tmp\n"
    );
}
