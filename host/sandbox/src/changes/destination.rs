//! Makes a set of edits where they are meant: on the disk, or in a draft.

use std::io;
use std::path::{Path, PathBuf};

use super::change::{ByPath, Change};
use super::error::Result;
use super::plan::Finish;
use super::staging::{New, Replacement};
use super::transaction::Transaction;
use crate::layers::{Author, Content, Draft, Kind, Stamp, View, in_draft};

/// Makes `edits` in the topmost of `drafts`, whose lock the caller holds, or on the disk if there is none.
pub(super) fn apply(
    transaction: &Transaction,
    edits: &ByPath,
    drafts: &[PathBuf],
    author: Option<&Author>,
    finish: Vec<Finish>,
) -> Result {
    if let Some(draft) = Draft::on_top_of(drafts) {
        author.map_or(Ok(()), |author| author.sign(&draft))?;
        return transaction.run(&in_a_draft(edits, &draft)?, finish, None);
    }
    transaction.run(&on_the_disk(edits), finish, author)
}

fn on_the_disk(edits: &ByPath) -> Vec<Replacement> {
    let can_hold_spares = |folder: &&Path| {
        edits.get(*folder).is_none_or(|edit| is_only_a_folders_mode(edit) && edit.before.permissions() & 0o700 == 0o700)
    };
    let replacement = |(host, edit): (&PathBuf, &Change)| {
        let Change { before, after } = edit;
        let is_own_start = after.content == Content::Stored { file: host.clone(), offset: 0 };
        let new = match after.kind() {
            Kind::Missing => New::Nothing,
            _ if is_only_a_folders_mode(edit) => New::Permissions(after.permissions()),
            // It has only grown, and may be huge.
            _ if is_own_start && after.permissions() == before.permissions() => New::Length(after.size()),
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
        let old = View::new(&[]).stat(&path)?.as_ref().map(Stamp::of);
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
        draft.note_before(host)?;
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
    replacements.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(replacements)
}

fn is_only_a_folders_mode(edit: &Change) -> bool {
    edit.before.kind() == Kind::Folder && edit.after.kind() == Kind::Folder
}
