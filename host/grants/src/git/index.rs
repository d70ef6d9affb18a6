//! The paths in an index. Git checks a path when it adds it, and trusts it from then on.
//!
//! With `../x` or `.git/hooks/x` in a forged index, `git checkout .` would write that file, and `git status` would
//! run in that folder if the entry calls it a submodule.

use creel_core::path::fold;

use super::verdict::{Verdict, shown};
use crate::Permit;

/// SHA-1 and SHA-256. The config says which one a repository has, and a program can change that.
const ID_SIZES: [usize; 2] = [20, 32];
const HEADER_BYTES: usize = 12;
/// The times, mode, owner and size that start an entry.
const STAT_BYTES: usize = 40;
const MODE_BYTES: std::ops::Range<usize> = 24..28;
/// In version 4 a few bytes can stand for a long path.
const MAX_BYTES_OF_ALL_PATHS: usize = 256 << 20;
/// With all of these set, a path goes on to its NUL.
const LENGTH_BITS: usize = 0xfff;
const HAS_MORE_FLAGS: u16 = 0x4000;
const KNOWN_MORE_FLAGS: u16 = 0x6000;
const SYSTEM_FOLDERS: &str = "bin boot dev etc home lib lib64 media mnt opt proc root run sbin srv sys tmp usr var";

pub(super) fn check(permit: &Permit, index: &[u8]) -> Verdict {
    let mut is_sound = false;
    for id_size in ID_SIZES {
        // With this last extension, git's threads start at offsets that the file chooses.
        let last_extension = index.len().checked_sub(12 + 2 * id_size).and_then(|start| index.get(start..));
        if last_extension.is_some_and(|bytes| bytes.starts_with(b"EOIE\0\0\0")) {
            return Err("an index with a table of offsets cannot be judged; use `git -c index.threads=1`".into());
        }
        is_sound |= check_reading(permit, index, id_size)?;
    }
    if is_sound { Ok(()) } else { Err("it is not a git index of version 2, 3 or 4".into()) }
}

/// Whether two indexes stage the same. Their caches of times and trees may differ.
pub fn have_same_entries(one: &[u8], other: &[u8]) -> bool {
    let agree = |id_size| staged(one, id_size).is_some_and(|entries| Some(entries) == staged(other, id_size));
    ID_SIZES.into_iter().any(agree)
}

/// The mode, id, flags and path of each entry, one after the other. `None` if the index is not sound, or is split.
fn staged(index: &[u8], id_size: usize) -> Option<Vec<u8>> {
    let (mut reader, count) = Reader::new(index, id_size)?;
    let mut entries = Vec::new();
    for _ in 0..count {
        let entry = reader.rest;
        reader.next_entry().ok().filter(|()| reader.is_sound && entries.len() < MAX_BYTES_OF_ALL_PATHS)?;
        let flags_at = STAT_BYTES + id_size;
        let flag_bytes = if u16::from(*entry.get(flags_at)?) << 8 & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        entries.extend([entry.get(MODE_BYTES)?, entry.get(STAT_BYTES..flags_at + flag_bytes)?, &reader.path].concat());
    }
    (!reader.rest.starts_with(b"link")).then_some(entries)
}

fn stray(path: &[u8]) -> String {
    format!("it names {}, which is outside the work tree or in a .git", shown(path))
}

/// Judges the paths that git would find with one size of id. Says whether git could have written the index so.
fn check_reading(permit: &Permit, index: &[u8], id_size: usize) -> Result<bool, String> {
    let Some((mut reader, count)) = Reader::new(index, id_size) else { return Ok(false) };
    let (mut stray_path, mut absolute_path) = (None, None);
    let mut path_bytes = 0;
    for _ in 0..count {
        match reader.next_entry() {
            Ok(()) => {}
            Err(Stop::Fatal) => return Ok(false),
            Err(Stop::PastTheEnd) => return stray_path.map_or(Ok(false), Err),
        }
        path_bytes += reader.path.len();
        if path_bytes > MAX_BYTES_OF_ALL_PATHS {
            return Err("its paths are too many or too long to judge".into());
        }
        let path = up_to_nul(&reader.path);
        if has_stray_name(path) || is_in_a_known_folder(permit, path) {
            stray_path.get_or_insert_with(|| stray(path));
        } else if path.starts_with(b"/") {
            absolute_path.get_or_insert_with(|| stray(path));
        }
    }
    // Under the wrong size of id a path starts anywhere, and now and then at a slash. So where the reading is not
    // sound, an absolute path counts only in a known folder.
    stray_path.or(absolute_path.filter(|_| reader.is_sound)).map_or(Ok(reader.is_sound), Err)
}

/// Reads entries as git does, even where they make no sense.
struct Reader<'a> {
    rest: &'a [u8],
    id_size: usize,
    is_version_4: bool,
    /// The last entry's, with the byte that should be its closing NUL.
    path: Vec<u8>,
    is_sound: bool,
}

enum Stop {
    /// Git gives up on the whole index.
    Fatal,
    /// Git does not notice this, and keeps the entries that it has read.
    PastTheEnd,
}

impl<'a> Reader<'a> {
    /// With the number of entries. `None` if it has no header that git knows.
    fn new(index: &'a [u8], id_size: usize) -> Option<(Self, u32)> {
        let ([b'D', b'I', b'R', b'C', 0, 0, 0, version @ 2..=4, count @ ..], rest) =
            index.split_first_chunk::<HEADER_BYTES>()?
        else {
            return None;
        };
        let reader = Self { rest, id_size, is_version_4: *version == 4, path: Vec::new(), is_sound: true };
        Some((reader, u32::from_be_bytes(*count)))
    }

    fn next_entry(&mut self) -> Result<(), Stop> {
        let start = self.rest;
        self.rest = start.get(STAT_BYTES + self.id_size..).ok_or(Stop::PastTheEnd)?;
        let flags = self.take_flags()?;
        if flags & HAS_MORE_FLAGS != 0 && self.take_flags()? & !KNOWN_MORE_FLAGS != 0 {
            return Err(Stop::Fatal);
        }
        // In version 4 a path starts with a part of the one before.
        let dropped = if self.is_version_4 { self.take_number()? } else { 0 };
        let kept = match self.path.len().checked_sub(1).filter(|_| self.is_version_4) {
            Some(previous) => previous.checked_sub(dropped).ok_or(Stop::Fatal)?,
            None => 0,
        };
        let length = match usize::from(flags) & LENGTH_BITS {
            LENGTH_BITS => kept + up_to_nul(self.rest).len(),
            length => length,
        };
        let added = (length + 1).checked_sub(kept).ok_or(Stop::Fatal)?;
        self.path.truncate(kept);
        self.path.extend(self.rest.iter().take(added));
        let size = start.len() - self.rest.len() + added;
        let rest = start.get(if self.is_version_4 { size } else { size.next_multiple_of(8) }..);
        self.is_sound &= rest.is_some() && up_to_nul(&self.path).len() == length;
        self.rest = rest.unwrap_or_default();
        Ok(())
    }

    fn take_flags(&mut self) -> Result<u16, Stop> {
        let (flags, rest) = self.rest.split_first_chunk().ok_or(Stop::PastTheEnd)?;
        self.rest = rest;
        Ok(u16::from_be_bytes(*flags))
    }

    /// Seven bits to a byte, the highest first, with one added for each further byte.
    fn take_number(&mut self) -> Result<usize, Stop> {
        let mut number: usize = 0;
        for (at, byte) in self.rest.iter().enumerate() {
            number += usize::from(byte & 0x7f);
            if *byte < 0x80 {
                self.rest = &self.rest[at + 1..];
                return Ok(number);
            }
            // Git reads a number that overflows as a 0 of no length.
            let Some(shifted) = number.checked_add(1).and_then(|number| number.checked_mul(128)) else { return Ok(0) };
            number = shifted;
        }
        Err(Stop::PastTheEnd)
    }
}

fn up_to_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}

fn has_stray_name(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').any(|name| match name {
        b".." => true,
        _ if name.is_ascii() => name.eq_ignore_ascii_case(b".git"),
        _ => std::str::from_utf8(name).is_ok_and(|name| fold(name) == ".git"),
    })
}

/// Whether `path` is absolute, and starts with a folder in which a file would matter.
fn is_in_a_known_folder(permit: &Permit, path: &[u8]) -> bool {
    let Some(rest) = path.strip_prefix(b"/") else { return false };
    let Some(top) = rest.split(|byte| *byte == b'/').find(|name| !matches!(name, [] | [b'.'])) else { return false };
    let places = permit.mounts.iter().flat_map(|mount| [&mount.host, &mount.spelt]);
    let mut own = places.filter_map(|place| place.iter().nth(1));
    own.any(|name| name.as_encoded_bytes().eq_ignore_ascii_case(top))
        || SYSTEM_FOLDERS.split(' ').any(|name| name.as_bytes().eq_ignore_ascii_case(top))
}
