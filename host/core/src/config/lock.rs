//! Writes a config file whole, one writer at a time.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

/// An edit takes milliseconds, so a holder that takes this long is stuck.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(5);

/// The right to write one config file, until it is dropped or the process ends.
///
/// The lock is on the file's folder: each write replaces the file, which may not exist yet, and processes with
/// different homes may share it.
pub(super) struct EditLock {
    /// The file's path, with links followed.
    target: PathBuf,
    folder: File,
}

impl EditLock {
    pub fn take(file: &Path) -> io::Result<Self> {
        Self::take_within(file, LOCK_TIMEOUT)
    }

    fn take_within(file: &Path, timeout: Duration) -> io::Result<Self> {
        let target = file.canonicalize().unwrap_or_else(|_| file.into());
        let folder = File::open(folder_of(&target))?;
        let began = Instant::now();
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Self { target, folder }),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if began.elapsed() < timeout => std::thread::sleep(RETRY_AFTER),
                Err(TryLockError::WouldBlock) => {
                    let why =
                        "another process keeps its folder locked; end or resume the creel command that is editing it";
                    return Err(io::Error::new(io::ErrorKind::TimedOut, why));
                }
            }
        }
    }

    /// Replaces or makes the file. It keeps its permissions.
    pub fn replace(&self, text: &str) -> io::Result<()> {
        let temporary = self.write_temporary(text)?;
        if let Ok(old) = self.target.metadata() {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        temporary.persist(&self.target)?;
        self.folder.sync_all()
    }

    fn write_temporary(&self, text: &str) -> io::Result<NamedTempFile> {
        let mut temporary = NamedTempFile::new_in(folder_of(&self.target))?;
        temporary.write_all(text.as_bytes())?;
        temporary.as_file().sync_all()?;
        Ok(temporary)
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// Makes a config file that only its owner can read. Fails with `AlreadyExists` if the name is taken.
pub fn create(file: &Path, text: &str) -> io::Result<()> {
    let lock = EditLock::take(file)?;
    if file.symlink_metadata().is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    lock.replace(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_writer_is_kept_out_also_through_a_link_and_told_why() {
        let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (file, link) = (folder.path().join("creel.json5"), elsewhere.path().join("link"));
        create(&file, "{}").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();

        let first = EditLock::take(&file).unwrap();
        first.replace("{ }").unwrap();
        let refusal = EditLock::take_within(&link, Duration::ZERO).err().unwrap();
        assert!(refusal.to_string().contains("end or resume"));
        drop(first);
        assert!(EditLock::take_within(&link, Duration::ZERO).is_ok());
    }

    #[test]
    fn making_a_config_never_replaces_one() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("creel.json5");
        create(&file, "first").unwrap();
        assert_eq!(create(&file, "second").unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(std::fs::read_to_string(file).unwrap(), "first");
    }
}
