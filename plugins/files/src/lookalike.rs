//! Finds text that a model has retyped: it looks like the file's, but has other quotes, dashes, spaces or accents.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};
use unicode_normalization::char::{decompose_canonical, decompose_compatible};

/// After this long, what is left to compare counts as changed.
const COMPARING_TIME: Duration = Duration::from_secs(2);

/// A text in which characters that look alike have become the same, and no line ends in spaces.
pub struct Folded {
    pub text: String,
    /// Where it differs from the original, in order.
    changes: Vec<Change>,
}

struct Change {
    original: Range<usize>,
    folded: Range<usize>,
}

/// A place in a folded text.
#[derive(Clone, Copy)]
struct Place {
    offset: usize,
    /// Whether it is after what was dropped there.
    is_after_dropped: bool,
}

impl Folded {
    pub fn new(original: &str) -> Self {
        let mut folded = Self { text: String::with_capacity(original.len()), changes: Vec::new() };
        let mut line_start = 0;
        for line in original.split_inclusive('\n') {
            let visible = match line.strip_suffix('\n') {
                Some(body) => body.trim_end_matches(|last: char| last.is_whitespace() || is_invisible(last)),
                None => line,
            };
            folded.push(visible, line_start);
            if line.ends_with('\n') {
                let (dropped, end) = (line_start + visible.len()..line_start + line.len() - 1, folded.text.len());
                folded.changes.extend((!dropped.is_empty()).then_some(Change { original: dropped, folded: end..end }));
                folded.text.push('\n');
            }
            line_start += line.len();
        }
        folded
    }

    fn push(&mut self, text: &str, offset: usize) {
        if text.is_ascii() {
            return self.text += text;
        }
        for (at, character) in text.char_indices() {
            let (start, original) = (self.text.len(), at..at + character.len_utf8());
            fold(character, &mut self.text);
            if self.text[start..] != text[original.clone()] {
                let original = offset + original.start..offset + original.end;
                self.changes.push(Change { original, folded: start..self.text.len() });
            }
        }
    }

    /// The first two places where `wanted` stands, as ranges of the original.
    pub fn find(&self, wanted: &Self) -> Vec<Range<usize>> {
        let (mut found, mut from) = (Vec::new(), 0);
        let Some(first) = wanted.text.chars().next() else { return found };
        while found.len() < 2
            && let Some(offset) = self.text[from..].find(&wanted.text).map(|at| from + at)
        {
            let start = self.to_original(Place { offset, is_after_dropped: true });
            let end = self.to_original(Place { offset: offset + wanted.text.len(), is_after_dropped: false });
            found.extend(start.zip(end).map(|(start, end)| start..end));
            from = offset + first.len_utf8();
        }
        found
    }

    /// Where in the original the character at this offset came from.
    pub fn original_offset(&self, offset: usize) -> usize {
        (0..=offset).rev().find_map(|offset| self.to_original(Place { offset, is_after_dropped: true })).unwrap_or(0)
    }

    /// `None` within a character that was folded into several.
    fn to_original(&self, Place { offset, is_after_dropped }: Place) -> Option<usize> {
        let is_passed =
            |change: &Change| change.folded.start < offset || is_after_dropped && change.folded.end <= offset;
        match self.changes[..self.changes.partition_point(is_passed)].last() {
            Some(change) => Some(change.original.end + offset.checked_sub(change.folded.end)?),
            None => Some(offset),
        }
    }

    fn to_folded(&self, offset: usize) -> Place {
        match self.changes[..self.changes.partition_point(|change| change.original.start < offset)].last() {
            Some(change) => Place {
                offset: change.folded.end + offset.saturating_sub(change.original.end),
                is_after_dropped: change.folded.is_empty() && offset <= change.original.end,
            },
            None => Place { offset, is_after_dropped: false },
        }
    }
}

/// `new`, with the characters of `actual` wherever it leaves `old` as it is. `old` is a retyping of `actual`.
pub fn keep_own_characters(actual: &str, old: &str, new: &str) -> String {
    let (folded_actual, folded_old) = (Folded::new(actual), Folded::new(old));
    if folded_actual.text != folded_old.text {
        return new.into();
    }
    let (old_characters, new_characters) = (Vec::from_iter(old.chars()), Vec::from_iter(new.chars()));
    let offsets: Vec<usize> = old.char_indices().map(|(at, _)| at).chain([old.len()]).collect();
    let in_actual = |index: usize| folded_actual.to_original(folded_old.to_folded(offsets[index]));
    let deadline = Some(Instant::now() + COMPARING_TIME);
    let mut kept = String::new();
    for step in capture_diff_slices_deadline(Algorithm::Myers, &old_characters, &new_characters, deadline) {
        let DiffOp::Equal { old_index, len, .. } = step else {
            kept.extend(&new_characters[step.new_range()]);
            continue;
        };
        // An end may lie within what is one character in the file, as in "..." for "…".
        let mut places = (old_index..=old_index + len).filter_map(|index| Some((index, in_actual(index)?)));
        match (places.next(), places.next_back()) {
            (Some((first, start)), Some((last, end))) if start <= end => {
                kept.extend([&old[offsets[old_index]..offsets[first]], &actual[start..end]]);
                kept += &old[offsets[last]..offsets[old_index + len]];
            }
            _ => kept.extend(&old_characters[old_index..old_index + len]),
        }
    }
    kept
}

/// Adds the plainest characters that look like this one.
pub fn fold(character: char, folded: &mut String) {
    const CYRILLIC: &str = "аеорсухіјѕАВЕКМНОРСТХ";
    const LATIN: &[u8] = b"aeopcyxijsABEKMHOPCTX";
    match character {
        '\0'..='\x7f' | '\u{4e00}'..='\u{9fff}' => folded.push(character),
        '‘' | '’' | '‚' | '‛' | '′' | 'ʼ' => folded.push('\''),
        '“' | '”' | '„' | '‟' | '″' => folded.push('"'),
        '\u{2010}'..='\u{2015}' | '−' => folded.push('-'),
        '。' => folded.push('.'),
        _ if is_invisible(character) => {}
        _ if character.is_whitespace() => folded.push(' '),
        // The micro sign, an ellipsis, radicals that stand for ideographs, ligatures, and full-width forms.
        'µ' | '…' | '\u{2f00}'..='\u{2fd5}' | '\u{fb00}'..='\u{fb06}' | '\u{ff01}'..='\u{ffee}' => {
            decompose_compatible(character, |part| folded.push(part));
        }
        _ => decompose_canonical(character, |part| {
            folded.push(CYRILLIC.chars().position(|letter| letter == part).map_or(part, |at| LATIN[at].into()));
        }),
    }
}

/// The soft hyphen, zero-width characters, marks of direction, and the selectors of an emoji's style.
fn is_invisible(character: char) -> bool {
    matches!(
        character,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{fe0e}' | '\u{fe0f}' | '\u{feff}'
    )
}
