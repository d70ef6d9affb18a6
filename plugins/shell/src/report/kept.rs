//! Keeps the whole of a long output, in a folder that only this session can read.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use creel_sdk::Result;

use super::printed::Printed;

const FOLDER: &str = "/run/creel/output";
const MAX_FILES: usize = 20;
/// What the host counts for a file, beside its content.
const ENTRY_BYTES: u64 = 1024;

/// Keeps the streams of one result, so that the second never takes the place of the first.
pub struct Keeper {
    /// The most that the folder may hold.
    limit: u64,
    kept_bytes: u64,
}

/// A file in the folder. Those kept here are named like `7-stdout.txt`; any other counts as the oldest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    number: u32,
    path: PathBuf,
    bytes: u64,
}

impl Keeper {
    pub fn new(limit: u64) -> Self {
        Self { limit, kept_bytes: 0 }
    }

    pub fn keep(&mut self, name: &str, printed: &Printed) -> Result<PathBuf> {
        let bytes = printed.len() + ENTRY_BYTES;
        if self.kept_bytes + bytes > self.limit {
            return Err("it would pass the limit writeMb".into());
        }
        let entries = oldest_first()?;
        let newest = entries.last().map_or(0, |entry| entry.number);
        self.make_room(&entries, bytes)?;
        let (path, mut file) = create_after(newest, name)?;
        let copied = printed.chunks().try_for_each(|chunk| -> Result<()> { Ok(file.write_all(&chunk?)?) });
        drop(file);
        if let Err(error) = copied {
            let _ = fs::remove_file(&path);
            return Err(error);
        }
        self.kept_bytes += bytes;
        Ok(path)
    }

    fn make_room(&self, entries: &[Entry], bytes: u64) -> Result<()> {
        let mut used: u64 = entries.iter().map(|entry| entry.bytes).sum();
        for (removed, entry) in entries.iter().enumerate() {
            if entries.len() - removed < MAX_FILES && used + bytes <= self.limit {
                break;
            }
            fs::remove_file(&entry.path)?;
            used -= entry.bytes;
        }
        Ok(())
    }
}

fn oldest_first() -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(FOLDER)? {
        let entry = entry?;
        let metadata = entry.metadata()?;
        if metadata.is_file() {
            let name = entry.file_name();
            let number = name.to_str().and_then(|name| name.split_once('-')?.0.parse().ok());
            entries.push(Entry {
                number: number.unwrap_or(0),
                path: entry.path(),
                bytes: metadata.len() + ENTRY_BYTES,
            });
        }
    }
    entries.sort();
    Ok(entries)
}

/// Another call of the session may be taking a number too.
fn create_after(newest: u32, name: &str) -> Result<(PathBuf, File)> {
    let mut number = u64::from(newest);
    loop {
        number += 1;
        let path = Path::new(FOLDER).join(format!("{number}-{name}.txt"));
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            file => return Ok((path, file?)),
        }
    }
}
