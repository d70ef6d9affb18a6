//! The modes of files. A program cannot use them to let the machine's other users do what it may not do itself, such as write a hook.
//!
//! Such bits are left out and not refused, since `tar` and `cp -p` ask for them in ordinary work.

use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::LazyLock;

use cap_std::fs::MetadataExt;
use creel_core::path::GuestPath;
use creel_grants::FileOp;
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;

use super::error::Result;
use super::file::{File, Stage};
use super::files::Files;
use super::hold::Purpose;
use super::inspect::Inspection;
use crate::disk::plain_mode;
use crate::layers::Extent;

const LEFT_OUT: &str = "creel has left some bits out of a chmod. It sets no set-id or sticky bit, and gives other users no new right to \
    write, or to enter a folder that holds hidden files";
const KEPT_ON: &str = "creel has kept some of the owner's rights in a chmod. It must be able to read git's settings and to list every \
    folder, and to write those in $HOME, /tmp and /data";
const OWNERS_RIGHTS: u32 = 0o700;
const ALL_BITS: u32 = 0o7777;
const OWNER_READS: u32 = 0o400;
const OTHERS_WRITE: u32 = 0o022;
const OTHERS_RIGHTS: u32 = 0o077;
const SET_USER_AND_GROUP: u32 = 0o6000;
/// They make a shared folder safe, and no program can set them again.
const STICKY_AND_SET_GROUP: u32 = 0o3000;

/// It is read from `/proc`, because the system call can tell it only by changing it.
static UMASK: LazyLock<u32> = LazyLock::new(|| {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let octal = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    octal.and_then(|octal| u32::from_str_radix(octal.trim(), 8).ok()).unwrap_or(OTHERS_WRITE)
});

impl Files {
    pub fn set_mode(&self, path: &GuestPath, mut wanted: u32) -> Result {
        let find = || Ok([self.resolve_for_change(path, FileOp::Write, false)?]);
        let (_hold, [location]) = self.hold(Purpose::Change, [path], find)?;
        let asked = wanted & ALL_BITS;
        let earlier = location.found.as_ref().ok_or(Errno::NOENT)?.mode();
        if location.is_folder() {
            if !Mode::from_raw_mode(wanted).contains(Mode::WUSR) {
                self.check_nothing_claimed_in(&location.host, format_args!("make {path} read-only"))?;
            }
            wanted = self.without_new_visitors(&location.host, [earlier, wanted], path)?;
        }
        self.unshare(&location)?;
        self.alter_entry(&location, Some(Extent::Attributes), |folder, name| {
            // `chmod` follows a link, so it is given a handle of what was judged and not its name.
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let handle = rustix::fs::openat(folder, name, flags, Mode::empty())?;
            let now = rustix::fs::fstat(&handle)?.st_mode;
            let mode = without_new_writers(now, wanted);
            let mode = match FileType::from_raw_mode(now) {
                FileType::RegularFile => Mode::from_raw_mode(self.file_mode(&location.host, mode)),
                FileType::Directory => {
                    self.folder_mode(&location.host, mode) | Mode::from_raw_mode(now & STICKY_AND_SET_GROUP)
                }
                _ => return Err(Errno::OPNOTSUPP.into()),
            };
            if asked & !mode.bits() != 0 {
                self.footprint.note(LEFT_OUT);
            }
            if mode.bits() & !asked & OWNERS_RIGHTS != 0 {
                self.footprint.note(KEPT_ON);
            }
            Ok(rustix::fs::chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), mode)?)
        })?;
        self.record_written(&location.host);
        Ok(())
    }

    /// The `wanted` mode of the folder at `host`, with no new right for other users if it holds a hidden file.
    pub(super) fn without_new_visitors(&self, host: &Path, [now, wanted]: [u32; 2], asked: &GuestPath) -> Result<u32> {
        let opened = wanted & !now & OTHERS_RIGHTS;
        let must_stay_closed =
            opened != 0 && Inspection::new(self, "change the mode of", asked).hides_anything_in(host)?;
        Ok(if must_stay_closed { wanted & !opened } else { wanted })
    }

    pub fn set_file_mode(&self, file: &File, wanted: u32) -> Result {
        if !file.writable {
            return Err(Errno::BADF.into());
        }
        let (stage, host) = {
            let status = file.status.lock();
            (status.stage, status.host.clone())
        };
        if stage == Stage::Named {
            self.check_where_it_lies(file, FileOp::Write)?;
        }
        let mode = without_new_writers(file.handle().metadata()?.permissions().mode(), wanted);
        Ok(file.handle().set_permissions(std::fs::Permissions::from_mode(self.file_mode(&host, mode)))?)
    }

    /// The mode that a file at `host` may be given. If creel could not read a repository's config, any file could be
    /// one of its hooks, and none could be written.
    pub(super) fn file_mode(&self, host: &Path, wanted: u32) -> u32 {
        if self.permit.guarded(host).is_some() { wanted | OWNER_READS } else { wanted }
    }

    /// The mode that a folder at `host` may be given. If creel could not list it, it would count as empty, and the
    /// links in it would no longer protect what they lead to.
    pub(super) fn folder_mode(&self, host: &Path, wanted: u32) -> Mode {
        let owners_rights = if self.usage_of(host).is_some() { OWNERS_RIGHTS } else { 0o500 };
        Mode::from_raw_mode(plain_mode(wanted) | owners_rights)
    }
}

/// Whether the host ignores modes for this process.
pub fn runs_as_root() -> bool {
    static IS_ROOT: LazyLock<bool> = LazyLock::new(|| rustix::process::geteuid().is_root());
    *IS_ROOT
}

/// A write takes these bits off a file, but not if the writer is root. A guest's content would then run as the file's owner.
pub(super) fn drop_set_id_bits(file: &std::fs::File) -> std::io::Result<()> {
    if !runs_as_root() {
        return Ok(());
    }
    let mode = file.metadata()?.permissions().mode();
    if mode & SET_USER_AND_GROUP == 0 {
        return Ok(());
    }
    file.set_permissions(std::fs::Permissions::from_mode(plain_mode(mode)))
}

/// Other users may write only where they could `now`, or as they could to any new file.
fn without_new_writers(now: u32, wanted: u32) -> u32 {
    plain_mode(wanted) & !(OTHERS_WRITE & *UMASK & !now)
}
