//! Children in the style of `vfork`: each shares creel's memory, and suspends the calling thread, until it execs or
//! exits.
//!
//! Only a process with one thread may join a user namespace, so that takes a child. A `fork` would copy creel's page
//! tables, which takes longer than all the rest of starting a program, and grows with creel's memory.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use rustix::io::Errno;
use rustix::process::{Signal, WaitId, WaitIdOptions, pidfd_send_signal, waitid};

const STACK_BYTES: usize = 256 << 10;
const LAST_SIGNAL: c_int = 64;

/// A child's pidfd, which becomes readable when the child exits. Call `wait`, or the child stays a zombie.
pub(crate) struct Child(OwnedFd);

impl Child {
    pub fn kill(&self) {
        let _ = pidfd_send_signal(&self.0, Signal::KILL);
    }

    /// Waits for the child to exit, and returns whether its status was 0.
    pub fn wait(&self) -> bool {
        loop {
            match waitid(WaitId::PidFd(self.0.as_fd()), WaitIdOptions::EXITED) {
                Err(Errno::INTR) => {}
                ended => return ended.ok().flatten().is_some_and(|status| status.exit_status() == Some(0)),
            }
        }
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Runs `work` in a child, and returns its result. The child shares creel's descriptors, so `work` can return new ones.
///
/// # Safety
/// `work` may make only system calls, and use no wrapper of the C library that acts on all threads, such as `setuid`.
pub(crate) unsafe fn run<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // SAFETY: the caller's promise is the same.
    let (child, result) = unsafe { start(libc::CLONE_FILES, work)? };
    child.wait();
    result.unwrap_or_else(|| Err(io::Error::other("its child process was killed")))
}

/// Starts `command` with no variables, in a process group of its own, once `prepare` has run in the child. It inherits
/// `stdio` and `passed`, and no other descriptor: whoever started creel may have left it some.
///
/// # Safety
/// As for [`run`].
pub(crate) unsafe fn execute(
    command: &[CString],
    stdio: [BorrowedFd<'_>; 3],
    passed: &[BorrowedFd<'_>],
    prepare: impl FnOnce() -> io::Result<()>,
) -> io::Result<Child> {
    let arguments: Vec<*const c_char> = command.iter().map(|word| word.as_ptr()).chain([null()]).collect();
    let variables: [*const c_char; 1] = [null()];
    let check = |result: i64| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
    let become_program = || -> io::Result<()> {
        // The terminal's signals then reach only creel, which decides what they mean.
        rustix::process::setpgid(None, None)?;
        prepare()?;
        // SAFETY: the child has its own descriptors and signal handlers, and both lists end with a null pointer.
        unsafe {
            for (number, source) in (0..).zip(stdio) {
                check(libc::dup2(source.as_raw_fd(), number).into())?;
            }
            check(libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
            for descriptor in passed {
                check(libc::fcntl(descriptor.as_raw_fd(), libc::F_SETFD, 0).into())?;
            }
            for signal in 1..=LAST_SIGNAL {
                libc::signal(signal, libc::SIG_DFL);
            }
            let mut none = MaybeUninit::uninit();
            libc::sigemptyset(none.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), null_mut());
            check(libc::execve(arguments[0], arguments.as_ptr(), variables.as_ptr()).into())
        }
    };
    // SAFETY: beside `prepare`, the closure makes only system calls.
    match unsafe { start(0, become_program)? } {
        (child, Some(Err(error))) => {
            child.wait();
            Err(error)
        }
        (child, _) => Ok(child),
    }
}

/// Runs `work` in a child, and returns once that has exited or called `execve`. After an `execve` there is no result.
unsafe fn start<T, F: FnOnce() -> T>(flags: c_int, work: F) -> io::Result<(Child, Option<T>)> {
    extern "C" fn body<T, F: FnOnce() -> T>(shared: *mut c_void) -> c_int {
        // SAFETY: it points to the pair below, and the thread that owns it is suspended.
        let (work, result) = unsafe { &mut *shared.cast::<(Option<F>, Option<T>)>() };
        *result = work.take().map(|work| work());
        0
    }
    let mut shared = (Some(work), None::<T>);
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PIDFD | libc::SIGCHLD;
    let mut handle: c_int = -1;
    let (mut all, mut earlier) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the stack and `shared` outlive the child's use of them. Signals are blocked, so that none of creel's
    // handlers runs in the child.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), earlier.as_mut_ptr());
        let pid = libc::clone(body::<T, F>, top.cast(), flags, (&raw mut shared).cast(), &raw mut handle);
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, earlier.as_ptr(), null_mut());
        if pid < 0 {
            return Err(error);
        }
        Ok((Child(OwnedFd::from_raw_fd(handle)), shared.1))
    }
}
