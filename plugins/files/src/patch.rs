//! The `*** Begin Patch` envelope: parsing it, and applying its hunks to a text.

use crate::lookalike::{Folded, keep_own_characters};

#[derive(Debug, PartialEq)]
pub enum Change<'a> {
    Add { path: &'a str, content: String },
    Delete { path: &'a str },
    Update { path: &'a str, move_to: Option<&'a str>, hunks: Vec<Hunk<'a>> },
}

#[derive(Debug, Default, PartialEq)]
pub struct Hunk<'a> {
    /// The texts after `@@`: lines to pass before the hunk is looked for.
    anchors: Vec<&'a str>,
    lines: Vec<(Mark, &'a str)>,
    at_end: bool,
}

impl Hunk<'_> {
    /// Whether it is only the empty lines between two files of a patch.
    pub fn is_blank(&self) -> bool {
        self.anchors.is_empty() && self.lines.iter().all(|line| *line == (Mark::Keep, ""))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mark {
    Keep,
    Remove,
    Add,
}

pub fn parse(input: &str) -> Result<Vec<Change<'_>>, String> {
    let mut lines = input.lines().zip(1..).skip_while(|(line, _)| line.trim() != "*** Begin Patch");
    lines.next().ok_or("a patch starts with the line \"*** Begin Patch\"")?;
    let mut changes = Vec::new();
    for (line, number) in lines {
        let header =
            |name: &str| line.strip_prefix("*** ")?.strip_prefix(name).map(str::trim).filter(|path| !path.is_empty());
        if line.trim_end() == "*** End Patch" {
            return if changes.is_empty() { Err("the patch changes nothing".into()) } else { Ok(changes) };
        } else if let Some(path) = header("Add File:") {
            changes.push(Change::Add { path, content: String::new() });
        } else if let Some(path) = header("Delete File:") {
            changes.push(Change::Delete { path });
        } else if let Some(path) = header("Update File:") {
            changes.push(Change::Update { path, move_to: None, hunks: Vec::new() });
        } else {
            let understood = match (changes.last_mut(), header("Move to:"), line.strip_prefix('+')) {
                (Some(Change::Update { move_to, hunks, .. }), Some(to), _) => {
                    hunks.is_empty() && move_to.replace(to).is_none()
                }
                (Some(Change::Update { hunks, .. }), ..) => extend(hunks, line).is_some(),
                (Some(Change::Add { content, .. }), _, Some(added)) => {
                    content.extend([added, "\n"]);
                    true
                }
                _ => line.trim().is_empty(),
            };
            if !understood {
                let line: String = line.chars().take(60).collect();
                return Err(format!(
                    "line {number} of the patch, {line:?}, is no file header, @@, or line starting with a space, + or -"
                ));
            }
        }
    }
    Err("the patch has no \"*** End Patch\" line, and may have been cut short".into())
}

fn extend<'a>(hunks: &mut Vec<Hunk<'a>>, line: &'a str) -> Option<()> {
    let anchor = line.strip_prefix("@@");
    if hunks.last().is_none_or(|hunk| anchor.is_some() && !hunk.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let hunk = hunks.last_mut()?;
    match (anchor, line.split_at_checked(1)) {
        // A unified diff's line numbers are no anchor.
        (Some(anchor), _) => hunk.anchors.extend(
            Some(anchor.trim()).filter(|text| !(text.is_empty() || text.starts_with('-') && text.contains("@@"))),
        ),
        _ if line.trim_end() == "*** End of File" => hunk.at_end = true,
        (_, Some((" ", text))) => hunk.lines.push((Mark::Keep, text)),
        (_, Some(("-", text))) => hunk.lines.push((Mark::Remove, text)),
        (_, Some(("+", text))) => hunk.lines.push((Mark::Add, text)),
        _ if line.is_empty() => hunk.lines.push((Mark::Keep, "")),
        _ => return None,
    }
    Some(())
}

/// Keeps the byte-order mark, the bytes of untouched lines, and whether the text ends with a line break.
pub fn apply(text: &str, hunks: &[Hunk<'_>]) -> Result<String, String> {
    let body = text.strip_prefix('\u{feff}').unwrap_or(text);
    let old: Vec<&str> = body.split_inclusive('\n').collect();
    let ending = if old.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
    let (mut out, mut done) = (String::from(&text[..text.len() - body.len()]), 0);
    let mut push = |line: &str| out.extend([line, if line.ends_with('\n') { "" } else { ending }]);
    for hunk in hunks {
        let (start, lines) = locate(&old, done, hunk)?;
        old[done..start].iter().for_each(|line| push(line));
        done = start;
        for run in lines.chunk_by(|(a, _), (b, _)| *a != Mark::Keep && *b != Mark::Keep) {
            if run[0].0 == Mark::Keep {
                push(old[done]);
                done += 1;
                continue;
            }
            let joined = |wanted| {
                String::from_iter(run.iter().filter(|(mark, _)| *mark == wanted).flat_map(|(_, line)| [line, "\n"]))
            };
            let count = run.iter().filter(|(mark, _)| *mark == Mark::Remove).count();
            let actual = String::from_iter(
                old[done..done + count].iter().flat_map(|line| [line.trim_end_matches(['\r', '\n']), "\n"]),
            );
            let (removed, mut added) = (joined(Mark::Remove), joined(Mark::Add));
            if actual != removed && !added.is_empty() {
                added = keep_own_characters(&actual, &removed, &added);
            }
            added.split_terminator('\n').for_each(&mut push);
            done += count;
        }
    }
    old[done..].iter().for_each(|line| push(line));
    if !body.is_empty() && !body.ends_with('\n') {
        out.truncate(out.strip_suffix(ending).or(out.strip_suffix('\n')).unwrap_or(&out).len());
    }
    Ok(out)
}

type Lines<'h, 'a> = &'h [(Mark, &'a str)];

fn locate<'h, 'a>(old: &[&str], mut from: usize, hunk: &'h Hunk<'a>) -> Result<(usize, Lines<'h, 'a>), String> {
    let mut after_anchor = None;
    for anchor in &hunk.anchors {
        let start = after_anchor.unwrap_or(from);
        let whole = || old[start..].iter().position(|line| line.trim() == *anchor);
        let found = whole().or_else(|| old[start..].iter().position(|line| line.contains(anchor)));
        let found = found.or_else(|| {
            let anchor = looks(anchor);
            old[start..].iter().position(|line| looks(line).contains(&anchor))
        });
        from = start + found.ok_or(format!("no line matches \"@@ {anchor}\""))?;
        after_anchor = Some(from + 1);
    }
    // A blank line that only separates two hunks reads as context, so the hunk is also tried without it.
    let bare = &hunk.lines[..hunk.lines.iter().rposition(|line| *line != (Mark::Keep, "")).map_or(0, |last| last + 1)];
    if bare.iter().all(|(mark, _)| *mark == Mark::Add) && bare.len() == hunk.lines.len() {
        return Ok((after_anchor.filter(|_| !hunk.at_end).unwrap_or(old.len()), bare));
    }
    let forms: [fn(&str) -> &str; 3] = [|line| line.trim_end_matches(['\r', '\n']), str::trim_end, str::trim];
    for lines in [&hunk.lines[..], bare] {
        let wanted: Vec<&str> = lines.iter().filter(|(mark, _)| *mark != Mark::Add).map(|(_, line)| *line).collect();
        let Some(last) = old.len().checked_sub(wanted.len()).filter(|last| *last >= from) else { continue };
        let first = if wanted.is_empty() { after_anchor.unwrap_or(last) } else { from };
        for form in forms {
            let mut starts = if hunk.at_end { last } else { first }..=last;
            if let Some(start) = starts.find(|start| wanted.iter().zip(&old[*start..]).all(|(a, b)| form(a) == form(b)))
            {
                return Ok((start, lines));
            }
        }
    }
    let first = hunk.lines.iter().find(|(mark, _)| *mark != Mark::Add).map_or("", |(_, line)| line);
    let rest: Vec<String> = old[from..].iter().map(|line| looks(line)).collect();
    for lines in [&hunk.lines[..], bare] {
        let wanted: Vec<String> =
            lines.iter().filter(|(mark, _)| *mark != Mark::Add).map(|(_, line)| looks(line)).collect();
        let fits =
            |start: &usize| rest[*start..].starts_with(&wanted) && (!hunk.at_end || start + wanted.len() == rest.len());
        match Vec::from_iter((0..rest.len()).filter(fits).take(2))[..] {
            [] => {}
            [start] => return Ok((from + start, lines)),
            _ => return Err(format!("the hunk that begins {first:?} looks like more than one place; add context")),
        }
    }
    Err(format!("the hunk that begins {first:?} does not match the file; read it again, and keep hunks in order"))
}

/// What a line has in common with those that look like it.
fn looks(line: &str) -> String {
    Folded::new(line).text.trim().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(text: &str, hunks: &str) -> Result<String, String> {
        let input = format!("*** Begin Patch\n*** Update File: a\n{hunks}\n*** End Patch");
        let Change::Update { hunks, .. } = &parse(&input)?[0] else { panic!("not an update") };
        apply(text, hunks)
    }

    #[test]
    fn an_anchor_picks_between_equal_lines() {
        assert_eq!(patched("fn a\n x\nfn b\n x\n", "@@ fn b\n- x\n+ y").unwrap(), "fn a\n x\nfn b\n y\n");
        assert_eq!(patched("a\nb\n", "@@ a\n+new").unwrap(), "a\nnew\nb\n");
        assert_eq!(patched("x\nx\n", "-x\n+y\n*** End of File").unwrap(), "x\ny\n");
    }

    #[test]
    fn endings_the_mark_and_untouched_spaces_stay() {
        assert_eq!(patched("\u{feff}a  \r\nb\r\nc", " a\n-b\n+é\n\n@@\n c\n+d").unwrap(), "\u{feff}a  \r\né\r\nc\r\nd");
    }

    #[test]
    fn a_retyped_hunk_is_found_and_the_files_own_characters_stay() {
        let text = "# It’s\r\n“a” – 1\r\nend…\r\n";
        let hunk = "@@ # It's\n-\"a\" - 1\n+\"a\" - 2\n end...";
        assert_eq!(patched(text, hunk).unwrap(), "# It’s\r\n“a” – 2\r\nend…\r\n");
        assert!(patched("‘a’\n’a’\n", "-'a'").unwrap_err().contains("more than one place"));
    }

    #[test]
    fn a_patch_that_does_not_fit_says_why() {
        assert!(patched("a\n", "-b").unwrap_err().contains("\"b\" does not match"));
        assert!(patched("a\n", "é").unwrap_err().contains("line 3"));
        assert!(parse("*** Begin Patch\n*** Delete File: a").unwrap_err().contains("cut short"));
    }
}
