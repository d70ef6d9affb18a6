//! Locks on parts of a host's file. Each belongs to the open file through which it was taken.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use creel_sandbox::fs::File;
use fuser::Errno;

/// A byte range with its `F_RDLCK`, `F_WRLCK` or `F_UNLCK`. The end is the last byte.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub kind: i32,
    pub start: u64,
    pub end: u64,
}

/// The same file, under a description of its own.
pub(super) fn reopen(file: &File) -> io::Result<Arc<std::fs::File>> {
    let path = format!("/proc/self/fd/{}", file.handle().as_raw_fd());
    Ok(Arc::new(std::fs::File::options().read(true).write(file.writable).open(path)?))
}

/// Fails with `EAGAIN` if somebody else has the lock.
pub(super) fn try_lock(file: &std::fs::File, range: Range) -> Result<(), Errno> {
    control(file, libc::F_OFD_SETLK, range).map(drop)
}

/// The lock that conflicts with `range`. Its kind is `F_UNLCK` if there is none.
pub(super) fn obstacle(file: &std::fs::File, range: Range) -> Result<Range, Errno> {
    control(file, libc::F_OFD_GETLK, range)
}

#[allow(unsafe_code)]
fn control(file: &std::fs::File, command: i32, range: Range) -> Result<Range, Errno> {
    const ENDLESS: u64 = i64::MAX as u64;
    let length = if range.end >= ENDLESS { 0 } else { range.end.saturating_sub(range.start) + 1 };
    let mut lock = libc::flock {
        l_type: range.kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: range.start as i64,
        l_len: length as i64,
        l_pid: 0,
    };
    // SAFETY: both commands take a pointer to one `flock`, and use it only during the call.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } != 0 {
        return Err(io::Error::last_os_error().into());
    }
    let start = lock.l_start as u64;
    let end = if lock.l_len == 0 { ENDLESS } else { start + (lock.l_len as u64 - 1) };
    Ok(Range { kind: lock.l_type.into(), start, end })
}
