//! What was typed before. The file holds one JSON string on each line, oldest first, and every chat appends to it.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use rustix::fs::{FlockOperation, flock};

const KEPT_ENTRIES: usize = 1000;
/// A longer entry lasts only until the chat ends.
const MAX_STORED_BYTES: usize = 16 << 10;

pub struct History {
    /// `None` once it has failed.
    file: Option<PathBuf>,
    entries: Vec<String>,
    /// The entry that is shown, and the text that it took the place of.
    browsing: Option<(usize, String)>,
}

impl History {
    pub fn load(file: PathBuf) -> Self {
        let mut history = Self { file: Some(file), entries: Vec::new(), browsing: None };
        history.entries = history.with_file(read_and_trim).unwrap_or_default();
        history
    }

    /// Keeps `text` until the chat ends.
    pub fn remember(&mut self, text: &str) {
        self.browsing = None;
        if self.entries.last().is_none_or(|last| last != text) {
            self.entries.push(text.into());
        }
    }

    /// Keeps `text` for later chats.
    pub fn store(&mut self, text: &str) {
        if text.len() <= MAX_STORED_BYTES {
            self.with_file(|file| file.write_all(format!("{}\n", serde_json::Value::from(text)).as_bytes()));
        }
    }

    /// The entry before the one that is shown. With `must_match`, the one before that holds what had been typed.
    pub fn older(&mut self, shown: &str, must_match: bool) -> Option<String> {
        let (position, typed) = self.browsing.get_or_insert_with(|| (self.entries.len(), shown.into()));
        let fits = |entry: &String| entry != shown && (!must_match || entry.contains(typed.as_str()));
        *position = self.entries[..*position].iter().rposition(fits)?;
        Some(self.entries[*position].clone())
    }

    /// The entry after the one that is shown, or at last what had been typed.
    pub fn newer(&mut self) -> Option<String> {
        let (position, _) = self.browsing.as_mut()?;
        *position += 1;
        match self.entries.get(*position) {
            Some(entry) => Some(entry.clone()),
            None => self.browsing.take().map(|(_, typed)| typed),
        }
    }

    /// The text has been edited, so it is no longer an entry. What had been typed before becomes the newest one.
    pub fn stop_browsing(&mut self) {
        if let Some((position, typed)) = self.browsing.take()
            && position < self.entries.len()
            && !typed.is_empty()
        {
            self.remember(&typed);
        }
    }

    /// A chat goes on without its file, and says so once.
    fn with_file<T>(&mut self, work: impl FnOnce(&mut File) -> io::Result<T>) -> Option<T> {
        let path = self.file.as_ref()?;
        let opened = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path);
        let result = opened.and_then(|mut file| {
            flock(&file, FlockOperation::LockExclusive)?;
            work(&mut file)
        });
        if let Err(error) = &result {
            tracing::warn!("what you type is not kept for later, because of {}: {error}", path.display());
            self.file = None;
        }
        result.ok()
    }
}

/// A damaged line is skipped.
fn read_and_trim(file: &mut File) -> io::Result<Vec<String>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let lines: Vec<&[u8]> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    let kept = &lines[lines.len().saturating_sub(KEPT_ENTRIES)..];
    if lines.len() > 2 * KEPT_ENTRIES {
        file.set_len(0)?;
        file.write_all(&kept.concat())?;
    }
    if bytes.last().is_some_and(|byte| *byte != b'\n') {
        file.write_all(b"\n")?;
    }
    Ok(kept.iter().filter_map(|line| serde_json::from_slice(line).ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_or_damaged_file_keeps_its_newest_entries() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("history");
        std::fs::write(&file, (0..3000).map(|n| format!("\"{n}\"\r\n")).collect::<String>() + "\"cut o").unwrap();
        History::load(file.clone()).store("two\nlines");
        let entries = History::load(file.clone()).entries;
        assert_eq!(entries[entries.len() - 2..], ["2999", "two\nlines"]);
        assert_eq!(std::fs::read_to_string(file).unwrap().lines().count(), KEPT_ENTRIES + 1);
    }
}
