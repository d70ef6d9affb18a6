//! Operations that only look: verdicts, metadata, listings and links.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cap_std::fs::{FileType, Metadata};
use creel_core::path::GuestPath;
use creel_grants::{Claim, FileOp, Permit};
use rustix::io::Errno;

use super::error::Result;
use super::files::Files;
use super::resolve::Place;
use crate::call::check_claims;
use crate::layers::{Listing, Way};

/// The host inspects a tree outside any call, so no time limit would end the inspection.
const LONGEST_INSPECTION: Duration = Duration::from_secs(1);

/// An entry of a folder.
pub struct Entry<Name = String> {
    pub name: Name,
    /// Its type, device and inode. A mount, or a folder that only leads to one, has none.
    pub(crate) on_disk: Option<(FileType, (u64, u64))>,
}

impl<Name> Entry<Name> {
    /// `None` for a mount, or a folder that only leads to one.
    pub fn kind(&self) -> Option<FileType> {
        self.on_disk.map(|(kind, _)| kind)
    }

    pub fn is_file(&self) -> bool {
        self.on_disk.is_some_and(|(kind, _)| kind.is_file())
    }
}

impl Files {
    /// The verdict that opening `path` would get. Nothing is changed.
    pub fn check(&self, path: &GuestPath, write: bool) -> Result {
        let location = match self.resolve(path, if write { FileOp::Write } else { FileOp::Stat }, true)? {
            Place::Real(location) => location,
            Place::Virtual if write => return Err(self.outside(FileOp::Write, path)),
            Place::Virtual => return Ok(()),
        };
        self.refuse_special(path, location.found.as_ref(), write)?;
        let op = if write {
            FileOp::Write
        } else if location.is_folder() {
            FileOp::List
        } else {
            FileOp::Read
        };
        self.judge(op, &location, path)
    }

    /// As [`Self::check`], and for a folder the verdict on all that is in it.
    pub fn check_tree(&self, path: &GuestPath, write: bool) -> Result {
        self.check(path, write)?;
        let Place::Real(location) = self.resolve(path, FileOp::Stat, true)? else {
            return Err(self.outside(FileOp::Read, path));
        };
        if write {
            let tree = Claim::Path(location.host.clone());
            check_claims(&self.claims, format_args!("write {path}"), &|claim| claim.overlaps(&tree))
                .map_err(|refusal| self.refused(refusal, false))?;
        }
        if !location.is_folder() {
            return Ok(());
        }
        let op = if write { FileOp::Write } else { FileOp::Read };
        let began = Instant::now();
        let mut pending = vec![location.host.clone()];
        while let Some(host) = pending.pop() {
            for entry in self.entries_of(&host)? {
                if began.elapsed() > LONGEST_INSPECTION {
                    return Err(self.forbid(format_args!("use all of {path}"), "the folder is too large to inspect"));
                }
                let (name, kind, _) = entry?;
                let inner = host.join(name);
                self.judge_host(op, location.mount, &inner, path)?;
                if kind.is_symlink() {
                    self.check(&path.join(inner.strip_prefix(&location.host).unwrap_or(&inner)), write)?;
                } else if kind.is_dir() {
                    pending.push(inner);
                }
            }
        }
        Ok(())
    }

    /// `None` for a folder that only leads to mounts.
    pub fn stat(&self, path: &GuestPath, follow: bool) -> Result<Option<Metadata>> {
        match self.resolve(path, FileOp::Stat, follow)? {
            Place::Virtual => Ok(None),
            Place::Real(location) => Ok(Some(location.found.ok_or(Errno::NOENT)?)),
        }
    }

    /// What has the name `host`, for the host's own bookkeeping.
    pub fn stat_unjudged(&self, host: &Path) -> Option<Metadata> {
        self.view(host).stat(host).ok()?
    }

    /// The entries that the caller may see, read from the disk as they are asked for.
    pub fn list(&self, path: &GuestPath) -> Result<impl Iterator<Item = io::Result<Entry>> + Send + use<>> {
        let footprint = self.footprint.clone();
        let with_text_name = move |Entry { name, on_disk }: Entry<OsString>| {
            let name = name.into_string();
            if name.is_err() {
                footprint.note("names that are not UTF-8 were left out of a listing");
            }
            Some(Entry { name: name.ok()?, on_disk })
        };
        Ok(self.list_bytes(path)?.filter_map(move |entry| entry.map(&with_text_name).transpose()))
    }

    /// As [`Self::list`], with every name as the disk has it.
    pub fn list_bytes(
        &self,
        path: &GuestPath,
    ) -> Result<impl Iterator<Item = io::Result<Entry<OsString>>> + Send + use<>> {
        let mut mounts: Vec<OsString> = self.permit.mounts().names_in(path).map(Into::into).collect();
        mounts.sort();
        mounts.dedup();
        let on_disk = match self.resolve(path, FileOp::List, true)? {
            Place::Virtual => None,
            Place::Real(location) => Some(VisibleEntries {
                entries: self.entries_of(&location.host)?,
                host: location.host,
                mounts: mounts.clone(),
                permit: self.permit.clone(),
            }),
        };
        let as_entry = |name: OsString| Ok(Entry { name, on_disk: None });
        Ok(mounts.into_iter().map(as_entry).chain(on_disk.into_iter().flatten()))
    }

    /// All that the folder `host` holds, hidden or not.
    pub(super) fn entries_of(&self, host: &Path) -> Result<Listing> {
        match self.view(host).walk(host)? {
            Way::Folder(folder) => Ok(folder.entries()?),
            Way::Missing => Err(Errno::NOENT.into()),
            // It has taken the folder's place since that was judged.
            Way::Link { .. } => Err(Errno::BUSY.into()),
        }
    }

    /// WASI's libc hands `a/b` and `/a/b` to the host alike, unless the guest has changed its folder. For one that has
    /// not, a path outside the mounts is taken as relative if it is one name, or if the workspace has its first name.
    pub(crate) fn as_meant(&self, absolute: GuestPath, given: &str) -> GuestPath {
        let mounts = self.permit.mounts();
        if given != "." && (mounts.locate(&absolute).is_some() || mounts.leads_to_mount(&absolute)) {
            return absolute;
        }
        let Some((first_name, _)) = given.trim_start_matches("./").split_once('/') else {
            return GuestPath::new(given);
        };
        match mounts.locate(&GuestPath::new(first_name)) {
            Some((_, host)) if self.permit.shows(&host) && self.stat_unjudged(&host).is_some() => GuestPath::new(given),
            _ => absolute,
        }
    }

    /// A link's target, if the caller may see what it leads to.
    pub(crate) fn read_link(&self, path: &GuestPath) -> Result<PathBuf> {
        let Place::Real(location) = self.resolve(path, FileOp::Stat, false)? else { return Err(Errno::INVAL.into()) };
        let target = location.parent()?.read_link_contents(location.name())?;
        self.resolve(path, FileOp::Stat, true)?;
        Ok(target)
    }
}

/// A folder's entries on the disk, without those that are hidden or that a mount covers.
struct VisibleEntries {
    entries: Listing,
    host: PathBuf,
    mounts: Vec<OsString>,
    permit: Arc<Permit>,
}

impl Iterator for VisibleEntries {
    type Item = io::Result<Entry<OsString>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (name, kind, identity) = match self.entries.next()? {
                Ok(entry) => entry,
                Err(error) => return Some(Err(error)),
            };
            if !self.permit.shows(&self.host.join(&name)) || self.mounts.contains(&name) {
                continue;
            }
            return Some(Ok(Entry { name, on_disk: Some((kind, identity)) }));
        }
    }
}
