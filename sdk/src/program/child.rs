//! A program that has been started.

use std::time::Duration;

use serde::Deserialize;

use crate::Result;
use crate::export::tool_world::creel::plugin::programs as host;

/// The most that one request to the host carries.
const CHUNK_BYTES: usize = 4 << 20;

/// A program that was started. Dropping this does not end it.
///
/// The host keeps what the program prints, so it never waits for a reader, and any part can be read again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Child {
    id: u32,
}

/// One of a program's two outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// How a program is doing, or how it ended.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// What [`Child::with_id`] takes.
    pub id: u32,
    /// Its label, or its command line.
    pub command: String,
    /// Whether it has yet to end.
    pub running: bool,
    /// Set if it ended by itself. As in a shell, a signal gives 128 plus its number.
    pub exit_code: Option<i32>,
    /// Set if the host ended it, or it could not run: why.
    pub stopped: Option<String>,
    /// How much it has printed on stdout.
    pub stdout_bytes: u64,
    /// How much it has printed on stderr.
    pub stderr_bytes: u64,
    /// How far any call has read its stdout.
    pub stdout_read: u64,
    /// How far any call has read its stderr.
    pub stderr_read: u64,
    /// How long it has run.
    pub seconds: f64,
}

/// The background programs that this plugin has started in this session.
pub fn background() -> Result<Vec<Status>> {
    inside_creel()?;
    Ok(serde_json::from_str(&host::background())?)
}

impl Child {
    /// The program that has this id. If there is none, each method says so.
    pub fn with_id(id: u32) -> Self {
        Self { id }
    }

    /// Its id, which a later call of this plugin in this session can use, if it runs in the background.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Returns once its input has taken all of `bytes`. That needs [`keep_stdin_open`](super::Command::keep_stdin_open).
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        inside_creel()?;
        for chunk in bytes.chunks(CHUNK_BYTES) {
            host::write(self.id, chunk, false)?;
        }
        Ok(())
    }

    /// Ends its input.
    pub fn close_stdin(&self) -> Result<()> {
        inside_creel()?;
        Ok(host::write(self.id, &[], true)?)
    }

    /// What it has printed so far, from `offset` on, and at most `most` bytes. This does not wait for more.
    pub fn read(&self, stream: Stream, offset: u64, most: usize) -> Result<Vec<u8>> {
        inside_creel()?;
        let output = match stream {
            Stream::Stdout => host::Output::Stdout,
            Stream::Stderr => host::Output::Stderr,
        };
        let mut bytes = Vec::new();
        while bytes.len() < most {
            let wanted = CHUNK_BYTES.min(most - bytes.len());
            let chunk = host::read(self.id, output, offset.saturating_add(bytes.len() as u64), wanted as u32)?;
            if chunk.is_empty() {
                break;
            }
            bytes.extend(chunk);
        }
        Ok(bytes)
    }

    /// All that it has printed so far.
    pub fn read_all(&self, stream: Stream) -> Result<Vec<u8>> {
        self.read(stream, 0, usize::MAX)
    }

    /// Waits for its exit code. If the host stopped it, as at a limit, that is an error with the cause.
    pub fn wait(&self) -> Result<i32> {
        let status = self.wait_timeout(Duration::MAX)?;
        match (status.stopped, status.exit_code) {
            (None, Some(code)) => Ok(code),
            (cause, _) => Err(format!("the program was stopped: {}", cause.unwrap_or_default()).into()),
        }
    }

    /// Waits until it has ended, but no longer than `patience`.
    pub fn wait_timeout(&self, patience: Duration) -> Result<Status> {
        inside_creel()?;
        Ok(serde_json::from_str(&host::wait(self.id, patience.as_millis().try_into().ok())?)?)
    }

    /// How it is doing now.
    pub fn status(&self) -> Result<Status> {
        self.wait_timeout(Duration::ZERO)
    }

    /// Returns once it, and all that it started, has ended.
    pub fn kill(&self) -> Result<()> {
        inside_creel()?;
        Ok(host::kill(self.id)?)
    }
}

pub(super) fn inside_creel() -> Result<()> {
    if cfg!(target_family = "wasm") {
        return Ok(());
    }
    Err("programs start only inside creel; keep them out of the code that unit tests call".into())
}
