//! The changes between two texts, in the normal and the unified format.

use std::collections::HashMap;
use std::ops::Range;

use bstr::ByteSlice;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::commands::call::Call;
use crate::system::error::{Bytes, Result};

/// The old lines, and the new ones that take their place.
type Change = [Range<usize>; 2];

/// `None` if nothing differs that counts.
pub fn between(call: &Call<'_>, old: &[u8], new: &[u8]) -> Result<Option<Bytes>> {
    let texts = [old, new].map(|text| {
        if call.has("strip-trailing-cr") { text.replace("\r\n", "\n").into() } else { std::borrow::Cow::from(text) }
    });
    let lines = texts.each_ref().map(|text| text.lines_with_terminator().collect::<Vec<_>>());
    let mut numbers = HashMap::new();
    let mut number = |line: &&[u8]| {
        let next = numbers.len();
        *numbers.entry(compared_part(call, line)).or_insert(next)
    };
    let keys = lines.each_ref().map(|lines| lines.iter().map(&mut number).collect::<Vec<_>>());
    let mut changes = Vec::<Change>::new();
    let mut at = [0, 0];
    for operation in capture_diff_slices(Algorithm::Myers, &keys[0], &keys[1]) {
        let to = [at[0] + operation.old_range().len(), at[1] + operation.new_range().len()];
        match changes.last_mut() {
            _ if operation.tag() == DiffTag::Equal => {}
            Some([old, new]) if [old.end, new.end] == at => (old.end, new.end) = (to[0], to[1]),
            _ => changes.push([at[0]..to[0], at[1]..to[1]]),
        }
        at = to;
    }
    let mut printer = Printer { lines, text: Vec::new() };
    match call.number::<u32>("U")?.or(call.has("u").then_some(3)) {
        Some(context) => printer.unified(&changes, context.min(1 << 28) as usize),
        None => changes.iter().for_each(|change| printer.normal(change)),
    }
    Ok((!changes.is_empty()).then_some(printer.text))
}

fn compared_part(call: &Call<'_>, line: &[u8]) -> Bytes {
    let mut part = if call.has("i") { line.to_ascii_lowercase() } else { line.into() };
    if call.last_of(&["b", "w", "Z"]).is_some() {
        part.truncate(part.trim_ascii_end().len());
    }
    if call.has("w") {
        part.retain(|byte| !byte.is_ascii_whitespace());
    } else if call.has("b") {
        part.iter_mut().filter(|byte| byte.is_ascii_whitespace()).for_each(|byte| *byte = b' ');
        part.dedup_by(|one, other| [*one, *other] == *b"  ");
    }
    part
}

struct Printer<'a> {
    lines: [Vec<&'a [u8]>; 2],
    text: Bytes,
}

impl Printer<'_> {
    fn put(&mut self, prefix: &str, side: usize, range: Range<usize>) {
        for line in &self.lines[side][range] {
            self.text.extend(prefix.bytes().chain(line.bytes()));
            if !line.ends_with(b"\n") {
                self.text.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }

    fn normal(&mut self, [old, new]: &Change) {
        let span = |range: &Range<usize>| {
            if range.len() > 1 { format!("{},{}", range.start + 1, range.end) } else { range.end.to_string() }
        };
        let letter = if old.is_empty() {
            'a'
        } else if new.is_empty() {
            'd'
        } else {
            'c'
        };
        self.text.extend(format!("{}{letter}{}\n", span(old), span(new)).bytes());
        self.put("< ", 0, old.clone());
        self.text.extend(if letter == 'c' { "---\n" } else { "" }.bytes());
        self.put("> ", 1, new.clone());
    }

    fn unified(&mut self, changes: &[Change], context: usize) {
        for hunk in changes.chunk_by(|one, next| next[0].start - one[0].end <= 2 * context) {
            let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
            let (before, after) = (context.min(first[0].start), context.min(self.lines[0].len() - last[0].end));
            let span = |side: usize| match (first[side].start - before, last[side].end + after) {
                (start, end) if end == start => format!("{start},0"),
                (start, end) if end == start + 1 => end.to_string(),
                (start, end) => format!("{},{}", start + 1, end - start),
            };
            self.text.extend(format!("@@ -{} +{} @@\n", span(0), span(1)).bytes());
            let mut from = first[0].start - before;
            for [old, new] in hunk {
                self.put(" ", 0, from..old.start);
                self.put("-", 0, old.clone());
                self.put("+", 1, new.clone());
                from = old.end;
            }
            self.put(" ", 0, from..from + after);
        }
    }
}
