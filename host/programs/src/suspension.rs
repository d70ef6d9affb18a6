//! Keeps Ctrl-Z from suspending creel while a program runs, since nothing would enforce that program's limits meanwhile.

use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::null;

use parking_lot::Mutex;

const WHY_NOT: &str = "\ncreel cannot be suspended while a native program or a local MCP server runs\n";

static HOLDERS: Mutex<usize> = Mutex::new(0);

/// While one exists, SIGTSTP only prints why it does nothing. A program that embeds creel and handles the signal keeps its handler.
pub(crate) struct NoSuspension(());

impl NoSuspension {
    pub fn hold() -> Self {
        let mut holders = HOLDERS.lock();
        *holders += 1;
        replace_handler(libc::SIG_DFL, explain as *const () as libc::sighandler_t);
        Self(())
    }
}

impl Drop for NoSuspension {
    fn drop(&mut self) {
        let mut holders = HOLDERS.lock();
        *holders -= 1;
        if *holders == 0 {
            replace_handler(explain as *const () as libc::sighandler_t, libc::SIG_DFL);
        }
    }
}

/// Leaves any other handler than `old` in place.
#[allow(unsafe_code)]
fn replace_handler(old: libc::sighandler_t, new: libc::sighandler_t) {
    // SAFETY: zeros are a valid `sigaction`, and `explain` is safe in a signal handler.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        if libc::sigaction(libc::SIGTSTP, null(), &raw mut action) == 0 && action.sa_sigaction == old {
            action.sa_sigaction = new;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(libc::SIGTSTP, &raw const action, std::ptr::null_mut());
        }
    }
}

/// Rustix makes the system call itself, and so leaves the interrupted thread's `errno` alone.
extern "C" fn explain(_signal: c_int) {
    let _ = rustix::io::write(std::io::stderr(), WHY_NOT.as_bytes());
}
