//! Reads objects and packs for their verdict, as they would be after a change.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::path::{GuestPath, fold};
use creel_grants::git::Guarded;
use creel_grants::git::objects::{Bytes, check_loose_object, check_pack};

use super::error::{Error, Result};
use super::files::Files;
use crate::control::Control;
use crate::disk::open_regular_file;
use crate::layers::{Content, Kind, Version};

/// The names of its packs come early in a `multi-pack-index`, and there is room here for those of 20,000.
const PACK_NAMES_WITHIN_BYTES: u64 = 1 << 20;

/// All of a file's content, with a change that has yet to be made.
#[derive(Clone, Default)]
pub(super) struct Planned {
    size: u64,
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
    /// Judges giving `new` to the loose object, the pack or the pack's index at `host`. The caller has locked its folder.
    pub(super) fn check_objects(&self, kind: Guarded, host: &Path, new: &Planned, asked: &GuestPath) -> Result {
        if new.size == 0 {
            return Ok(());
        }
        let (name, reading) = (fold(host.file_name().unwrap_or_default()), |file| Reading(file, &self.control));
        let objects = host.ancestors().nth(2).unwrap_or(host);
        if kind == Guarded::LooseObject {
            let named = check_loose_object(&reading(new), &id_of_loose_object(host));
            return self.check_lfs_configs(self.refuse_if_invalid(named, asked)?, objects, None, asked);
        }
        let is_index = name.ends_with(".idx");
        if !is_index && self.is_in_a_pack_list(host)? {
            let reason = "a multi-pack-index says where to read in a pack of that name; remove that first";
            return Err(self.forbid(format_args!("write {asked}"), reason));
        }
        let other = self.beside(host, if is_index { "pack" } else { "idx" })?;
        let [pack, index] = if is_index { [&other, new] } else { [new, &other] };
        let named = self.refuse_if_invalid(check_pack(&reading(pack), &reading(index)), asked)?;
        self.check_lfs_configs(named, objects, Some([pack, index]), asked)
    }

    pub(super) fn refuse_if_invalid<T>(&self, read: io::Result<T>, asked: &GuestPath) -> Result<T> {
        read.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => self.forbid(format_args!("write {asked}"), &error.to_string()),
            _ => error.into(),
        })
    }

    pub(super) fn beside(&self, host: &Path, extension: &str) -> Result<Planned> {
        self.stored_at(&with_other_ending(host, extension))
    }

    /// It is empty unless `host` is a regular file.
    pub(super) fn stored_at(&self, host: &Path) -> Result<Planned> {
        Ok(Planned::of_version(&self.view(host).version(host)?)?)
    }

    fn is_in_a_pack_list(&self, pack: &Path) -> Result<bool> {
        let index = with_other_ending(pack, "idx");
        let name = index.file_name().unwrap_or_default().as_encoded_bytes();
        let (view, chain) = (self.view(pack), pack.with_file_name("multi-pack-index.d"));
        let mut lists = vec![pack.with_file_name("multi-pack-index")];
        if view.version(&chain)?.kind() == Kind::Folder {
            lists.extend(view.names_in(&chain)?.iter().map(|name| chain.join(name)));
        }
        for list in lists {
            let start = view.version(&list)?.start(PACK_NAMES_WITHIN_BYTES)?;
            if start.windows(name.len()).any(|bytes| bytes == name) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Its folder's name is the first byte of its id, and its own name the rest.
fn id_of_loose_object(host: &Path) -> Vec<u8> {
    let names = [host.parent().and_then(Path::file_name), host.file_name()].map(|name| fold(name.unwrap_or_default()));
    let digits: Vec<u8> =
        names.concat().chars().filter_map(|digit| digit.to_digit(16)).map(|digit| digit as u8).collect();
    digits.as_chunks().0.iter().map(|[high, low]| high * 16 + low).collect()
}

/// [`Path::with_extension`] would not do for a name such as `.pack` or `..pack`, which git pairs like any other.
fn with_other_ending(host: &Path, ending: &str) -> PathBuf {
    let path = host.as_os_str().as_bytes();
    let stem = path.iter().rposition(|byte| *byte == b'.').map_or(path, |dot| &path[..=dot]);
    OsStr::from_bytes(&[stem, ending.as_bytes()].concat()).into()
}
