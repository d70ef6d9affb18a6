//! MCP servers as plugins, through the real binary.

mod bad_input;
mod grants;
mod installing;
mod life;
mod login;
mod official;
mod remote;

use std::io::{BufRead, BufReader};
use std::path::Path;

use crate::support::*;

const KEY: &str = "key-marker-0123456789";

impl World {
    /// Installs a server for the agent `main`. `words` are flags, and then an address, a file, or `--` and a command.
    fn install_server(&self, name: &str, words: &[&str]) -> Ran {
        self.creel(&[&["plugin", "install", "--mcp", "--yes", "--name", name], words].concat())
    }

    /// Puts the server of `mcp_plain_server.py` in the folder `code`, and returns the path of its script.
    fn plain_script(&self) -> String {
        self.write("code/server.py", include_str!("../../clients/mcp_plain_server.py"));
        self.host("code/server.py")
    }

    /// Installs that server as `plain`, and lets every agent use it.
    #[track_caller]
    fn plain_server(self, flags: &[&str]) -> Self {
        self.install_server("plain", &[flags, &["--", "python3", &self.plain_script()]].concat()).ok();
        self.allowing("plain")
    }

    fn allowing(self, plugin: &str) -> Self {
        self.config(json!({ "tools": { "alsoAllow": [plugin] } }))
    }

    /// Defines the secret `api`, a bearer token for `site`.
    fn secret_for(mut self, site: &str) -> Self {
        self.env.push(("API_KEY", KEY.into()));
        let secret = json!({ "value": "${API_KEY}", "sendTo": site, "header": "Authorization", "prefix": "Bearer " });
        self.config(json!({ "secrets": { "api": secret } }))
    }

    /// The finished records of this tool in the audit log, oldest first.
    fn records_of(&self, tool: &str) -> Vec<Value> {
        let files = self.path("home/audit").read_dir().unwrap().map(|file| file.unwrap().path());
        let logs = files.filter(|file| file.extension().is_some_and(|end| end == "jsonl"));
        let all: String = logs.map(|file| std::fs::read_to_string(file).unwrap()).collect();
        let records = all.lines().map(|line| line.parse::<Value>().unwrap());
        records.filter(|record| record["tool"] == tool && record["outcome"] != "started").collect()
    }

    /// How often a local server has been started, apart from once at install.
    fn starts(&self) -> usize {
        self.records_of("server start").len() - 1
    }

    fn pinned(&self, plugin: &str) -> Value {
        self.creel(&["plugin", "inspect", plugin, "--json"]).json()
    }

    /// Starts `mcp_sdk_server.py` over HTTP, and returns it with its origin.
    fn sdk_server(&self, arguments: [&str; 2]) -> (Running, String) {
        let [python, script] = python("mcp_sdk_server.py");
        let mut server = Running::of(self.command(&python).arg(script).args(arguments));
        let port = BufReader::new(server.child().stdout.as_mut().unwrap()).lines().next();
        let Some(Ok(port)) = port else { panic!("{:#?}", server.finish()) };
        (server, format!("http://127.0.0.1:{port}"))
    }
}

/// The path of a program that `scripts/test` installs.
fn installed(path: &str) -> String {
    let path = format!("{}/../../target/{path}", env!("CARGO_MANIFEST_DIR"));
    assert!(Path::new(&path).exists(), "run scripts/test once: it installs the official MCP servers");
    path
}
