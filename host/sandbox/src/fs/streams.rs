//! Files as `wasi:io` streams. They work on the guest's own thread: a regular file is always ready.

use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::error::Error;
use super::file::{Counted, File};
use super::files::Files;

/// The most that one host call moves, so that the guest meets its timeout between calls.
const CHUNK: usize = 256 << 10;

/// Up to `length` bytes; none at the end of the file.
pub fn read_at(file: &std::fs::File, length: usize, offset: u64) -> std::io::Result<Vec<u8>> {
    // Most files are far smaller than what is asked for, so the buffer is not zeroed first.
    let mut bytes = Vec::with_capacity(length.min(CHUNK));
    if length > 0 {
        rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), offset)?;
    }
    bytes.truncate(length);
    Ok(bytes)
}

pub(super) struct Reader {
    pub file: Arc<Counted<Arc<File>>>,
    pub offset: u64,
}

#[async_trait::async_trait]
impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let bytes = read_at(self.file.inner.handle(), size, self.offset).map_err(|error| failed(error.into()))?;
        self.offset += bytes.len() as u64;
        if bytes.is_empty() && size > 0 { Err(StreamError::Closed) } else { Ok(bytes.into()) }
    }

    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        self.read(size)
    }
}

pub(super) struct Writer {
    pub files: Arc<Files>,
    pub file: Arc<Counted<Arc<File>>>,
    /// `None` appends.
    pub offset: Option<u64>,
}

impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.files.write_at(&self.file.inner, &bytes, self.offset).map_err(failed)?;
        self.offset = self.offset.map(|offset| offset + bytes.len() as u64);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(CHUNK)
    }
}

fn failed(error: Error) -> StreamError {
    match error {
        Error::Stopped => StreamError::Trap(error.into()),
        _ => StreamError::LastOperationFailed(error.into()),
    }
}

#[async_trait::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {}
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {}
}
