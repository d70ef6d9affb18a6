//! Cuts Markdown into parts at line ends. A code block that is cut is closed, and opened again in the next part.

/// A longer marker or language is not repeated, so that a fence always fits in [`RESERVE`].
const MAX_FENCE_WORD: usize = 16;
const RESERVE: usize = 4 * MAX_FENCE_WORD + 4;

/// The unit that Telegram counts in. No service's own count is higher.
pub fn units(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}

#[derive(Clone, Copy)]
struct Fence<'a> {
    marker: &'a str,
    language: &'a str,
}

impl<'a> Fence<'a> {
    fn opened_by(line: &'a str) -> Option<Self> {
        let line = line.trim();
        let info = line.trim_start_matches(line.chars().next().filter(|first| "`~".contains(*first))?);
        let marker = &line[..line.len() - info.len()];
        let language = Some(info.trim()).filter(|info| is_language(info)).unwrap_or_default();
        ((3..=MAX_FENCE_WORD).contains(&marker.len()) && !info.contains('`')).then_some(Self { marker, language })
    }

    fn is_closed_by(self, line: &str) -> bool {
        line.trim().strip_prefix(self.marker).is_some_and(|rest| rest.chars().all(|c| self.marker.starts_with(c)))
    }
}

pub fn is_language(word: &str) -> bool {
    word.len() <= MAX_FENCE_WORD && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+#-".contains(&byte))
}

/// Parts of at most `limit` [`units`], which must be more than 100. Only blank parts are left out.
pub fn split(text: &str, limit: usize) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut used = 0;
    let mut open: Option<Fence<'_>> = None;
    let room = limit - RESERVE;
    for line in text.split_inclusive('\n') {
        let after = match open {
            None => Fence::opened_by(line),
            Some(fence) if fence.is_closed_by(line) => None,
            Some(fence) => Some(fence),
        };
        let closes = open.is_some() && after.is_none() && line.len() <= MAX_FENCE_WORD + 1;
        for piece in pieces(line, room) {
            if used + units(piece) > room && !closes {
                if let Some(Fence { marker, .. }) = open {
                    part.extend([if part.ends_with('\n') { "" } else { "\n" }, marker]);
                }
                let reopened = open.map(|Fence { marker, language }| format!("{marker}{language}\n"));
                parts.push(std::mem::replace(&mut part, reopened.unwrap_or_default()));
                used = 0;
            }
            part += piece;
            used += units(piece);
            open = after;
        }
    }
    parts.push(part);
    parts.retain(|part| !part.trim().is_empty());
    parts
}

/// The text with fences of three backticks, and a character of no width between any two backticks inside them. Discord
/// ends a block at the first three, however long its fence, and [`split`] does not repeat a very long one.
pub fn with_sealed_code(markdown: &str) -> String {
    let mut open = None;
    let mut lines = Vec::new();
    for line in markdown.lines() {
        let is_fence = line.len() >= 3 && line.bytes().all(|byte| byte == b'`');
        if open == Some(line) || (open.is_none() && is_fence) {
            open = open.xor(Some(line));
            lines.push("```".into());
        } else if open.is_some() {
            lines.push(line.replace("``", "`\u{200b}`\u{200b}"));
        } else {
            lines.push(line.into());
        }
    }
    lines.join("\n")
}

/// A line in pieces that fit `room`, cut after a space where there is one near.
fn pieces(mut line: &str, room: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut used = 0;
        let over = line.char_indices().find(|(_, c)| {
            used += c.len_utf16();
            used > room
        });
        let end = over.map_or(line.len(), |(end, _)| {
            line[..end].rfind(' ').filter(|space| *space > end / 2).map_or(end, |space| space + 1)
        });
        let piece;
        (piece, line) = line.split_at(end);
        (!piece.is_empty()).then_some(piece)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_block_is_closed_and_opened_again_with_its_language() {
        let parts = split(&format!("Look:\n```rust\n{}```\nDone", "let x = 1;\n".repeat(20)), 200);
        assert_eq!(parts.len(), 2);
        assert!(
            parts[0].ends_with(";\n```") && parts[1].starts_with("```rust\nlet") && parts[1].ends_with("```\nDone")
        );
    }

    #[test]
    fn any_text_fits_and_loses_nothing() {
        let atoms = ["```", "```py\n", "~~~~\n", "\n", " ", "a", "龙", "🦞", &"b".repeat(150), &"`".repeat(16)];
        let kept = |text: &str| text.chars().filter(|c| "ab龙🦞".contains(*c)).collect::<String>();
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..60)).map(|_| atoms[random.usize(..atoms.len())]).collect();
            let parts = split(&text, 120);
            assert!(parts.iter().all(|part| units(part) <= 120), "{text:?}");
            let (mut rest, whole) = (kept(&parts.concat()), kept(&text));
            // A fence's language may be repeated, so the parts hold the text in order, and perhaps more.
            assert!(
                whole.chars().all(|c| rest.find(c).map(|at| rest.drain(..at + c.len_utf8()).count()).is_some()),
                "{text:?}"
            );
        }
    }
}
