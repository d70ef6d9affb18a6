//! A delta, which makes an object out of parts of another one and bytes of its own.

use std::ops::Range;

/// Git refuses a shorter one.
const MIN_DELTA_BYTES: usize = 4;
const IS_COPY: u8 = 0x80;
/// What a copy of no length stands for.
const DEFAULT_COPY_BYTES: u64 = 0x10000;

pub(super) enum Step<'a> {
    /// This part of the base.
    Copy(Range<usize>),
    Insert(&'a [u8]),
}

/// The size of the object that `delta` makes.
pub(super) fn result_size(mut delta: &[u8]) -> Option<u64> {
    take_size(&mut delta)?;
    take_size(&mut delta)
}

/// Hands each step to `take`. `None` if git could not apply `delta` to a base of `base_size` bytes.
pub(super) fn replay<'a>(delta: &'a [u8], base_size: u64, mut take: impl FnMut(Step<'a>)) -> Option<()> {
    let mut rest = delta;
    if delta.len() < MIN_DELTA_BYTES || take_size(&mut rest)? != base_size {
        return None;
    }
    let mut bytes_left = take_size(&mut rest)?;
    while let Some(&command) = rest.split_off_first() {
        if command & IS_COPY == 0 {
            let inserted = rest.split_off(..usize::from(command)).filter(|inserted| !inserted.is_empty())?;
            bytes_left = bytes_left.checked_sub(inserted.len() as u64)?;
            take(Step::Insert(inserted));
            continue;
        }
        let start = take_sparse_number(&mut rest, command & 0x0f)?;
        let length = match take_sparse_number(&mut rest, (command >> 4) & 0x07)? {
            0 => DEFAULT_COPY_BYTES,
            length => length,
        };
        bytes_left = bytes_left.checked_sub(length).filter(|_| start + length <= base_size)?;
        take(Step::Copy(start as usize..(start + length) as usize));
    }
    (bytes_left == 0).then_some(())
}

/// Seven bits to a byte, the lowest first. The top bit says that another byte follows.
pub(super) fn take_size(bytes: &mut &[u8]) -> Option<u64> {
    let mut size = 0;
    for shift in (0..56).step_by(7) {
        let byte = *bytes.split_off_first()?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(size);
        }
    }
    None
}

/// The lowest byte comes first. Each bit of `present` says whether that byte is stored; the others are zero.
fn take_sparse_number(bytes: &mut &[u8], present: u8) -> Option<u64> {
    let mut number = 0;
    for place in (0..4).filter(|place| present & (1 << place) != 0) {
        number |= u64::from(*bytes.split_off_first()?) << (8 * place);
    }
    Some(number)
}
