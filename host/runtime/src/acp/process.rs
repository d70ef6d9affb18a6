//! An outside agent's process, and all that it starts.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::Stdio;
use std::time::Duration;

use agent_client_protocol::Lines;
use creel_core::config::AcpAgent;
use creel_core::text;
use creel_store::AcpSpec;
use futures::{Sink, SinkExt, Stream, TryStreamExt};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, Command};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};
use tokio_util::task::AbortOnDropHandle;

const MAX_LINE_BYTES: usize = 32 << 20;
const LAST_WORDS_BYTES: usize = 1000;
/// How long an agent has to save its state once its input is closed.
const GRACE: Duration = Duration::from_secs(1);
/// All that it sees of creel's environment, which holds keys.
const INHERITED: [&str; 7] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TERM", "TMPDIR"];
/// Every process of a run inherits this variable, by which one that has left the group is found.
const MARK: &str = "CREEL_ACP_RUN";
/// Reads the agent's process group, waits for its input to close, as it does when the run is dropped and when creel
/// dies, and then ends the run's processes. `$0` is the mark with its value.
const WATCHDOG: &str = r#"trap '' HUP INT TERM; read -r group; read -r _
kill -s TERM -- "-${group:-none}" && sleep 0.2 && kill -s KILL -- "-$group"
for file in $(grep -lsxzF "$0" /proc/[0-9]*/environ); do pid=${file#/proc/}; kill -s KILL "${pid%/*}"; done"#;

pub(super) struct Process {
    agent: Child,
    stderr: AbortOnDropHandle<Vec<u8>>,
    watchdog: Child,
    to_watchdog: io::PipeWriter,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start {command:?}: {cause}; check acp.agents.{agent} in the config")]
pub(super) struct StartError {
    command: String,
    agent: String,
    cause: String,
}

type Transport<O, I> = (Process, Lines<O, I>);

pub(super) fn start(
    agent: &AcpAgent,
    spec: &AcpSpec,
) -> Result<
    Transport<impl Sink<String, Error = io::Error> + use<>, impl Stream<Item = io::Result<String>> + use<>>,
    StartError,
> {
    let failed = |cause: &dyn std::fmt::Display| StartError {
        command: agent.command.clone(),
        agent: spec.agent.clone(),
        cause: cause.to_string(),
    };
    let (input, mut to_watchdog) = io::pipe().map_err(|error| failed(&error))?;
    let run = uuid::Uuid::new_v4().to_string();
    // It has a group of its own, so that neither the agent's signals nor the terminal's reach it.
    let mut watchdog = Command::new("/bin/sh");
    watchdog.args(["-c", WATCHDOG, &format!("{MARK}={run}")]).env_clear().env("PATH", "/usr/bin:/bin").process_group(0);
    let watchdog =
        watchdog.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map_err(|error| failed(&error))?;

    let mut command = Command::new(&agent.command);
    command.args(&agent.args).current_dir(&spec.cwd).env_clear();
    command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.env("PATH", search_path());
    for (name, value) in &agent.env {
        command.env(name, value.reveal().map_err(|why| failed(&why))?);
    }
    command.envs(&spec.env).env(MARK, run).process_group(0);
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| failed(&error))?;
    if let Some(group) = child.id() {
        writeln!(to_watchdog, "{group}").map_err(|error| failed(&error))?;
    }
    let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(failed(&"it has no pipes"));
    };
    let outgoing = SinkExt::<String>::sink_map_err(FramedWrite::new(stdin, LinesCodec::new()), io::Error::other);
    let incoming = FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_LINE_BYTES)).map_err(io::Error::other);
    let incoming = incoming.try_filter_map(|line| std::future::ready(message(line)));
    let stderr = AbortOnDropHandle::new(tokio::spawn(tail(stderr)));
    Ok((Process { agent: child, stderr, watchdog, to_watchdog }, Lines::new(outgoing, incoming)))
}

/// creel's `PATH` without its relative entries, which would find programs in `cwd`, where a model can write.
fn search_path() -> OsString {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    match std::env::join_paths(std::env::split_paths(&inherited).filter(|folder| folder.is_absolute())) {
        Ok(path) if !path.is_empty() => path,
        _ => "/usr/bin:/bin".into(),
    }
}

/// A line of JSON. A program that prints anything else, such as a prompt to log in, would be waited for in vain.
fn message(line: String) -> io::Result<Option<String>> {
    match line.trim_start().chars().next() {
        None => Ok(None),
        Some(_) if serde_json::from_str::<serde::de::IgnoredAny>(&line).is_ok() => Ok(Some(line)),
        Some(_) => Err(io::Error::other(format!("it does not speak ACP, but printed: {}", text::head(&line, 200)))),
    }
}

async fn tail(mut stderr: ChildStderr) -> Vec<u8> {
    let (mut kept, mut buffer) = (Vec::new(), vec![0; 4096]);
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        kept.extend(&buffer[..length]);
        kept.drain(..kept.len().saturating_sub(LAST_WORDS_BYTES));
    }
    kept
}

impl Process {
    /// Some time after the agent has exited. A process that it started may keep its output open for ever.
    pub async fn gone(&mut self) {
        let _ = self.agent.wait().await;
        tokio::time::sleep(GRACE).await;
    }

    /// Ends the whole group, and returns the last of its stderr as the end of a sentence.
    pub async fn end(mut self) -> String {
        let _ = tokio::time::timeout(GRACE, self.agent.wait()).await;
        drop(self.to_watchdog);
        let _ = tokio::time::timeout(GRACE * 5, self.watchdog.wait()).await;
        let tail = tokio::time::timeout(GRACE, self.stderr).await.ok().and_then(Result::ok).unwrap_or_default();
        let tail = String::from_utf8_lossy(&tail);
        if tail.trim().is_empty() {
            String::new()
        } else {
            format!("; its stderr ends: {}", text::one_line(tail.trim()))
        }
    }
}
