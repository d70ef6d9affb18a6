//! Commands for sorted input: `uniq`, `comm` and `join`.

use std::cmp::Ordering;
use std::num::NonZeroUsize;

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::system::error::{Bytes, Result};
use crate::system::reader::Reader;
use crate::text::units::is_blank;

pub const COMMANDS: &[Command] = &[
    command!("uniq", uniq, "c|count d|repeated D f|skip-fields= i|ignore-case s|skip-chars= u|unique w|check-chars="),
    command!("comm", comm, "1 2 3"),
    command!("join", join, "1= 2= a= j= t= v="),
];

async fn uniq(call: &mut Call<'_>) -> Result {
    let (fields, bytes) = (call.number::<u16>("f")?.unwrap_or(0), call.number("s")?.unwrap_or(0));
    let (width, ignores_case) = (call.number("w")?.unwrap_or(usize::MAX), call.has("i"));
    let key = |mut line: &[u8]| {
        for wanted in (0..fields).flat_map(|_| [true, false]) {
            line = &line[line.iter().take_while(|byte| is_blank(**byte) == wanted).count()..];
        }
        let line = &line[line.len().min(bytes)..];
        let line = &line[..line.len().min(width)];
        if ignores_case { line.to_ascii_lowercase() } else { line.to_vec() }
    };
    let (input, mut line, mut first, mut count) = (call.input()?, Vec::new(), Vec::new(), 0u64);
    let mut first_key = Vec::new();
    loop {
        let has_line = input.line(b'\n', &mut line).await?;
        let own_key = key(&line);
        if has_line && count > 0 && own_key == first_key {
            count += 1;
            if call.has("D") {
                call.out.put_ended(&std::mem::replace(&mut first, line.clone()), b'\n');
            }
            continue;
        }
        if count > 0 && if count == 1 { !call.has("d") && !call.has("D") } else { !call.has("u") } {
            if call.has("c") {
                call.out.print(format_args!("{count:7} "));
            }
            call.out.put_ended(&first, b'\n');
        }
        if !has_line {
            return Ok(());
        }
        (first, first_key, count) = (line.clone(), own_key, 1);
    }
}

async fn next_line(input: &Reader) -> Result<Option<Bytes>> {
    let mut line = Vec::new();
    Ok(input.line(b'\n', &mut line).await?.then_some(line))
}

/// Which of two inputs is behind, given their next keys. `None` when both have ended.
fn order_of(one: Option<&Bytes>, other: Option<&Bytes>) -> Option<Ordering> {
    one.or(other).map(|_| (one.is_none(), one).cmp(&(other.is_none(), other)))
}

async fn comm(call: &mut Call<'_>) -> Result {
    let [one, other] = call.exact_names()?;
    let inputs = [call.open(&one)?, call.open(&other)?];
    let mut lines = [next_line(&inputs[0]).await?, next_line(&inputs[1]).await?];
    let (is_shown, mut has_unpaired, mut is_unsorted) = (["1", "2", "3"].map(|flag| !call.has(flag)), false, false);
    while let Some(order) = order_of(lines[0].as_ref(), lines[1].as_ref()) {
        let (column, sides) = match order {
            Ordering::Less => (0, 0..1),
            Ordering::Greater => (1, 1..2),
            Ordering::Equal => (2, 0..2),
        };
        has_unpaired |= order.is_ne();
        if is_shown[column] {
            is_shown[..column].iter().filter(|is_shown| **is_shown).for_each(|_| call.out.put(b"\t"));
            call.out.put_ended(lines[sides.start].as_deref().unwrap_or_default(), b'\n');
        }
        for side in sides {
            let next = next_line(&inputs[side]).await?;
            is_unsorted |= has_unpaired && next.is_some() && next < lines[side];
            lines[side] = next;
        }
    }
    if is_unsorted { Err("input is not in sorted order".into()) } else { Ok(()) }
}

async fn join(call: &mut Call<'_>) -> Result {
    let (names, separator) = (call.exact_names::<2>()?, call.value("t"));
    // Each line's key, and its other fields.
    let mut tables: Vec<Vec<(Bytes, Vec<Bytes>)>> = Vec::new();
    for (name, flag) in names.iter().zip(["1", "2"]) {
        let at = call.number::<NonZeroUsize>(flag)?.or(call.number("j")?).map_or(0, |field| field.get() - 1);
        let row = |line: &Bytes| {
            let mut fields: Vec<Bytes> = match separator {
                Some(separator) => line.split_str(separator).map(Bytes::from).collect(),
                None => line.split(|byte| is_blank(*byte)).filter(|field| !field.is_empty()).map(Bytes::from).collect(),
            };
            (if at < fields.len() { fields.remove(at) } else { Vec::new() }, fields)
        };
        tables.push(call.open(name)?.lines(b'\n').await?.iter().map(row).collect());
    }
    let print = |key: &Bytes, one: &[Bytes], other: &[Bytes]| {
        call.out.put_ended(&bstr::join(separator.unwrap_or(b" "), [key].into_iter().chain(one).chain(other)), b'\n');
    };
    let mut groups = [0, 1].map(|side| tables[side].chunk_by(|one, other| one.0 == other.0).peekable());
    let mut has_unpaired = false;
    while let Some(order) = order_of(groups[0].peek().map(|rows| &rows[0].0), groups[1].peek().map(|rows| &rows[0].0)) {
        if order.is_ne() {
            let side = usize::from(order.is_gt());
            let is_wanted = call.values("a").chain(call.values("v")).any(|file| file == [b"1", b"2"][side]);
            groups[side]
                .next()
                .into_iter()
                .flatten()
                .filter(|_| is_wanted)
                .for_each(|(key, fields)| print(key, fields, &[]));
            has_unpaired = true;
        } else if let (Some(ones), Some(others), false) = (groups[0].next(), groups[1].next(), call.has("v")) {
            for (key, one) in ones {
                others.iter().for_each(|(_, other)| print(key, one, other));
                call.out.pace().await?;
            }
        }
    }
    let is_sorted = tables.iter().all(|rows| rows.is_sorted_by_key(|row| &row.0));
    if has_unpaired && !is_sorted { Err("input is not in sorted order".into()) } else { Ok(()) }
}
