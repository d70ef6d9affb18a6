//! Takes requests back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use creel_core::Home;
use creel_core::path::within;
use creel_grants::git::{is_in_git_folder, is_object};

use super::change::{ByPath, Change, Changes, means_the_same};
use super::destination::apply;
use super::error::{Error, Result};
use super::history::{History, Part, StoredPart};
use super::plan::Finish;
use super::three_way::{Edits, Merged, merge};
use super::transaction::Transaction;
use crate::layers::log::{Log, Record};
use crate::layers::{Kind, Stamp, Version, View};

impl History {
    /// Takes back the last `count` requests that changed anything, wholly or not at all. The host paths in `except`, and
    /// what they hold, stay as they are. Returns how many requests that was, and the changes that it made.
    pub fn undo(
        read: impl FnOnce() -> std::io::Result<Self>,
        home: &Home,
        count: usize,
        except: &[PathBuf],
    ) -> Result<(usize, Changes)> {
        let transaction = Transaction::begin(home)?;
        let (history, disk) = (read()?, View::new(&[]));
        let present = history.present()?;
        let requests = history.with_changes(count, &present)?;
        let mut parts: Vec<&StoredPart> = requests.iter().flat_map(|(parts, _)| *parts).collect();
        parts.sort_by_key(|part| std::cmp::Reverse(part.name));
        let Some(oldest) = parts.last() else { return Ok((0, Changes::default())) };

        // What each path is now, and what it becomes, as one part after the other is taken back.
        let mut paths: BTreeMap<PathBuf, (Version, Merged)> = BTreeMap::new();
        for StoredPart { folder, .. } in &parts {
            let part = Part::read(folder)?;
            if part.has_overflowed {
                return Err(Error::Overflowed);
            }
            for (host, touched) in part.touched {
                let (now, so_far) = match paths.remove(&host) {
                    Some(known) => known,
                    None => disk.version(&host).map(|now| (now.clone(), Ok(now)))?,
                };
                let result = match so_far {
                    Ok(later) => {
                        take_back(&host, touched.change(&host, &later, &present), later, touched.is_entangled)?
                    }
                    conflict => conflict,
                };
                paths.insert(host, (now, result));
            }
        }
        if let Some(unused) = except.iter().find(|kept| !paths.keys().any(|host| within(host, kept))) {
            return Err(Error::Unchanged(unused.clone()));
        }
        paths.retain(|host, _| !except.iter().any(|kept| within(host, kept)));
        let mut edits = Edits::new(disk);
        for (host, (now, result)) in &paths {
            if !is_object_that_stays(host, result, &paths) {
                edits.add(host, now.clone(), result.clone())?;
            }
        }
        let edits = edits.finish()?;
        let finish = Finish::MarkUndone(parts.iter().map(|part| part.folder.as_path().into()).collect());
        apply(&transaction, &edits, &[], None, vec![finish])?;
        if let Err(error) = note_restored(&oldest.folder, &edits) {
            tracing::warn!("an earlier request may take the restored files for somebody else's: {error}");
        }
        let authors = requests.iter().flat_map(|(_, changes)| changes.authors.clone()).collect();
        Ok((requests.len(), Changes { by_path: edits, authors }))
    }
}

/// What `host` becomes, if it is `later` and `change` is taken back.
fn take_back(host: &Path, change: Change, later: Version, is_entangled: bool) -> std::io::Result<Merged> {
    let Change { before, after } = change;
    if means_the_same(host, &before, &later)? {
        return Ok(Ok(later));
    }
    if is_entangled && before.kind() != Kind::Folder && !means_the_same(host, &before, &after)? {
        return Ok(Err("somebody else changed it while the request was working on it"));
    }
    if means_the_same(host, &before, &after)? {
        return Ok(Ok(later));
    }
    merge(host, &Change { before: after, after: before }, &later)
}

/// A git object is never taken out of a repository that stays. A later commit, stash or tag may need it.
fn is_object_that_stays(host: &Path, result: &Merged, paths: &BTreeMap<PathBuf, (Version, Merged)>) -> bool {
    let goes = |result: &Merged| result.as_ref().is_ok_and(|version| version.kind() == Kind::Missing);
    let repository_goes =
        |folder: &Path| folder.ends_with("objects") && paths.get(folder).is_some_and(|(_, result)| goes(result));
    // A conflict over an object means only that git has touched it.
    is_in_git_folder(host)
        && is_object(host)
        && (goes(result) || result.is_err())
        && !host.ancestors().any(repository_goes)
}

/// A restored file is a new one to the disk. This lets the requests before it know it for what they left.
fn note_restored(part: &Path, edits: &ByPath) -> std::io::Result<()> {
    let mut records = Vec::new();
    for (host, edit) in edits.iter().filter(|(_, edit)| edit.after.kind() != Kind::Folder) {
        if let (Some(was), Some(is)) = (edit.after.stamp, View::new(&[]).stat(host)?) {
            records.push(Record::Restored(host.as_path().into(), was, Stamp::of(&is)));
        }
    }
    Log::open(part)?.add(&records)
}
