//! The changes between two texts, in the normal and the unified format.

use std::collections::HashMap;
use std::ops::Range;

use bstr::ByteSlice;

use super::script::changed_lines;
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
    let context = call.number::<u32>("U")?.or(call.has("u").then_some(3)).map(|count| count.min(1 << 28) as usize);
    let (changed, mut changes, mut at) = (changed_lines(&keys, context.unwrap_or(0)), Vec::<Change>::new(), [0, 0]);
    while at[0] <= keys[0].len() {
        let run = |side: usize| at[side]..at[side] + changed[side][at[side]..].iter().take_while(|is| **is).count();
        let change = [run(0), run(1)];
        at = [change[0].end + 1, change[1].end + 1];
        changes.extend(Some(change).filter(|[old, new]| old.len() + new.len() > 0));
    }
    let mut printer = Printer { lines, text: Vec::new() };
    match context {
        Some(context) => printer.unified(&changes, context),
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
