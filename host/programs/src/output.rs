//! What a program has printed on one stream.

use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Most output is shorter than this, and never touches the disk.
const MAX_BYTES_IN_MEMORY: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Output {
    start: Vec<u8>,
    /// The output past `MAX_BYTES_IN_MEMORY`, in an unnamed temporary file.
    rest: Option<std::fs::File>,
    length: u64,
    /// How far any call has read.
    pub read_up_to: u64,
}

impl Output {
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The length without a last character of which more is to come. Each look at a running program is turned into text by itself.
    pub fn length_in_whole_characters(&self) -> u64 {
        let end = self.last(3);
        let is_unfinished = |count: &usize| {
            std::str::from_utf8(&end[end.len() - count..]).is_err_and(|error| error.error_len().is_none())
        };
        self.length - (1..=end.len()).find(is_unfinished).unwrap_or(0) as u64
    }

    /// Output that does not fit in memory goes to a temporary file in `folder`.
    pub fn append(&mut self, bytes: &[u8], folder: &Path) -> io::Result<()> {
        let (in_memory, beyond) = bytes.split_at(bytes.len().min(MAX_BYTES_IN_MEMORY - self.start.len()));
        self.start.extend(in_memory);
        self.length += in_memory.len() as u64;
        if beyond.is_empty() {
            return Ok(());
        }
        let file = match &mut self.rest {
            Some(file) => file,
            None => self.rest.insert(tempfile::tempfile_in(folder)?),
        };
        file.write_all(beyond)?;
        self.length += beyond.len() as u64;
        Ok(())
    }

    pub fn read(&self, offset: u64, max_bytes: usize) -> io::Result<Vec<u8>> {
        let end = self.length.min(offset.saturating_add(max_bytes as u64));
        let in_memory = self.start.len() as u64;
        let mut bytes = self.start[offset.min(in_memory) as usize..end.min(in_memory) as usize].to_vec();
        let from = offset.max(in_memory);
        if let Some(file) = self.rest.as_ref().filter(|_| from < end) {
            let filled = bytes.len();
            bytes.resize(filled + (end - from) as usize, 0);
            file.read_exact_at(&mut bytes[filled..], from - in_memory)?;
        }
        Ok(bytes)
    }

    pub fn last(&self, max_bytes: usize) -> Vec<u8> {
        self.read(self.length.saturating_sub(max_bytes as u64), max_bytes).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unfinished_character_is_left_out() {
        for (bytes, length) in [(&b"a\xc3"[..], 1), (b"a\xf0\x9f\xa6", 1), (b"a\xc3\xa9", 3), (b"a\xff", 2), (b"", 0)] {
            let mut output = Output::default();
            output.append(bytes, Path::new("")).unwrap();
            assert_eq!(output.length_in_whole_characters(), length, "{bytes:?}");
        }
    }

    #[test]
    fn any_part_reads_back_across_memory_and_disk() {
        let folder = tempfile::tempdir().unwrap();
        let all: Vec<u8> = (0..MAX_BYTES_IN_MEMORY + 5000).map(|at| (at % 251) as u8).collect();
        let mut output = Output::default();
        for piece in all.chunks(70_001) {
            output.append(piece, folder.path()).unwrap();
        }
        for offset in [0, 7, MAX_BYTES_IN_MEMORY - 3, MAX_BYTES_IN_MEMORY, all.len() - 1, all.len(), all.len() + 9] {
            for most in [0, 1, 10, usize::MAX] {
                let expected: Vec<u8> = all.iter().copied().skip(offset).take(most).collect();
                assert_eq!(output.read(offset as u64, most).unwrap(), expected, "{offset} {most}");
            }
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
