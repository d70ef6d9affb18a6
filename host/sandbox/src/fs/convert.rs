//! The host's file types and errors in WASI's terms.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use cap_std::fs::{FileType, Metadata, MetadataExt};
use rustix::fs::{Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use rustix::io::Errno;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorStat, DescriptorType, ErrorCode, MetadataHashValue, NewTimestamp,
};

use super::error::Error;

pub fn error_code(error: &Error) -> ErrorCode {
    match error {
        Error::Refused(_) => ErrorCode::Access,
        Error::Quota(..) | Error::Full(..) => ErrorCode::Quota,
        Error::Changed(_) => ErrorCode::Busy,
        Error::Locked => ErrorCode::Deadlock,
        Error::Stopped => ErrorCode::Interrupted,
        Error::Io(error) if Errno::from_io_error(error) == Some(Errno::XDEV) => ErrorCode::CrossDevice,
        Error::Io(error) | Error::Unkept(error) => error.into(),
    }
}

/// `None` is a folder that exists on no disk, here and below.
pub fn descriptor_type(kind: Option<FileType>) -> DescriptorType {
    match kind {
        Some(kind) if kind.is_file() => DescriptorType::RegularFile,
        Some(kind) if kind.is_symlink() => DescriptorType::SymbolicLink,
        Some(kind) if !kind.is_dir() => DescriptorType::Unknown,
        _ => DescriptorType::Directory,
    }
}

pub fn descriptor_stat(found: Option<&Metadata>) -> DescriptorStat {
    let time = |parts: fn(&Metadata) -> (i64, i64)| {
        let (seconds, nanoseconds) = parts(found?);
        Some(Datetime { seconds: seconds.try_into().ok()?, nanoseconds: nanoseconds.try_into().ok()? })
    };
    DescriptorStat {
        type_: descriptor_type(found.map(Metadata::file_type)),
        // A folder's link count would tell how many folders it hides.
        link_count: found.filter(|found| !found.is_dir()).map_or(1, MetadataExt::nlink),
        size: found.map_or(0, Metadata::len),
        data_access_timestamp: time(|found| (found.atime(), found.atime_nsec())),
        data_modification_timestamp: time(|found| (found.mtime(), found.mtime_nsec())),
        status_change_timestamp: time(|found| (found.ctime(), found.ctime_nsec())),
    }
}

/// Tells files apart without revealing their inode numbers.
pub fn identity(of: impl Hash) -> MetadataHashValue {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    MetadataHashValue { lower: KEY.hash_one(of), upper: 0 }
}

pub fn file_identity(found: &Metadata) -> MetadataHashValue {
    identity((found.dev(), found.ino()))
}

pub fn timestamps(accessed: NewTimestamp, modified: NewTimestamp) -> Result<Timestamps, ErrorCode> {
    let convert = |time| match time {
        NewTimestamp::NoChange => Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }),
        NewTimestamp::Now => Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }),
        NewTimestamp::Timestamp(Datetime { seconds, nanoseconds }) => Ok::<_, ErrorCode>(Timespec {
            tv_sec: seconds.try_into().map_err(|_| ErrorCode::Overflow)?,
            tv_nsec: nanoseconds.into(),
        }),
    };
    Ok(Timestamps { last_access: convert(accessed)?, last_modification: convert(modified)? })
}
