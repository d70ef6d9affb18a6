//! Serves the system folders that can have no overlay, read-only. Through FUSE, their sockets and FIFOs lead nowhere either.
//!
//! No verdict is asked for, as with an overlay. But here it is creel that reads, so it must leave out what only creel could.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cap_std::fs::Metadata;
use creel_core::path::{GuestPath, below, fold, within};
use creel_grants::Permit;
use creel_sandbox::fs::runs_as_root;
use creel_sandbox::fs::{OnDisk, open_without_links};
use fuser::FileType;
use rustix::fs::PROC_SUPER_MAGIC;
use rustix::io::Errno;

use super::attributes::kind;
use crate::namespaces::STAND_IN_FOR_ROOT;
use crate::overmounts::has_access_list;

const READ: u32 = 0o004;
const ENTER: u32 = 0o001;

pub(super) struct Mirror {
    folders: Vec<&'static str>,
    /// These have overmounts too, but the kernel drops one whenever the view makes it forget the name beneath.
    folded_private_places: Vec<String>,
}

impl Mirror {
    pub fn new(folders: &[&'static str], permit: &Permit) -> Self {
        let private_places = if folders.is_empty() { Vec::new() } else { permit.private_places() };
        let folded_private_places = private_places.iter().map(fold).collect();
        Self { folders: folders.into(), folded_private_places }
    }

    /// A mount in a system folder keeps its own rules.
    pub fn serves(&self, path: &GuestPath, permit: &Permit) -> bool {
        self.folders.iter().any(|folder| within(path.as_path(), Path::new(folder)))
            && permit.mounts().locate(path).is_none()
    }

    pub fn find(&self, path: &Path) -> io::Result<OnDisk> {
        self.check_folder(path.parent().unwrap_or(path), ENTER)?;
        Ok(OnDisk { host: path.into(), metadata: Metadata::from_just_metadata(path.symlink_metadata()?) })
    }

    pub fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileType)>> {
        self.check_folder(folder, READ)?;
        let entries = cap_std::fs::Dir::from_std_file(open(folder)?).entries()?;
        entries.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), kind(entry.file_type()?))))).collect()
    }

    pub fn open(&self, path: &Path) -> io::Result<std::fs::File> {
        if !self.find(path)?.metadata.is_file() {
            return Err(Errno::ACCESS.into());
        }
        let file = open(path)?;
        self.check_mode(path, &file.metadata()?, READ)?;
        Ok(file)
    }

    fn check_folder(&self, folder: &Path, needed: u32) -> io::Result<()> {
        let folded = fold(folder);
        // In a `/proc` that is mounted there, creel would read its own variables and memory.
        if self.folded_private_places.iter().any(|place| below(&folded, place).is_some())
            || rustix::fs::statfs(folder)?.f_type == PROC_SUPER_MAGIC
        {
            return Err(Errno::NOENT.into());
        }
        self.check_mode(folder, &folder.metadata()?, needed)
    }

    /// Root passes any check of the kernel's, so its stand-in is judged here. An access list may bar it, and counts as doing so.
    fn check_mode(&self, path: &Path, found: &std::fs::Metadata, needed: u32) -> io::Result<()> {
        let rights = match (found.uid(), found.gid()) {
            (STAND_IN_FOR_ROOT, _) => found.mode() >> 6,
            (_, STAND_IN_FOR_ROOT) => found.mode() >> 3,
            _ => found.mode(),
        };
        // Root's programs run as another user.
        if runs_as_root() && (rights & needed == 0 || has_access_list(path)) {
            Err(Errno::ACCESS.into())
        } else {
            Ok(())
        }
    }
}

fn open(path: &Path) -> io::Result<std::fs::File> {
    open_without_links(path).ok_or_else(|| Errno::ACCESS.into())
}
