//! A draft's changes, and its two ends: a merge and a discard.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use creel_core::Home;
use creel_core::path::within;

use super::change::{Change, Changes};
use super::destination::apply;
use super::error::{Error, Result};
use super::open_databases::check_replaces_no_open_database;
use super::plan::Finish;
use super::references::check_leaves_repositories_whole;
use super::three_way::{Edits, is_object_that_stays, merge};
use super::transaction::Transaction;
use crate::disk::trail;
use crate::fs::{self, Files, lock_draft};
use crate::layers::log::{Logged, RECORDS, Record, StoredPath};
use crate::layers::{Author, Draft, Kind, View};

/// What the last of `drafts` has changed. The others are those below it, lowest first.
pub fn draft_changes(drafts: &[PathBuf]) -> io::Result<Changes> {
    let drafts = without_links(drafts);
    let Some(draft) = Draft::on_top_of(&drafts) else { return Ok(Changes::default()) };
    let log = Logged::read(draft.folder)?;
    let mut befores = BTreeMap::new();
    for record in &log.records {
        match record {
            Record::Before(state) => drop(befores.insert(&state.path.0, state)),
            Record::BeforeUnlessKnown(state) => drop(befores.entry(&state.path.0).or_insert(state)),
            Record::Merged(path) => drop(befores.remove(&path.0)),
            _ => {}
        }
    }
    let mut changes = Changes { authors: log.authors(), ..Changes::default() };
    for (host, state) in befores {
        if !draft.decides(host)? {
            continue;
        }
        let mut before = log.version(state);
        // The log has no copy of a large file, or of a removed one.
        if let Some(stamp) = before.stamp.filter(|_| before.is_lost()) {
            before.content = draft.earlier_content(host, stamp)?;
        }
        changes.add(host.clone(), Change { before, after: draft.view.version(host)? })?;
    }
    Ok(changes)
}

/// Makes the draft exist before its first change.
pub fn begin_draft(folder: &Path) -> io::Result<()> {
    crate::layers::log::Log::open(folder).map(drop)
}

/// Whether the draft has begun since it last ended. It may hold no changes.
pub fn has_draft(folder: &Path) -> bool {
    folder.join(RECORDS).exists()
}

pub fn discard_draft(home: &Home, folder: &Path) -> Result {
    let folder = [trail(folder).real];
    let _alone = Transaction::begin(home)?;
    let _lock = lock_draft(&folder)?;
    Ok(Finish::EndDraft(folder[0].as_path().into()).make()?)
}

/// A draft's changes, on their way into what lies below it.
pub struct Merge<'a> {
    /// The draft, after those below it.
    pub source: &'a [PathBuf],
    /// The drafts that it goes into; with none, it goes to the disk.
    pub destination: &'a [PathBuf],
    /// Only these host paths and what they hold, unless there are none.
    pub only: &'a [PathBuf],
    /// Each change must be one that at least one of these could make.
    pub judges: &'a [Files],
    pub author: Option<&'a Author>,
}

impl Merge<'_> {
    /// Makes all of it or nothing, and returns the draft's changes that it took. A draft with none left ends.
    pub fn run(self, home: &Home) -> Result<Changes> {
        let (source, destination) = (without_links(self.source), without_links(self.destination));
        let Some(draft) = source.last() else { return Ok(Changes::default()) };
        let transaction = Transaction::begin(home)?;
        let _locks = (lock_draft(&source)?, lock_draft(&destination)?);
        let mut changes = draft_changes(&source)?;
        let all = changes.by_path.len();
        changes.by_path.retain(|host, change| self.selects(host, change));
        if let Some(unused) = self.only.iter().find(|only| !changes.by_path.keys().any(|host| within(host, only))) {
            return Err(Error::Unchanged(unused.clone()));
        }

        // Paths are judged first, since a conflict names its file.
        for (host, change) in &changes.by_path {
            self.judge(|files| files.check_merged_path(host, &change.before, &change.after))?;
        }
        let view = View::new(&destination);
        let mut edits = Edits::new(view);
        let is_removed =
            |host: &Path| changes.by_path.get(host).is_some_and(|change| change.after.kind() == Kind::Missing);
        for (host, change) in &changes.by_path {
            let current = view.version(host)?;
            let merged = merge(host, change, &current)?;
            if !(is_removed(host) && is_object_that_stays(host, &merged, is_removed)) {
                edits.add(host, current, merged)?;
            }
        }
        edits.check_references(changes.by_path.keys(), time_of_making(draft))?;
        let mut edits = edits.finish()?;
        if destination.is_empty() {
            check_replaces_no_open_database(&edits)?;
        }
        // The locks of a config and an index are taken below.
        check_leaves_repositories_whole(&edits, view, &["HEAD", "packed-refs"])?;
        let mut git_locks = Vec::new();
        for (host, Change { before, after }) in &mut edits {
            // A draft's files all belong to creel's user, which says nothing about whose they should be.
            after.set_owner(None);
            git_locks.extend(self.judge(|files| files.check_merged_content(View::new(&source), host, before, after))?);
        }

        let finish = if changes.by_path.len() == all {
            Finish::EndDraft(draft.as_path().into())
        } else {
            Finish::GiveUp(draft.as_path().into(), changes.by_path.keys().cloned().map(StoredPath).collect())
        };
        apply(&transaction, &edits, &destination, self.author, vec![finish])?;
        Ok(changes)
    }

    /// A new folder comes along with a file in it.
    fn selects(&self, host: &Path, change: &Change) -> bool {
        let is_new_folder = change.after.kind() == Kind::Folder && change.before.kind() != Kind::Folder;
        self.only.is_empty() || self.only.iter().any(|only| within(host, only) || (is_new_folder && within(only, host)))
    }

    fn judge<T>(&self, mut check: impl FnMut(&Files) -> fs::Result<T>) -> fs::Result<T> {
        let mut verdict = Err(io::Error::other("no session that made these changes has an agent in the config").into());
        for files in self.judges {
            verdict = check(files);
            if verdict.is_ok() {
                break;
            }
        }
        verdict
    }
}

/// The operator may have linked creel's folders to another disk.
fn without_links(drafts: &[PathBuf]) -> Vec<PathBuf> {
    drafts.iter().map(|folder| trail(folder).real).collect()
}

/// In nanoseconds since 1970. Where the disk does not say, it is 0.
fn time_of_making(folder: &Path) -> i64 {
    let made = || {
        folder.metadata().ok()?.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
    };
    made().unwrap_or(0)
}
