//! What a file descriptor refers to: a source of bytes, or a sink for them.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use creel_sdk::program::Stream as ProgramStream;

use super::error::{Bytes, Error, Result, cause, check_halt, halt};
use super::tasks::{until, wake};
use crate::report::Printed;

pub const CHUNK_BYTES: usize = 128 << 10;
/// More than this, outside any pipe or file, is taken to be endless.
const MAX_RESULT_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub enum Stream {
    In(Rc<Source>),
    Out(Rc<Sink>),
}

#[derive(Default)]
pub struct Pipe {
    bytes: RefCell<Bytes>,
    /// Whether either end has been closed.
    is_closed: Cell<bool>,
}

pub fn pipe() -> (Rc<Source>, Rc<Sink>) {
    let pipe = Rc::<Pipe>::default();
    (Source::new(Origin::Pipe(pipe.clone())), Rc::new(Sink::Pipe(pipe)))
}

pub enum Origin {
    /// No input was given.
    Nothing,
    /// All of the input is in the buffer.
    Memory,
    File(File),
    Pipe(Rc<Pipe>),
    Zeros,
    Random,
}

/// Commands that share a source share its buffer, so each goes on where the last one stopped.
pub struct Source {
    pub origin: Origin,
    pub buffer: RefCell<Bytes>,
    /// How much of the buffer has been used.
    pub used: Cell<usize>,
    /// Whether the `read` builtin has taken from it.
    pub feeds_read: Cell<bool>,
}

impl Source {
    pub fn new(origin: Origin) -> Rc<Self> {
        Rc::new(Self { origin, buffer: RefCell::default(), used: Cell::new(0), feeds_read: Cell::new(false) })
    }

    pub fn holding(bytes: Bytes) -> Rc<Self> {
        let source = Self::new(Origin::Memory);
        source.buffer.replace(bytes);
        source
    }

    pub fn is_drained(&self) -> bool {
        self.used.get() == self.buffer.borrow().len()
    }

    /// Gets more bytes, if the buffer has been used up. It stays so at the end of the input.
    pub async fn refill(&self) -> Result {
        if let Origin::Pipe(pipe) = &self.origin {
            until(|| pipe.is_closed.get() || !pipe.bytes.borrow().is_empty() || !self.is_drained()).await;
        }
        if !self.is_drained() {
            return Ok(());
        }
        let mut buffer = self.buffer.borrow_mut();
        self.used.set(0);
        match &self.origin {
            Origin::Nothing | Origin::Memory => buffer.clear(),
            Origin::File(file) => {
                // Most files are small, so the buffer grows only while reads fill it.
                let size = (buffer.len() * 4).clamp(16 << 10, CHUNK_BYTES);
                buffer.resize(size, 0);
                let count = (&*file).read(&mut buffer).inspect_err(|_| buffer.clear())?;
                buffer.truncate(count);
            }
            Origin::Pipe(pipe) => {
                buffer.clear();
                std::mem::swap(&mut *buffer, &mut pipe.bytes.borrow_mut());
                wake();
            }
            Origin::Zeros => buffer.resize(CHUNK_BYTES, 0),
            Origin::Random => {
                buffer.resize(4096, 0);
                getrandom::fill(&mut buffer).map_err(|error| error.to_string())?;
            }
        }
        check_halt()
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if let Origin::Pipe(pipe) = &self.origin {
            pipe.is_closed.set(true);
            wake();
        }
    }
}

pub enum Sink {
    Null,
    File(OutputFile),
    Pipe(Rc<Pipe>),
    /// The output of `$(…)`.
    Memory(RefCell<Bytes>),
    /// The script's own stdout or stderr.
    Result(RefCell<Printed>),
}

impl Sink {
    /// This never waits. A writer awaits [`Self::room`] now and then, which keeps a pipe small.
    pub fn write(&self, bytes: &[u8]) -> Result {
        check_halt()?;
        match self {
            Self::Null => {}
            Self::File(output) => {
                let written = (&output.file).write_all(bytes);
                written.map_err(|error| halt(format!("cannot write {}: {}", output.path.display(), cause(&error))))?;
            }
            Self::Pipe(pipe) if pipe.is_closed.get() => return Err(Error::BrokenPipe),
            Self::Pipe(pipe) => {
                pipe.bytes.borrow_mut().extend_from_slice(bytes);
                wake();
            }
            Self::Memory(held) => held.borrow_mut().extend_from_slice(bytes),
            Self::Result(printed) if printed.borrow().pushed_bytes > MAX_RESULT_BYTES => {
                return Err(halt(format!("its output passed the limit of {} MiB", MAX_RESULT_BYTES >> 20)));
            }
            Self::Result(printed) => printed.borrow_mut().push(bytes),
        }
        Ok(())
    }

    /// Whether this goes to the file at `path`, so that reading that might never end.
    pub fn writes_to(&self, path: &Path) -> bool {
        matches!(self, Self::File(output) if output.path == path)
    }

    pub async fn room(&self) {
        if let Self::Pipe(pipe) = self {
            until(|| pipe.is_closed.get() || pipe.bytes.borrow().len() < CHUNK_BYTES).await;
        }
    }

    /// Adds a part of what a program printed, without copying it, if this is the script's own output.
    pub fn refer_to(
        &self,
        child: creel_sdk::program::Child,
        stream: ProgramStream,
        part: std::ops::Range<u64>,
    ) -> bool {
        let Self::Result(printed) = self else { return false };
        printed.borrow_mut().push_part(child, stream, part);
        true
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        if let Self::Pipe(pipe) = self {
            pipe.is_closed.set(true);
            wake();
        }
    }
}

thread_local! {
    static UNSAVED: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// The files whose new content was dropped because the script was halted.
pub fn take_unsaved() -> Vec<String> {
    UNSAVED.take()
}

/// A file that is being written. The host holds new content back until the file is closed.
pub struct OutputFile {
    pub file: File,
    pub path: PathBuf,
    /// Whether the content is new, rather than appended.
    pub replaces: bool,
    /// While this is false, closing the file leaves its old content in place.
    pub is_whole: Cell<bool>,
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        const IMPOSSIBLE_SIZE: u64 = i64::MAX.unsigned_abs();
        let is_halted = check_halt().is_err();
        if self.replaces && (is_halted || !self.is_whole.get()) {
            // The host gives up new content once a change to it has failed.
            let _ = self.file.set_len(IMPOSSIBLE_SIZE);
            UNSAVED.with_borrow_mut(|unsaved| unsaved.extend(is_halted.then(|| self.path.display().to_string())));
        }
    }
}
