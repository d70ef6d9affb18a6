//! The requests of a session that have changed files, as their logs tell.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use creel_core::Home;
use creel_grants::Chain;

use super::change::{Change, Changes};
use crate::disk::trail;
use crate::layers::log::{Kept, Logged, RECORDS, Record};
use crate::layers::{Keeper, Kind, PartName, Stamp, UNDONE, Version, View};

/// After a kill, a write this soon after the last `Changing` record still counts as the request's own. In nanoseconds.
const LAST_WRITE_WITHIN: i64 = 2 * Keeper::MARK_CHANGING_EVERY;

/// Marks a part of which an undo has left some paths out.
pub(super) const PARTLY_UNDONE: &str = "partly-undone";

pub struct History {
    /// The parts of each request that has not been undone. Both levels are newest first.
    requests: Vec<Vec<StoredPart>>,
    undone: Vec<StoredPart>,
}

pub(super) struct StoredPart {
    pub name: PartName,
    pub folder: PathBuf,
}

/// What a part did to one path.
pub(super) struct Touched {
    pub before: Version,
    is_before_in_place: bool,
    left: Left,
    pub is_entangled: bool,
}

enum Left {
    Known(Version),
    /// It was being changed at this time, and the log says no more.
    CutOff(i64),
}

/// A part's log, read.
#[derive(Default)]
pub(super) struct LoggedPart {
    pub touched: BTreeMap<PathBuf, Touched>,
    /// From where to where, in their order.
    pub moves: Vec<(PathBuf, PathBuf)>,
    pub has_overflowed: bool,
    authors: Vec<Chain>,
}

/// The old and the new stamp of each file that an undo has put back.
pub(super) struct Restorations(HashMap<PathBuf, Vec<(Stamp, Stamp)>>);

impl History {
    /// The requests in these folders that began no longer than `keep` ago.
    pub fn of(folders: &[PathBuf], keep: Duration) -> io::Result<Self> {
        let mut parts = Vec::new();
        for folder in folders {
            parts.extend(parts_in(folder)?);
        }
        let (undone, parts) = parts.into_iter().partition(|part| part.folder.join(UNDONE).exists());
        let mut requests = by_request(parts);
        requests.retain(|parts| !is_older(parts, keep));
        Ok(Self { requests, undone })
    }

    /// The changes of the last request that made any.
    pub fn last_changes(&self) -> io::Result<Changes> {
        Ok(self.with_changes(1, &self.restorations()?)?.pop().map(|(_, changes)| changes).unwrap_or_default())
    }

    pub fn changes_of(&self, request: i64) -> io::Result<Changes> {
        match self.requests.iter().find(|parts| parts.iter().any(|part| part.name.request == request)) {
            Some(parts) => changes_in(parts, &self.restorations()?),
            None => Ok(Changes::default()),
        }
    }

    /// The last `count` requests that changed anything, newest first.
    pub(super) fn with_changes(
        &self,
        count: usize,
        restorations: &Restorations,
    ) -> io::Result<Vec<(&[StoredPart], Changes)>> {
        let mut found = Vec::new();
        for parts in &self.requests {
            if found.len() == count {
                break;
            }
            let changes = changes_in(parts, restorations)?;
            if !changes.is_empty() {
                found.push((&parts[..], changes));
            }
        }
        Ok(found)
    }

    pub(super) fn restorations(&self) -> io::Result<Restorations> {
        let mut restored: HashMap<_, Vec<_>> = HashMap::new();
        let oldest = self.requests.iter().flatten().map(|part| part.name).min();
        for part in self.undone.iter().filter(|part| oldest.is_some_and(|oldest| oldest < part.name)) {
            for record in Logged::read(&part.folder)?.records {
                if let Record::Restored(path, was, is) = record {
                    restored.entry(path.0).or_default().push((was, is));
                }
            }
        }
        Ok(Restorations(restored))
    }
}

impl Restorations {
    /// The stamp of `version` of `host`, and then each that it had before it was put back.
    pub fn stamps_of(&self, host: &Path, version: &Version) -> impl Iterator<Item = Option<Stamp>> {
        let restorations = self.0.get(host).map_or(&[][..], Vec::as_slice);
        let earlier =
            |now: &Option<Stamp>| restorations.iter().find(|(_, is)| Some(*is) == *now).map(|(was, _)| Some(*was));
        std::iter::successors(Some(version.stamp), earlier).take(restorations.len() + 1)
    }

    /// Whether `version` of `host` is the one that had `stamp`.
    fn is(&self, host: &Path, version: &Version, stamp: Option<Stamp>) -> bool {
        self.stamps_of(host, version).any(|was| was == stamp)
    }
}

impl LoggedPart {
    pub fn read(folder: &Path) -> io::Result<Self> {
        let log = Logged::read(folder)?;
        let mut part = Self { authors: log.authors(), ..Self::default() };
        for record in &log.records {
            let mut update = |path: &Path, change: &dyn Fn(&mut Touched)| {
                if let Some(touched) = part.touched.get_mut(path) {
                    change(touched);
                }
            };
            match record {
                Record::Before(state) => {
                    let (before, is_before_in_place) = (log.version(state), state.kept == Kept::InPlace);
                    let is_entangled = part.touched.get(&state.path.0).is_some_and(|earlier| earlier.is_entangled);
                    let touched =
                        Touched { left: Left::Known(before.clone()), before, is_before_in_place, is_entangled };
                    part.touched.insert(state.path.0.clone(), touched);
                }
                Record::Changing(path, time) => update(&path.0, &|touched| touched.left = Left::CutOff(*time)),
                Record::After(state) => {
                    update(&state.path.0, &|touched| touched.left = Left::Known(log.version(state)))
                }
                Record::Settled(path, stamp) => update(&path.0, &|touched| {
                    if matches!(touched.left, Left::CutOff(_)) {
                        touched.left = Left::Known(Version { stamp: *stamp, ..Version::default() });
                    }
                }),
                Record::Entangled(path) => update(&path.0, &|touched| touched.is_entangled = true),
                Record::Moving(from, to) => part.moves.push((from.0.clone(), to.0.clone())),
                Record::Overflowed => part.has_overflowed = true,
                _ => {}
            }
        }
        Ok(part)
    }
}

impl Touched {
    /// The change, with content from `later` where no copy was kept. `later` is the next known version of `host`.
    pub fn change(&self, host: &Path, later: &Version, restorations: &Restorations) -> Change {
        let after = match &self.left {
            Left::Known(left) if left.is_lost() && restorations.is(host, later, left.stamp) => later.clone(),
            Left::Known(left) => left.clone(),
            Left::CutOff(time) if later.stamp.is_none_or(|stamp| stamp.changed <= time + LAST_WRITE_WITHIN) => {
                later.clone()
            }
            Left::CutOff(_) if later.kind() == Kind::Folder || later.stamp == self.before.stamp => later.clone(),
            // It stands for whatever was left, and is like no other version.
            Left::CutOff(_) => {
                Version { stamp: later.stamp.map(|stamp| Stamp { inode: 0, ..stamp }), ..Version::default() }
            }
        };
        let mut before = self.before.clone();
        // No sandboxed tool can give a file away, so a new owner since is somebody else's doing, and stays.
        if matches!(&self.left, Left::Known(left) if left.kind() == later.kind() && left.owner() != later.owner()) {
            before.set_owner(later.owner());
        }
        let has_only_grown = after.kind() == Kind::File && after.size() >= before.size() && !self.is_entangled;
        if self.is_before_in_place && has_only_grown {
            before.content = after.content.clone();
        }
        Change { before, after }
    }
}

/// What the `parts` of one request, newest first, have changed together.
fn changes_in(parts: &[StoredPart], restorations: &Restorations) -> io::Result<Changes> {
    let (mut by_path, mut changes) = (BTreeMap::<PathBuf, Change>::new(), Changes::default());
    for StoredPart { folder, .. } in parts {
        let part = LoggedPart::read(folder)?;
        for (host, touched) in part.touched {
            match by_path.get_mut(&host) {
                Some(later) => later.before = touched.change(&host, &later.before, restorations).before,
                None => {
                    let change = touched.change(&host, &View::disk().version(&host)?, restorations);
                    by_path.insert(host, change);
                }
            }
        }
        changes.authors.extend(part.authors);
    }
    for (host, change) in by_path {
        changes.add(host, change)?;
    }
    Ok(changes)
}

pub(super) fn parts_in(history: &Path) -> io::Result<Vec<StoredPart>> {
    let entries = match std::fs::read_dir(trail(history).real) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        entries => entries?,
    };
    let part = |entry: std::fs::DirEntry| {
        Some(StoredPart { name: PartName::parse(entry.file_name().to_str()?)?, folder: entry.path() })
    };
    entries.filter_map(|entry| entry.map(part).transpose()).collect()
}

/// Both levels are newest first.
pub(super) fn by_request(mut parts: Vec<StoredPart>) -> Vec<Vec<StoredPart>> {
    parts.sort_by_key(|part| std::cmp::Reverse(part.name));
    let (mut requests, mut positions) = (Vec::<Vec<StoredPart>>::new(), HashMap::new());
    for part in parts {
        match positions.get(&part.name.request).filter(|_| part.name.request != 0) {
            Some(position) => Vec::push(&mut requests[*position], part),
            None => {
                positions.insert(part.name.request, requests.len());
                requests.push(vec![part]);
            }
        }
    }
    requests
}

/// A request goes as a whole, so that it is never half undone.
pub(super) fn is_older(request: &[StoredPart], age: Duration) -> bool {
    request.iter().all(|part| i128::from(part.name.nanoseconds_ago()) > age.as_nanos() as i128)
}

/// Whether any other request in the home has changed a file since the first of `parts` began, and has not been wholly undone.
pub(super) fn has_other_work_since(home: &Home, parts: &[&StoredPart]) -> io::Result<bool> {
    let Some(began) = parts.iter().map(|part| part.name.began).min() else { return Ok(false) };
    for history in std::fs::read_dir(home.undo())? {
        for other in parts_in(&history?.path())? {
            let changed = View::disk().version(&other.folder.join(RECORDS))?.stamp.map(|stamp| stamp.modified);
            let is_own = parts.iter().any(|part| part.name == other.name);
            let is_undone = other.folder.join(UNDONE).exists() && !other.folder.join(PARTLY_UNDONE).exists();
            if changed.is_some_and(|changed| changed >= began) && !is_own && !is_undone {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
