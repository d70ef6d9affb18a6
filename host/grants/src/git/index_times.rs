//! The sizes and times by which git tells that a file has not changed, without reading it.

use std::path::PathBuf;
use std::time::Duration;

use super::index_paths::tidied;
use super::index_reader::{ID_SIZES, Reader, STAT_BYTES};
use super::objects::checksum;

/// Where an entry has the seconds and nanoseconds of its time of modification.
const MODIFIED: std::ops::Range<usize> = 8..16;

/// What an index remembers of a file.
#[derive(Clone, Copy)]
pub struct Remembered {
    pub mode: u32,
    pub size: u32,
    /// This and the next are since 1970.
    pub modified: Duration,
    pub changed: Duration,
    /// Where its entry starts.
    offset: usize,
    id_size: usize,
}

impl Remembered {
    /// The id of its content. `index` is the one that it was read from.
    pub fn id_in<'a>(&self, index: &'a [u8]) -> &'a [u8] {
        &index[self.offset + STAT_BYTES..][..self.id_size]
    }
}

/// Each entry of an index that git could have written.
pub fn remembered_files(index: &[u8]) -> Vec<(PathBuf, Remembered)> {
    let read = |id_size| {
        let (mut reader, count) = Reader::new(index, id_size)?;
        let entry = |_| {
            let offset = index.len() - reader.rest.len();
            let numbers = reader.rest.get(..STAT_BYTES)?.as_chunks().0;
            let number = |position: usize| u32::from_be_bytes(numbers[position]);
            let [changed, modified] = [0, 2].map(|first| Duration::new(number(first).into(), number(first + 1)));
            reader.next_entry().ok().filter(|()| reader.is_well_formed)?;
            let file = Remembered { mode: number(6), size: number(9), modified, changed, offset, id_size };
            Some((tidied(reader.path()), file))
        };
        (0..count).map(entry).collect()
    };
    ID_SIZES.into_iter().find_map(read).unwrap_or_default()
}

/// Sets the times of `files`, which were read from `index`, to 0. Git then compares their content.
pub fn forget_times(index: &mut [u8], files: &[Remembered]) {
    for file in files {
        index[file.offset..][MODIFIED].fill(0);
    }
    if let Some(file) = files.first() {
        let (content, stored) = index.split_at_mut(index.len() - file.id_size);
        stored.copy_from_slice(&checksum(file.id_size, content));
    }
}
