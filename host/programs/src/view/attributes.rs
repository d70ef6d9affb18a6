//! Converts the host's file attributes to those that programs see.

use std::time::{Duration, SystemTime};

use cap_std::fs::{FileTypeExt, Metadata, MetadataExt};
use creel_sandbox::fs::StandIn;
use fuser::{FileAttr, FileType, INodeNo, TimeOrNow};
use rustix::fs::{Timespec, UTIME_NOW, UTIME_OMIT};

/// Every file belongs to the one user of the compartment's namespace.
pub(super) const OWNER: u32 = 0;

/// The attributes of a node that is on no disk, such as a generated file of `/etc`.
pub(super) fn made_up(node: u64, kind: FileType, size: usize) -> FileAttr {
    let time = SystemTime::UNIX_EPOCH;
    FileAttr {
        ino: INodeNo(node),
        size: size as u64,
        blocks: 0,
        atime: time,
        mtime: time,
        ctime: time,
        crtime: time,
        kind,
        perm: if kind == FileType::RegularFile { 0o444 } else { 0o755 },
        // Always 1: hard links are separate files here, and a folder's count would reveal its hidden subfolders.
        nlink: 1,
        uid: OWNER,
        gid: OWNER,
        rdev: 0,
        blksize: 128 << 10,
        flags: 0,
    }
}

pub(super) fn on_disk(node: u64, found: &Metadata) -> FileAttr {
    FileAttr {
        size: found.len(),
        blocks: found.blocks(),
        atime: time(found.atime(), found.atime_nsec()),
        mtime: time(found.mtime(), found.mtime_nsec()),
        ctime: time(found.ctime(), found.ctime_nsec()),
        perm: (found.mode() & 0o777) as u16,
        nlink: u32::from(found.nlink() > 0),
        ..made_up(node, kind(found.file_type()), 0)
    }
}

pub(super) fn of_stand_in(node: u64, stand_in: &StandIn) -> FileAttr {
    let StandIn::File(file) = stand_in else { return made_up(node, FileType::Directory, 0) };
    let kind = match file.mode & libc::S_IFMT {
        libc::S_IFREG => FileType::RegularFile,
        libc::S_IFLNK => FileType::Symlink,
        _ => FileType::Directory,
    };
    let mtime = SystemTime::UNIX_EPOCH + file.modified;
    FileAttr { mtime, perm: (file.mode & 0o777) as u16, ..made_up(node, kind, file.size as usize) }
}

/// The file type that programs see. Showing special files is safe: the kernel connects no FIFO or socket of this
/// filesystem to the host's, and the mount allows no devices.
pub(super) fn kind(kind: cap_std::fs::FileType) -> FileType {
    match kind {
        _ if kind.is_dir() => FileType::Directory,
        _ if kind.is_symlink() => FileType::Symlink,
        _ if kind.is_file() => FileType::RegularFile,
        _ if kind.is_socket() || kind.is_fifo() => FileType::Socket,
        _ => FileType::CharDevice,
    }
}

fn time(seconds: i64, nanoseconds: i64) -> SystemTime {
    let whole = Duration::from_secs(seconds.unsigned_abs());
    let epoch = SystemTime::UNIX_EPOCH;
    let time = if seconds < 0 { epoch.checked_sub(whole) } else { epoch.checked_add(whole) };
    time.and_then(|time| time.checked_add(Duration::from_nanos(nanoseconds.unsigned_abs()))).unwrap_or(epoch)
}

/// `None` leaves the time as it is.
pub(super) fn timespec(time: Option<TimeOrNow>) -> Timespec {
    match time {
        None => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        Some(TimeOrNow::Now) => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
        Some(TimeOrNow::SpecificTime(time)) => match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(since) => Timespec::try_from(since).unwrap_or_default(),
            Err(before) => -Timespec::try_from(before.duration()).unwrap_or_default(),
        },
    }
}
