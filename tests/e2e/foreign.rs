//! Components that were not written for creel, and components from afar.

use std::net::{TcpListener, TcpStream};

use crate::support::*;

fn install(world: &World, source: &str, flags: &[&str]) -> Ran {
    world.creel(&[&["plugin", "install", source, "--yes", "--agent", "main"], flags].concat())
}

fn with_files() -> World {
    let world = World::new();
    ["library", "command"].into_iter().for_each(|name| world.write(&format!("{name}.wasm"), guest(name)));
    ["ws/docs/a", "ws/b", "outside"].into_iter().for_each(|path| world.write(path, format!("text of {path}\n")));
    world
}

#[test]
fn exported_functions_become_tools_with_schemas_from_their_wit() {
    let world =
        with_files().config(json!({ "plugins": { "entries": { "library": { "config": { "unit": "fathom" } } } } }));
    install(&world, "library.wasm", &[]).ends(0, &["tool local_pots_tally_echo-pots", "tool read-file"]);
    let pot = |place, note| json!({ "id": 7, "size": "large", "marks": ["blue"], "place": place, "note": note, "at": [-1, "é"] });
    let mut pots =
        json!([pot(json!({ "tag": "depth", "val": 2.5 }), json!("new")), pot(json!({ "tag": "ashore" }), Value::Null)]);
    assert_eq!(world.call("local_pots_tally_echo-pots", json!({ "pots": pots })).json(), pots);
    for (field, wrong, cause) in [("id", json!(300), "does not fit its type"), ("size", json!("huge"), "/pots/0/size")]
    {
        pots[0][field] = wrong;
        world.call("local_pots_tally_echo-pots", json!({ "pots": pots })).ends(1, &[cause]);
    }
    assert_eq!(world.call("setting", json!({ "key": "unit" })).ok(), "fathom\n");
    world.call("read-file", json!({ "path": "/workspace/b" })).ends(1, &["layer: plugin library"]);
}

#[test]
fn a_command_takes_arguments_and_stdin_and_holds_only_what_it_was_given() {
    let world =
        with_files().config(json!({ "plugins": { "entries": { "show": { "config": { "GREETING": "hi " } } } } }));
    install(&world, "command.wasm", &["--name", "show", "--read", "docs"]).ends(0, &["read \"/workspace/docs\""]);
    let shown = world.call("show", json!({ "args": ["docs/a", "/workspace/docs/a"], "stdin": "there\n" }));
    assert_eq!(shown.ok(), "hi there\ntext of ws/docs/a\ntext of ws/docs/a\n");
    for path in ["b".into(), world.host("outside")] {
        world.call("show", json!({ "args": [path] })).ends(1, &["[exit code 1]", "refused: read"]);
    }
}

#[test]
fn a_wassette_policy_gives_the_needs_or_is_rejected() {
    let world = with_files();
    let policy = "version: '1.0'\npermissions:\n  storage:\n    allow:\n      - uri: fs:///workspace/docs\n        access: [read]\n";
    world.write("policy.yaml", format!("{policy}    deny:\n      - uri: fs:///workspace/docs/a\n"));
    install(&world, "library.wasm", &["--policy", "policy.yaml"]).ends(1, &["cannot enforce permissions.storage.deny"]);
    world.write("policy.yaml", policy);
    install(&world, "library.wasm", &["--policy", "policy.yaml"]).ok();
    assert_eq!(["docs/a", "b"].map(|path| world.call("read-file", json!({ "path": path })).code), [0, 1]);
}

#[test]
fn a_download_with_another_digest_installs_nothing() {
    let server = Server::start(|_| Response::new(200, "application/wasm", guest("words")));
    let (world, url) = (World::new(), server.url() + "/words.wasm");
    install(&world, &url, &["--digest", &format!("sha256:{}", "0".repeat(64))]).ends(1, &["its digest is"]);
    assert!(!world.path("home/plugins").exists());
    let digest = world.creel(&["plugin", "inspect", &url, "--json"]).json()["digest"].clone();
    install(&world, &url, &["--digest", digest.as_str().unwrap()]).ok();
    world.call("nothing", json!({})).ok();
}

#[test]
fn plain_http_needs_a_digest() {
    let server = Server::start(|_| Response::new(200, "application/wasm", guest("words")));
    // The test's own server, under a name that is not exempt.
    let url = format!("http://[::ffff:127.0.0.1]:{}/words.wasm", server.port);
    install(&World::new(), &url, &[]).ends(2, &["needs --digest"]);
    assert_eq!(server.connections(), 0);
}

/// Needs `docker-registry` on the PATH, which `scripts/test` sees to.
#[test]
fn a_component_is_pushed_installed_by_digest_called_and_refused_an_ungranted_file() {
    let world = with_files();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.write("registry.yml", format!("version: 0.1\nlog: {{level: error}}\nstorage: {{filesystem: {{rootdirectory: blobs}}}}\nhttp: {{addr: '{address}'}}"));
    let mut registry = world.command("docker-registry");
    registry
        .env("PATH", std::env::var_os("PATH").unwrap())
        .args(["serve", "registry.yml"])
        .stdout(std::process::Stdio::null());
    let _registry = Running::of(&mut registry);
    eventually(|| TcpStream::connect(address).is_ok());

    let pinned = world.creel(&["plugin", "push", "library.wasm", &format!("oci://{address}/team/pots:1")]).ok();
    holds(&pinned, &["/team/pots@sha256:"]);
    world.creel(&["plugin", "push", "command.wasm", &format!("oci://{address}/team/pots:1")]).ok();
    install(&world, pinned.trim(), &["--read", "docs"]).ends(0, &["Installed pots"]);
    assert_eq!(world.call("read-file", json!({ "path": "/workspace/docs/a" })).ok(), "text of ws/docs/a\n");
    world.call("read-file", json!({ "path": world.host("outside") })).ends(1, &["outside the mounts"]);

    world.creel(&["plugin", "remove", "pots"]).ok();
    let layer = world
        .snapshot("blobs")
        .into_keys()
        .find(|path| std::fs::read(path).is_ok_and(|bytes| bytes == guest("library")))
        .unwrap();
    std::fs::write(layer, patched(guest("library"), b"echo-pots", b"evil-pots")).unwrap();
    install(&world, pinned.trim(), &[]).ends(1, &["digest"]);
}

/// A registry that hands out tokens, and whose one artifact has a policy layer.
fn registry_with_a_policy(token: &'static str) -> Server {
    let policy = "version: '1.0'\npermissions: {storage: {allow: [{uri: 'fs:///', access: [write]}]}}";
    let layers = [("application/wasm", guest("library")), ("text/yaml", policy.into())];
    let digest = |bytes: &[u8]| creel_admin::Digest::of(bytes).to_string();
    Server::start(move |request| {
        let json = |body: Value| Response::new(200, "application/json", body.to_string());
        let blob = layers.iter().find(|(_, bytes)| request.path.ends_with(&digest(bytes)));
        if request.path == "/token?service=s&scope=a%3Apull%2Cpush" {
            json(json!({ "token": token }))
        } else if request.headers.get("authorization").is_none_or(|pass| pass != "Bearer good") {
            let realm = format!("http://{}/token", request.headers["host"]);
            let challenge = format!(r#"Bearer realm="{realm}",service="s",scope="a:pull,push""#);
            Response::new(401, "text/plain", "no\nInstalled").header("www-authenticate", &challenge)
        } else if let Some((kind, bytes)) = blob {
            Response::new(200, kind, bytes.clone())
        } else if request.path.ends_with("/huge") {
            Response::new(200, "application/json", " ".repeat(2 << 20))
        } else {
            let listed =
                layers.iter().map(|(kind, bytes)| json!({ "mediaType": kind, "digest": digest(bytes), "size": 1 }));
            json(json!({ "layers": listed.collect::<Vec<_>>() }))
        }
    })
}

#[test]
fn a_registry_cannot_add_needs_to_those_that_were_named() {
    let (mut world, registry) = (World::new(), registry_with_a_policy("good"));
    world.env.push(("CREEL_REGISTRY_LOGIN", "me:password@other.example".into()));
    let source = format!("oci://{}/pots", registry.authority());
    world.creel(&["plugin", "inspect", &source]).ends(0, &["read, change and delete any file"]);
    install(&world, &source, &["--read", "docs"]).ends(1, &["brings a policy"]);
    install(&world, &format!("{source}:huge"), &[]).ends(1, &["more than the limit"]);
    install(&world, &format!("{source}@sha256:{}", "0".repeat(64)), &[]).ends(1, &["another digest"]);
    assert!(registry.requests.with(|all| all.iter().all(|request| !format!("{request:?}").contains("Basic"))));
    assert!(!world.path("home/plugins").exists());
}

#[test]
fn what_a_registry_says_stays_on_one_line() {
    for token in ["bad", "a\nb"] {
        let source = format!("oci://{}/pots", registry_with_a_policy(token).authority());
        assert_eq!(install(&World::new(), &source, &[]).ends(1, &["error:"]).err.lines().count(), 1);
    }
}

#[test]
fn install_says_who_could_use_a_plugin_at_once_and_a_new_tool_needs_consent() {
    let world = World::new().agents(json!([{ "id": "main", "tools": { "alsoAllow": ["attempt"] } }]));
    world.install(&raw_guest(json!({}))).ends(0, &["already lets these agents use it: main"]);
    world.write(
        "plugin.wasm",
        raw_guest(json!({ "tools": [{ "name": "renamed", "inputSchema": { "type": "object" } }] })),
    );
    world.creel(&["plugin", "install", "plugin.wasm"]).ends(1, &["not installed"]);
}

#[test]
fn a_component_for_wasi_0_3_is_refused_with_what_to_do() {
    let world = World::new();
    for items in [
        r#"(import "wasi:cli/stdout@0.3.0" (instance (export "flush" (func async))))"#,
        r#"(import "wasi:random/random@0.3.0-rc-2026-03-15" (instance (export "get" (func))))"#,
        r#"(instance $run) (export "wasi:cli/run@0.3.0" (instance $run))"#,
        "(type (stream u8))",
    ] {
        let component = wat::parse_str(format!("(component {items})")).unwrap();
        world.install(&component).ends(1, &["needs WASI 0.3", "not supported", "wasm32-wasip2"]);
    }
}
