//! `exec`, beside the machine's own bash.

mod archives;
mod comparison;
mod failures;
mod limits;
mod refusals;

use self::comparison::furnish;
use crate::support::*;

fn exec(world: &World, command: &str) -> Ran {
    world.call("exec", json!({ "command": command }))
}

#[test]
fn without_a_write_permission_it_cannot_write() {
    let world = World::new().agents(json!([{ "id": "main", "permissions": ["read", "exec"] }]));
    furnish(&world, "ws", b"");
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
    exec(&world, "cargo build").ends(1, &["`creel grant program cargo`"]);
    exec(&world, "seq 100000").ends(0, &["1\n2\n", "\n[5", "more bytes. Redirect", "99999\n100000\n"]);
    let in_background = world.call("exec", json!({ "command": "touch made", "background": true }));
    in_background.ends(1, &["nothing was started", "creel grant program"]);
    assert_eq!(world.read("ws/made"), None);
    assert_eq!(
        world.call("bash", json!({ "command": "echo $A $PWD", "workdir": "/tmp", "env": { "A": "1" } })).ok(),
        "1 /tmp\n"
    );
}
