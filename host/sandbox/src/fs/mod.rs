//! The only filesystem that guests have, and the one through which the host reads a workspace.
//!
//! Every operation first finds the host path that it would really touch, after links, and has that path judged.
//! It then acts on one name in one open folder, and follows no link, so the verdict cannot be raced.

mod change;
mod convert;
mod disk;
mod file;
mod lock;
mod quota;
mod recent;
mod replace;
mod resolve;
mod streams;
mod versions;
mod wasi;

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::DirEntryExt;
use std::sync::Arc;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{FileType, Metadata, MetadataExt, OpenOptions};
use creel_core::path::GuestPath;
use creel_grants::{FileOp, Permit, Refusal};
pub use disk::{DISK, trail};
pub(crate) use file::File;
use file::{Changing, Stage, Status};
use parking_lot::Mutex;
use quota::Quota;
use resolve::Place;
use rustix::io::Errno;
use versions::Versions;
pub(crate) use wasi::{OpenFiles, replace_in};

use crate::{Claims, Footprint};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(Box<Refusal>),
    #[error("the call reached its write limit of {0} MiB (grants.limits.writeMb)")]
    Quota(u64),
    #[error("{} may hold at most {} MiB (grants.limits.writeMb); remove what is no longer needed there", .0.display(), .1)]
    Full(std::path::PathBuf, u64),
    #[error(
        "someone else changed {0} while this call was working on it, so this call's change to it was not made; read it again, and repeat the change"
    )]
    Changed(GuestPath),
    #[error(
        "a change was not made, because another process has held the lock on its folder for {} s; resume or end that process",
        lock::LONGEST_WAIT.as_secs()
    )]
    Locked,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Io(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::Io(errno.into())
    }
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// How a file is opened.
#[derive(Debug, Clone, Copy, Default)]
pub struct Open {
    /// Whether a file that is opened for changing will be read too.
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    pub no_follow: bool,
    /// Fail unless it is a folder.
    pub folder: bool,
}

impl Open {
    fn changes(self) -> bool {
        self.write || self.create || self.truncate
    }
}

pub(crate) enum Opened {
    File(Arc<File>),
    Folder,
}

/// An entry of a folder.
pub struct Entry {
    pub name: String,
    /// Its type, device and inode. A mount, or a folder that only leads to one, has none.
    pub(crate) on_disk: Option<(FileType, (u64, u64))>,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        self.on_disk.is_some_and(|(kind, _)| kind.is_file())
    }
}

/// One call's view of the disk.
pub struct Files {
    permit: Arc<Permit>,
    claims: Claims,
    footprint: Footprint,
    quota: Quota,
    versions: Mutex<Versions>,
    changing: Changing,
}

impl Files {
    pub fn new(permit: Arc<Permit>, claims: Claims, footprint: Footprint) -> Self {
        Self {
            permit,
            claims,
            footprint,
            quota: Quota::default(),
            versions: Mutex::default(),
            changing: Changing::default(),
        }
    }

    /// For the host's own use, where no claims apply and nothing is audited.
    pub fn for_host(permit: Permit) -> Self {
        Self::new(Arc::new(permit), Arc::new(|_| Ok(None)), Footprint::default())
    }

    /// The verdict that opening `path` would get. Nothing is changed.
    pub fn check(&self, path: &GuestPath, write: bool) -> Result {
        let found = self.resolve(path, if write { FileOp::Write } else { FileOp::Stat }, true);
        match found {
            Ok(Place::Virtual) if !write => Ok(()),
            Ok(Place::Virtual) => Err(self.outside(FileOp::Write, path)),
            Ok(Place::Real(spot)) => {
                let is_folder = spot.found.as_ref().is_some_and(Metadata::is_dir);
                self.refuse_special(path, spot.found.as_ref(), write)?;
                self.judge(
                    if write {
                        FileOp::Write
                    } else if is_folder {
                        FileOp::List
                    } else {
                        FileOp::Read
                    },
                    &spot,
                    path,
                )
            }
            Err(error) => Err(error),
        }
    }

    /// The first `limit` bytes of a file.
    pub fn read(&self, path: &GuestPath, limit: u64) -> Result<Vec<u8>> {
        let Opened::File(file) = self.open(path, Open::default())? else { return Err(Errno::ISDIR.into()) };
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut io::Read::take(file.handle(), limit), &mut bytes)?;
        Ok(bytes)
    }

    /// Writes a new file, and any folders above it.
    pub fn create(&self, path: &GuestPath, bytes: &[u8]) -> Result {
        self.put(path, bytes, Open { exclusive: true, ..Open::default() })
    }

    /// As [`Self::create`], but replaces what the file holds if it exists.
    pub fn write(&self, path: &GuestPath, bytes: &[u8]) -> Result {
        self.check(path, true)?;
        self.put(path, bytes, Open { truncate: true, ..Open::default() })
    }

    fn put(&self, path: &GuestPath, bytes: &[u8], how: Open) -> Result {
        for folder in path.as_path().ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
            match self.make_dir(&GuestPath::new(folder)) {
                Err(Error::Io(error)) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => made?,
            }
        }
        let opened = self.open(path, Open { write: true, create: true, ..how })?;
        let Opened::File(file) = opened else { return Err(Errno::ISDIR.into()) };
        self.write_at(&file, bytes, Some(0))?;
        self.publish(&file)
    }

    /// `None` for a folder that only leads to mounts.
    pub fn stat(&self, path: &GuestPath, follow: bool) -> Result<Option<Metadata>> {
        match self.resolve(path, FileOp::Stat, follow)? {
            Place::Virtual => Ok(None),
            Place::Real(spot) => Ok(Some(spot.found.ok_or(Errno::NOENT)?)),
        }
    }

    pub(crate) fn open(&self, path: &GuestPath, how: Open) -> Result<Opened> {
        let changes = how.changes();
        let steady = changes.then(change::steady);
        let intent = if changes {
            FileOp::Write
        } else if how.folder {
            FileOp::List
        } else {
            FileOp::Read
        };
        // Whether it is a file or a folder is not known yet, and a folder on the way to a grant may be opened.
        let place = self.resolve_as(
            path,
            if changes { intent } else { FileOp::Stat },
            intent,
            !how.no_follow && !how.exclusive,
        )?;
        let spot = match place {
            Place::Real(spot) if !spot.found.as_ref().is_some_and(Metadata::is_dir) => spot,
            _ if how.exclusive => return Err(Errno::EXIST.into()),
            _ if changes => return Err(Errno::ISDIR.into()),
            _ => return Ok(Opened::Folder),
        };
        if !changes {
            self.judge(FileOp::Read, &spot, path)?;
        }
        match &spot.found {
            Some(found) if found.is_symlink() => {
                return Err(if how.exclusive { Errno::EXIST } else { Errno::LOOP }.into());
            }
            Some(_) if how.folder => return Err(Errno::NOTDIR.into()),
            Some(found) => self.refuse_special(path, Some(found), changes)?,
            None if how.create && !how.folder && spot.parent.is_some() => {}
            None => {
                if !changes {
                    self.versions.lock().read(&spot.host, None);
                }
                return Err(Errno::NOENT.into());
            }
        }
        // An exclusive create replaces nothing, and others must see it at once: programs use it as a lock.
        let file = if how.truncate && !how.exclusive {
            self.begin_replacement(&spot, path, how.write)?
        } else if spot.found.is_none() {
            self.with_new_entry(&spot, || self.open_in_place(&spot, path, how))?
        } else {
            self.open_in_place(&spot, path, how)?
        };
        if changes {
            self.changing.add(&file);
        }
        // Publishing takes this lock again.
        drop(steady);
        // New content that came later would undo what the call writes through its other handle meanwhile. So the file
        // is emptied now, and both handles write to it.
        if how.truncate && spot.found.as_ref().is_some_and(|found| self.changing.has_writer(found)) {
            self.publish(&file)?;
        }
        Ok(Opened::File(file))
    }

    fn open_in_place(&self, spot: &resolve::Spot<'_>, path: &GuestPath, how: Open) -> Result<Arc<File>> {
        let changes = how.changes();
        let usage = if changes { self.usage_of(&spot.host).cloned() } else { None };
        let mut options = OpenOptions::new();
        options.read(true).write(changes).create(how.create).create_new(how.create && how.exclusive);
        // If a FIFO took the file's place just now, opening it must not wait.
        let file = spot.parent()?.open_with(spot.name(), options.follow(FollowSymlinks::No).nonblock(true))?;
        let opened = file.metadata()?;
        self.refuse_special(path, Some(&opened), changes)?;
        if opened.len() == 0 && disk::is_procfs(&file) {
            return Err(self.forbid(format_args!("open {path}"), "the kernel's own files are hidden from every guest"));
        }
        self.record(changes, spot);
        let mut versions = self.versions.lock();
        if changes && spot.found.is_none() && opened.len() == 0 {
            versions.changed(&spot.host, None, Some(&opened));
            versions.made(&spot.host, &opened);
        }
        if how.read || !changes {
            versions.read(&spot.host, Some(&opened));
        }
        Ok(File::new(file.into_std(), how.write, path, Status { stage: Stage::Named, host: spot.host.clone(), usage }))
    }

    /// The entries that the caller may see, read from the disk as they are asked for.
    pub fn list(&self, path: &GuestPath) -> Result<impl Iterator<Item = io::Result<Entry>> + Send + use<>> {
        let mut mounts: Vec<OsString> = self.permit.mounts().names_in(path).map(Into::into).collect();
        mounts.sort();
        mounts.dedup();
        let (device, on_disk) = match self.resolve(path, FileOp::List, true)? {
            Place::Virtual => (0, None),
            Place::Real(spot) => {
                (spot.found.as_ref().map_or(0, MetadataExt::dev), Some((spot.open_folder()?.entries()?, spot.host)))
            }
        };
        let (permit, footprint, shadowed) = (self.permit.clone(), self.footprint.clone(), mounts.clone());
        let on_disk = on_disk.into_iter().flat_map(|(entries, host)| {
            entries.map(move |entry| entry.map(|entry| (host.join(entry.file_name()), entry)))
        });
        let visible = on_disk.filter_map(move |entry| match entry {
            Err(error) => Some(Err(error)),
            Ok((host, entry)) if !permit.shows(&host) || shadowed.contains(&entry.file_name()) => None,
            Ok((_, entry)) => {
                let name = entry.file_name().into_string();
                let name =
                    name.inspect_err(|_| footprint.note("names that are not UTF-8 were left out of a listing")).ok()?;
                Some(entry.file_type().map(|kind| Entry { name, on_disk: Some((kind, (device, entry.ino()))) }))
            }
        });
        Ok(mounts
            .into_iter()
            .map(|name| Ok(Entry { name: name.to_string_lossy().into_owned(), on_disk: None }))
            .chain(visible))
    }

    /// WASI's libc hands `a/b` and `/a/b` to the host alike, unless the guest has changed its folder. For one that has
    /// not, a path outside the mounts is taken as relative if it is one name, or if the workspace has its first name.
    pub(crate) fn as_meant(&self, absolute: GuestPath, given: &str) -> GuestPath {
        let (mounts, first) =
            (self.permit.mounts(), given.trim_start_matches("./").split('/').next().unwrap_or_default());
        let mounted = given != "." && (mounts.locate(&absolute).is_some() || mounts.leads_to_mount(&absolute));
        let visible = |(_, host): (_, std::path::PathBuf)| self.permit.shows(&host) && host.symlink_metadata().is_ok();
        let relative = !mounted
            && (first == given.trim_start_matches("./") || mounts.locate(&GuestPath::new(first)).is_some_and(visible));
        if relative { GuestPath::new(given) } else { absolute }
    }

    /// A link's target, if the caller may see what it leads to.
    pub(crate) fn read_link(&self, path: &GuestPath) -> Result<std::path::PathBuf> {
        let Place::Real(spot) = self.resolve(path, FileOp::Stat, false)? else { return Err(Errno::INVAL.into()) };
        let target = spot.parent()?.read_link_contents(spot.name())?;
        self.resolve(path, FileOp::Stat, true)?;
        Ok(target)
    }

    fn refuse_special(&self, path: &GuestPath, found: Option<&Metadata>, write: bool) -> Result {
        if found.is_none_or(|found| found.is_file() || found.is_dir()) {
            return Ok(());
        }
        let verb = if write { "write" } else { "read" };
        Err(self.forbid(
            format_args!("{verb} {path}"),
            "it is a FIFO, socket or device, and guests get only files and folders",
        ))
    }

    /// Refuses what no grant can allow.
    fn forbid(&self, tried: std::fmt::Arguments<'_>, reason: &str) -> Error {
        self.refused(Refusal::new(tried, "host", reason, None), false)
    }

    /// A guest gets only an error number, so the call's result is given the words.
    fn noted(&self, error: Error) -> Error {
        self.footprint.note(error.to_string());
        error
    }

    fn refused(&self, refusal: Refusal, is_probe: bool) -> Error {
        self.footprint.refused(refusal.clone(), is_probe);
        Error::Refused(Box::new(refusal))
    }

    fn record(&self, changed: bool, spot: &resolve::Spot<'_>) {
        let path = || spot.host.to_string_lossy().into_owned();
        self.footprint.add(if changed { |effects| &mut effects.written } else { |effects| &mut effects.read }, path);
    }
}
