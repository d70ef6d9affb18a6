//! Reads a unified diff. Text around it, such as a commit's message, is passed over.

use std::iter::Peekable;

use bstr::{ByteSlice, LinesWithTerminator};

use super::hunk::Hunk;
use crate::system::error::{Bytes, Result, utf8};
use crate::text::escapes::{Dialect, decode};

type Lines<'a> = Peekable<LinesWithTerminator<'a>>;

/// With these, git's header asks for more than a change of text.
const UNSUPPORTED: [&str; 5] = ["rename from ", "copy from ", "old mode ", "GIT binary patch", "Binary files "];

/// What a `---` or `+++` line says.
pub struct Side {
    pub name: String,
    pub is_absent: bool,
}

/// The changes to one file.
pub struct Section {
    pub old: Side,
    pub new: Side,
    pub hunks: Vec<Hunk>,
    /// The patch itself was saved with CRLF, so its carriage returns are no part of the text.
    pub is_crlf: bool,
}

impl Section {
    pub fn reverse(&mut self) {
        // The names keep their order, which settles a tie between them.
        std::mem::swap(&mut self.old.is_absent, &mut self.new.is_absent);
        self.hunks.iter_mut().for_each(Hunk::reverse);
    }
}

pub fn read(text: &[u8]) -> Result<Vec<Section>> {
    let (mut lines, mut sections) = (text.lines_with_terminator().peekable(), Vec::new());
    // A `diff --git` line whose hunks have not come yet.
    let mut git_header = None;
    let unsupported = |header: &[u8]| {
        let header = header.trim_ascii().as_bstr();
        format!("{header}: renames, modes, links, and empty or binary files are not supported; use mv, ln or touch")
    };
    while let Some(line) = lines.next() {
        if let Some(old) = line.strip_prefix(b"--- ")
            && let Some(new) = lines.next_if(|next| next.starts_with(b"+++ "))
        {
            sections.push(section(old, &new[4..], &mut lines)?);
            git_header = None;
        } else if line.starts_with(b"@@ -") || line.starts_with(b"***************") {
            return Err("a hunk does not follow `---` and `+++` lines or another hunk; use `diff -u`".into());
        } else if let Some(header) = git_header {
            let is_link = line.trim_ascii_end().ends_with(b" 120000");
            if is_link || line.starts_with(b"diff ") || UNSUPPORTED.iter().any(|start| line.starts_with_str(start)) {
                return Err(unsupported(header).into());
            }
        } else if line.starts_with(b"diff --git ") {
            git_header = Some(line);
        }
    }
    match git_header {
        Some(header) => Err(unsupported(header).into()),
        None if sections.is_empty() && !text.is_empty() => Err("the input holds no unified diff; use `diff -u`".into()),
        None => Ok(sections),
    }
}

fn section(old: &[u8], new: &[u8], lines: &mut Lines<'_>) -> Result<Section> {
    let is_crlf = new.ends_with(b"\r\n");
    let (mut old, mut new, mut hunks) = (side(old)?, side(new)?, Vec::new());
    while let Some(header) = lines.next_if(|line| line.starts_with(b"@@ -")) {
        let malformed = || format!("the lines after `{}` do not fit its numbers", header.trim_ascii().as_bstr());
        hunks.push(hunk(header, lines, is_crlf).ok_or_else(malformed)?);
    }
    let first = hunks.first().ok_or_else(|| format!("{}: no hunk starts with `@@ -LINE,COUNT`", new.name))?;
    // A file can also have 1970 as its true time.
    old.is_absent &= first.old.is_empty();
    new.is_absent &= first.new.is_empty();
    Ok(Section { old, new, hunks, is_crlf })
}

fn side(text: &[u8]) -> Result<Side> {
    let text = text.trim_ascii();
    let whole = if text.starts_with(b"\"") { None } else { text.split_once_str(" ") };
    let (name, time) = text.split_once_str("\t").or(whole).unwrap_or((text, b""));
    let name: Bytes = match name {
        [b'"', quoted @ .., b'"'] => decode(quoted, Dialect::C).0,
        _ => name.into(),
    };
    // `diff -N` dates a missing file to the start of 1970, in the local zone.
    let is_absent = name == b"/dev/null" || time.starts_with(b"1970-01-01") || time.starts_with(b"1969-12-31");
    Ok(Side { name: utf8(&name)?.into(), is_absent })
}

/// `LINE,COUNT` or `LINE`, as the number of lines before the range and in it.
fn range(text: &str) -> Option<(usize, usize)> {
    let (line, count) = text.split_once(',').unwrap_or((text, "1"));
    let (line, count) = (line.parse::<usize>().ok()?, count.parse().ok()?);
    Some((if count == 0 { line } else { line.saturating_sub(1) }, count))
}

fn hunk(header: &[u8], lines: &mut Lines<'_>, is_crlf: bool) -> Option<Hunk> {
    let (old, new) = header[4..].split_once_str(" @@")?.0.to_str().ok()?.split_once(" +")?;
    let ((old_start, old_count), (new_start, new_count)) = (range(old)?, range(new)?);
    let (mut hunk, mut has_changed) = (Hunk { old_start, new_start, ..Hunk::default() }, false);
    while hunk.old.len() < old_count || hunk.new.len() < new_count {
        let line = lines.next()?.strip_suffix(b"\n")?;
        let line = line.strip_suffix(b"\r").filter(|_| is_crlf).unwrap_or(line);
        // Editors drop the space that marks an empty line of context.
        let (sign, text) = line.split_first().unwrap_or((&b' ', b""));
        let lacks_end = lines.next_if(|next| next.starts_with(b"\\")).is_some();
        let text = [text, if lacks_end { b"" } else { b"\n" }].concat();
        match sign {
            b'-' => hunk.old.push(text),
            b'+' => hunk.new.push(text),
            b' ' => {
                hunk.old.push(text.clone());
                hunk.new.push(text);
            }
            _ => return None,
        }
        has_changed |= *sign != b' ';
        hunk.leading += usize::from(!has_changed);
        hunk.trailing = if *sign == b' ' { hunk.trailing + 1 } else { 0 };
    }
    // With counts that are too low, the rest of the change would be lost. `-- ` starts a mail's signature.
    let goes_on = lines.peek().is_some_and(|next| {
        matches!(next, [b'+' | b'-', ..]) && !next.starts_with(b"--- ") && next.trim_ascii_end() != b"--"
    });
    (has_changed && !goes_on && (hunk.old.len(), hunk.new.len()) == (old_count, new_count)).then_some(hunk)
}
