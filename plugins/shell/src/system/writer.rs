//! A command's buffered output.

use std::cell::RefCell;
use std::fmt::Display;
use std::io;
use std::rc::Rc;

use super::error::{Bytes, Error, Result};
use super::stream::Sink;
use super::tasks::step;

const BUFFER_BYTES: usize = 32 << 10;

/// Printing cannot fail or wait. A failure is kept for the next [`Self::pace`] or [`Self::flush`].
#[derive(Clone)]
pub struct Writer(Rc<Buffered>);

struct Buffered {
    sink: Rc<Sink>,
    bytes: RefCell<Bytes>,
    failure: RefCell<Option<Error>>,
}

impl Writer {
    pub fn new(sink: Rc<Sink>) -> Self {
        Self(Rc::new(Buffered { sink, bytes: RefCell::default(), failure: RefCell::default() }))
    }

    pub fn sink(&self) -> &Rc<Sink> {
        &self.0.sink
    }

    pub fn put(&self, bytes: &[u8]) {
        let mut buffer = self.0.bytes.borrow_mut();
        buffer.extend_from_slice(bytes);
        if buffer.len() >= BUFFER_BYTES {
            drop(buffer);
            let _ = self.flush();
        }
    }

    pub fn put_ended(&self, bytes: &[u8], end: u8) {
        self.put(bytes);
        self.put(&[end]);
    }

    pub fn print(&self, text: impl Display) {
        self.put(text.to_string().as_bytes());
    }

    pub fn line(&self, text: impl Display) {
        self.put_ended(text.to_string().as_bytes(), b'\n');
    }

    pub fn flush(&self) -> Result {
        let mut buffer = self.0.bytes.borrow_mut();
        if !buffer.is_empty() {
            if let Err(error) = self.0.sink.write(&buffer) {
                self.0.failure.replace(Some(error));
            }
            buffer.clear();
        }
        self.0.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// Waits until the reader has caught up. Every loop that prints must reach this, or read its input.
    pub async fn pace(&self) -> Result {
        if let Some(failure) = self.0.failure.borrow().clone() {
            return Err(failure);
        }
        self.0.sink.room().await;
        step().await
    }

    /// As [`Self::new`], but a file keeps its old content unless the command gets as far as [`Self::finish`].
    pub fn whole_or_nothing(sink: Rc<Sink>) -> Self {
        if let (Sink::File(file), 1) = (&*sink, Rc::strong_count(&sink)) {
            file.is_whole.set(false);
        }
        Self::new(sink)
    }

    pub fn finish(&self) -> Result {
        self.flush()?;
        if let Sink::File(file) = &*self.0.sink {
            file.is_whole.set(true);
        }
        Ok(())
    }
}

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
