//! Keeps what one request's changes to the disk overwrite, so that it can be undone.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, io};

use cap_std::fs::Metadata;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::log::{Kept, Log, Record, State};
use super::version::{Kind, Stamp};
use super::view::View;
use super::{MAX_TEXT_BYTES, UNDONE};
use crate::disk::trail;

/// A larger file is not copied for as long as it only grows.
const ALWAYS_COPIED_BYTES: u64 = 1 << 20;
const MAX_PATHS: usize = 1_000_000;
/// A log may be as large as the content that may be kept, and in any case this large.
const LEAST_ROOM_FOR_RECORDS: u64 = 16 << 20;
/// How much of its own work a request keeps a copy of, at the end of each turn.
const MAX_SEALED_FILES: usize = 1000;
const MAX_SEALED_BYTES: u64 = 32 << 20;

/// One request's log in one process, which is a *part* of its history. It is made at the first change.
pub struct Keeper {
    /// The folder of its session's history.
    history: PathBuf,
    request: i64,
    part: Mutex<Option<OpenPart>>,
}

/// The name of a part's folder. Parts sort by it, oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PartName {
    /// Nanoseconds since 1970.
    pub began: i64,
    /// 0 for a keeper that is [`Keeper::alone`].
    pub request: i64,
}

struct OpenPart {
    log: Log,
    folder: PathBuf,
    /// The ids of the authors that the log names.
    authors: HashSet<u64>,
    paths: HashMap<PathBuf, TrackedPath>,
    has_overflowed: bool,
}

struct TrackedPath {
    /// Set while the earlier content is only [`Kept::InPlace`].
    uncopied: Option<Stamp>,
    was_there: bool,
    /// What the request's last change left.
    left: Option<Stamp>,
    changes_under_way: u32,
    /// When the log last said that it is being changed, unless it has said since what was left.
    marked_changing_at: Option<i64>,
    is_sealed: bool,
}

/// How far a change reaches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    /// Its mode or times.
    Attributes,
    /// The bytes of an open file from this offset on. More are likely to follow.
    From(u64),
}

/// A change that is under way. Dropping it notes what the change left.
pub(crate) struct ChangeGuard {
    keeper: Arc<Keeper>,
    host: PathBuf,
    extent: Extent,
    /// What the path was when the change began.
    pub found: Option<Stamp>,
    pub outcome: Outcome,
}

/// What a change has left. One that takes long must say so itself, or somebody else's edit meanwhile would count as its
/// own, and be undone with it.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    /// Whatever is on the disk when it ends.
    OnDisk,
    NotMade,
    Left(Option<Stamp>),
}

impl Keeper {
    /// While a file is being written, the log says so this often, in nanoseconds. After a kill, that tells the request's
    /// last write from a later one by somebody else.
    pub(crate) const MARK_CHANGING_EVERY: i64 = 500_000_000;

    pub fn new(history: PathBuf, request: i64) -> Self {
        Self { history, request, part: Mutex::default() }
    }

    /// For work that is a request of its own, such as a direct call or an operator's merge.
    pub fn alone(history: PathBuf) -> Self {
        Self::new(history, 0)
    }

    pub fn has_changes(&self) -> bool {
        self.part.lock().is_some()
    }

    /// Keeps what a change to `host` is about to lose. A part keeps at most `max_bytes` of content.
    /// `author` is an id, and `signature` gives the record that names it, which goes into each part once.
    pub(super) fn begin(
        self: &Arc<Self>,
        host: &Path,
        extent: Extent,
        max_bytes: u64,
        author: u64,
        signature: impl FnOnce() -> Option<Record>,
    ) -> io::Result<ChangeGuard> {
        let mut part = self.current_part()?;
        let signature = if part.authors.contains(&author) { None } else { signature() };
        let found = part.begin(host, extent, max_bytes, signature.into_iter().collect())?;
        part.authors.insert(author);
        Ok(ChangeGuard { keeper: self.clone(), host: host.into(), extent, found, outcome: Outcome::OnDisk })
    }

    /// The folder of the log that the next change goes into.
    pub(super) fn log_folder(&self) -> io::Result<PathBuf> {
        Ok(self.current_part()?.folder.clone())
    }

    fn current_part(&self) -> io::Result<MappedMutexGuard<'_, OpenPart>> {
        let mut guard = self.part.lock();
        // A program in the background, or a direct caller, goes on after its part has been undone or pruned.
        let part = match guard.take().filter(|part| !part.folder.join(UNDONE).exists() && !part.log.is_removed()) {
            Some(part) => part,
            None => {
                let name = PartName { began: now(), request: self.request };
                OpenPart::create(trail(&self.history).real.join(name.to_string()))?
            }
        };
        Ok(MutexGuard::map(guard, |slot| slot.insert(part)))
    }

    /// Notes a move that is about to be made, so that undo can tell where a file has gone.
    pub(crate) fn note_move(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut part = self.current_part()?;
        if part.has_overflowed { Ok(()) } else { part.log.add(&[Record::Moving(from.into(), to.into())]) }
    }

    /// Notes that the open file at `host` gets no more writes.
    pub(crate) fn close(&self, host: &Path) {
        if let Some(part) = &mut *self.part.lock() {
            part.log_what_was_left(host);
        }
    }

    /// Keeps copies of what the request has left, so that undo can tell a later edit by somebody else from its own.
    /// Files that it changed come before files that it made. Returns how many bytes the part holds. It blocks.
    pub fn seal(&self, max_bytes: u64) -> u64 {
        let Some(part) = &mut *self.part.lock() else { return 0 };
        let mut unsealed: Vec<(bool, PathBuf)> = Vec::new();
        for (host, changed) in part.paths.iter().filter(|(_, changed)| !changed.is_sealed) {
            unsealed.push((!changed.was_there, host.clone()));
        }
        unsealed.sort();
        // Half of the room is for what later turns will overwrite.
        let most_bytes = (part.log.kept_bytes + MAX_SEALED_BYTES).min(max_bytes / 2);
        let mut files_left = MAX_SEALED_FILES;
        for (_, host) in unsealed {
            part.log_what_was_left(&host);
            if files_left > 0 && !creel_grants::git::is_object(&host) && part.seal(&host, most_bytes).unwrap_or(false) {
                files_left -= 1;
            }
        }
        part.log.kept_bytes
    }
}

impl OpenPart {
    fn create(folder: PathBuf) -> io::Result<Self> {
        Ok(Self {
            log: Log::open(&folder)?,
            folder,
            authors: HashSet::new(),
            paths: HashMap::new(),
            has_overflowed: false,
        })
    }

    /// `records` are written along with this change's own. Returns what `host` is.
    fn begin(
        &mut self,
        host: &Path,
        extent: Extent,
        max_bytes: u64,
        mut records: Vec<Record>,
    ) -> io::Result<Option<Stamp>> {
        if self.log.record_bytes > max_bytes.max(LEAST_ROOM_FOR_RECORDS) {
            return self.overflow().map(|()| stamp_of(host));
        }
        let kept_at_first = self.log.kept_bytes;
        let room = max_bytes.saturating_sub(self.log.kept_bytes);
        let reaches = |stamp: &Stamp| match extent {
            Extent::Whole => true,
            Extent::Attributes => false,
            Extent::From(offset) => offset < stamp.size,
        };
        let before = |stamp, kept| Record::Before(State { path: host.into(), stamp, kept });
        let mut changed = match self.paths.get(host) {
            Some(changed) => TrackedPath { is_sealed: false, ..*changed },
            None if self.paths.len() >= MAX_PATHS => return self.overflow().map(|()| stamp_of(host)),
            None => {
                let version = View::disk().version(host)?;
                let is_large = version.kind() == Kind::File && version.size() > ALWAYS_COPIED_BYTES;
                let uncopied = version.stamp.filter(|stamp| is_large && !reaches(stamp));
                // A full disk must not stop the very change that would free it. Undo names what it lacks.
                let kept = match uncopied {
                    Some(_) => Kept::InPlace,
                    None => self.log.keep(&version, room).unwrap_or(Kept::Nothing),
                };
                records.push(before(version.stamp, kept));
                let (left, was_there) = (version.stamp, version.stamp.is_some());
                TrackedPath {
                    uncopied,
                    was_there,
                    left,
                    changes_under_way: 0,
                    marked_changing_at: None,
                    is_sealed: false,
                }
            }
        };
        let found = if self.paths.contains_key(host) { stamp_of(host) } else { changed.left };
        if let Some(stamp) = changed.uncopied.take_if(|stamp| reaches(stamp)) {
            let mut start = View::disk().version(host)?;
            start.stamp = start.stamp.map(|_| stamp);
            records.push(before(Some(stamp), self.log.keep(&start, room).unwrap_or(Kept::Nothing)));
            // That record starts the path anew, so the log must say again that it is being changed.
            changed.marked_changing_at = None;
        }
        // A change to part of a file would pass off an edit that was made during the copy as its own.
        let was_edited_in_copy =
            extent != Extent::Whole && self.log.kept_bytes > kept_at_first && stamp_of(host) != found;
        if changed.changes_under_way == 0 && (found != changed.left || was_edited_in_copy) {
            records.push(Record::Entangled(host.into()));
        }
        let now = now();
        if changed.marked_changing_at.is_none_or(|then| now - then > Keeper::MARK_CHANGING_EVERY) {
            records.push(Record::Changing(host.into(), now));
            changed.marked_changing_at = Some(now);
        }
        if !records.is_empty() {
            self.log.add(&records)?;
        }
        changed.changes_under_way += 1;
        self.paths.insert(host.into(), changed);
        Ok(found)
    }

    fn overflow(&mut self) -> io::Result<()> {
        if !self.has_overflowed {
            self.log.add(&[Record::Overflowed])?;
            self.has_overflowed = true;
        }
        // Another request's undo tells by the log's time whether this one has gone on.
        self.log.touch()
    }

    /// If this cannot be written, the log stays as a kill would have left it.
    fn log_what_was_left(&mut self, host: &Path) {
        let Some(changed) = self.paths.get_mut(host).filter(|changed| changed.changes_under_way == 0) else { return };
        if changed.marked_changing_at.take().is_some() {
            let _ =
                self.log.add(&[Record::After(State { path: host.into(), stamp: changed.left, kept: Kept::Nothing })]);
        }
    }

    /// Returns whether it kept a copy.
    fn seal(&mut self, host: &Path, most_bytes: u64) -> io::Result<bool> {
        let Some(changed) = self.paths.get_mut(host).filter(|changed| changed.changes_under_way == 0) else {
            return Ok(false);
        };
        changed.is_sealed = true;
        let room = most_bytes.saturating_sub(self.log.kept_bytes).min(MAX_TEXT_BYTES);
        if changed.uncopied.is_some() || changed.left.is_none_or(|left| left.kind() == Kind::Folder || left.size > room)
        {
            return Ok(false);
        }
        let version = View::disk().version(host)?;
        let kept = self.log.keep(&version, room)?;
        // Somebody else may have changed it by now, or during the copy.
        if version.stamp != changed.left || stamp_of(host) != changed.left {
            return Ok(false);
        }
        self.log.add(&[Record::After(State { path: host.into(), stamp: changed.left, kept })])?;
        Ok(true)
    }
}

impl Drop for ChangeGuard {
    fn drop(&mut self) {
        let Some(part) = &mut *self.keeper.part.lock() else { return };
        let Some(changed) = part.paths.get_mut(&self.host) else { return };
        changed.changes_under_way = changed.changes_under_way.saturating_sub(1);
        match self.outcome {
            Outcome::OnDisk => changed.left = stamp_of(&self.host),
            Outcome::NotMade => {}
            Outcome::Left(stamp) => changed.left = stamp,
        }
        if !matches!(self.extent, Extent::From(_)) {
            part.log_what_was_left(&self.host);
        }
    }
}

impl PartName {
    pub fn parse(name: &str) -> Option<Self> {
        let (began, request) = name.split_once('-')?;
        Some(Self { began: began.parse().ok()?, request: request.parse().ok()? })
    }

    pub fn nanoseconds_ago(self) -> i64 {
        now() - self.began
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.began, self.request)
    }
}

fn stamp_of(host: &Path) -> Option<Stamp> {
    host.symlink_metadata().ok().map(|found| Stamp::of(&Metadata::from_just_metadata(found)))
}

/// By the clock that dates files, so it is not passed in.
fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos().try_into().unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layers::log::RECORDS;

    #[test]
    fn a_log_that_has_overflowed_still_shows_when_its_request_last_changed_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let mut part = OpenPart::create(folder.path().into()).unwrap();
        part.overflow().unwrap();
        let records = std::fs::File::open(folder.path().join(RECORDS)).unwrap();
        records.set_modified(UNIX_EPOCH).unwrap();
        part.overflow().unwrap();
        assert_ne!(records.metadata().unwrap().modified().unwrap(), UNIX_EPOCH);
    }
}
