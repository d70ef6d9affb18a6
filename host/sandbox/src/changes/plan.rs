//! What a transaction does, as it is saved for the start after a kill.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use creel_grants::REPLACEMENT_NAME;
use serde::{Deserialize, Serialize};

use super::entries::{rename, set_folder_permissions, stamp_of};
use super::error::{Conflict, Error, Result, at};
use super::truncation::Truncation;
use crate::layers::log::{Log, Record, StoredPath};
use crate::layers::{Draft, Kind, Stamp, UNDONE, View, in_draft};
use crate::removal::remove_tree;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Plan {
    /// The names that hold new entries beforehand, and old ones afterwards.
    pub spares: Vec<StoredPath>,
    pub steps: Vec<Step>,
    /// Once every step has been made.
    pub finish: Vec<Finish>,
    /// Once the steps have been taken back instead.
    pub otherwise: Vec<Finish>,
}

/// What is done after the steps. Doing it twice does no harm.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Finish {
    EndDraft(StoredPath),
    /// These paths of a draft have been merged.
    GiveUp(StoredPath, Vec<StoredPath>),
    MarkUndone(Vec<StoredPath>),
    /// Tells the log of a request what each path was left as, in case a kill has kept its keeper from that.
    NoteLeft(StoredPath, Vec<(StoredPath, Option<Stamp>)>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Step {
    MoveAside { path: StoredPath, spare: StoredPath, stamp: Stamp, must_be_empty: bool },
    MoveIn { path: StoredPath, spare: StoredPath, stamp: Stamp },
    SetPermissions { path: StoredPath, from: u32, to: u32 },
    Truncate(Truncation),
}

impl Step {
    pub fn make(&self) -> Result {
        let changed = |path: &Path| {
            Error::Conflicts(vec![Conflict { host: path.into(), reason: "somebody else has changed it just now" }])
        };
        match self {
            Self::MoveAside { path: StoredPath(path), spare: StoredPath(spare), stamp, must_be_empty } => {
                match rename(path, spare) {
                    Err(error) if error.kind() == ErrorKind::NotFound => return Err(changed(path)),
                    renamed => renamed.map_err(at(path))?,
                }
                // It is looked at after the rename, when no editor can find it by its name any more.
                if stamp_of(spare)? != Some(*stamp) || (*must_be_empty && !View::disk().names_in(spare)?.is_empty()) {
                    return Err(changed(path));
                }
            }
            Self::MoveIn { path: StoredPath(path), spare, .. } => match rename(&spare.0, path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(changed(path)),
                renamed => renamed.map_err(at(path))?,
            },
            Self::SetPermissions { path: StoredPath(path), to, .. } => {
                set_folder_permissions(path, *to).map_err(at(path))?
            }
            Self::Truncate(truncation) => {
                let StoredPath(path) = &truncation.path;
                if !truncation.make().map_err(at(path))? {
                    return Err(changed(path));
                }
            }
        }
        Ok(())
    }

    /// It does nothing if the step was never made, or has been taken back. What somebody else has changed since stays.
    pub fn take_back(&self) -> io::Result<()> {
        match self {
            Self::MoveAside { path: StoredPath(path), spare: StoredPath(spare), .. } => {
                if stamp_of(spare)?.is_none() || rename(spare, path).is_ok() {
                    return Ok(());
                }
                let name =
                    spare.file_name().unwrap_or_default().to_string_lossy().replace(REPLACEMENT_NAME, "creel-kept");
                let kept = spare.with_file_name(name);
                rename(spare, &kept).map_err(at(path))?;
                tracing::warn!(
                    "{} has been changed since a merge or undo was cut off; what it was before is now {}",
                    path.display(),
                    kept.display()
                );
            }
            Self::MoveIn { path: StoredPath(path), spare: StoredPath(spare), stamp } => {
                let is_untouched = stamp_of(path)? == Some(*stamp) && View::disk().names_in(path)?.is_empty();
                if is_untouched && stamp_of(spare)?.is_none() {
                    rename(path, spare).map_err(at(path))?;
                }
            }
            Self::SetPermissions { path: StoredPath(path), from, to } => {
                if stamp_of(path)?.is_some_and(|stamp| stamp.kind() == Kind::Folder && stamp.permissions() == *to) {
                    set_folder_permissions(path, *from).map_err(at(path))?;
                }
            }
            Self::Truncate(truncation) => truncation.take_back().map_err(at(&truncation.path.0))?,
        }
        Ok(())
    }
}

impl Finish {
    pub fn make(&self) -> io::Result<()> {
        match self {
            Self::EndDraft(StoredPath(folder)) => {
                // The draft ends with one rename, however long removing its files takes.
                let ended = folder.with_extension("ended");
                remove_tree(&ended).map_err(at(&ended))?;
                match fs::rename(folder, &ended) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                    renamed => renamed.and_then(|()| remove_tree(&ended)).map_err(at(folder)),
                }
            }
            Self::GiveUp(StoredPath(folder), paths) => {
                let Some(draft) = Draft::on_top_of(std::slice::from_ref(folder)) else { return Ok(()) };
                for StoredPath(path) in paths {
                    draft.forget_merged(path).map_err(at(&in_draft(folder, path)))?;
                }
                add_to_log(folder, &paths.iter().cloned().map(Record::Merged).collect::<Vec<_>>())
            }
            Self::MarkUndone(parts) => parts.iter().try_for_each(|part| match fs::write(part.0.join(UNDONE), "") {
                // It has been pruned.
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                written => written.map_err(at(&part.0)),
            }),
            Self::NoteLeft(StoredPath(part), _) if !part.exists() => Ok(()),
            Self::NoteLeft(StoredPath(part), paths) => {
                let records: Vec<Record> =
                    paths.iter().map(|(path, stamp)| Record::Settled(path.clone(), *stamp)).collect();
                add_to_log(part, &records)
            }
        }
    }
}

fn add_to_log(folder: &Path, records: &[Record]) -> io::Result<()> {
    Log::open(folder).and_then(|mut log| log.add(records)).map_err(at(folder))
}
