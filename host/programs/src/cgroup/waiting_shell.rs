//! Starts a shell that waits for creel to end, even by `kill -9`.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::child;

/// Runs `script` with `name` as its `$0`. Its input ends when the returned pipe is closed.
#[allow(unsafe_code)]
pub(super) fn start(script: &str, name: &Path) -> io::Result<PipeWriter> {
    let (input, keeps_waiting) = io::pipe()?;
    let (script, name) = (CString::new(script)?, CString::new(name.as_os_str().as_bytes())?);
    let command = [c"/bin/sh", c"-c", &script, &name].map(CString::from);
    let nothing = File::options().write(true).open("/dev/null")?;
    // SAFETY: the closure does nothing.
    unsafe { child::execute(&command, [input.as_fd(), nothing.as_fd(), nothing.as_fd()], &[], || Ok(()))? };
    Ok(keeps_waiting)
}
