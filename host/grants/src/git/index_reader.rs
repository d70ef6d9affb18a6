//! The format of an index.

/// The sizes of an id, with SHA-1 and with SHA-256.
pub(super) const ID_SIZES: [usize; 2] = [20, 32];
const HEADER_BYTES: usize = 12;
/// The times, mode, owner and size that start an entry.
pub(super) const STAT_BYTES: usize = 40;
const MODE_AT: usize = 24;
/// In version 4 a few bytes can stand for a long path.
const MAX_BYTES_OF_ALL_PATHS: usize = 256 << 20;
/// With all of these set, a path goes on to its NUL.
const LENGTH_BITS: usize = 0xfff;
const HAS_MORE_FLAGS: u16 = 0x4000;
const KNOWN_MORE_FLAGS: u16 = 0x6000;

/// Reads entries as git does, even where they make no sense.
pub(super) struct Reader<'a> {
    /// What follows the last entry that was read.
    pub rest: &'a [u8],
    id_size: usize,
    is_version_4: bool,
    /// The path of the entry last read, with the byte that should be its closing NUL.
    path: Vec<u8>,
    /// The mode of the entry last read.
    pub mode: u32,
    /// Whether git could have written the entries so far.
    pub is_well_formed: bool,
    /// The length of all the paths read so far.
    path_bytes: usize,
}

pub(super) struct Conflict<'a> {
    pub path: &'a [u8],
    /// The modes and ids of its three sides.
    pub sides: &'a [u8],
    pub ids: &'a [u8],
    /// False for a mode that git would not write, such as `-0`. Git may then find the next conflict elsewhere than creel does.
    pub has_plain_modes: bool,
}

pub(super) enum ReadError {
    /// Git gives up on the whole index.
    Fatal,
    /// Git does not notice this, and keeps the entries that it has read.
    PastTheEnd,
    /// The paths are too much to judge.
    TooLong,
}

impl<'a> Reader<'a> {
    /// Returns a reader, and the number of entries. `None` if the index has no header that git knows.
    pub fn new(index: &'a [u8], id_size: usize) -> Option<(Self, u32)> {
        let ([b'D', b'I', b'R', b'C', 0, 0, 0, version @ 2..=4, count @ ..], rest) =
            index.split_first_chunk::<HEADER_BYTES>()?
        else {
            return None;
        };
        let reader = Self {
            rest,
            id_size,
            is_version_4: *version == 4,
            path: Vec::new(),
            mode: 0,
            is_well_formed: true,
            path_bytes: 0,
        };
        Some((reader, u32::from_be_bytes(*count)))
    }

    pub fn next_entry(&mut self) -> Result<(), ReadError> {
        let start = self.rest;
        self.rest = start.get(STAT_BYTES + self.id_size..).ok_or(ReadError::PastTheEnd)?;
        self.mode = start[MODE_AT..].first_chunk().copied().map_or(0, u32::from_be_bytes);
        let flags = self.take_flags()?;
        if flags & HAS_MORE_FLAGS != 0 && self.take_flags()? & !KNOWN_MORE_FLAGS != 0 {
            return Err(ReadError::Fatal);
        }
        // In version 4 a path starts with a part of the one before.
        let dropped = if self.is_version_4 { self.take_number()? } else { 0 };
        let kept = match self.path.len().checked_sub(1).filter(|_| self.is_version_4) {
            Some(previous) => previous.checked_sub(dropped).ok_or(ReadError::Fatal)?,
            None => 0,
        };
        let length = match usize::from(flags) & LENGTH_BITS {
            LENGTH_BITS => kept + up_to_nul(self.rest).len(),
            length => length,
        };
        let added = (length + 1).checked_sub(kept).ok_or(ReadError::Fatal)?;
        self.path.truncate(kept);
        self.path.extend(self.rest.iter().take(added));
        let size = start.len() - self.rest.len() + added;
        let rest = start.get(if self.is_version_4 { size } else { size.next_multiple_of(8) }..);
        self.is_well_formed &= rest.is_some() && up_to_nul(&self.path).len() == length;
        self.rest = rest.unwrap_or_default();
        self.path_bytes += self.path.len();
        if self.path_bytes > MAX_BYTES_OF_ALL_PATHS { Err(ReadError::TooLong) } else { Ok(()) }
    }

    /// The path of the entry last read.
    pub fn path(&self) -> &[u8] {
        up_to_nul(&self.path)
    }

    /// Reads the next entry, and returns its mode, id, flags and path: all but its cache of times.
    pub fn next_staged(&mut self) -> Option<Vec<u8>> {
        let entry = self.rest;
        self.next_entry().ok().filter(|()| self.is_well_formed)?;
        let flags_at = STAT_BYTES + self.id_size;
        let flags = u16::from_be_bytes(*entry.get(flags_at..)?.first_chunk()?);
        let flag_bytes = if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        Some([&self.mode.to_be_bytes(), entry.get(STAT_BYTES..flags_at + flag_bytes)?, &self.path].concat())
    }

    /// The name and content of each extension, once every entry has been read. A checksum follows them.
    pub fn extensions(&self) -> impl Iterator<Item = (&'a [u8; 4], &'a [u8])> + use<'a> {
        let (mut rest, id_size) = (self.rest, self.id_size);
        std::iter::from_fn(move || {
            let (name, after_name) = rest.split_first_chunk()?;
            let (size, content) = after_name.split_first_chunk().filter(|(_, content)| content.len() >= id_size)?;
            let (content, after) = content.split_at(content.len().min(u32::from_be_bytes(*size) as usize));
            rest = after;
            Some((name, content))
        })
    }

    /// The conflicts that have been resolved, once every entry has been read. `git checkout -m` makes entries of them again.
    pub fn resolved_conflicts(&self) -> impl Iterator<Item = Conflict<'a>> + use<'a> {
        let id_size = self.id_size;
        let lists = self.extensions().filter(|(name, _)| *name == b"REUC");
        lists.flat_map(move |(_, mut rest)| std::iter::from_fn(move || take_conflict(&mut rest, id_size)))
    }

    fn take_flags(&mut self) -> Result<u16, ReadError> {
        let (flags, rest) = self.rest.split_first_chunk().ok_or(ReadError::PastTheEnd)?;
        self.rest = rest;
        Ok(u16::from_be_bytes(*flags))
    }

    /// Seven bits to a byte, the highest first, with one added for each further byte.
    fn take_number(&mut self) -> Result<usize, ReadError> {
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
        Err(ReadError::PastTheEnd)
    }
}

/// A path and three modes in octal, each closed by a NUL, and then an id for each mode that is not 0.
fn take_conflict<'a>(rest: &mut &'a [u8], id_size: usize) -> Option<Conflict<'a>> {
    let take_text = |rest: &mut &'a [u8]| {
        let text = up_to_nul(rest);
        rest.split_off(..=text.len()).map(|_| text)
    };
    let path = take_text(rest)?;
    let start = *rest;
    let modes = [take_text(rest)?, take_text(rest)?, take_text(rest)?];
    if !modes.iter().all(|mode| mode.last().is_some_and(u8::is_ascii_digit)) {
        return None;
    }
    let id_count = modes.iter().filter(|mode| **mode != b"0").count();
    let ids = rest.split_off(..rest.len().min(id_count * id_size))?;
    let is_plain = |mode: &&[u8]| matches!(mode, [b'0'] | [b'1'..=b'7', _, _, _, _, _]);
    Some(Conflict { path, sides: &start[..start.len() - rest.len()], ids, has_plain_modes: modes.iter().all(is_plain) })
}

fn up_to_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}
