//! Shows the system folders through read-only overlays, which cut programs off from the sockets and FIFOs in them.
//!
//! A read-only bind mount would not: whoever can open a socket or a FIFO reaches its other end. In an overlay each is another inode,
//! to which nothing outside is connected.
//!
//! An overlay caches names, and never looks at them again. So each program gets new ones, and sees what has been installed by then.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, mount};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::child;
use crate::namespaces::{EMPTY, Namespaces, VIEW, real_system_folders};

#[derive(Default)]
pub(crate) struct Overlays {
    overlays: Vec<Overlay>,
    /// The folders for which the kernel refuses one, as it does where something is mounted below them. The view mirrors those.
    pub refused: Vec<&'static str>,
    spare: Mutex<Option<OwnedFd>>,
}

struct Overlay {
    options: CString,
    place: String,
}

impl Overlays {
    /// Finds out which folders can have one.
    #[allow(unsafe_code)]
    pub fn plan(namespaces: &Namespaces) -> io::Result<Self> {
        let mut planned = Self::default();
        for folder in real_system_folders() {
            // An overlay with no writable layer needs two others.
            let options = CString::new(format!("lowerdir={folder}:{EMPTY}"))?;
            let trial = || {
                namespaces.enter()?;
                unshare_mounts()?;
                Ok(mount_overlay(&options, folder).is_ok())
            };
            // SAFETY: the closure makes only system calls.
            if unsafe { child::run(trial)? } {
                planned.overlays.push(Overlay { options, place: format!("{VIEW}{folder}") });
            } else {
                planned.refused.push(folder);
            }
        }
        Ok(planned)
    }

    /// A mount namespace for one program, with new overlays in its view.
    pub fn take_mount_namespace(&self, namespaces: &Namespaces) -> io::Result<OwnedFd> {
        let spare = self.spare.lock().take();
        spare.map_or_else(|| self.new_mount_namespace(namespaces), Ok)
    }

    /// Saves the next program the wait. An overlay that nobody has looked into has cached nothing.
    pub fn prepare_spare(&self, namespaces: &Namespaces) {
        let mut spare = self.spare.lock();
        *spare = spare.take().or_else(|| self.new_mount_namespace(namespaces).ok());
    }

    #[allow(unsafe_code)]
    fn new_mount_namespace(&self, namespaces: &Namespaces) -> io::Result<OwnedFd> {
        let mount_all = || {
            namespaces.enter()?;
            unshare_mounts()?;
            self.overlays.iter().try_for_each(|Overlay { options, place }| mount_overlay(options, place))?;
            Ok(rustix::fs::open(c"/proc/self/ns/mnt", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?)
        };
        // SAFETY: the closure makes only system calls.
        unsafe { child::run(mount_all) }
    }
}

fn mount_overlay(options: &CStr, place: &str) -> io::Result<()> {
    Ok(mount(c"creel", place, c"overlay", MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV, options)?)
}

#[allow(unsafe_code)]
fn unshare_mounts() -> io::Result<()> {
    // SAFETY: only unsharing descriptors is unsafe.
    Ok(unsafe { unshare_unsafe(UnshareFlags::NEWNS) }?)
}
