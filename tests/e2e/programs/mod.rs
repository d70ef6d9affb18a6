//! Native programs under grants, run by the real binary with the machine's bubblewrap and FUSE.

mod clients;
mod edits;
mod exec;
mod files;
mod fillers;
mod git;
mod granting;
mod hostile;
mod killed;
mod life;
mod limits;
mod links;
mod memory;
mod outside;
mod sdk;
mod signalled;
mod sqlite;
mod system_folders;
mod trial;
mod verdicts;
mod watchers;
mod work;

use std::io::{BufRead, BufReader};
use std::sync::mpsc::{Receiver, channel};

use crate::support::server::PATIENCE;
use crate::support::*;

/// What a call of `exec`, or of another tool, gave.
#[derive(Debug)]
pub struct Outcome {
    /// All that a model would read: the output, notes and refusals.
    pub text: String,
    pub is_error: bool,
    /// These three come from the result's data. A call that was refused has none, nor has a failed one in a [`Session`].
    pub stdout: String,
    pub stderr: String,
    pub code: Option<i64>,
}

impl Outcome {
    fn of(result: &Value) -> Self {
        let blocks = result["content"].as_array().unwrap_or_else(|| panic!("not a tool's result: {result}"));
        let texts: Vec<&str> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        let data = &result["structuredContent"];
        Self {
            text: texts.join("\n"),
            is_error: result["isError"] == true,
            stdout: data["stdout"].as_str().unwrap_or_default().into(),
            stderr: data["stderr"].as_str().unwrap_or_default().into(),
            code: data["exitCode"].as_i64(),
        }
    }

    /// Asserts that the call succeeded, and returns its stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(!self.is_error && self.code.unwrap_or(0) == 0, "{self:#?}");
        self.stdout
    }

    /// Asserts that the call failed, and that its text holds each of `words`.
    #[track_caller]
    pub fn fails(self, words: &[&str]) -> Self {
        assert!(self.is_error, "{self:#?}");
        holds(&self.text, words);
        self
    }
}

impl World {
    /// Lets every agent start these programs. With `*` or `bash`, `exec` hands its command to the machine's bash.
    pub fn programs(self, programs: &[&str]) -> Self {
        self.defaults(json!({ "grants": { "programs": programs } }))
    }

    /// Runs a script through `creel call exec`, in a process and a session of its own.
    pub fn exec(&self, script: &str) -> Outcome {
        self.exec_as(&[], json!({ "command": script }))
    }

    /// As [`Self::exec`], with flags for `creel call` and all of the tool's arguments.
    pub fn exec_as(&self, flags: &[&str], arguments: Value) -> Outcome {
        Outcome::of(&self.call_as(&[&["--json"], flags].concat(), "exec", arguments).json())
    }

    /// Starts `creel mcp` with these flags.
    pub fn session(&self, flags: &[&str]) -> Session {
        Session::over(self.start(&[&["mcp"], flags].concat()))
    }

    /// Starts a creel that alone sees an empty tmpfs at `folder`. It needs root.
    pub fn start_with_tmpfs_at(&self, folder: &str, command: &str) -> Running {
        self.start_after_mounting(&format!("mount -t tmpfs -o ro test {folder}"), command)
    }

    fn start_after_mounting(&self, mounts: &str, command: &str) -> Running {
        let script = format!(r#"PATH=/bin:$PATH; {mounts} && exec "$0" "$1""#);
        let arguments = ["--mount", "/bin/sh", "-c", &script, env!("CARGO_BIN_EXE_creel"), command];
        Running::of(self.command("/usr/bin/unshare").args(arguments))
    }

    pub fn session_with_tmpfs_at(&self, folder: &str) -> Session {
        Session::over(self.start_with_tmpfs_at(folder, "mcp"))
    }
}

/// One `creel mcp` process, whose calls all belong to one session. Dropping it is `kill -9`.
pub struct Session {
    pub creel: Running,
    answers: Receiver<String>,
    last_id: u32,
}

impl Session {
    fn over(mut creel: Running) -> Self {
        let (sender, answers) = channel();
        let lines = BufReader::new(creel.child().stdout.take().unwrap()).lines();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut session = Self { creel, answers, last_id: 0 };
        let client = json!({ "name": "test", "version": "1" });
        session.ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }));
        session.answer();
        session.creel.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }).to_string());
        session
    }

    #[track_caller]
    pub fn exec(&mut self, script: &str) -> Outcome {
        self.call("exec", json!({ "command": script }))
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Outcome {
        self.begin(tool, arguments);
        self.outcome()
    }

    /// Starts a call, so that the test can act while it runs. [`Self::outcome`] waits for it.
    pub fn begin(&mut self, tool: &str, arguments: Value) {
        self.ask("tools/call", json!({ "name": tool, "arguments": arguments }));
    }

    #[track_caller]
    pub fn outcome(&mut self) -> Outcome {
        Outcome::of(&self.answer())
    }

    /// Closes creel's input, and waits for it to leave in good order.
    #[track_caller]
    pub fn end(self) {
        self.creel.finish().ok();
    }

    fn ask(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        let request = json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        self.creel.send(&request.to_string());
    }

    #[track_caller]
    fn answer(&mut self) -> Value {
        loop {
            let line = self.answers.recv_timeout(PATIENCE).expect("creel gave no answer");
            let mut message: Value = line.parse().unwrap();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{message}");
                return message["result"].take();
            }
        }
    }
}

/// A word for a command line, which no other test's processes hold.
pub fn unique_word() -> String {
    format!("word{:016x}", fastrand::u64(..))
}

/// The id and command line of each process on the machine whose command line holds `word`.
pub fn processes_with(word: &str) -> Vec<(u32, String)> {
    let describe = |entry: std::fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let line = std::fs::read(entry.path().join("cmdline")).ok()?;
        Some((id, String::from_utf8_lossy(&line).replace('\0', " ")))
    };
    let all = std::fs::read_dir("/proc").unwrap().flatten().filter_map(describe);
    all.filter(|(_, line)| line.contains(word)).collect()
}
