//! The layout of a config. To rename or remove a section, as `git branch -d` does, git does not parse the file. It takes each line
//! that starts with `[` for a heading, which ends at the first `]`. Where the parser disagrees, that edit could turn harmless text into a setting.

use std::collections::HashSet;

use super::config::parse;
use super::verdict::{Verdict, shown};

/// Before version 2.40.1, git cut a longer line into several.
const LINE_BYTES_OF_OLD_GIT: usize = 1023;

/// The owner's own such lines may stay.
pub(super) fn check(old: &[u8], new: &[u8]) -> Verdict {
    let known: HashSet<_> = misleading_lines(old).collect();
    let Some([line, _]) = misleading_lines(new).find(|lines| !known.contains(lines)) else { return Ok(()) };
    Err(format!("git would misread the line `{}` when it renames or removes a section", shown(line.trim_ascii())))
}

/// Each comes with the line that continues it, if any.
fn misleading_lines(config: &[u8]) -> impl Iterator<Item = [&[u8]; 2]> {
    let lines = || config.split_inclusive(|byte| *byte == b'\n');
    lines().zip(lines().skip(1).chain([&[][..]])).filter_map(|(line, next)| {
        // At the end of the file, it would swallow the next heading that git adds.
        if is_continued(line) && (next.is_empty() || looks_like_heading(next)) {
            return Some([line, next]);
        }
        let ends_early = looks_like_heading(line)
            && line.split_inclusive(|byte| *byte == b']').next().is_some_and(|heading| parse(heading).is_err());
        let hides_heading = line.get(LINE_BYTES_OF_OLD_GIT..).is_some_and(|rest| rest.contains(&b'['));
        (ends_early || hides_heading).then_some([line, &[]])
    })
}

fn looks_like_heading(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"[")
}

fn is_continued(line: &[u8]) -> bool {
    let text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    text.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_gits_editor_and_its_parser_read_differently_is_refused_unless_it_was_there() {
        for misleading in [
            "[user]\nname = x\\\n[core] fsmonitor = a\n",
            "[user]\r\nname = x\\\\\\\r\n\t[core] fsmonitor = a\r\n",
            "[user]\nname = x\\\n",
            "[branch \"a] [core] #\"] [color \"b\"]\nfsmonitor = a\n",
            &format!("[user]\nname = {}[core] fsmonitor = a\n", "x".repeat(1016)),
        ] {
            assert!(check(b"", misleading.as_bytes()).is_err(), "{misleading}");
            assert_eq!(check(misleading.as_bytes(), format!("[tag]\n{misleading}").as_bytes()), Ok(()));
        }
        assert_eq!(check(b"", b"[user] name = [a]\\\n b\\\\\n[branch \"a\\\"[b\"] # ]\n"), Ok(()));
    }
}
