//! Shows the system folders through read-only overlays, which cut programs off from the sockets and FIFOs in them.
//!
//! A read-only bind mount would not: whoever can open a socket or a FIFO reaches its other end. In an overlay each is another inode,
//! to which nothing outside is connected.

use std::ffi::CString;
use std::io;

use rustix::mount::{MountFlags, mount, mount_remount};

use crate::child;
use crate::namespaces::{EMPTY, Namespaces, real_system_folders};

const FLAGS: MountFlags = MountFlags::RDONLY.union(MountFlags::NOSUID).union(MountFlags::NODEV);

/// The folders that have an overlay in one compartment.
#[derive(Clone, Default)]
pub(crate) struct Overlays(Vec<&'static str>);

impl Overlays {
    /// Leaves a folder as it is if the kernel refuses, as it does where something is mounted below that folder.
    #[allow(unsafe_code)]
    pub fn mount(namespaces: &Namespaces) -> io::Result<Self> {
        let mut folders = Vec::new();
        for folder in real_system_folders() {
            // An overlay with no writable layer needs two others.
            let layers = CString::new(format!("lowerdir={folder}:{EMPTY}"))?;
            let mount_it = || namespaces.enter().map(|()| mount(c"creel", folder, c"overlay", FLAGS, &*layers));
            // SAFETY: the closure makes only system calls.
            match unsafe { child::run(mount_it)? } {
                Ok(()) => folders.push(folder),
                Err(error) => tracing::info!(%error, folder, "programs see a system folder without an overlay"),
            }
        }
        Ok(Self(folders))
    }

    pub fn cover_all_folders(&self) -> bool {
        self.0.len() == real_system_folders().count()
    }

    /// An overlay caches names, also missing ones, and never looks at them again. A remount drops those that are not in use, so that
    /// the next program sees what has been installed since. Call it in the compartment's namespaces. It makes only system calls.
    pub fn refresh(&self) -> io::Result<()> {
        Ok(self.0.iter().try_for_each(|folder| mount_remount(*folder, FLAGS, c""))?)
    }
}
