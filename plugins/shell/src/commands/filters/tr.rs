//! `tr`. As GNU's does, it works on bytes.

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::system::error::{Bytes, Result};
use crate::text::escapes::{control, digits};
use crate::text::glob::is_in_class;
use crate::text::units::number;

pub const COMMANDS: &[Command] = &[command!("tr", tr, "+c|C|complement d|delete s|squeeze-repeats t|truncate-set1")];

fn take_byte(rest: &mut &[u8]) -> u8 {
    let (byte, length) = match **rest {
        [b'\\', b'0'..=b'7', ..] => (digits(&rest[1..], 8, 3).0 as u8, digits(&rest[1..], 8, 3).1 + 1),
        [b'\\', letter, ..] => (control(letter).unwrap_or(letter), 2),
        _ => (rest[0], 1),
    };
    *rest = &rest[length..];
    byte
}

/// The bytes that a set lists. `[x*]` fills it up to `length`.
fn expand(mut rest: &[u8], length: usize) -> Result<Bytes> {
    let (mut bytes, mut filler) = (Vec::new(), None);
    while !rest.is_empty() {
        if let Some((name, after)) = rest.strip_prefix(b"[:").and_then(|inside| inside.split_once_str(":]")) {
            is_in_class('a', name).ok_or(format!("invalid character class '{}'", name.as_bstr()))?;
            bytes.extend((0..128u8).filter(|byte| is_in_class((*byte).into(), name) == Some(true)));
            rest = after;
            continue;
        }
        if let [b'[', b'=', byte, b'=', b']', after @ ..] = rest {
            bytes.push(*byte);
            rest = after;
            continue;
        }
        if let Some(mut inside) = rest.strip_prefix(b"[").filter(|inside| !inside.is_empty())
            && let byte = take_byte(&mut inside)
            && let Some((count, after)) = inside.strip_prefix(b"*").and_then(|count| count.split_once_str("]"))
        {
            match count {
                b"" => filler = Some((bytes.len(), byte)),
                _ => bytes.extend(vec![byte; number::<u16>(count)?.into()]),
            }
            rest = after;
            continue;
        }
        let low = take_byte(&mut rest);
        let is_range = rest.len() > 1 && rest[0] == b'-';
        rest = &rest[usize::from(is_range)..];
        let high = if is_range { take_byte(&mut rest) } else { low };
        if high < low {
            return Err("a range's ends are in reverse order".into());
        }
        bytes.extend(low..=high);
    }
    if let Some((at, byte)) = filler {
        bytes.splice(at..at, vec![byte; length.saturating_sub(bytes.len())]);
    }
    Ok(bytes)
}

async fn tr(call: &mut Call<'_>) -> Result {
    let (deletes, squeezes) = (call.has("d"), call.has("s"));
    let (first, second) = match &call.operands[..] {
        [first] if deletes != squeezes => (first, None),
        [first, second] if !deletes || squeezes => (first, Some(second)),
        _ => return Err("wrong number of sets".into()),
    };
    let mut first = expand(first, 0)?;
    if call.has("c") {
        first = (0..=255).filter(|byte| !first.contains(byte)).collect();
    }
    let second = second.map(|text| expand(text, first.len())).transpose()?;
    let mut table: [Option<u8>; 256] = std::array::from_fn(|byte| Some(byte as u8));
    for (at, byte) in first.iter().enumerate() {
        table[usize::from(*byte)] = match &second {
            _ if deletes => None,
            Some(second) if at < second.len() => Some(second[at]),
            Some(second) if !call.has("t") => Some(*second.last().ok_or("the second set must not be empty")?),
            _ => continue,
        };
    }
    let squeezed: [bool; 256] =
        std::array::from_fn(|byte| squeezes && second.as_ref().unwrap_or(&first).contains(&(byte as u8)));
    let (input, mut last) = (call.open("-")?, None);
    while let Some(mut chunk) = input.chunk().await? {
        chunk.retain_mut(|byte| {
            let Some(changed) = table[usize::from(*byte)] else { return false };
            *byte = changed;
            last.replace(changed) != Some(changed) || !squeezed[usize::from(changed)]
        });
        call.out.put(&chunk);
    }
    Ok(())
}
