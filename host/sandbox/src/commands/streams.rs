//! What a command shares with the guest that started it, and the command's own view of that: its standard streams.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use tokio::sync::watch;
use wasmtime_wasi::cli::{IsTerminal, StdinStream, StdoutStream};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use crate::limits::MemoryShare;
use crate::programs::Stream;

/// The most that one write takes.
const CHUNK_BYTES: usize = 64 << 10;

/// Each side waits for the other's changes.
pub(super) type Shared = Arc<watch::Sender<Exchange>>;

pub(super) struct Exchange {
    /// What has been written to the command, and not read yet.
    pub input: BytesMut,
    pub is_input_closed: bool,
    pub stdout: Printed,
    pub stderr: Printed,
    /// Pays for both outputs.
    pub memory: MemoryShare,
    pub is_killed: bool,
    /// The exit code, or why it was stopped.
    pub ending: Option<Result<i32, String>>,
}

#[derive(Default)]
pub(super) struct Printed {
    /// Empty once it has been forgotten.
    pub kept: Vec<u8>,
    pub length: u64,
    /// How far it has been read.
    pub read: u64,
}

impl Exchange {
    pub fn new(has_input: bool, memory: MemoryShare) -> Self {
        Self {
            input: BytesMut::new(),
            is_input_closed: !has_input,
            stdout: Printed::default(),
            stderr: Printed::default(),
            memory,
            is_killed: false,
            ending: None,
        }
    }

    pub fn printed(&mut self, stream: Stream) -> &mut Printed {
        match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        }
    }

    /// Frees the output of a command that has ended, if all of it has been read.
    pub fn forget_if_done(&mut self) {
        if self.ending.is_some() && [&self.stdout, &self.stderr].iter().all(|printed| printed.read == printed.length) {
            self.input = BytesMut::new();
            self.stdout.kept = Vec::new();
            self.stderr.kept = Vec::new();
            self.memory.give_back();
        }
    }
}

/// Changes the exchange, and wakes whoever waits for it.
pub(super) fn change<T>(shared: &Shared, edit: impl FnOnce(&mut Exchange) -> T) -> T {
    let mut result = None;
    shared.send_modify(|exchange| result = Some(edit(exchange)));
    result.unwrap_or_else(|| unreachable!("send_modify calls its closure"))
}

pub(super) async fn until(shared: &Shared, holds: impl FnMut(&Exchange) -> bool) {
    // It fails only once the sender is gone, and `shared` is the sender.
    let _ = shared.subscribe().wait_for(holds).await;
}

#[derive(Clone)]
pub(super) struct Input(pub Shared);

impl IsTerminal for Input {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdinStream for Input {
    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncRead + Send + Sync> {
        Box::new(tokio::io::empty())
    }
}

#[async_trait::async_trait]
impl Pollable for Input {
    async fn ready(&mut self) {
        until(&self.0, |exchange| !exchange.input.is_empty() || exchange.is_input_closed).await;
    }
}

impl InputStream for Input {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        change(&self.0, |Exchange { input, is_input_closed, .. }| {
            if input.is_empty() && *is_input_closed {
                return Err(StreamError::Closed);
            }
            Ok(input.split_to(size.min(input.len())).freeze())
        })
    }
}

#[derive(Clone)]
pub(super) struct Output(pub Shared, pub Stream);

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        change(&self.0, |exchange| {
            exchange.memory.grow(bytes.len()).map_err(|failure| StreamError::Trap(failure.into()))?;
            let printed = exchange.printed(self.1);
            printed.kept.extend_from_slice(&bytes);
            printed.length += bytes.len() as u64;
            Ok(())
        })
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(CHUNK_BYTES)
    }
}
