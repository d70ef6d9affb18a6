//! Sends the kernel those invalidations that can block, in such a way that creel can still be killed.
//!
//! An invalidation waits, beyond the reach of any signal, for a lock that a program holds until its request is answered. If
//! creel is killed then, the kernel ends that request only when the server's `/dev/fuse` is closed, which the waiting thread
//! would prevent. So invalidations have a `/dev/fuse` of their own, on a thread that shares no descriptors with the others.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::mpsc::{Receiver, Sender, channel};

use super::nodes::NodeId;

/// `FUSE_NOTIFY_INVAL_INODE` and `FUSE_NOTIFY_INVAL_ENTRY` in the kernel's `fuse.h`.
const DROP_CONTENT: i32 = 2;
const DROP_NAME: i32 = 3;
/// The size of `fuse_out_header`.
const HEADER_BYTES: usize = 16;

/// A message for the kernel. Dropping the sender says that it has been delivered.
type Notice = (Vec<u8>, Sender<()>);

pub(super) struct Invalidator(Sender<Notice>);

impl Invalidator {
    /// `device` is a clone of the server's.
    pub fn start(device: OwnedFd) -> io::Result<Self> {
        let (sender, notices) = channel();
        let (ready, is_ready) = channel();
        let number = device.as_raw_fd();
        std::thread::Builder::new().name("creel-notices".into()).spawn(move || deliver(number, &ready, &notices))?;
        // After this the thread has a copy, or has failed, and `device` may close.
        is_ready.recv().map_err(io::Error::other)??;
        Ok(Self(sender))
    }

    /// Drops the node's attributes, and its pages or its listing.
    pub fn drop_content(&self, node: NodeId) {
        // An offset and a length of 0 mean all of it.
        self.send(DROP_CONTENT, &[&node.to_ne_bytes(), &[0; 16]]);
    }

    pub fn drop_name(&self, folder: NodeId, name: &OsStr) {
        let (length, no_flags) = ((name.len() as u32).to_ne_bytes(), [0; 4]);
        self.send(DROP_NAME, &[&folder.to_ne_bytes(), &length, &no_flags, name.as_encoded_bytes(), b"\0"]);
    }

    /// Returns once the kernel has acted on it.
    fn send(&self, code: i32, fields: &[&[u8]]) {
        let body = fields.concat();
        let (length, no_request) = (((HEADER_BYTES + body.len()) as u32).to_ne_bytes(), [0; 8]);
        let (done, is_done) = channel();
        let _ = self.0.send(([&length[..], &code.to_ne_bytes(), &no_request, &body].concat(), done));
        let _ = is_done.recv();
    }
}

fn deliver(device: RawFd, ready: &Sender<io::Result<()>>, notices: &Receiver<Notice>) {
    let outcome = keep_only(device);
    let has_failed = outcome.is_err();
    if ready.send(outcome).is_err() || has_failed {
        return;
    }
    // SAFETY: this thread's copy stays open until the thread ends.
    let device = unsafe { BorrowedFd::borrow_raw(device) };
    for (message, _done) in notices {
        // It fails if the kernel has already forgotten the node, or the mount has gone.
        let _ = rustix::io::write(device, &message);
    }
}

/// Gives this thread a table of descriptors of its own, which holds only `kept`.
fn keep_only(kept: RawFd) -> io::Result<()> {
    for (first, last) in [(kept + 1, RawFd::MAX), (0, kept - 1)].into_iter().filter(|(first, last)| first <= last) {
        // SAFETY: other threads keep their descriptors, and this one uses no other.
        if unsafe { libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
