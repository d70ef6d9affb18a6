//! The operations that only native programs have. Their kernel follows links, so none of these follows the last name.

use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::{GuestPath, within};
use creel_grants::{FileOp, MountKind, Permit};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::error::{Error, Result};
use super::file::{File, Status, stamp_if_hard_linked};
use super::files::Files;
use super::open::{Open, Opened};
use super::resolve::Place;
use super::storage::lock_draft;
use crate::disk::open_without_links;
use crate::layers::Draft;

const COPY_BYTES: usize = 256 << 10;

/// What a name is on the host.
pub struct OnDisk {
    pub host: PathBuf,
    pub metadata: Metadata,
}

impl Files {
    pub fn permit(&self) -> &Arc<Permit> {
        &self.permit
    }

    /// Goes on with the count of what `HOME` holds, which may be too much to count afresh for each call.
    pub fn count_home_with(&self, earlier: &Self) {
        if let Some(usage) = earlier.quota.program_home.get() {
            let _ = self.quota.program_home.set(usage.clone());
        }
    }

    /// `None` for a folder that only leads to mounts.
    pub fn find(&self, path: &GuestPath) -> Result<Option<OnDisk>> {
        match self.resolve(path, FileOp::Stat, false)? {
            Place::Virtual => Ok(None),
            Place::Real(location) => {
                Ok(Some(OnDisk { metadata: location.found.ok_or(Errno::NOENT)?, host: location.host }))
            }
        }
    }

    /// The folders on the disk whose changes are changes to the folder `host`: itself, and its place in each draft.
    ///
    /// A draft makes such a place at its first change there, which the place above it then reports. Nothing watches
    /// above a mount, so a mount's places are made now.
    pub fn places_to_watch(&self, host: &Path) -> Result<Vec<PathBuf>> {
        let drafts = self.permit.drafts_over(host);
        if self.permit.mounts().iter().any(|mount| mount.host == host) {
            for stack in (1..=drafts.len()).map(|count| &drafts[..count]) {
                let _lock = lock_draft(stack)?;
                Draft::on_top_of(stack).map(|draft| draft.own_folder(host)).transpose()?;
            }
        }
        Ok(self.view(host).places_of(host))
    }

    /// A link's target, spelt so that the program's kernel follows it to where it leads on the host. What it finds
    /// there is judged then.
    pub fn link_target(&self, path: &GuestPath) -> Result<PathBuf> {
        let Place::Real(location) = self.resolve(path, FileOp::Stat, false)? else { return Err(Errno::INVAL.into()) };
        let target = location.parent()?.read_link_contents(location.name())?;
        // A link in `HOME` is stored as the program spelt it.
        if location.mount.kind == MountKind::ProgramHome {
            return Ok(target);
        }
        let leads_to = self.where_link_leads(&location.host, &target);
        let leaves_for_another_mount =
            !within(&leads_to, &location.mount.host) && self.permit.mounts().holding(&leads_to).is_some();
        // Any other is shown as it is, even if it means something else here: git would take a new spelling for a change, and commit it.
        Ok(if target.is_relative() && leaves_for_another_mount { leads_to } else { target })
    }

    /// Makes the folder's names last through a power cut, in each layer that has it.
    pub fn sync_folder(&self, host: &Path) -> Result {
        for place in self.view(host).places_of(host) {
            match rustix::fs::open(&place, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) {
                Err(Errno::NOENT | Errno::NOTDIR) => {}
                folder => rustix::fs::fsync(folder?)?,
            }
        }
        Ok(())
    }

    pub fn open_file(&self, path: &GuestPath, how: Open) -> Result<Arc<File>> {
        match self.open(path, Open { no_follow: true, ..how })? {
            Opened::File(file) => Ok(file),
            Opened::Folder => Err(Errno::ISDIR.into()),
        }
    }

    /// Opens for reading what a lookup has found to be a regular file. The usual case then takes two system calls.
    pub fn open_known_file(&self, path: &GuestPath) -> Result<(Arc<File>, Metadata)> {
        if let Some(opened) = self.open_plain_file(path) {
            return Ok(opened);
        }
        let file = self.open_file(path, Open::default())?;
        let found = Metadata::from_file(file.handle())?;
        Ok((file, found))
    }

    /// `None` for anything that needs more care or an explanation: a refusal, a draft, a link, or a file of the kernel's.
    fn open_plain_file(&self, path: &GuestPath) -> Option<(Arc<File>, Metadata)> {
        let (mount, host) = self.permit.mounts().locate(path).filter(|_| self.permit.drafts().is_empty())?;
        self.permit.check_file(FileOp::Read, mount, &host, path).ok()?;
        let file = open_without_links(&host)?;
        let found = Metadata::from_file(&file).ok().filter(|found| found.is_file() && found.len() > 0)?;
        self.record_read(&host);
        let status = Status { first_stamp: stamp_if_hard_linked(&found), ..Status::named(host) };
        Some((File::new(file, false, path, status), found))
    }

    /// Empties a guarded file by putting a new one in its place, since it may not shrink. `None` if it is not guarded.
    pub fn open_emptied(&self, path: &GuestPath) -> Result<Option<Arc<File>>> {
        let location = self.resolve_for_change(path, FileOp::Write, false)?;
        let Some(found) = location.found.as_ref().filter(|_| self.permit.guarded(&location.host).is_some()) else {
            return Ok(None);
        };
        self.remove(path, false)?;
        let how = Open { write: true, create: true, exclusive: true, mode: Some(found.mode()), ..Open::default() };
        self.open_file(path, how).map(Some)
    }

    /// Makes a hard link as a copy, which appears whole or not at all. A file with two names would have two verdicts.
    pub fn link_as_copy(&self, from: &GuestPath, to: &GuestPath) -> Result {
        // Git checks that a link is the same file, and copies an object itself if linking fails in this way.
        if creel_grants::git::is_object(to.as_path()) {
            return Err(Errno::XDEV.into());
        }
        if self.find(from)?.is_some_and(|found| found.metadata.is_symlink()) {
            return self.symlink(&self.link_target(from)?, to);
        }
        let source = self.open_file(from, Open::default())?;
        let about = source.handle().metadata()?;
        let copy = {
            let (_hold, location) = self.hold_name(to, FileOp::Write)?;
            if location.found.is_some() {
                return Err(Errno::EXIST.into());
            }
            self.begin_replacement(&location, to, true)?
        };
        let mut buffer = vec![0; COPY_BYTES.min(about.len() as usize)];
        let mut offset = 0;
        while let length @ 1.. = source.handle().read_at(&mut buffer, offset)? {
            if self.control.must_stop() {
                return Err(Error::Stopped);
            }
            if offset == 0 {
                self.restore_start(&source, &mut buffer[..length]);
            }
            self.write_at(&copy, &buffer[..length], Some(offset))?;
            offset += length as u64;
        }
        self.set_file_mode(&copy, about.permissions().mode())?;
        copy.handle().set_modified(about.modified()?)?;
        self.publish(&copy)?;
        for writer in self.changing.writers_of(&Metadata::from_just_metadata(about)) {
            writer.linked_as.get_or_init(|| to.clone());
        }
        Ok(())
    }

    /// The refusal of a FIFO, socket or device at `path`.
    pub fn refuse_special_file(&self, path: &GuestPath, instead: &str) -> Error {
        let reason = format!("the mounts hold only files, folders and links; make a FIFO or socket in {instead}");
        self.forbid(format_args!("make {path}"), &reason)
    }
}
