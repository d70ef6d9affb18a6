//! An outside agent that runs with the rights of creel's user, and the watchdog that ends all that it starts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use creel_core::config::AcpAgent;
use tokio::process::{Child, Command};

use super::pipes::Pipes;

const WATCHDOG_PATIENCE: Duration = Duration::from_secs(5);
/// All that it sees of creel's environment, which holds keys.
const INHERITED: [&str; 7] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TERM", "TMPDIR"];
/// Every process of a run inherits this variable, by which one that has left the group is found.
const MARK: &str = "CREEL_ACP_RUN";
/// Reads the agent's process group, waits for its input to close, as it does when the run is dropped and when creel
/// dies, and then ends the run's processes. `$0` is the mark with its value.
const WATCHDOG: &str = r#"trap '' HUP INT TERM; read -r group; read -r _
kill -s TERM -- "-${group:-none}" && sleep 0.2 && kill -s KILL -- "-$group"
for file in $(grep -lsxzF "$0" /proc/[0-9]*/environ); do pid=${file#/proc/}; kill -s KILL "${pid%/*}"; done"#;

pub(super) struct Unconfined {
    agent: Child,
    watchdog: Child,
    to_watchdog: io::PipeWriter,
}

impl Unconfined {
    pub fn start(agent: &AcpAgent, cwd: &Path, env: BTreeMap<String, String>) -> io::Result<(Self, Pipes)> {
        let (input, mut to_watchdog) = io::pipe()?;
        let run = uuid::Uuid::new_v4().to_string();
        // It has a group of its own, so that neither the agent's signals nor the terminal's reach it.
        let mut watchdog = Command::new("/bin/sh");
        watchdog
            .args(["-c", WATCHDOG, &format!("{MARK}={run}")])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .process_group(0);
        let watchdog = watchdog.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;

        let mut command = Command::new(&agent.command);
        command.args(&agent.args).current_dir(cwd).env_clear();
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("PATH", search_path()).envs(env).env(MARK, run).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        if let Some(group) = child.id() {
            writeln!(to_watchdog, "{group}")?;
        }
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        Ok((Self { agent: child, watchdog, to_watchdog }, Pipes { stdin, stdout, stderr }))
    }

    pub async fn exited(&mut self) {
        let _ = self.agent.wait().await;
    }

    /// Ends the whole group.
    pub async fn end(mut self) {
        drop(self.to_watchdog);
        let _ = tokio::time::timeout(WATCHDOG_PATIENCE, self.watchdog.wait()).await;
    }
}

/// creel's `PATH` without its relative entries, which would find programs in `cwd`, where a model can write.
fn search_path() -> OsString {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    match std::env::join_paths(std::env::split_paths(&inherited).filter(|folder| folder.is_absolute())) {
        Ok(path) if !path.is_empty() => path,
        _ => "/usr/bin:/bin".into(),
    }
}
