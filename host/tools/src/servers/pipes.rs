//! A local server's input and output, as lines of JSON.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use creel_core::Mask;
use futures::{SinkExt, StreamExt};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, watch};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};
use tokio_util::task::AbortOnDropHandle;

use super::conduct::{Conduct, MAX_MESSAGE_BYTES};
use super::error::{ServerError, failed, quoted};

/// How much of the end of stderr is kept. It is much more than is shown, so that a cut leaves no half of a secret.
const KEPT_BYTES: usize = 16 << 10;
const SHOWN_BYTES: usize = 480;
const WAIT_FOR_LAST_WORDS: Duration = Duration::from_millis(500);

/// Unlike `rmcp`'s own transport, it does not skip a line that is no message: a server that prints a prompt to log in
/// would be waited for in vain.
pub(super) struct Pipes {
    stdin: Arc<Mutex<FramedWrite<pipe::Sender, LinesCodec>>>,
    stdout: FramedRead<pipe::Receiver, LinesCodec>,
    conduct: Arc<Conduct>,
    mask: Arc<Mask>,
}

impl Pipes {
    pub fn new(stdin: OwnedFd, stdout: OwnedFd, conduct: Arc<Conduct>, mask: Arc<Mask>) -> io::Result<Self> {
        let stdin = FramedWrite::new(pipe::Sender::from_owned_fd(stdin)?, LinesCodec::new());
        let lines = LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES);
        let stdout = FramedRead::new(pipe::Receiver::from_owned_fd(stdout)?, lines);
        Ok(Self { stdin: Arc::new(Mutex::new(stdin)), stdout, conduct, mask })
    }

    /// `None` for a blank line.
    fn message(&self, line: Result<String, LinesCodecError>) -> Result<Option<ServerJsonRpcMessage>, ServerError> {
        let line = line.map_err(|error| match error {
            LinesCodecError::MaxLineLengthExceeded => self.conduct.message_too_large(),
            LinesCodecError::Io(error) => failed(format_args!("its output cannot be read: {error}")),
        })?;
        self.conduct.count_message()?;
        self.conduct.count_bytes(line.len())?;
        let json = line.trim_start_matches('\u{feff}').trim();
        if json.is_empty() {
            return Ok(None);
        }
        serde_json::from_str(json).map(Some).map_err(|_| {
            let words = quoted(&self.mask.masked(json));
            failed(format_args!("it printed {words} on stdout, where only MCP may go; a log belongs on stderr"))
        })
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let stdin = self.stdin.clone();
        async move {
            let line = serde_json::to_string(&message)?;
            stdin.lock().await.send(line).await.map_err(io::Error::other)
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let line = self.stdout.next().await?;
            if let Some(message) = self.message(line).map_err(|fault| self.conduct.fail(fault)).ok()? {
                self.conduct.note_news(&message);
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keeps the end of what a program prints on one stream.
pub(super) struct LastWords {
    /// Its sender is dropped when the stream is closed.
    kept: watch::Receiver<Vec<u8>>,
    _reader: AbortOnDropHandle<()>,
}

impl LastWords {
    pub fn of(stream: OwnedFd, conduct: Arc<Conduct>) -> io::Result<Self> {
        let mut stream = pipe::Receiver::from_owned_fd(stream)?;
        let (keeper, kept) = watch::channel(Vec::new());
        let read = async move {
            let mut buffer = vec![0; KEPT_BYTES];
            while let Ok(length @ 1..) = stream.read(&mut buffer).await
                && conduct.count_bytes(length).is_ok()
            {
                keeper.send_modify(|kept| {
                    kept.extend(&buffer[..length]);
                    kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
                });
            }
        };
        Ok(Self { kept, _reader: AbortOnDropHandle::new(tokio::spawn(read)) })
    }

    /// Waits a moment for the stream to be closed. The frames of a stack trace are left out, to make room for its cause.
    pub async fn read(&self, mask: &Mask) -> String {
        let mut kept = self.kept.clone();
        let _ = tokio::time::timeout(WAIT_FOR_LAST_WORDS, async { while kept.changed().await.is_ok() {} }).await;
        let all = mask.masked(String::from_utf8_lossy(&kept.borrow()));
        let lines = all.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("    at "));
        let words = lines.collect::<Vec<_>>().join("\n");
        words[words.ceil_char_boundary(words.len().saturating_sub(SHOWN_BYTES))..].into()
    }
}
