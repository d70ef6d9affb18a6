//! A process that aborts a compartment's view, and ends its processes, when creel is killed.
//!
//! The kernel aborts the view itself once `/dev/fuse` is closed. But an invalidation waits, beyond the reach of any signal, for locks
//! that programs hold until their requests are answered. A killed creel answers none, and the waiting thread keeps the device
//! open, so creel and its programs would stay for ever. A forced unmount from another process ends those requests.
//!
//! Bubblewrap dies with creel, but only once it has started. One that is still starting would hang, or run its program unwatched.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};

use rustix::process::{Signal, set_parent_process_death_signal};

use crate::child::{self, Child};
use crate::namespaces::{Namespaces, VIEW};

/// Dropping it closes the process's input, and it then aborts the view too.
pub(crate) struct Watchdog {
    _input: PipeWriter,
}

impl Watchdog {
    /// Returns once the process is ready.
    pub fn start(namespaces: Arc<Namespaces>) -> io::Result<Self> {
        let (input, keeps_alive) = io::pipe()?;
        let (mut ready, output) = io::pipe()?;
        let (spawned, has_spawned) = mpsc::channel();
        // The process gets its signal when this thread ends, which it does at once if creel is killed.
        let parent = move || match spawn(namespaces, input, output) {
            Ok(child) => {
                let _ = spawned.send(Ok(()));
                child.wait();
            }
            Err(error) => drop(spawned.send(Err(error))),
        };
        std::thread::Builder::new().name("creel-watchdog".into()).spawn(parent)?;
        has_spawned.recv().map_err(io::Error::other)??;
        ready.read_exact(&mut [0])?;
        Ok(Self { _input: keeps_alive })
    }
}

#[allow(unsafe_code)]
fn spawn(namespaces: Arc<Namespaces>, input: PipeReader, output: PipeWriter) -> io::Result<Child> {
    let command =
        [c"/bin/sh", c"-c", &CString::new(include_str!("watchdog.sh"))?, &CString::new(VIEW)?].map(CString::from);
    let errors = File::options().write(true).open("/dev/null")?;
    let prepare = || {
        namespaces.enter()?;
        Ok(set_parent_process_death_signal(Some(Signal::TERM))?)
    };
    // SAFETY: the closure makes only system calls.
    unsafe { child::execute(&command, [input.as_fd(), output.as_fd(), errors.as_fd()], &[], prepare) }
}
