//! A scratch home and workspace, and the binary run in them.

pub mod browser;
pub mod gateway;
mod guests;
pub mod model;
mod picture;
#[path = "../../postgres.rs"]
pub mod postgres;
pub mod server;
pub mod stored;
pub mod terminal;
pub mod wire;

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub use gateway::Gateway;
pub use guests::guest;
pub use model::{Answer, Model, Seen, call, calls, obedient, say, spawn, stall};
pub use picture::png;
pub use serde_json::{Value, json};
pub use server::{Latch, Response, Server, Watched};
pub use terminal::Terminal;

pub const PROVIDER_KEY: &str = "sk-marker-0123456789";

pub struct World {
    root: tempfile::TempDir,
    config: Value,
    pub env: Vec<(&'static str, String)>,
}

/// What a command printed.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }

    /// Asserts the exit code, and that the output holds each of `words`.
    #[track_caller]
    pub fn ends(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        holds(&format!("{}{}", self.out, self.err), words);
        self
    }
}

/// `scripts/test` runs the tests of the tree a second time in this way.
pub fn is_on_postgres() -> bool {
    std::env::var("CREEL_TEST_STORE").is_ok_and(|store| store == "postgres")
}

#[track_caller]
pub fn holds(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

/// For state that only the store or the disk shows, and that no event announces.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < server::PATIENCE, "what the test waited for never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A running command, which is killed if the test ends first.
pub struct Running(Option<Child>);

impl Running {
    pub fn of(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"))))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.0.as_mut().unwrap().stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    pub fn finish(mut self) -> Ran {
        let child = self.0.take().unwrap();
        // A command that hangs fails its test instead of holding up the rest.
        let (pid, (done, watchdog)) = (rustix::process::Pid::from_child(&child), std::sync::mpsc::channel::<()>());
        std::thread::spawn(move || {
            if watchdog.recv_timeout(server::PATIENCE) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
            }
        });
        let output = child.wait_with_output().unwrap();
        drop(done);
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!err.contains("panicked at host/"), "the host panicked: {err}");
        Ran { code: output.status.code().unwrap_or(-1), out, err }
    }
}

/// Dropping it is `kill -9`.
impl Drop for Running {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
    }
}

impl World {
    /// Holds `home/` and the default workspace `ws/`. It is not under `/tmp`, which means something else to a guest.
    pub fn new() -> Self {
        let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).canonicalize().unwrap();
        let parent = if scratch.starts_with("/tmp") { Path::new("/var/tmp") } else { &scratch };
        let world = Self { root: tempfile::tempdir_in(parent).unwrap(), config: json!({}), env: Vec::new() };
        for folder in [world.path("home"), world.path("ws"), scratch.join("cache")] {
            std::fs::create_dir_all(folder).unwrap();
        }
        // One compile cache for all tests.
        symlink(scratch.join("cache"), world.path("home/cache")).unwrap();
        let world = world.config(json!({ "agents": { "defaults": { "workspace": "../ws" } } }));
        if is_on_postgres() { world.on(&postgres::Postgres::shared().new_store()) } else { world }
    }

    /// With its store at this URL.
    pub fn on(self, url: &str) -> Self {
        self.config(json!({ "store": { "url": url } }))
    }

    /// With the providers `mock` (chat completions), `gpt` (Responses) and `claude` (Anthropic's API), and the default model `mock/big`.
    pub fn with(model: &Model) -> Self {
        let cost = json!({ "input": 1000, "output": 2000, "cacheRead": 100 });
        let models =
            json!([{ "id": "big", "cost": cost }, { "id": "small" }, { "id": "tiny", "contextWindow": 16_000 }]);
        let provider = |api, path| json!({ "api": api, "baseUrl": model.server.url() + path, "apiKey": "${MOCK_KEY}", "models": models });
        let providers = json!({ "mock": provider("openai-completions", "/v1"), "gpt": provider("openai-responses", "/v1"), "claude": provider("anthropic-messages", "") });
        let mut world = Self::new()
            .config(json!({ "models": { "providers": providers } }))
            .defaults(json!({ "model": "mock/big" }));
        world.env.push(("MOCK_KEY", PROVIDER_KEY.into()));
        world
    }

    /// Merges `more` into the config.
    pub fn config(mut self, more: Value) -> Self {
        fn merge(into: &mut Value, more: Value) {
            match more {
                Value::Object(more) if into.is_object() => {
                    more.into_iter().for_each(|(key, value)| merge(&mut into[key], value))
                }
                other => *into = other,
            }
        }
        merge(&mut self.config, more);
        self.write("home/creel.json5", serde_json::to_string_pretty(&self.config).unwrap());
        self
    }

    pub fn defaults(self, defaults: Value) -> Self {
        self.config(json!({ "agents": { "defaults": defaults } }))
    }

    pub fn agents(self, list: Value) -> Self {
        self.config(json!({ "agents": { "list": list } }))
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub fn host(&self, path: &str) -> String {
        self.path(path).to_str().unwrap().into()
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.path(path)).ok()
    }

    pub fn link(&self, path: &str, target: &str) {
        symlink(target, self.path(path)).unwrap();
    }

    /// Each entry below `folder`: a file's content and time, a link's target, or the mere fact of anything else.
    pub fn snapshot(&self, folder: &str) -> BTreeMap<PathBuf, String> {
        let (mut pending, mut found) = (vec![self.path(folder)], BTreeMap::new());
        while let Some(path) = pending.pop() {
            let Ok(about) = path.symlink_metadata() else { continue };
            pending.extend(
                about
                    .is_dir()
                    .then(|| path.read_dir().unwrap().map(|entry| entry.unwrap().path()))
                    .into_iter()
                    .flatten(),
            );
            let content = about
                .is_file()
                .then(|| (about.mtime(), String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned()));
            let state = format!("{content:?} {:?}", path.read_link().ok());
            found.insert(path, state);
        }
        found
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.root.path())
            .env_clear()
            .envs(self.env.iter().cloned())
            .env("CREEL_HOME", self.path("home"));
        command.env("HOME", self.root.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::of(self.command(env!("CARGO_BIN_EXE_creel")).args(arguments))
    }

    pub fn creel(&self, arguments: &[&str]) -> Ran {
        self.start(arguments).finish()
    }

    pub fn run(&self, message: &str) -> Ran {
        self.creel(&["run", message])
    }

    /// Has an [`obedient`] model make these calls, and returns all that it heard.
    #[track_caller]
    pub fn order(&self, calls: Value) -> String {
        self.run(&calls.to_string()).ok()
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Ran {
        self.call_as(&[], tool, arguments)
    }

    pub fn call_as(&self, flags: &[&str], tool: &str, arguments: Value) -> Ran {
        let mut running = self.start(&[&["call"], flags, &[tool, "-"]].concat());
        let _ = writeln!(running.0.as_mut().unwrap().stdin.as_mut().unwrap(), "{arguments}");
        running.finish()
    }

    pub fn sessions(&self) -> Vec<Value> {
        self.creel(&["sessions", "list", "--archived", "--json"]).json().as_array().unwrap().clone()
    }

    pub fn status(&self, label: &str) -> String {
        let is_it = |session: &Value| session["label"] == label || session["sessionKey"] == label;
        self.sessions()
            .into_iter()
            .find(is_it)
            .map_or(String::new(), |session| session["status"].as_str().unwrap().into())
    }

    pub fn key(&self, label: &str) -> String {
        self.sessions().iter().find(|session| session["label"] == label).unwrap()["sessionKey"].as_str().unwrap().into()
    }

    /// The content of each message of a session.
    pub fn transcript(&self, key: &str) -> Vec<String> {
        let export = self.creel(&["sessions", "export", key]).json();
        export["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| message["content"].as_str().unwrap().into())
            .collect()
    }

    pub fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("home/creel.sqlite")).unwrap()
    }

    /// The first value that a statement gives in the store, on either database. It is empty if there is none.
    pub fn sql(&self, statement: &str) -> String {
        if let Some(url) = self.config["store"]["url"].as_str() {
            return postgres::psql(url, statement);
        }
        match self.store().query_row(statement, (), |row| row.get(0)) {
            Ok(rusqlite::types::Value::Integer(number)) => number.to_string(),
            Ok(rusqlite::types::Value::Text(text)) => text,
            Err(rusqlite::Error::QueryReturnedNoRows) => String::new(),
            other => panic!("{statement}: {other:?}"),
        }
    }

    pub fn install(&self, wasm: &[u8]) -> Ran {
        self.write("plugin.wasm", wasm);
        self.creel(&["plugin", "install", "plugin.wasm", "--yes"])
    }

    /// Installs the hostile guest as the plugin `raw` with these needs, and lets every agent call its tool `attempt`.
    pub fn hostile(self, needs: Value) -> Self {
        self.install(&raw_guest(json!({ "needs": needs }))).ok();
        self.config(json!({ "tools": { "alsoAllow": ["raw"] } }))
    }

    /// The hostile guest's answer to `ops`, which are split at `;` and at spaces.
    pub fn attempt(&self, flags: &[&str], ops: &str) -> String {
        let ran = self.call_as(flags, "attempt", self::ops(ops));
        ran.out + &ran.err
    }
}

/// The Python that `scripts/test` sets up, and a script in `tests/clients` for it.
pub fn python(script: &str) -> [String; 2] {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let python = format!("{root}/target/python/bin/python");
    assert!(Path::new(&python).exists(), "run scripts/test once: it installs the official Python clients");
    [python, format!("{root}/tests/clients/{script}")]
}

pub fn ops(ops: &str) -> Value {
    json!({ "ops": ops.split("; ").map(|op| op.split(' ').collect::<Vec<_>>()).collect::<Vec<_>>() })
}

/// The hostile guest, with these fields in its manifest.
pub fn raw_guest(fields: Value) -> Vec<u8> {
    let mut manifest =
        json!({ "name": "raw", "version": "1", "tools": [{ "name": "attempt", "inputSchema": { "type": "object" } }] });
    manifest.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let mut text = manifest.to_string().into_bytes();
    text.resize(2048, b' ');
    patched(guest("raw"), &[b'~'; 2048], &text)
}

pub fn patched(mut wasm: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = wasm.windows(old.len()).position(|window| window == old).unwrap();
    wasm[at..at + old.len()].copy_from_slice(new);
    wasm
}
