//! What a path is at one moment.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use cap_std::fs::{Metadata, MetadataExt};
use rustix::fs::{FileType, Timespec, Timestamps};
use serde::{Deserialize, Serialize};

use crate::disk::open_regular_file;

const COMPARED_AT_ONCE: u64 = 256 << 10;
/// The set-user and set-group bits.
const SET_ID: u32 = 0o6000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Missing,
    File,
    Folder,
    Link,
    /// A FIFO, socket or device.
    Special,
}

/// Tells one version of an entry from another, without its content.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// With the bits for its kind.
    pub mode: u32,
    pub size: u64,
    /// 0 for a version that has never been on a disk.
    pub inode: u64,
    /// This and the next are nanoseconds since 1970.
    pub modified: i64,
    /// It is left out of comparisons, since a rename or a backup program moves it too.
    pub changed: i64,
    /// The ids of its user and group, which are left out of comparisons. `None` for a version that is to have those of
    /// the file that it replaces.
    pub owner: Option<(u32, u32)>,
}

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        let nanoseconds = |seconds: i64, rest: i64| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        Self {
            mode: found.mode(),
            size: found.len(),
            inode: found.ino(),
            modified: nanoseconds(found.mtime(), found.mtime_nsec()),
            changed: nanoseconds(found.ctime(), found.ctime_nsec()),
            owner: Some((found.uid(), found.gid())),
        }
    }

    pub fn kind(self) -> Kind {
        match FileType::from_raw_mode(self.mode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Folder,
            FileType::Symlink => Kind::Link,
            _ => Kind::Special,
        }
    }

    pub fn permissions(self) -> u32 {
        self.mode & 0o7777
    }

    pub fn with_permissions(self, permissions: u32) -> Self {
        Self { mode: self.mode & !0o7777 | permissions, ..self }
    }

    /// Its time of modification, in the form that sets a file's.
    pub fn times(self) -> Timestamps {
        let time = Timespec {
            tv_sec: self.modified.div_euclid(1_000_000_000),
            tv_nsec: self.modified.rem_euclid(1_000_000_000),
        };
        Timestamps { last_access: time, last_modification: time }
    }

    /// A file that changes hands loses its set-id bits, so that it never runs as somebody else.
    pub fn owned_by(self, owner: Option<(u32, u32)>) -> Self {
        let loses_bits = owner != self.owner && self.kind() == Kind::File;
        Self { owner, mode: if loses_bits { self.mode & !SET_ID } else { self.mode }, ..self }
    }

    /// What stays the same for as long as the content does, also across a rename.
    pub fn content_id(self) -> Option<(u64, u64, i64)> {
        (self.inode != 0).then_some((self.inode, self.size, self.modified))
    }

    fn has_content_of(self, other: Self) -> bool {
        self.content_id().is_some() && self.content_id() == other.content_id()
    }
}

/// A folder is only its mode. What it holds has stamps of its own.
impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        self.mode == other.mode && (self.kind() == Kind::Folder || self.has_content_of(*other))
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Content {
    /// It has none, or none was kept.
    #[default]
    Unknown,
    Link(PathBuf),
    /// As many bytes of this file as the stamp says.
    Stored {
        file: PathBuf,
        offset: u64,
    },
    Bytes(Arc<[u8]>),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Version {
    /// `None` if nothing has the name.
    pub stamp: Option<Stamp>,
    pub content: Content,
}

impl Version {
    pub fn kind(&self) -> Kind {
        self.stamp.map_or(Kind::Missing, Stamp::kind)
    }

    pub fn size(&self) -> u64 {
        self.stamp.map_or(0, |stamp| stamp.size)
    }

    pub fn permissions(&self) -> u32 {
        self.stamp.map_or(0, Stamp::permissions)
    }

    /// Whether too little is known to make it again.
    pub fn is_lost(&self) -> bool {
        self.content == Content::Unknown && !matches!(self.kind(), Kind::Missing | Kind::Folder)
    }

    /// This file, with other content.
    pub fn holding(&self, bytes: Vec<u8>) -> Self {
        let stamp = self.stamp.map(|stamp| Stamp { size: bytes.len() as u64, inode: 0, ..stamp });
        Self { stamp, content: Content::Bytes(bytes.into()) }
    }

    /// A program may have replaced the content that the set-user and set-group bits were given to.
    pub fn with_permissions_except_set_id(&self, permissions: u32) -> Self {
        let stamp = self.stamp.map(|stamp| stamp.with_permissions(permissions & !SET_ID));
        Self { stamp, content: self.content.clone() }
    }

    pub fn without_set_id(&self) -> Self {
        self.with_permissions_except_set_id(self.permissions())
    }

    pub fn owner(&self) -> Option<(u32, u32)> {
        self.stamp?.owner
    }

    pub fn set_owner(&mut self, owner: Option<(u32, u32)>) {
        self.stamp = self.stamp.map(|stamp| stamp.owned_by(owner));
    }

    pub fn is_same_as(&self, other: &Self) -> io::Result<bool> {
        let mode = |version: &Self| version.stamp.map(|stamp| stamp.mode);
        Ok(mode(self) == mode(other) && self.has_content_of(other)?)
    }

    /// Bytes are compared where both are known. The disk's clock ticks seldom, so stamps can miss a quick change.
    pub fn has_content_of(&self, other: &Self) -> io::Result<bool> {
        let (Some(own), Some(others)) = (self.stamp, other.stamp) else { return Ok(self.kind() == other.kind()) };
        Ok(match own.kind() {
            kind if kind != others.kind() => false,
            Kind::Folder => true,
            _ if self.is_lost() || other.is_lost() => own.has_content_of(others),
            _ if own.size != others.size => false,
            _ if self.content == other.content => true,
            Kind::File => have_same_bytes(self.reader()?, other.reader()?)?,
            _ => false,
        })
    }

    /// A file's bytes, or a link's target. Anything else has none.
    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_to(&mut bytes)?;
        Ok(bytes)
    }

    /// The first `most` of those.
    pub fn start(&self, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader()?.take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Whether it is a regular file that starts so.
    pub fn starts_with(&self, bytes: &[u8]) -> io::Result<bool> {
        Ok(self.kind() == Kind::File && self.start(bytes.len() as u64)? == bytes)
    }

    pub fn copy_to(&self, target: &mut impl io::Write) -> io::Result<()> {
        let Content::Stored { file, offset } = &self.content else {
            return io::copy(&mut self.reader()?, target).map(drop);
        };
        // With both types known, the kernel does the copying.
        if io::copy(&mut self.stored(file, *offset)?, target)? < self.size() {
            return Err(io::Error::other(format!("{} shrank while it was being copied", file.display())));
        }
        Ok(())
    }

    fn reader(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &self.content {
            Content::Unknown if self.is_lost() => return Err(io::Error::other("its content was not kept")),
            Content::Unknown => Box::new(io::empty()),
            Content::Link(target) => Box::new(target.as_os_str().as_encoded_bytes()),
            Content::Stored { file, offset } => Box::new(self.stored(file, *offset)?),
            Content::Bytes(bytes) => Box::new(&bytes[..]),
        })
    }

    fn stored(&self, file: &std::path::Path, offset: u64) -> io::Result<io::Take<std::fs::File>> {
        let mut opened = open_regular_file(file, false)?;
        if offset > 0 {
            opened.seek(SeekFrom::Start(offset))?;
        }
        Ok(opened.take(self.size()))
    }
}

fn have_same_bytes(mut one: impl Read, mut other: impl Read) -> io::Result<bool> {
    let (mut ones, mut others) = (Vec::new(), Vec::new());
    loop {
        ones.clear();
        others.clear();
        one.by_ref().take(COMPARED_AT_ONCE).read_to_end(&mut ones)?;
        other.by_ref().take(COMPARED_AT_ONCE).read_to_end(&mut others)?;
        if ones != others || ones.is_empty() {
            return Ok(ones == others);
        }
    }
}
