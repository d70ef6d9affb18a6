//! Hands objects and packs to their readers, as they are stored or as they would be after a change.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::path::GuestPath;
use creel_grants::git::objects::Bytes;

use super::error::{Error, Result};
use super::files::Files;
use crate::control::Control;
use crate::disk::open_regular_file;
use crate::layers::{Content, Kind, Version};

/// All of a file's content, with a change that has yet to be made.
#[derive(Clone, Default)]
pub(super) struct Planned {
    pub size: u64,
    /// The file that holds the content so far, and where in that it lies.
    stored: Option<(Arc<std::fs::File>, std::ops::Range<u64>)>,
    /// What is being written, and where.
    written: (Arc<[u8]>, u64),
}

impl Planned {
    pub fn of(file: &std::fs::File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        Ok(Self { size, stored: Some((Arc::new(file.try_clone()?), 0..size)), ..Self::default() })
    }

    pub fn of_version(version: &Version) -> io::Result<Self> {
        let size = version.size();
        Ok(match &version.content {
            _ if version.kind() != Kind::File => Self::default(),
            Content::Stored { file, offset } => {
                let file = Arc::new(open_regular_file(file, false)?);
                Self { size, stored: Some((file, *offset..offset + size)), ..Self::default() }
            }
            _ => Self { size, stored: None, written: (version.bytes()?.into(), 0) },
        })
    }

    /// Once `bytes` are written at `offset`, and the file has the new `size`.
    pub fn after(&self, bytes: &[u8], offset: u64, size: u64) -> Self {
        Self { size, stored: self.stored.clone(), written: (bytes.into(), offset) }
    }
}

/// Reads until the call must stop.
pub(super) struct Reading<'a>(pub &'a Planned, pub &'a Control);

impl Bytes for Reading<'_> {
    fn size(&self) -> u64 {
        self.0.size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let Self(Planned { stored, written: (written, written_at), .. }, control) = self;
        if control.must_stop() {
            return Err(io::Error::other(Error::Stopped));
        }
        buffer.fill(0);
        if let Some((file, place)) = stored {
            let start = place.start.saturating_add(offset).min(place.end);
            let length = (place.end - start).min(buffer.len() as u64) as usize;
            file.read_exact_at(&mut buffer[..length], start)?;
        }
        let in_buffer = buffer.iter_mut().skip(written_at.saturating_sub(offset) as usize);
        for (place, byte) in in_buffer.zip(written.iter().skip(offset.saturating_sub(*written_at) as usize)) {
            *place = *byte;
        }
        Ok(())
    }
}

impl Files {
    /// A reader refuses with `InvalidData`. Any other error is one of reading.
    pub(super) fn refuse_if_invalid<T>(&self, read: io::Result<T>, asked: &GuestPath) -> Result<T> {
        read.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => self.forbid(format_args!("write {asked}"), &error.to_string()),
            _ => error.into(),
        })
    }

    /// The index of the pack at `host`, or the pack of the index.
    pub(super) fn beside(&self, host: &Path, extension: &str) -> Result<Planned> {
        self.stored_at(&with_other_ending(host, extension))
    }

    /// It is empty unless `host` is a regular file.
    pub(super) fn stored_at(&self, host: &Path) -> Result<Planned> {
        Ok(Planned::of_version(&self.view(host).version(host)?)?)
    }
}

/// [`Path::with_extension`] would not do for a name such as `.pack` or `..pack`, which git pairs like any other.
pub(super) fn with_other_ending(host: &Path, ending: &str) -> PathBuf {
    let path = host.as_os_str().as_bytes();
    let stem = path.iter().rposition(|byte| *byte == b'.').map_or(path, |dot| &path[..=dot]);
    OsStr::from_bytes(&[stem, ending.as_bytes()].concat()).into()
}
