//! Takes requests back.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use creel_core::Home;
use creel_core::path::within;
use creel_grants::Chain;

use super::bare::check_makes_no_repository;
use super::change::{ByPath, Change, Changes, means_the_same};
use super::destination::apply;
use super::entries::stamp_of;
use super::error::{Conflict, Error, Result};
use super::history::{History, LoggedPart, PARTLY_UNDONE, Restorations, StoredPart, has_other_work_since};
use super::moves::{Survivors, Unrestored};
use super::open_databases::check_replaces_no_open_database;
use super::plan::Finish;
use super::references::check_leaves_repositories_whole;
use super::shallow::check_keeps_needed_boundaries;
use super::three_way::{Edits, Merged, is_object_that_stays, is_removal, merge};
use super::transaction::{Placed, Transaction};
use crate::fs::{Files, Since};
use crate::layers::log::{Log, Record};
use crate::layers::{Kind, Version, View};

/// One path of an undo.
struct Undoing {
    now: Version,
    /// What it was before the requests.
    original: Version,
    /// What it becomes.
    result: Merged,
}

impl History {
    /// Takes back the last `count` requests that changed anything, wholly or not at all. The host paths in `except`, and
    /// what they hold, stay as they are. Returns how many requests that was, and the changes that it made.
    ///
    /// `files_of` returns a `Files` for each author, under today's grants. A path that one of them objects to is a conflict.
    ///
    /// The history is read under the transaction's lock, so that two undos cannot pick the same request.
    pub fn undo(
        read_history: impl FnOnce() -> io::Result<Self>,
        home: &Home,
        count: usize,
        except: &[PathBuf],
        files_of: impl FnOnce(&[Chain]) -> io::Result<Vec<Files>>,
    ) -> Result<(usize, Changes)> {
        let transaction = Transaction::begin(home)?;
        let history = read_history()?;
        let restorations = history.restorations()?;
        let requests = history.with_changes(count, &restorations)?;
        let mut parts: Vec<&StoredPart> = requests.iter().flat_map(|(parts, _)| *parts).collect();
        parts.sort_by_key(|part| std::cmp::Reverse(part.name));
        let Some(oldest) = parts.last() else { return Ok((0, Changes::default())) };

        let logs: Vec<LoggedPart> =
            parts.iter().map(|part| LoggedPart::read(&part.folder)).collect::<io::Result<_>>()?;
        if logs.iter().any(|part| part.has_overflowed) {
            return Err(Error::Overflowed);
        }
        let mut paths = take_back_all(&logs, &restorations)?;
        if let Some(unused) = except.iter().find(|kept| !paths.keys().any(|host| within(host, kept))) {
            return Err(Error::Unchanged(unused.clone()));
        }
        let is_left_out = |host: &Path| except.iter().any(|kept| within(host, kept));
        let mut unrestored = Unrestored::default();
        for (host, path) in &paths {
            if is_left_out(host) || !path.result.as_ref().is_ok_and(|version| !version.is_lost()) {
                unrestored.add(host, &path.original, &path.now)?;
            }
        }
        for (from, to) in logs.iter().rev().flat_map(|part| &part.moves) {
            unrestored.follow(from, to);
        }
        paths.retain(|host, _| !is_left_out(host));

        let mut edits = Edits::new(View::disk());
        let is_removed = |host: &Path| paths.get(host).is_some_and(|path| is_removal(&path.result));
        for (host, Undoing { now, result, .. }) in &paths {
            let result = match result {
                _ if is_object_that_stays(host, result, is_removed) => continue,
                Ok(version)
                    if !version.is_lost() && unrestored.may_be(host, now)? && !version.has_content_of(now)? =>
                {
                    Err("it may be the only copy of a moved file that is not being put back")
                }
                _ => result.clone(),
            };
            edits.add(host, now.clone(), result)?;
        }
        // Git takes a reference out of `packed-refs` when it removes it, so however old that file is, somebody else has put it there.
        edits.check_references(paths.keys(), i64::MIN)?;
        let edits = edits.finish()?;
        check_makes_no_repository(&edits)?;
        check_replaces_no_open_database(&edits)?;
        check_keeps_needed_boundaries(&edits)?;
        check_leaves_repositories_whole(&edits, View::disk(), &["HEAD", "packed-refs", "config", "index"])?;
        let authors: Vec<Chain> = requests.iter().flat_map(|(_, changes)| changes.authors.clone()).collect();
        let is_alone = except.is_empty() && !has_other_work_since(home, &parts)?;
        let since = if is_alone { Since::NothingElseHasChanged } else { Since::OthersHaveChangedFiles };
        check_can_restore(&edits, &files_of(&authors)?, since)?;
        if !except.is_empty() {
            std::fs::write(oldest.folder.join(PARTLY_UNDONE), "")?;
        }
        let finish = Finish::MarkUndone(parts.iter().map(|part| part.folder.as_path().into()).collect());
        let placed = apply(&transaction, &edits, &[], None, vec![finish])?;
        if let Err(error) = note_restored(&oldest.folder, &paths, &edits, &placed) {
            tracing::warn!("an earlier request may take the restored files for somebody else's: {error}");
        }
        Ok((requests.len(), Changes { by_path: edits, authors }))
    }
}

fn check_can_restore(edits: &ByPath, authors: &[Files], since: Since) -> Result {
    let mut conflicts = Vec::new();
    for (host, edit) in edits {
        for author in authors {
            if let Some(reason) = author.objection_to_restoring(host, [&edit.before, &edit.after], since)? {
                conflicts.push(Conflict { host: host.clone(), reason });
                break;
            }
        }
    }
    if conflicts.is_empty() { Ok(()) } else { Err(Error::Conflicts(conflicts)) }
}

/// Takes back one of `parts` after the other. They come newest first.
fn take_back_all(parts: &[LoggedPart], restorations: &Restorations) -> io::Result<BTreeMap<PathBuf, Undoing>> {
    let mut on_disk = BTreeMap::new();
    for host in parts.iter().flat_map(|part| part.touched.keys()) {
        if !on_disk.contains_key(host) {
            on_disk.insert(host.clone(), View::disk().version(host)?);
        }
    }
    let survivors = Survivors::among(&on_disk, restorations);
    let mut paths = BTreeMap::new();
    for (host, now) in on_disk {
        let mut path = Undoing { original: now.clone(), result: Ok(now.clone()), now };
        for touched in parts.iter().filter_map(|part| part.touched.get(&host)) {
            path.original = touched.before.clone();
            survivors.fill_in(&host, &mut path.original);
            if let Ok(later) = path.result {
                let mut change = touched.change(&host, &later, restorations);
                survivors.fill_in(&host, &mut change.before);
                // Without a copy, only a size and a time say that the content is the same, and a program can set those.
                if touched.before.is_lost() && change.before.kind() == Kind::File {
                    change.before = change.before.without_set_id();
                }
                path.result = take_back(&host, change, later, touched.is_entangled)?;
            }
        }
        paths.insert(host, path);
    }
    Ok(paths)
}

/// What `host` becomes, if it is `later` and `change` is taken back.
fn take_back(host: &Path, change: Change, later: Version, is_entangled: bool) -> io::Result<Merged> {
    let Change { before, after } = change;
    // It may have been written again with the same bytes, and an earlier request knows it only by its old stamp.
    if before.is_same_as(&later)? {
        return Ok(Ok(Version { stamp: before.stamp, content: later.content }));
    }
    if means_the_same(host, &before, &later)? {
        return Ok(Ok(later));
    }
    if is_entangled && before.kind() != Kind::Folder && !means_the_same(host, &before, &after)? {
        return Ok(Err("somebody else changed it while the request was working on it"));
    }
    if means_the_same(host, &before, &after)? {
        return Ok(Ok(later));
    }
    let owner = before.owner();
    let mut merged = merge(host, &Change { before: after, after: before }, &later)?;
    // Merged lines come with the owner of `later`.
    if let Ok(version) = &mut merged
        && owner.is_some()
        && !version.is_same_as(&later)?
    {
        version.set_owner(owner);
    }
    Ok(merged)
}

/// A restored file is a new one to the disk. This lets the requests before it know it for what they left.
fn note_restored(part: &Path, paths: &BTreeMap<PathBuf, Undoing>, edits: &ByPath, placed: &Placed) -> io::Result<()> {
    let mut records = Vec::new();
    for (host, path) in paths {
        let Ok(Version { stamp: Some(was), .. }) = path.result else { continue };
        let is = match placed.get(host) {
            Some(stamp) => Some(*stamp),
            // It has been cut back to its length.
            None if edits.contains_key(host) => stamp_of(host)?.filter(|is| is.size == was.size),
            None => path.now.stamp,
        };
        if let Some(is) = is.filter(|is| *is != was && was.kind() != Kind::Folder) {
            records.push(Record::Restored(host.as_path().into(), was, is));
        }
    }
    Log::open(part)?.add(&records)
}
