//! Whole files, as the host reads and writes them.

use std::io::{ErrorKind, Read};
use std::path::Path;

use creel_core::path::GuestPath;
use rustix::io::Errno;

use super::error::{Error, Result};
use super::files::Files;
use super::open::{Open, Opened};

impl Files {
    /// The first `limit` bytes of a file.
    pub fn read(&self, path: &GuestPath, limit: u64) -> Result<Vec<u8>> {
        let Opened::File(file) = self.open(path, Open::default())? else { return Err(Errno::ISDIR.into()) };
        let mut bytes = Vec::new();
        file.handle().take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Writes a new file, and any folders above it.
    pub fn create(&self, path: &GuestPath, bytes: &[u8]) -> Result {
        self.put(path, bytes, Open { exclusive: true, ..Open::default() })
    }

    /// As [`Self::create`], but replaces what the file holds if it exists.
    pub fn write(&self, path: &GuestPath, bytes: &[u8]) -> Result {
        self.check(path, true)?;
        self.put(path, bytes, Open { truncate: true, ..Open::default() })
    }

    fn put(&self, path: &GuestPath, bytes: &[u8], how: Open) -> Result {
        let folders: Vec<&Path> = path.as_path().ancestors().skip(1).collect();
        for folder in folders.into_iter().rev() {
            match self.make_dir(&GuestPath::new(folder)) {
                Err(Error::Io(error)) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made?,
            }
        }
        let file = self.open_for_change(path, Open { write: true, create: true, ..how })?;
        self.write_at(&file, bytes, Some(0))?;
        self.publish(&file)
    }
}
