//! A guest's stdout and stderr: kept in memory, within the output limit.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::Failure;

#[derive(Clone)]
pub struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    limit: usize,
    if_over: Failure,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self::failing_with(limit, Failure::Output(limit >> 10))
    }

    pub fn failing_with(limit: usize, if_over: Failure) -> Self {
        Self { bytes: Arc::default(), limit, if_over }
    }

    pub fn take(&self) -> Bytes {
        std::mem::take(&mut *self.bytes.lock()).into()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }
}

/// What Rust printed of a panic at the end of `stderr`, or nothing.
pub fn panic_report(stderr: &str) -> &str {
    let report = stderr.rfind("thread '").map_or("", |start| &stderr[start..]);
    if report.lines().next().is_some_and(|line| line.contains(" panicked at ")) { report } else { "" }
}

impl IsTerminal for Capture {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Capture {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

#[async_trait::async_trait]
impl Pollable for Capture {
    async fn ready(&mut self) {}
}

impl OutputStream for Capture {
    fn write(&mut self, more: Bytes) -> StreamResult<()> {
        let mut bytes = self.bytes.lock();
        if bytes.len() + more.len() > self.limit {
            return Err(StreamError::Trap(self.if_over.clone().into()));
        }
        bytes.extend_from_slice(&more);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}
