//! Lets a program write an index or a loose object in pieces under its own name, as `cp -r`, `tar` and a local clone do.
//!
//! A part of one cannot be judged. So its first byte is a placeholder, which makes git refuse the file, until the program closes it.

use std::os::unix::fs::FileExt;

use cap_std::fs::Metadata;
use creel_grants::git::FirstByte;

use super::error::Result;
use super::file::File;
use super::files::Files;

impl Files {
    /// As [`Self::write_at`], for a native program.
    pub fn write_for_program(&self, file: &File, bytes: &[u8], offset: Option<u64>) -> Result {
        if let Some(FirstByte { valid, placeholder }) = self.first_byte_of(file)
            && let Some(rest) = bytes.strip_prefix(&[valid])
            && offset.unwrap_or(0) == 0
            && file.handle().metadata()?.len() == 0
        {
            return self.write_at(file, &[&[placeholder], rest].concat(), offset);
        }
        self.write_at(file, bytes, offset)
    }

    /// Call it as a program closes a file. Putting the first byte right is a write like any other, and is judged as one.
    /// If that changes the file, it returns what the file was.
    pub fn finish_for_program(&self, file: &File) -> Result<Option<Metadata>> {
        let Some(FirstByte { valid, placeholder }) = self.first_byte_of(file) else { return Ok(None) };
        let (before, mut first) = (Metadata::from_file(file.handle())?, [valid]);
        file.handle().read_at(&mut first, 0)?;
        if first != [placeholder] {
            return Ok(None);
        }
        self.write_at(file, &[valid], Some(0))?;
        Ok(Some(before))
    }

    fn first_byte_of(&self, file: &File) -> Option<FirstByte> {
        let status = file.status.lock();
        status.was_guarded.then(|| self.permit.guarded(&status.host))??.first_byte()
    }
}
