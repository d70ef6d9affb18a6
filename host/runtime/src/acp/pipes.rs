//! An outside agent's input and output, as lines of JSON.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::Lines;
use creel_core::text;
use futures::{Sink, SinkExt, Stream, TryStreamExt};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};
use tokio_util::task::AbortOnDropHandle;

const MAX_LINE_BYTES: usize = 32 << 20;
/// The protocol's library queues messages without limit, in both directions. These two bound what it can hold.
const MAX_CONFINED_OUTPUT_BYTES: usize = 128 << 20;
const MAX_UNREAD_BYTES: usize = 128 << 20;
const LAST_WORDS_BYTES: usize = 1000;

pub(super) struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// Counts the bytes of files that wait for the agent to read them.
#[derive(Clone, Default)]
pub(super) struct Backlog(Arc<Mutex<usize>>);

impl Backlog {
    pub fn add(&self, content: &str) -> Result<(), &'static str> {
        let mut bytes = self.0.lock();
        // It is taken off again as part of a line of JSON.
        *bytes += serde_json::to_string(content).map_or(content.len(), |escaped| escaped.len());
        if *bytes > MAX_UNREAD_BYTES {
            return Err("the outside agent left more than 128 MiB of answers unread");
        }
        Ok(())
    }

    fn take_off(&self, line: &str) {
        let mut bytes = self.0.lock();
        *bytes = bytes.saturating_sub(line.len());
    }
}

/// Keeps the end of stderr.
pub(super) struct LastWords {
    /// Its sender is dropped when stderr is closed.
    kept: watch::Receiver<Vec<u8>>,
    _reader: AbortOnDropHandle<()>,
}

impl LastWords {
    /// Waits for stderr to be closed, but no longer than `patience`.
    pub async fn read(&mut self, patience: Duration) -> String {
        let _ = tokio::time::timeout(patience, async { while self.kept.changed().await.is_ok() {} }).await;
        String::from_utf8_lossy(&self.kept.borrow()).trim().into()
    }
}

impl Pipes {
    pub fn of(stdin: OwnedFd, stdout: OwnedFd, stderr: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            stdin: ChildStdin::from_std(stdin.into())?,
            stdout: ChildStdout::from_std(stdout.into())?,
            stderr: ChildStderr::from_std(stderr.into())?,
        })
    }

    pub fn into_transport(
        self,
        backlog: Backlog,
        is_confined: bool,
    ) -> (Lines<impl Sink<String, Error = io::Error>, impl Stream<Item = io::Result<String>>>, LastWords) {
        let Self { stdin, stdout, stderr } = self;
        let outgoing = SinkExt::<String>::sink_map_err(FramedWrite::new(stdin, LinesCodec::new()), io::Error::other);
        let incoming =
            FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_LINE_BYTES)).map_err(io::Error::other);
        let outgoing = outgoing.with(move |line: String| {
            backlog.take_off(&line);
            std::future::ready(Ok::<_, io::Error>(line))
        });
        let mut printed = 0_usize;
        let incoming = incoming.try_filter_map(move |line| {
            printed = printed.saturating_add(line.len() + 1);
            let is_too_much = is_confined && printed > MAX_CONFINED_OUTPUT_BYTES;
            Box::pin(async move {
                if is_too_much {
                    return Err(io::Error::other("its messages passed the limit of 128 MiB in a turn"));
                }
                // Lets each line be dealt with before the next is read.
                tokio::task::yield_now().await;
                message(line)
            })
        });
        let (keeper, kept) = watch::channel(Vec::new());
        let reader = AbortOnDropHandle::new(tokio::spawn(keep_tail(stderr, keeper)));
        (Lines::new(outgoing, incoming), LastWords { kept, _reader: reader })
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

async fn keep_tail(mut stderr: ChildStderr, keeper: watch::Sender<Vec<u8>>) {
    let mut buffer = vec![0; 4096];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        keeper.send_modify(|kept| {
            kept.extend(&buffer[..length]);
            kept.drain(..kept.len().saturating_sub(LAST_WORDS_BYTES));
        });
    }
}
