//! Makes new entries under spare names, and works out the renames that put them in place.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata};
use rustix::fs::{AtFlags, Gid, Mode, OFlags, Uid};

use super::entries::{entry, set_folder_permissions, stamp_of};
use super::error::at;
use super::plan::Step;
use super::truncation::Truncation;
use crate::disk::{open_in, open_regular_file};
use crate::fs::inherit;
use crate::layers::log::StoredPath;
use crate::layers::{Content, Kind, Stamp, Version, make_whiteout};

/// One entry to replace. Its path is where it really lies, which for a draft is in that draft's folder.
pub(super) struct Replacement {
    pub path: PathBuf,
    pub old: Option<Stamp>,
    pub new: New,
    /// A folder on the same disk that stays.
    pub spare_folder: PathBuf,
    /// Whether an old folder goes with all that it holds. Otherwise it must be empty by its turn.
    pub takes_contents: bool,
}

pub(super) enum New {
    Nothing,
    Whiteout,
    Version(Version),
    /// The old folder stays, with these permissions.
    Permissions(u32),
    /// The old file stays, cut to this length.
    Length(u64),
}

/// The steps for replacements that are added in the order of their paths.
#[derive(Default)]
pub(super) struct Staging {
    opening: Vec<Step>,
    emptying: Vec<Step>,
    filling: Vec<Step>,
    closing: Vec<Step>,
}

impl Staging {
    /// Makes the new entry at `staged`, and returns the stamp that its path will have. The old one will go to `aside`.
    pub fn add(&mut self, replacement: &Replacement, [aside, staged]: [StoredPath; 2]) -> io::Result<Option<Stamp>> {
        let Replacement { path, old, new, takes_contents, .. } = replacement;
        let stored = || StoredPath(path.clone());
        let chmod = |from: Stamp, to: u32| Step::SetPermissions { path: stored(), from: from.permissions(), to };
        let mut old = *old;
        if let Some(folder) = old.as_mut().filter(|old| old.kind() == Kind::Folder && old.mode & 0o700 != 0o700) {
            self.opening.push(chmod(*folder, folder.permissions() | 0o700));
            folder.mode |= 0o700;
        }
        match (new, old) {
            (New::Permissions(to), Some(old)) => {
                self.closing.push(chmod(old, *to));
                return Ok(Some(old.with_permissions(*to)));
            }
            (New::Length(length), Some(old)) => {
                self.filling.push(Step::Truncate(Truncation::prepare(path, old, *length, aside).map_err(at(path))?));
            }
            (_, Some(stamp)) => {
                let step = Step::MoveAside { path: stored(), spare: aside, stamp, must_be_empty: !takes_contents };
                // A file that gets a successor keeps its name for as long as it can.
                let goes_first = stamp.kind() == Kind::Folder || matches!(new, New::Nothing);
                if goes_first { self.emptying.push(step) } else { self.filling.push(step) }
            }
            (_, None) => {}
        }
        let Some(stamp) = stage(new, path, &staged.0).map_err(at(path))? else { return Ok(None) };
        self.filling.push(Step::MoveIn { path: stored(), spare: staged, stamp });
        match new {
            New::Version(folder) if folder.kind() == Kind::Folder && folder.permissions() != stamp.permissions() => {
                self.closing.push(chmod(stamp, folder.permissions()));
                Ok(Some(stamp.with_permissions(folder.permissions())))
            }
            _ => Ok(Some(stamp)),
        }
    }

    /// Folders are opened up first, emptied from the deepest, filled from the highest, and given their modes last.
    pub fn into_steps(self) -> Vec<Step> {
        let Self { opening, emptying, filling, closing } = self;
        opening.into_iter().chain(emptying.into_iter().rev()).chain(filling).chain(closing.into_iter().rev()).collect()
    }
}

/// Makes `new` under the name `spare`, and returns its stamp. A folder is left open to its owner.
fn stage(new: &New, path: &Path, spare: &Path) -> io::Result<Option<Stamp>> {
    let version = match new {
        New::Nothing | New::Permissions(_) | New::Length(_) => return Ok(None),
        New::Whiteout => None,
        New::Version(version) => Some(version),
    };
    let (folder, name) = entry(spare)?;
    match version {
        None => make_whiteout(&folder, name)?,
        Some(version @ Version { content: Content::Link(target), .. }) => {
            folder.symlink_contents(target, name)?;
            restore_owner(&folder, name, version);
        }
        Some(version) if version.kind() == Kind::Folder => {
            folder.create_dir(name)?;
            restore_owner(&folder, name, version);
            set_folder_permissions(spare, version.permissions() | 0o700)?;
        }
        Some(version) => {
            let mut file =
                open_in(&folder, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::RUSR | Mode::WUSR)?;
            version.copy_to(&mut file)?;
            // As with any rename, the file changes hands if its owner cannot be kept.
            let _ = open_regular_file(path, false).and_then(|old| inherit(&file, &old));
            restore_owner(&folder, name, version);
            let mut made = version.clone();
            made.set_owner(Stamp::of(&Metadata::from_file(&file)?).owner);
            file.set_permissions(fs::Permissions::from_mode(made.permissions()))?;
        }
    }
    stamp_of(spare)
}

/// Gives the entry the user and the group of `version`, each as far as this process may.
fn restore_owner(folder: &Dir, name: &OsStr, version: &Version) {
    let Some((user, group)) = version.owner() else { return };
    for (user, group) in [(None, Some(Gid::from_raw(group))), (Some(Uid::from_raw(user)), None)] {
        let _ = rustix::fs::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW);
    }
}
