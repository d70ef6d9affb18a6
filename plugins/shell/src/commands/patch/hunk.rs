//! Finds where hunks fit in a text, and applies them. Every line of context must match: there is no fuzz.

use std::cmp::Ordering;

use bstr::ByteSlice;

use crate::system::error::{Bytes, Result};

#[derive(Default)]
pub struct Hunk {
    /// The number of lines before the hunk.
    pub old_start: usize,
    pub new_start: usize,
    /// The lines with their ends, context included.
    pub old: Vec<Bytes>,
    pub new: Vec<Bytes>,
    /// The lines of context before the first change, and after the last.
    pub leading: usize,
    pub trailing: usize,
}

impl Hunk {
    pub fn reverse(&mut self) {
        std::mem::swap(&mut self.old_start, &mut self.new_start);
        std::mem::swap(&mut self.old, &mut self.new);
    }

    /// The place nearest to `guess`, and not before `first`, where the old lines stand.
    fn locate(&self, lines: &[&[u8]], first: usize, guess: usize) -> Option<usize> {
        let last = lines.len().checked_sub(self.old.len())?;
        let fits = |at: &usize| (first..=last).contains(at) && self.old.iter().eq(&lines[*at..*at + self.old.len()]);
        // Context is shorter on one side only where the file starts or ends.
        match self.leading.cmp(&self.trailing) {
            _ if self.old.is_empty() => Some(guess).filter(fits),
            Ordering::Less if self.old_start == 0 => Some(0).filter(fits),
            Ordering::Greater => Some(last).filter(fits),
            _ => {
                let guess = guess.min(last);
                (0..=last).flat_map(|away| [Some(guess + away), guess.checked_sub(away)]).flatten().find(fits)
            }
        }
    }
}

/// The new text, and a report of each hunk that was not where its numbers said.
pub fn apply(hunks: &[Hunk], text: &[u8]) -> Result<(Bytes, Vec<String>)> {
    let lines: Vec<_> = text.lines_with_terminator().collect();
    let (mut result, mut moves) = (Vec::<&[u8]>::new(), Vec::new());
    let (mut used, mut offset) = (0, 0);
    for (number, hunk) in (1..).zip(hunks) {
        let at = hunk.locate(&lines, used, hunk.old_start.saturating_add_signed(offset)).ok_or_else(|| {
            let line = hunk.old_start.saturating_add(1);
            format!("hunk #{number} does not match the text at line {line} or elsewhere, or is applied already")
        })?;
        result.extend(&lines[used..at]);
        offset = at.wrapping_sub(hunk.old_start).cast_signed();
        if offset != 0 {
            let (line, plural) = (result.len() + 1, if offset == 1 { "" } else { "s" });
            moves.push(format!("Hunk #{number} succeeded at {line} (offset {offset} line{plural})."));
        }
        // The trailing context may be the next hunk's too.
        result.extend(hunk.new[..hunk.new.len() - hunk.trailing].iter().map(Vec::as_slice));
        used = at + hunk.old.len() - hunk.trailing;
    }
    result.extend(&lines[used..]);
    let mut text = Bytes::new();
    for line in result {
        // A line that was the last one may be so no longer.
        text.extend(text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
        text.extend(line);
    }
    Ok((text, moves))
}
