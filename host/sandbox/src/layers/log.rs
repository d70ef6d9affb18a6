//! The log of a draft, or of a request's changes: `log.jsonl` has a record on each line, and `content` their bytes.
//!
//! A record is written before the change that it is about, so a kill can leave one too many, and never one too few.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use creel_grants::Chain;
use serde::{Deserialize, Serialize};

use super::version::{Content, Kind, Stamp, Version};
use crate::disk::make_private_folder;

const FORMAT: u32 = 1;
pub(crate) const RECORDS: &str = "log.jsonl";
pub(crate) const CONTENT: &str = "content";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Record {
    Format(u32),
    /// Somebody with this authority has made changes.
    Author(Box<Chain>),
    /// What a path was before its first change. A later record for the path replaces this one.
    Before(State),
    /// In a draft: as `Before`, but an earlier record for the path stands.
    BeforeUnlessKnown(State),
    /// In a draft: the path has been merged.
    Merged(StoredPath),
    /// For undo: the path is being changed, at this many nanoseconds since 1970.
    Changing(StoredPath, i64),
    /// For undo: the first path, with all that it holds, is being moved to the second.
    Moving(StoredPath, StoredPath),
    /// For undo: what a change left.
    After(State),
    /// For undo: what a merge left, which counts only where a kill has cut off its `After`.
    Settled(StoredPath, Option<Stamp>),
    /// For undo: somebody else changed the path between two of the request's changes.
    Entangled(StoredPath),
    /// For undo: the request changed more paths than are recorded.
    Overflowed,
    /// For undo: it put back the version with the first stamp, which now has the second.
    Restored(StoredPath, Stamp, Stamp),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct State {
    pub path: StoredPath,
    pub stamp: Option<Stamp>,
    pub kept: Kept,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Kept {
    Nothing,
    Link(StoredPath),
    /// Its bytes start at this offset in `content`.
    Copy(u64),
    /// The file has only grown, so it still starts with them.
    InPlace,
}

/// A path in JSON: text if it is UTF-8, and otherwise an array of bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub(crate) struct StoredPath(pub PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<Spelling> for StoredPath {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Text(text) => Self(text.into()),
            Spelling::Bytes(bytes) => Self(OsString::from_vec(bytes).into()),
        }
    }
}

impl From<StoredPath> for Spelling {
    fn from(StoredPath(path): StoredPath) -> Self {
        path.into_os_string().into_string().map_or_else(|path| Self::Bytes(path.into_vec()), Self::Text)
    }
}

impl From<&Path> for StoredPath {
    fn from(path: &Path) -> Self {
        Self(path.into())
    }
}

/// A log that is open for adding. Only one writer may use it at a time.
pub(crate) struct Log {
    records: File,
    content: File,
    /// The size of `content`.
    pub kept_bytes: u64,
    pub record_bytes: u64,
}

impl Log {
    pub fn open(folder: &Path) -> io::Result<Self> {
        make_private_folder(folder)?;
        let records = File::options().append(true).create(true).open(folder.join(RECORDS))?;
        let mut content = File::options().write(true).create(true).truncate(false).open(folder.join(CONTENT))?;
        let kept_bytes = content.seek(SeekFrom::End(0))?;
        let mut log = Self { record_bytes: records.metadata()?.len(), records, content, kept_bytes };
        if log.record_bytes == 0 {
            log.add(&[Record::Format(FORMAT)])?;
        }
        Ok(log)
    }

    pub fn touch(&self) -> io::Result<()> {
        self.records.set_modified(std::time::SystemTime::now())
    }

    pub fn is_removed(&self) -> bool {
        self.records.metadata().is_ok_and(|found| found.nlink() == 0)
    }

    pub fn add(&mut self, records: &[Record]) -> io::Result<()> {
        let mut lines = Vec::with_capacity(512);
        for record in records {
            // The newline comes first, so that it ends whatever a kill or a full disk has cut off.
            lines.push(b'\n');
            serde_json::to_writer(&mut lines, record)?;
        }
        self.record_bytes += lines.len() as u64;
        self.records.write_all(&lines)
    }

    /// Keeps what is needed to make `version` again. A file of more than `most` bytes is not kept.
    pub fn keep(&mut self, version: &Version, most: u64) -> io::Result<Kept> {
        if let Content::Link(target) = &version.content {
            return Ok(Kept::Link(target.as_path().into()));
        }
        if version.kind() != Kind::File || version.size() > most {
            return Ok(Kept::Nothing);
        }
        let offset = self.kept_bytes;
        if let Err(error) = version.copy_to(&mut self.content) {
            self.content.set_len(offset)?;
            self.content.seek(SeekFrom::Start(offset))?;
            return Err(error);
        }
        self.kept_bytes += version.size();
        Ok(Kept::Copy(offset))
    }
}

/// A log as it has been read. One that does not exist is empty.
pub(crate) struct Logged {
    pub records: Vec<Record>,
    content: PathBuf,
    content_bytes: u64,
}

impl Logged {
    pub fn read(folder: &Path) -> io::Result<Self> {
        let path = folder.join(RECORDS);
        let mut records = Vec::new();
        let lines = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(BufReader::new(opened?).split(b'\n')),
        };
        for line in lines.into_iter().flatten() {
            match serde_json::from_slice(&line?) {
                Ok(Record::Format(format)) if format > FORMAT => {
                    return Err(io::Error::other(format!("{} is from a newer creel; upgrade", path.display())));
                }
                Ok(record) => records.push(record),
                // Its change was never made.
                Err(cut_off) if cut_off.is_eof() => {}
                Err(error) => return Err(io::Error::other(format!("{} is damaged: {error}", path.display()))),
            }
        }
        let content = folder.join(CONTENT);
        let content_bytes = fs::metadata(&content).map_or(0, |found| found.len());
        Ok(Self { records, content, content_bytes })
    }

    pub fn version(&self, state: &State) -> Version {
        let size = state.stamp.map_or(0, |stamp| stamp.size);
        let content = match &state.kept {
            Kept::Link(target) => Content::Link(target.0.clone()),
            Kept::Copy(_) if size == 0 => Content::Bytes([].into()),
            // Old content is dropped to make room, and its log stays.
            Kept::Copy(offset) if offset.saturating_add(size) <= self.content_bytes => {
                Content::Stored { file: self.content.clone(), offset: *offset }
            }
            _ => Content::Unknown,
        };
        Version { stamp: state.stamp, content }
    }

    pub fn authors(&self) -> Vec<Chain> {
        let mut chains: Vec<Chain> = Vec::new();
        for record in &self.records {
            if let Record::Author(chain) = record
                && !chains.contains(chain)
            {
                chains.push((**chain).clone());
            }
        }
        chains
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_was_cut_off_anywhere_is_skipped_and_damage_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let path = StoredPath(OsString::from_vec(b"/caf\xe9".into()).into());
        let stamp = Stamp { mode: 0o100_644, size: 12, inode: 3, modified: -4, changed: 5, owner: Some((6, 7)) };
        for path in [path, Path::new("/caf\u{e9}\n").into()] {
            let record = Record::Before(State { path: path.clone(), stamp: Some(stamp), kept: Kept::Nothing });
            let whole = serde_json::to_vec(&record).unwrap();
            for length in 0..whole.len() {
                fs::write(folder.path().join(RECORDS), &whole[..length]).unwrap();
                Log::open(folder.path()).unwrap().add(&[Record::Merged(path.clone())]).unwrap();
                let records = Logged::read(folder.path()).unwrap().records;
                assert!(matches!(&records[..], [Record::Format(1), _] | [_]), "{length}");
                assert!(matches!(records.last(), Some(Record::Merged(read)) if *read == path));
            }
        }
        for (line, words) in [("{\"befor\":1}", "is damaged"), ("{\"format\":2}", "newer creel")] {
            fs::write(folder.path().join(RECORDS), line).unwrap();
            assert!(Logged::read(folder.path()).err().unwrap().to_string().contains(words));
        }
    }
}
