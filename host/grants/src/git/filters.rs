//! Finds the lines of an attributes file that could give a file a filter.
//!
//! Even `git status` runs a changed file through its filter, and git-lfs's stores the file in the `.git`, where a program can read it.

use std::collections::HashSet;
use std::path::PathBuf;

use super::config::parse;
use super::drivers::{MACRO, words};

const BOM: &[u8] = b"\xef\xbb\xbf";
/// Any other attribute may be `filter`, or a macro of the owner's that sets it.
const PLAIN_ATTRIBUTES: &str = "binary conflict-marker-size crlf delta diff encoding eol export-ignore export-subst \
    gitlab-generated gitlab-language ident merge text whitespace working-tree-encoding";

/// Whether the change from `old` to `new` could change the filter of any file.
pub fn may_change_any_filter(old: &[u8], new: &[u8]) -> bool {
    has_bom_for_filter(old) != has_bom_for_filter(new) || !filter_lines(old).eq(filter_lines(new))
}

/// Whether the change from `old` to `new` could change the filter of one of `files`, which are given from the attributes' own folder.
/// Later lines win, so their order counts too.
pub fn may_change_filter_of(files: &[PathBuf], old: &[u8], new: &[u8]) -> bool {
    let paths: Vec<Vec<u8>> =
        files.iter().map(|file| file.as_os_str().as_encoded_bytes().to_ascii_lowercase()).collect();
    let starts: HashSet<&[u8]> = paths.iter().flat_map(|path| (0..=path.len()).map(|end| &path[..end])).collect();
    let endings: HashSet<&[u8]> = paths.iter().flat_map(|path| (0..=path.len()).map(|start| &path[start..])).collect();
    let may_match = |line: &&[u8]| {
        let [start, ending] = fixed_parts(line).map(<[u8]>::to_ascii_lowercase);
        starts.contains(&*start) && endings.contains(&*ending)
    };
    (has_bom_for_filter(old) != has_bom_for_filter(new)
        && [old, new].into_iter().flat_map(filter_lines).any(|line| may_match(&line)))
        || !filter_lines(old).filter(may_match).eq(filter_lines(new).filter(may_match))
}

/// Whether a config that goes from `old` to `new` could make a pattern of attributes match other files.
pub fn changes_case_of_patterns(old: &[u8], new: &[u8]) -> bool {
    let [before, after] = [old, new].map(|config| {
        let settings = parse(config).unwrap_or_default();
        settings.iter().rfind(|setting| setting.name == b"core.ignorecase").is_some_and(|setting| !setting.is_off())
    });
    before != after
}

/// Git drops a BOM only at the very start, so such a line means something else once it is no longer the first.
fn has_bom_for_filter(attributes: &[u8]) -> bool {
    attributes.starts_with(BOM) && filter_lines(attributes).next().is_some_and(|line| attributes.starts_with(line))
}

fn filter_lines(attributes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_plain = |line: &&[u8]| {
        !has_no_plain_pattern(line)
            && (words(line).next().is_some_and(|word| word[0] == b'#') || words(line).skip(1).all(is_plain_attribute))
    };
    attributes
        .split(|byte| *byte == b'\n')
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
        .filter(move |line| !is_plain(line))
}

/// A macro, a quoted pattern, or a NUL, at which git stops reading. Git drops a BOM only from some files.
fn has_no_plain_pattern(line: &[u8]) -> bool {
    let first = words(line.strip_prefix(BOM).unwrap_or(line)).next().unwrap_or_default();
    line.contains(&0) || first.starts_with(MACRO) || first.starts_with(b"\"")
}

fn is_plain_attribute(word: &[u8]) -> bool {
    let word = String::from_utf8_lossy(word);
    let name = word.trim_start_matches(['-', '!']).split('=').next().unwrap_or_default();
    name.starts_with("linguist-") || PLAIN_ATTRIBUTES.split(' ').any(|plain| plain == name)
}

/// What a path must start and end with to match the line's pattern: `art/` and `.png` for `art/*.png`. A pattern with no slash
/// matches in any folder.
fn fixed_parts(line: &[u8]) -> [&[u8]; 2] {
    let pattern = words(line).next().filter(|_| !has_no_plain_pattern(line)).unwrap_or_default();
    let is_special = |byte: &u8| !byte.is_ascii() || br"*?[]\".contains(byte);
    let start = pattern.split(is_special).next().filter(|start| start.contains(&b'/')).unwrap_or_default();
    let ending = pattern.rsplit(|byte| is_special(byte) || *byte == b'/').next().unwrap_or_default();
    [start.strip_prefix(b"/").unwrap_or(start), ending]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes_key(old: &str, new: &str) -> bool {
        may_change_filter_of(&["app/Server.key".into()], old.as_bytes(), new.as_bytes())
    }

    #[test]
    fn any_line_that_could_give_the_file_a_filter_counts() {
        for line in [
            "* filter=lfs",
            "*.KEY\ttext filter=lfs",
            "App/** large",
            "s* filter=lfs",
            "**/app/server.key filter=lfs",
            "/app/server.ke[y] -filter",
            r#""server\056key" filter=lfs"#,
            "[attr]text diff",
            "\u{feff}[attr]text filter=lfs",
            "\u{feff}server.key filter=lfs",
            "\u{feff}\"a b.png\" text",
            "# \0",
            "\x0c#*|* filter=lfs",
        ] {
            assert!(changes_key("", line) && changes_key(line, ""), "{line:?}");
        }
        assert!(changes_key("* filter=lfs\n*.key -filter", "*.key -filter\n* filter=lfs"));
        assert!(changes_key("\u{feff}*.key -filter", "# a note\n\u{feff}*.key -filter"));
    }

    #[test]
    fn lines_for_other_files_or_plain_attributes_change_no_filter() {
        let old = "*.key -filter\n";
        for line in [
            "*.png filter=lfs -text",
            "assets/** filter=lfs",
            "* text=auto eol=lf -diff",
            " # * filter=lfs",
            "* linguist-vendored",
            "",
        ] {
            assert!(!changes_key(old, &format!("{line}\r\n*.key -filter\r\n")), "{line:?}");
        }
    }
}
