//! A delta, which makes an object out of parts of another one and bytes of its own.

/// Git refuses a shorter one.
const MIN_DELTA_BYTES: usize = 4;
const IS_COPY: u8 = 0x80;
/// What a copy of no length stands for.
const DEFAULT_COPY_BYTES: usize = 0x10000;

/// The size of the object that `delta` makes.
pub(super) fn result_size(mut delta: &[u8]) -> Option<u64> {
    take_size(&mut delta)?;
    take_size(&mut delta)
}

/// `None` if git could not apply `delta` to `base`.
pub(super) fn apply(delta: &[u8], base: &[u8]) -> Option<Vec<u8>> {
    let mut rest = delta;
    if delta.len() < MIN_DELTA_BYTES || take_size(&mut rest)? != base.len() as u64 {
        return None;
    }
    let size = take_size(&mut rest)? as usize;
    let mut object = Vec::with_capacity(size);
    while let Some(&command) = rest.split_off_first() {
        let piece = if command & IS_COPY == 0 {
            rest.split_off(..usize::from(command)).filter(|inserted| !inserted.is_empty())?
        } else {
            let start = take_sparse_number(&mut rest, command & 0x0f)?;
            let length = take_sparse_number(&mut rest, (command >> 4) & 0x07)?;
            base.get(start..)?.get(..if length == 0 { DEFAULT_COPY_BYTES } else { length })?
        };
        if object.len() + piece.len() > size {
            return None;
        }
        object.extend(piece);
    }
    (object.len() == size).then_some(object)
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
fn take_sparse_number(bytes: &mut &[u8], present: u8) -> Option<usize> {
    let mut number = 0;
    for place in (0..4).filter(|place| present & (1 << place) != 0) {
        number |= usize::from(*bytes.split_off_first()?) << (8 * place);
    }
    Some(number)
}
