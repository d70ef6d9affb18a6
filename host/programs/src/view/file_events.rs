//! Tells the programs that watch files, as development servers do, of changes from outside their compartment.
//!
//! The kernel raises an inotify event only for an operation that goes through the mount. So a child of creel sets the time of each changed
//! file there, and the view answers without doing it. Watchers then get `IN_MODIFY`, also for a file that is new or gone.
//! A new folder is made again in the same way, since many watchers look into one only after `IN_CREATE`.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

use creel_core::path::GuestPath;
use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};

use crate::child;
use crate::namespaces::{BARE_VIEW, Namespaces};

/// Each takes a child and a descriptor. Past this, a watcher hears only of the names that exist.
const MAX_OLD_FILES: usize = 256;
/// With both times set, the event would be `IN_ATTRIB`, which many watchers ignore.
const ONLY_MODIFIED: Timestamps = Timestamps {
    last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
    last_modification: Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
};

pub(super) struct EventRaiser {
    /// The view lasts as long as its mount, and so must not keep that alive.
    namespaces: Weak<Namespaces>,
    /// The pid of the child that is at work, or 0.
    child: AtomicI32,
    is_making_a_folder: AtomicBool,
    one_child_at_a_time: Mutex<()>,
}

/// What one batch of changes has touched.
#[derive(Default)]
pub(super) struct FileEvents {
    paths: Vec<CString>,
    /// Each by its parent and its name.
    new_folders: Vec<(CString, CString)>,
    /// The files that have lost their names. A watch on one of them hears nothing of its successor.
    old_files: Vec<OwnedFd>,
}

impl FileEvents {
    pub fn add(&mut self, path: &GuestPath) {
        self.paths.extend(in_the_view(path));
    }

    pub fn add_new_folder(&mut self, path: &GuestPath) {
        let name = path.as_path().file_name().and_then(|name| CString::new(name.as_bytes()).ok());
        self.new_folders.extend(in_the_view(&path.join("..")).zip(name));
    }
}

impl EventRaiser {
    pub fn new(namespaces: Weak<Namespaces>) -> Self {
        Self {
            namespaces,
            child: AtomicI32::new(0),
            is_making_a_folder: AtomicBool::new(false),
            one_child_at_a_time: Mutex::default(),
        }
    }

    /// Whether a FUSE request from `pid` only raises an event, and must change nothing.
    pub fn has_pid(&self, pid: u32) -> bool {
        pid != 0 && self.child.load(SeqCst).cast_unsigned() == pid
    }

    /// Whether `pid` is about to make a folder again, and so must find its name free.
    pub fn is_making_a_folder(&self, pid: u32) -> bool {
        self.has_pid(pid) && self.is_making_a_folder.load(SeqCst)
    }

    /// Call it while the kernel still has the old file under the name `path`.
    #[allow(unsafe_code)]
    pub fn add_old_file(&self, events: &mut FileEvents, path: &GuestPath) {
        if let Some(path) = in_the_view(path).filter(|_| events.old_files.len() < MAX_OLD_FILES) {
            // SAFETY: the closure makes only system calls.
            events.old_files.extend(unsafe { self.in_child(|view| open_in(view, &path)) });
        }
    }

    /// Call it once the kernel's caches are up to date, since a watcher will look at once. It waits for FUSE operations.
    #[allow(unsafe_code)]
    pub fn raise(&self, FileEvents { paths, new_folders, old_files }: FileEvents) {
        if paths.is_empty() && old_files.is_empty() {
            return;
        }
        let touch_all = |view: &OwnedFd| {
            old_files.iter().for_each(touch);
            for (parent, name) in &new_folders {
                let Ok(parent) = open_in(view, parent) else { continue };
                self.is_making_a_folder.store(true, SeqCst);
                let _ = rustix::fs::mkdirat(parent, name.as_c_str(), Mode::RWXU);
                self.is_making_a_folder.store(false, SeqCst);
            }
            paths.iter().flat_map(|path| open_in(view, path)).for_each(touch);
            Ok(())
        };
        // SAFETY: the closure makes only system calls.
        if let Err(error) = unsafe { self.in_child(touch_all) } {
            tracing::debug!(%error, "programs could not be told of changed files");
        }
    }

    /// Only the compartment's user may enter the mount. `work` is given its root.
    ///
    /// # Safety
    /// As for [`child::run`].
    #[allow(unsafe_code)]
    unsafe fn in_child<T>(&self, work: impl FnOnce(&OwnedFd) -> io::Result<T>) -> io::Result<T> {
        let namespaces = self.namespaces.upgrade().ok_or(io::ErrorKind::NotFound)?;
        let _alone = self.one_child_at_a_time.lock();
        let as_raiser = || {
            self.child.store(rustix::process::getpid().as_raw_pid(), SeqCst);
            namespaces.enter()?;
            work(&rustix::fs::openat(CWD, BARE_VIEW, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
        };
        // SAFETY: the caller's promise is the same.
        let outcome = unsafe { child::run(as_raiser) };
        self.child.store(0, SeqCst);
        outcome
    }
}

fn in_the_view(path: &GuestPath) -> Option<CString> {
    CString::new(path.as_path().strip_prefix("/").ok()?.as_os_str().as_bytes()).ok()
}

/// A program may put a link on the way meanwhile. Outside the view, the time would really be set.
fn open_in(view: &OwnedFd, path: &CString) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let within_the_view = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    Ok(rustix::fs::openat2(view, path.as_c_str(), flags, Mode::empty(), within_the_view)?)
}

fn touch(file: impl AsFd) {
    let _ = rustix::fs::utimensat(file, c"", &ONLY_MODIFIED, AtFlags::EMPTY_PATH);
}
