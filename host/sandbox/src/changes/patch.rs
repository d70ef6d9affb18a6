//! One file's change in git's diff format.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use creel_grants::git::objects::blob_id;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::change::Change;
use super::three_way::text_of;
use crate::layers::{Kind, Version};

const CONTEXT_LINES: usize = 3;
/// After this, a diff is still right, but longer than it need be.
const LONGEST_COMPARISON: Duration = Duration::from_secs(2);
const MAX_BINARY_BYTES: u64 = 64 << 20;
const BYTES_PER_BINARY_LINE: usize = 52;
const BASE_85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PatchFor {
    /// It holds binary files too, and is valid UTF-8: text in another encoding counts as binary.
    GitApply,
    /// It only names binary files, and may hold any bytes.
    Reading,
}

/// Returns whether the diff says all there is to say.
pub(super) fn write(path: &Path, change: &Change, reader: PatchFor, out: &mut impl Write) -> io::Result<bool> {
    let (before, after) = (as_git_sees(&change.before), as_git_sees(&change.after));
    if before.stamp.is_some() && after.stamp.is_some() && before.kind() != after.kind() {
        let is_removal_whole = write_one(path, &before, &Version::default(), reader, out)?;
        return Ok(write_one(path, &Version::default(), &after, reader, out)? && is_removal_whole);
    }
    write_one(path, &before, &after, reader, out)
}

/// How many lines were added, and how many removed. `None` unless both versions are text.
pub(super) fn count_lines(change: &Change) -> io::Result<Option<(usize, usize)>> {
    let (Some(old), Some(new)) = (text_of(&as_git_sees(&change.before))?, text_of(&as_git_sees(&change.after))?) else {
        return Ok(None);
    };
    let changed = compare(&lines(&old), &lines(&new)).into_iter().filter(|step| step.tag() != DiffTag::Equal);
    Ok(Some(
        changed
            .fold((0, 0), |(added, removed), step| (added + step.new_range().len(), removed + step.old_range().len())),
    ))
}

/// Git knows only files and links.
fn as_git_sees(version: &Version) -> Version {
    if matches!(version.kind(), Kind::File | Kind::Link) { version.clone() } else { Version::default() }
}

fn write_one(
    path: &Path,
    before: &Version,
    after: &Version,
    reader: PatchFor,
    out: &mut impl Write,
) -> io::Result<bool> {
    let has_same_content = before.has_content_of(after)?;
    let header = match (mode(before), mode(after)) {
        (None, Some(new)) => format!("new file mode {new}\n"),
        (Some(old), None) => format!("deleted file mode {old}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        // Of a mode, git knows only whether the file can be run.
        _ if has_same_content => return Ok(false),
        _ => String::new(),
    };
    let (old_name, new_name) = (quoted("a", path), quoted("b", path));
    write!(out, "diff --git {old_name} {new_name}\n{header}")?;
    if has_same_content {
        return Ok(true);
    }
    let old_name = if before.stamp.is_some() { &old_name } else { "/dev/null" };
    let new_name = if after.stamp.is_some() { &new_name } else { "/dev/null" };
    let is_fit = |text: &Vec<u8>| reader == PatchFor::Reading || std::str::from_utf8(text).is_ok();
    if let (Some(old), Some(new)) = (text_of(before)?.filter(is_fit), text_of(after)?.filter(is_fit)) {
        if !(old.is_empty() && new.is_empty()) {
            // Without the tab, git would take what follows a space for a date.
            let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
            write!(out, "--- {old_name}{}\n+++ {new_name}{}\n", end(old_name), end(new_name))?;
            write_hunks(&lines(&old), &lines(&new), out)?;
        }
        return Ok(true);
    }
    let is_known = [before, after].iter().all(|version| !version.is_lost() && version.size() <= MAX_BINARY_BYTES);
    if reader == PatchFor::Reading || !is_known {
        writeln!(out, "Binary files {old_name} and {new_name} differ")?;
        return Ok(is_known);
    }
    let (old, new) = (before.bytes()?, after.bytes()?);
    writeln!(out, "index {}..{}\nGIT binary patch", object_id(before, &old), object_id(after, &new))?;
    write_literal(&new, out).map(|()| true)
}

fn mode(version: &Version) -> Option<&'static str> {
    match version.kind() {
        Kind::Missing => None,
        Kind::Link => Some("120000"),
        _ if version.permissions() & 0o100 != 0 => Some("100755"),
        _ => Some("100644"),
    }
}

/// The path as git writes it: in quotes and with escapes, if it is not plain text.
fn quoted(side: &str, path: &Path) -> String {
    let path = path.strip_prefix("/").unwrap_or(path);
    if let Some(text) = path.to_str().filter(|text| !text.contains(|c: char| c.is_control() || c == '"' || c == '\\')) {
        return format!("{side}/{text}");
    }
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{side}/{}\"", path.as_os_str().as_encoded_bytes().iter().map(escape).collect::<String>())
}

/// To git only `\n` ends a line.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

fn compare(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + LONGEST_COMPARISON))
}

fn write_hunks(old: &[&[u8]], new: &[&[u8]], out: &mut impl Write) -> io::Result<()> {
    for hunk in group_diff_ops(compare(old, new), CONTEXT_LINES) {
        writeln!(out, "{}", similar::udiff::UnifiedHunkHeader::new(&hunk))?;
        for step in hunk {
            if step.tag() == DiffTag::Equal {
                write_lines(b' ', &old[step.old_range()], out)?;
            } else {
                write_lines(b'-', &old[step.old_range()], out)?;
                write_lines(b'+', &new[step.new_range()], out)?;
            }
        }
    }
    Ok(())
}

fn write_lines(mark: u8, lines: &[&[u8]], out: &mut impl Write) -> io::Result<()> {
    for line in lines {
        let end: &[u8] = if line.ends_with(b"\n") { b"" } else { b"\n\\ No newline at end of file\n" };
        out.write_all(&[&[mark], *line, end].concat())?;
    }
    Ok(())
}

/// Git checks a binary patch against these ids.
fn object_id(version: &Version, bytes: &[u8]) -> String {
    if version.stamp.is_none() {
        return "0".repeat(40);
    }
    hex::encode(blob_id(20, bytes))
}

/// Each line is a letter for its length, and then each four bytes of the deflated content as five digits.
fn write_literal(bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "literal {}", bytes.len())?;
    for chunk in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(BYTES_PER_BINARY_LINE) {
        let length = chunk.len() as u8;
        let mut line = vec![if length <= 26 { b'A' + length - 1 } else { b'a' + length - 27 }];
        for group in chunk.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(padded);
            line.extend((0..5).rev().map(|place| BASE_85[(number / 85u32.pow(place) % 85) as usize]));
        }
        line.push(b'\n');
        out.write_all(&line)?;
    }
    writeln!(out)
}
