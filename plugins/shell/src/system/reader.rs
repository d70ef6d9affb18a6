//! A command's input, by chunk or by line.

use std::cell::Ref;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::rc::Rc;

use super::error::{Bytes, Result, halt};
use super::stream::{CHUNK_BYTES, Origin, Source};
use super::tasks::step;
use super::writer::Writer;

/// A line is held whole, and often copied once.
pub const MAX_LINE_BYTES: usize = 64 << 20;

pub struct Reader {
    pub source: Rc<Source>,
    /// Reading waits for whoever reads this, so that a filter holds little in memory.
    paced_by: Option<Writer>,
}

impl Reader {
    pub fn new(source: Rc<Source>) -> Self {
        Self { source, paced_by: None }
    }

    pub fn paced_by(self, output: &Writer) -> Self {
        Self { paced_by: Some(output.clone()), ..self }
    }

    /// Whether there is more to read. If so, some of it is in [`Self::available`].
    pub async fn fill(&self) -> Result<bool> {
        if self.source.is_drained() {
            match &self.paced_by {
                Some(output) => {
                    // The next input may be long in coming.
                    if matches!(self.source.origin, Origin::Pipe(_)) {
                        output.flush()?;
                    }
                    output.pace().await?;
                }
                None => step().await?,
            }
            self.source.refill().await?;
        }
        Ok(!self.source.is_drained())
    }

    pub fn available(&self) -> Ref<'_, [u8]> {
        Ref::map(self.source.buffer.borrow(), |buffer| &buffer[self.source.used.get()..])
    }

    pub fn consume(&self, count: usize) {
        self.source.used.set(self.source.used.get() + count);
    }

    /// At most `most` bytes. `None` at the end.
    pub async fn up_to(&self, most: u64) -> Result<Option<Bytes>> {
        if most == 0 || !self.fill().await? {
            return Ok(None);
        }
        let available = self.available();
        let count = most.min(available.len() as u64) as usize;
        self.consume(count);
        Ok(Some(available[..count].to_vec()))
    }

    pub async fn chunk(&self) -> Result<Option<Bytes>> {
        self.up_to(CHUNK_BYTES as u64).await
    }

    /// `count` bytes, or fewer at the end.
    pub async fn exactly(&self, count: usize) -> Result<Bytes> {
        let mut bytes = Vec::new();
        while let Some(more) = self.up_to((count - bytes.len()) as u64).await? {
            bytes.extend(more);
        }
        Ok(bytes)
    }

    pub async fn all(&self) -> Result<Bytes> {
        self.exactly(usize::MAX).await
    }

    /// Replaces `line` by the next line, with its `end` if it has one. Returns false at the end of the input.
    pub async fn line_with_end(&self, end: u8, line: &mut Bytes) -> Result<bool> {
        line.clear();
        while !self.source.is_drained() || self.fill().await? {
            let available = self.available();
            let found = memchr::memchr(end, &available);
            let count = found.map_or(available.len(), |at| at + 1);
            if line.len() + count > MAX_LINE_BYTES {
                return Err(halt(format!("a line passes the limit of {} MiB", MAX_LINE_BYTES >> 20)));
            }
            line.extend_from_slice(&available[..count]);
            self.consume(count);
            if found.is_some() {
                break;
            }
        }
        Ok(!line.is_empty())
    }

    /// As [`Self::line_with_end`], without the end.
    pub async fn line(&self, end: u8, line: &mut Bytes) -> Result<bool> {
        let has_line = self.line_with_end(end, line).await?;
        line.pop_if(|last| *last == end);
        Ok(has_line)
    }

    /// As [`Self::line`] for binary input, where zeros end a line too and a long line is cut into pieces.
    pub async fn text_run(&self, line: &mut Bytes) -> Result<bool> {
        line.clear();
        while line.len() < MAX_LINE_BYTES / 2 && self.fill().await? {
            let available = self.available();
            let length = memchr::memchr2(b'\n', 0, &available).unwrap_or(available.len());
            line.extend_from_slice(&available[..length]);
            if length < available.len() {
                let zeros = available[length..].iter().take_while(|byte| **byte == 0).count();
                self.consume(length + zeros.max(1));
                return Ok(true);
            }
            self.consume(length);
        }
        Ok(!line.is_empty())
    }

    pub async fn lines(&self, end: u8) -> Result<Vec<Bytes>> {
        let (mut lines, mut line) = (Vec::new(), Vec::new());
        while self.line(end, &mut line).await? {
            lines.push(line.clone());
        }
        Ok(lines)
    }

    /// Passes on at most `most` bytes, and returns their number.
    pub async fn copy_to(&self, output: &Writer, most: u64) -> Result<u64> {
        let mut copied = 0;
        while let Some(chunk) = self.up_to(most - copied).await? {
            copied += chunk.len() as u64;
            output.put(&chunk);
            output.pace().await?;
        }
        Ok(copied)
    }

    /// The file behind the input, if none of it is waiting in the buffer.
    pub fn file(&self) -> Option<&File> {
        match &self.source.origin {
            Origin::File(file) if self.source.is_drained() => Some(file),
            _ => None,
        }
    }

    pub async fn skip(&self, mut count: u64) -> Result {
        if let Some(mut file) = self.file() {
            let target = file.stream_position()?.saturating_add(count).min(file.metadata()?.len());
            file.seek(SeekFrom::Start(target))?;
            return Ok(());
        }
        while let Some(chunk) = self.up_to(count).await? {
            count -= chunk.len() as u64;
        }
        Ok(())
    }
}
