//! Makes a set of edits where they are meant: on the disk, or in a draft.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::change::{ByPath, Change};
use super::entries::{is_read_only, stamp_of};
use super::error::Result;
use super::plan::Finish;
use super::staging::{New, Replacement};
use super::transaction::{Placed, Transaction};
use crate::disk::open_regular_file;
use crate::layers::{Author, Content, Draft, Kind, Stamp, View, in_draft};

/// Makes `edits` in the topmost of `drafts`, whose lock the caller holds, or on the disk if there is none.
pub(super) fn apply(
    transaction: &Transaction,
    edits: &ByPath,
    drafts: &[PathBuf],
    author: Option<&Author>,
    finish: Vec<Finish>,
) -> Result<Placed> {
    if let Some(draft) = Draft::on_top_of(drafts) {
        author.map_or(Ok(()), |author| author.add_to_log_of(&draft))?;
        return transaction.run(&with_read_only_folders(in_a_draft(edits, &draft)?)?, finish, None);
    }
    transaction.run(&with_read_only_folders(on_the_disk(edits))?, finish, author)
}

/// Adds each read-only folder in which an entry is replaced, so that it is opened up for the transaction. Sorts by path.
fn with_read_only_folders(mut replacements: Vec<Replacement>) -> io::Result<Vec<Replacement>> {
    let renamed = replacements.iter().filter(|one| !matches!(one.new, New::Permissions(_) | New::Length(_)));
    let mut folders: BTreeSet<PathBuf> = renamed.filter_map(|one| one.path.parent()).map(Path::to_owned).collect();
    for replacement in &replacements {
        folders.remove(&replacement.path);
    }
    for path in folders.into_iter().filter(|folder| is_read_only(folder)) {
        let Some(old) = stamp_of(&path)?.filter(|old| old.kind() == Kind::Folder) else { continue };
        if old.owner.is_none_or(|(user, _)| user != rustix::process::geteuid().as_raw()) {
            let fix = "have its owner make it writable, or leave its files out";
            let text = format!("{} is another user's read-only folder; {fix}", path.display());
            return Err(io::Error::new(ErrorKind::PermissionDenied, text));
        }
        let (new, spare_folder) = (New::Permissions(old.permissions()), path.clone());
        replacements.push(Replacement { path, old: Some(old), new, spare_folder, takes_contents: false });
    }
    replacements.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(replacements)
}

fn on_the_disk(edits: &ByPath) -> Vec<Replacement> {
    let can_hold_spares = |folder: &&Path| {
        let stays_open = |edit: &Change| is_only_a_folders_mode(edit) && edit.before.permissions() & 0o700 == 0o700;
        edits.get(*folder).is_none_or(stays_open) && !is_read_only(folder)
    };
    let replacement = |(host, edit): (&PathBuf, &Change)| {
        let Change { before, after } = edit;
        let new = match after.kind() {
            Kind::Missing => New::Nothing,
            _ if is_only_a_folders_mode(edit) => New::Permissions(after.permissions()),
            // It has only grown, and may be huge.
            _ if can_be_cut_to_length(host, edit) => New::Length(after.size()),
            _ => New::Version(after.clone()),
        };
        let spare_folder = host.ancestors().skip(1).find(can_hold_spares).unwrap_or(host).into();
        Replacement { path: host.clone(), old: before.stamp, new, spare_folder, takes_contents: false }
    };
    edits.iter().map(replacement).collect()
}

/// It also adds to the draft what changes nothing in its view: records of what each path was, and folders on the way.
fn in_a_draft(edits: &ByPath, draft: &Draft<'_>) -> io::Result<Vec<Replacement>> {
    draft.open("spare")?;
    let mut replacements = Vec::new();
    let mut replace = |host: &Path, new: New| -> io::Result<()> {
        let path = in_draft(draft.folder, host);
        let old = View::disk().stat(&path)?.as_ref().map(Stamp::of);
        replacements.push(Replacement {
            path,
            old,
            new,
            spare_folder: draft.folder.join("spare"),
            takes_contents: true,
        });
        Ok(())
    };
    for (host, edit) in edits {
        draft.note_before(host, edit.after.kind() == Kind::Missing)?;
        let parent = host.parent().unwrap_or(host);
        match edits.get(parent).map(|edit| (edit.before.kind(), edit.after.kind())) {
            None | Some((Kind::Folder, Kind::Folder)) => drop(draft.own_folder(parent)?),
            Some((_, Kind::Folder)) => {}
            // It goes with its folder.
            Some(_) => continue,
        }
        match edit.after.kind() {
            Kind::Missing if draft.below.stat(host)?.is_some() => replace(host, New::Whiteout)?,
            Kind::Missing => replace(host, New::Nothing)?,
            _ if is_only_a_folders_mode(edit) => {
                draft.own_folder(host)?;
                replace(host, New::Permissions(edit.after.permissions()))?;
            }
            kind => {
                replace(host, New::Version(edit.after.clone()))?;
                let below = if kind == Kind::Folder { draft.below.names_in(host)? } else { Vec::new() };
                for covered in below.iter().map(|name| host.join(name)).filter(|inner| !edits.contains_key(inner)) {
                    replace(&covered, New::Whiteout)?;
                }
            }
        }
    }
    Ok(replacements)
}

fn can_be_cut_to_length(host: &Path, Change { before, after }: &Change) -> bool {
    after.content == Content::Stored { file: host.into(), offset: 0 }
        && after.size() < before.size()
        && after.permissions() == before.permissions()
        && open_regular_file(host, true).is_ok()
}

fn is_only_a_folders_mode(edit: &Change) -> bool {
    edit.before.kind() == Kind::Folder && edit.after.kind() == Kind::Folder
}
