//! Starts a shell that waits for creel to end, even by `kill -9`.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::child::{self, Child};

/// Runs `script` with `name` as its `$0`. Its input ends when the returned pipe is closed.
pub(crate) fn start(script: &str, name: &Path) -> io::Result<PipeWriter> {
    spawn(script, &[name]).map(|(_, keeps_waiting)| keeps_waiting)
}

/// Removes a folder and a file if creel ends before this is dropped.
pub struct RemovalIfKilled {
    shell: Child,
    _keeps_waiting: PipeWriter,
}

impl RemovalIfKilled {
    pub fn of(folder: &Path, file: &Path) -> io::Result<Self> {
        let (shell, _keeps_waiting) =
            spawn(r#"read -r _; /bin/rm -rf -- "$0" && /bin/rm -f -- "$1""#, &[folder, file])?;
        Ok(Self { shell, _keeps_waiting })
    }
}

impl Drop for RemovalIfKilled {
    fn drop(&mut self) {
        self.shell.kill();
        self.shell.wait();
    }
}

#[allow(unsafe_code)]
fn spawn(script: &str, paths: &[&Path]) -> io::Result<(Child, PipeWriter)> {
    let (input, keeps_waiting) = io::pipe()?;
    let words = ["/bin/sh", "-c", script].map(str::as_bytes).into_iter();
    let words = words.chain(paths.iter().map(|path| path.as_os_str().as_bytes()));
    let command = words.map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let nothing = File::options().write(true).open("/dev/null")?;
    // SAFETY: the closure does nothing.
    let shell = unsafe { child::execute(&command, [input.as_fd(), nothing.as_fd(), nothing.as_fd()], &[], || Ok(()))? };
    Ok((shell, keeps_waiting))
}
