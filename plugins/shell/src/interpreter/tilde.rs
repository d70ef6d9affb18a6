//! Expands `~`, `~+` and `~-`. There are no users here, so `~name` stays, as it does in bash for an unknown user.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::braces;
use super::shell::Shell;
use crate::syntax::is_name;
use crate::syntax::tree::{Part, Word};

/// In any word, a tilde counts at the start.
pub fn at_start<'a>(shell: &Shell, word: &'a Word) -> Cow<'a, Word> {
    expand(shell, word, 0, false)
}

/// In an assignment's value it also counts after each `:`, as in `PATH=$PATH:~/bin`.
pub fn in_value<'a>(shell: &Shell, word: &'a Word) -> Cow<'a, Word> {
    expand(shell, word, 0, true)
}

/// So it does in an argument that looks like an assignment, as in `dd of=~/a`, unless braces make several words of it.
pub fn in_argument<'a>(shell: &Shell, word: &'a Word) -> Cow<'a, Word> {
    let is_multiplied = || braces::has_braces(word) && braces::expand(word).is_ok_and(|words| words.len() > 1);
    match value_start(word) {
        Some(start) if !is_multiplied() => expand(shell, word, start, true),
        _ => Cow::Borrowed(word),
    }
}

/// The place after a leading `name=`, `name+=` or `name[index]=`.
fn value_start(word: &Word) -> Option<usize> {
    let Part::Bare(text) = word.first()? else { return None };
    let (target, _) = text.split_once_str("=")?;
    let name = target.strip_suffix(b"+").unwrap_or(target);
    let name = name.strip_suffix(b"]").and_then(|rest| rest.split_once_str("[")).map_or(name, |(name, _)| name);
    is_name(name).then_some(target.len() + 1)
}

fn expand<'a>(shell: &Shell, word: &'a Word, start: usize, after_colons: bool) -> Cow<'a, Word> {
    if !word.iter().any(|part| matches!(part, Part::Bare(text) if text.contains(&b'~'))) {
        return Cow::Borrowed(word);
    }
    let mut expanded = Word::new();
    for (index, part) in word.iter().enumerate() {
        let Part::Bare(text) = part else {
            expanded.push(part.clone());
            continue;
        };
        let counts = |at: &usize| (index, *at) == (0, start) || (after_colons && text[..*at].ends_with(b":"));
        let mut copied = 0;
        for at in text.find_iter("~").filter(counts) {
            // A name that runs on into a quote or a variable, as in `~"a"`, names no folder.
            let end = text[at..].find_byteset("/:").map(|length| at + length);
            let Some(end) = end.or((index + 1 == word.len()).then_some(text.len())) else { continue };
            if let Some(folder) = folder(shell, &text[at..end]) {
                expanded.extend([Part::Bare(text[copied..at].into()), Part::Quoted(folder.into())]);
                copied = end;
            }
        }
        expanded.push(Part::Bare(text[copied..].into()));
    }
    Cow::Owned(expanded)
}

fn folder<'a>(shell: &'a Shell, prefix: &[u8]) -> Option<&'a [u8]> {
    shell.variables.text(match prefix {
        b"~" => "HOME",
        b"~+" => "PWD",
        b"~-" => "OLDPWD",
        _ => return None,
    })
}
