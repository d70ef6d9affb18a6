//! Whole pieces of work with real programs. Each takes its config and its calls from `docs/examples.md`.

mod git_server;
mod package_index;

use std::path::Path;

use super::{processes_with, unique_word};
use crate::examples::Example;
use crate::support::server::tls;
use crate::support::*;

/// The examples name no workspace, so they get the default one.
const WORKSPACE: &str = "home/workspaces/main";

const TOKEN: &str = "tok-marker-7f3a9c51e2d8";

fn world_that_trusts_test_servers() -> World {
    let mut world = World::new();
    world.write("authority.pem", tls::authority_pem());
    world.env.push(("SSL_CERT_FILE", world.host("authority.pem")));
    world
}

/// The tool results in the last request of the session whose first message holds `task`.
fn results_of(model: &Model, task: &str) -> Vec<String> {
    let last = model.all().into_iter().rfind(|seen| seen.task().contains(task) && seen.after_tool()).unwrap();
    last.texts("tool").into_iter().map(String::from).collect()
}

#[test]
fn a_subagent_pushes_with_a_token_that_it_never_sees_and_a_reader_cannot_commit() {
    let mut world = world_that_trusts_test_servers();
    world.env.push(("BLOG_TOKEN", TOKEN.into()));
    let server = git_server::start("git.test", &world.path("server"), TOKEN);
    let example = Example::titled("A post", &[("https://git.example.org", &server.url())]);
    let [spawns, mut writing, reviewing] = example.orders.clone().try_into().unwrap();
    // The writer also shows all that its programs can know: their variables, and both sides of a request.
    let show_variables = r#"git -c 'alias.variables=!cat /proc/[0-9]*/environ | tr "\0" "\n"' variables"#;
    for command in [show_variables, "GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git -C blog ls-remote"] {
        writing.push(("exec".into(), json!({ "command": command })));
    }
    let model = Model::start(move |seen| match seen.step() {
        0 if seen.task() == "Publish" => Answer::Reply(String::new(), spawns.clone()),
        0 if seen.task().starts_with("Write") => Answer::Reply(String::new(), writing.clone()),
        0 => Answer::Reply(String::new(), reviewing.clone()),
        _ => say("Done"),
    });
    example.configure(&world, &model, &["git.test"]);

    let ran = world.creel(&["run", "--verbose", "Publish"]).ends(0, &["Done"]);

    let written = results_of(&model, "Write a post");
    holds(&written[3], &["main -> main"]);
    let published = world.path("server/blog.git");
    assert_eq!(git_server::git(&published, &["show", "main:creels.md"]), "A creel is a wicker trap.\n");

    let reviewed = results_of(&model, "Review the blog");
    holds(&reviewed[0], &["Add a post on creels"]);
    holds(&reviewed[1], &["index.lock", "spawn"]);
    for repository in [published, world.path(&format!("{WORKSPACE}/blog"))] {
        assert_eq!(git_server::git(&repository, &["log", "--format=%s"]), "Add a post on creels\nBegin\n");
    }

    holds(&written[4], &["HTTPS_PROXY="]);
    holds(&written[5], &["x-authorized-as: Bearer [secret]"]);
    let files = world.snapshot("");
    assert!(files.values().any(|content| content.contains("x-authorized-as")), "the store was not searched");
    for (path, content) in files {
        assert!(!content.contains(TOKEN), "the token is in {}", path.display());
    }
    assert!(model.all().iter().all(|seen| !seen.body.to_string().contains(TOKEN)));
    assert!(!ran.out.contains(TOKEN) && !ran.err.contains(TOKEN));
}

const CRAWLER: &str = r#"
import sys, urllib.error, urllib.request
from linkfinder import links

pending = [sys.argv[1]]
while pending:
    url = pending.pop()
    try:
        page = urllib.request.urlopen(url).read().decode()
    except urllib.error.HTTPError as error:
        print("status", error.code, "from", url)
    else:
        print("read", url)
        pending += links(page)
"#;

#[test]
fn a_crawler_in_a_venv_reaches_its_site_and_another_only_after_the_command_that_its_refusal_gives() {
    let world = world_that_trusts_test_servers();
    let index = package_index::start("packages.test", &world);
    let ads = Server::start_tls("ads.test", |_| Response::new(200, "text/html", "Buy a creel"));
    let page = format!(r#"<a href="{}/">More</a>"#, ads.url());
    let docs = Server::start_tls("docs.test", move |_| Response::new(200, "text/html", page.clone()));
    let (index_url, docs_url, ads_url) = (index.url(), docs.url(), ads.url());
    let swaps = [("https://packages.example.org", &*index_url), ("https://docs.example.org", &docs_url)];
    let (example, model) = (Example::titled("A crawler", &swaps), Model::start(obedient));
    example.configure(&world, &model, &["packages.test", "docs.test", "ads.test"]);
    world.write(&format!("{WORKSPACE}/requirements.txt"), "linkfinder==1.0\n");
    world.write(&format!("{WORKSPACE}/crawl.py"), CRAWLER);

    holds(&world.order(json!(example.orders[0])), &["Successfully installed linkfinder-1.0"]);

    let advice = format!("creel grant --agent main net {ads_url}");
    let heard = world.order(json!(example.orders[1]));
    holds(&heard, &[&format!("read {docs_url}/"), &format!("status 403 from {ads_url}/"), &advice]);
    assert_eq!(ads.connections(), 0);

    world.creel(&advice.split(' ').skip(1).collect::<Vec<_>>()).ok();
    holds(&world.order(json!(example.orders[1])), &[&format!("read {ads_url}/")]);
}

/// Three projects, whose tests use files and start programs.
const PROJECTS: [(&str, &str); 8] = [
    ("api/.env", "KEY=1"),
    ("api/shout.py", "import sys\nprint(open(sys.argv[1]).read().upper())\n"),
    (
        "api/test_shout.py",
        r#"
import subprocess, sys, pytest

def test_a_file_is_shouted(tmp_path):
    (tmp_path / "word").write_text("creel")
    assert subprocess.check_output([sys.executable, "shout.py", tmp_path / "word"]) == b"CREEL\n"

def test_a_hidden_file_stays_hidden():
    with pytest.raises(PermissionError):
        open(".env")
"#,
    ),
    ("engine/Cargo.toml", "[package]\nname = \"engine\"\nedition = \"2024\"\n"),
    (
        "engine/src/main.rs",
        r#"
fn main() {
    println!("running");
}
"#,
    ),
    (
        "engine/tests/run.rs",
        r#"
#[test]
fn the_engine_runs() {
    assert_eq!(std::process::Command::new(env!("CARGO_BIN_EXE_engine")).output().unwrap().stdout, b"running\n");
}
"#,
    ),
    ("web/package.json", r#"{ "name": "web", "scripts": { "test": "node --test" } }"#),
    (
        "web/page.test.js",
        r#"
const fs = require("node:fs");
require("node:test")("a page is saved", () => {
  fs.writeFileSync("page.html", "creel");
  require("node:assert").equal(fs.readFileSync("page.html", "utf8"), "creel");
});
"#,
    ),
];

/// The folder that `variable` names, or else `default` in the real home.
fn rust_folder(variable: &str, default: &str) -> String {
    let default = Path::new(&std::env::var("HOME").unwrap()).join(default);
    std::env::var(variable).unwrap_or(default.to_str().unwrap().into())
}

#[test]
fn pytest_cargo_test_and_npm_test_pass() {
    let (rustup, cargo) = (rust_folder("RUSTUP_HOME", ".rustup"), rust_folder("CARGO_HOME", ".cargo"));
    let example = Example::titled("A project's tests", &[("~/.rustup", &rustup), ("~/.cargo", &cargo)]);
    let (world, model) = (World::new(), Model::start(obedient));
    example.configure(&world, &model, &[]);
    for (path, content) in PROJECTS {
        world.write(&format!("{WORKSPACE}/{path}"), content);
    }

    world.order(json!(example.orders[0]));

    let results = results_of(&model, "pytest");
    holds(&results[0], &[" 2 passed in "]);
    holds(&results[1], &["the_engine_runs ... ok"]);
    holds(&results[2], &["pass 1", "fail 0"]);
    assert_eq!(world.read(&format!("{WORKSPACE}/web/page.html")).unwrap(), "creel");
}

#[test]
fn a_background_server_answers_the_next_call_and_is_gone_after_a_stop() {
    // This one holds the same port on the machine, which the session's `localhost` has nothing to do with.
    let machine = Server::start(|_| Response::new(200, "text/html", "The machine's page"));
    let (folder, port) = (unique_word(), machine.port.to_string());
    let example = Example::titled("A development server", &[("8000", &port), ("public", &folder)]);
    let (world, model) = (World::new(), Model::start(obedient));
    example.configure(&world, &model, &[]);
    world.write(&format!("{WORKSPACE}/{folder}/index.html"), "The session's page");
    let start = json!(example.orders[0]).to_string();

    let mut chat = world.start(&["chat"]);
    let said = gateway::collect(chat.child().stdout.take().unwrap());
    chat.send(&start);
    said.wait(|said| said.matches("(end)").count() == 1);
    chat.send(&json!(example.orders[1]).to_string());
    said.wait(|said| said.matches("(end)").count() == 2);
    let results = results_of(&model, &start);
    holds(&results[1], &["The session's page"]);
    holds(&results[2], &["http.server", "running"]);
    assert!(!processes_with(&folder).is_empty());

    chat.send("/stop");
    eventually(|| processes_with(&folder).is_empty());
    assert!(chat.child().try_wait().unwrap().is_none(), "creel's exit ended the server, and not the stop");
    chat.finish().ok();
    assert_eq!(machine.connections(), 0);
}
