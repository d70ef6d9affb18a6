//! Hands objects and packs to their readers, as they are stored or as they would be after a change.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::path::GuestPath;
use creel_grants::git::Guarded;
use creel_grants::git::objects::Bytes;

use super::error::{Error, Result};
use super::files::Files;
use crate::control::Control;
use crate::disk::open_regular_file;
use crate::layers::{Content, Kind, Version, View};

/// All of a file's content, with a change that has yet to be made.
#[derive(Clone, Default)]
pub(super) struct FileContent {
    pub size: u64,
    base: Base,
    /// What is being written over `base`, and at which offset.
    write: (Arc<[u8]>, u64),
}

#[derive(Clone, Default)]
enum Base {
    #[default]
    Empty,
    /// A file, and where in it the content lies.
    File(Arc<std::fs::File>, std::ops::Range<u64>),
    Memory(Arc<[u8]>),
}

impl FileContent {
    pub fn of(file: &std::fs::File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        Ok(Self { size, base: Base::File(Arc::new(file.try_clone()?), 0..size), ..Self::default() })
    }

    /// It is empty unless `host` is a regular file.
    pub fn at(view: View<'_>, host: &Path) -> Result<Self> {
        Ok(Self::of_version(&view.version(host)?)?)
    }

    pub fn of_version(version: &Version) -> io::Result<Self> {
        let size = version.size();
        let base = match &version.content {
            _ if version.kind() != Kind::File => return Ok(Self::default()),
            Content::Stored { file, offset } => {
                Base::File(Arc::new(open_regular_file(file, false)?), *offset..offset + size)
            }
            _ => Base::Memory(version.bytes()?.into()),
        };
        Ok(Self { size, base, ..Self::default() })
    }

    /// The stored content once `bytes` are written at `offset`, and the file has the new `size`.
    pub fn after(&self, bytes: &[u8], offset: u64, size: u64) -> Self {
        Self { size, base: self.base.clone(), write: (bytes.into(), offset) }
    }
}

/// Reads a [`FileContent`], and fails once the call is cancelled or out of time.
pub(super) struct StoppableReader<'a> {
    content: &'a FileContent,
    control: &'a Control,
}

impl Bytes for StoppableReader<'_> {
    fn size(&self) -> u64 {
        self.content.size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if self.control.must_stop() {
            return Err(io::Error::other(Error::Stopped));
        }
        buffer.fill(0);
        match &self.content.base {
            Base::Empty => {}
            Base::File(file, place) => {
                let start = place.start.saturating_add(offset).min(place.end);
                let length = (place.end - start).min(buffer.len() as u64) as usize;
                file.read_exact_at(&mut buffer[..length], start)?;
            }
            Base::Memory(bytes) => copy_overlap(bytes, 0, buffer, offset),
        }
        let (written, written_at) = &self.content.write;
        copy_overlap(written, *written_at, buffer, offset);
        Ok(())
    }
}

/// Each slice stands for the part of one file that starts at the offset after it.
pub(super) fn copy_overlap(source: &[u8], source_at: u64, target: &mut [u8], target_at: u64) {
    let source = source.iter().skip(target_at.saturating_sub(source_at) as usize);
    for (place, byte) in target.iter_mut().skip(source_at.saturating_sub(target_at) as usize).zip(source) {
        *place = *byte;
    }
}

impl Files {
    pub(super) fn reader_of<'a>(&'a self, content: &'a FileContent) -> StoppableReader<'a> {
        StoppableReader { content, control: &self.control }
    }

    /// A reader refuses with `InvalidData`. Any other error is one of reading.
    pub(super) fn refuse_if_invalid<T>(&self, read: io::Result<T>, asked: &GuestPath) -> Result<T> {
        read.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => self.forbid(format_args!("write {asked}"), &error.to_string()),
            _ => error.into(),
        })
    }

    /// The index of the pack at `host`, or the pack of the index. It is empty while it is unfinished.
    pub(super) fn paired_pack_file(&self, host: &Path, extension: &str) -> Result<FileContent> {
        let other = with_other_extension(host, extension);
        let start = self.guarded_start(&other, Guarded::Pack)?;
        let is_unfinished = self.permit.guarded(&other).is_some_and(|kind| kind.has_placeholder(&start));
        if is_unfinished { Ok(FileContent::default()) } else { FileContent::at(self.view(&other), &other) }
    }
}

/// The name of `host` has a dot. [`Path::with_extension`] would not do for a name such as `.pack` or `..pack`, which git pairs like any other.
pub(super) fn with_other_extension(host: &Path, extension: &str) -> PathBuf {
    let path = host.as_os_str().as_bytes();
    let stem = path.iter().rposition(|byte| *byte == b'.').map_or(path, |dot| &path[..=dot]);
    OsStr::from_bytes(&[stem, extension.as_bytes()].concat()).into()
}
