use std::ops::Range;

use creel_sdk::Result;
use creel_sdk::schemars::JsonSchema;
use serde::Deserialize;

use crate::lookalike::{Folded, keep_own_characters};
use crate::write::{MAX_ATTEMPTS, check_quota, save, was_overtaken};
use crate::{about, encoding, misfit};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(crate = "creel_sdk::schemars")]
pub struct Replacement {
    old_text: String,
    new_text: String,
}

/// Replace text that occurs exactly once in a file. Give oldText and newText, or a list of edits.
#[creel_sdk::tool(rename_all = "camelCase")]
pub fn edit(
    path: String,
    old_text: Option<String>,
    new_text: Option<String>,
    edits: Option<Vec<Replacement>>,
    encoding: Option<String>,
) -> Result<String> {
    let edits = match (old_text, new_text, edits.unwrap_or_default()) {
        (Some(old_text), Some(new_text), edits) if edits.is_empty() => vec![Replacement { old_text, new_text }],
        (None, None, edits) if !edits.is_empty() => edits,
        _ => return Err("give both oldText and newText, or else edits".into()),
    };
    let named = encoding::named(encoding.as_deref())?;
    let mut note = "";
    for attempt in 1.. {
        let bytes = std::fs::read(&path).map_err(about(&path))?;
        let (text, encoding) = encoding::decode(&bytes, named).map_err(|why| misfit(&path, "", why))?;
        drop(bytes);
        let (edited, is_exact) = replace(&text, &edits).map_err(|why| misfit(&path, &text, why))?;
        drop(text);
        let edited = encoding::encode(&edited, encoding).map_err(|why| misfit(&path, "", why))?;
        note = if is_exact {
            ""
        } else {
            ". oldText differed in look-alike characters or spaces; the file's own were kept"
        };
        check_quota(edited.len())?;
        match save(path.as_ref(), &edited) {
            Ok(()) => break,
            Err(error) if was_overtaken(&error) && attempt < MAX_ATTEMPTS => {}
            Err(error) => return Err(format!("{}. Nothing was changed", about(&path)(error)).into()),
        }
    }
    Ok(format!("Made {} edit{} in {path}{note}", edits.len(), if edits.len() == 1 { "" } else { "s" }))
}

/// Matches regardless of line endings, and leaves every byte outside the matches as it was.
/// It also returns whether each text was found exactly.
fn replace(text: &str, edits: &[Replacement]) -> Result<(String, bool), String> {
    let plain = text.replace("\r\n", "\n");
    // Where, in `plain`, each line ending lost its `\r`.
    let shortened: Vec<usize> = text.match_indices("\r\n").enumerate().map(|(before, (at, _))| at - before).collect();
    let original = |at: usize| at + shortened.partition_point(|ending| *ending < at);
    let (mut spans, mut is_exact) = (Vec::new(), true);
    for Replacement { old_text, new_text } in edits {
        let old = old_text.replace("\r\n", "\n");
        let Range { start, end } = locate(&plain, &old)?;
        let mut new_text = new_text.clone();
        if plain[start..end] != old {
            new_text = keep_own_characters(&plain[start..end], &old, &new_text.replace("\r\n", "\n"));
            is_exact = false;
        }
        let ending = plain[start..].find('\n').map(|at| start + at).or_else(|| plain.rfind('\n'));
        let is_crlf = ending.is_some_and(|ending| shortened.binary_search(&ending).is_ok());
        let new = if is_crlf { new_text.replace("\r\n", "\n").replace('\n', "\r\n") } else { new_text };
        spans.push((original(start), original(end), new));
    }
    spans.sort();
    let (mut edited, mut done) = (String::with_capacity(text.len()), 0);
    for (start, end, new) in spans {
        edited.extend([text.get(done..start).ok_or("two edits overlap; merge them")?, &new]);
        done = end;
    }
    Ok((edited + &text[done..], is_exact))
}

/// The one place where `old` stands, or failing that, the one place that looks like it.
fn locate(text: &str, old: &str) -> Result<Range<usize>, String> {
    let quoted = format!("{:?}", old.chars().take(60).collect::<String>());
    let first = old.chars().next().ok_or("oldText is empty")?;
    if let Some(start) = text.find(old) {
        if text[start + first.len_utf8()..].contains(old) {
            return Err(format!("the text {quoted} occurs more than once; add some of what surrounds it"));
        }
        return Ok(start..start + old.len());
    }
    let unspaced = |text: &str| text.replace([' ', '\t'], "");
    match &Folded::new(text).find(&Folded::new(old))[..] {
        [only] => Ok(only.clone()),
        [_, _, ..] => Err(format!("the text {quoted} looks like more than one place; add some of what surrounds it")),
        // Indentation has meaning, so the new text cannot be fitted to it.
        [] if !old.trim().is_empty() && unspaced(text).contains(&unspaced(old)) => Err(format!(
            "the text {quoted} is not in the file, which has it with other tabs or spaces; copy those exactly"
        )),
        [] => Err(format!("the text {quoted} is not in the file; copy it exactly, with its spaces")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, edits: &[(&str, &str)]) -> Result<String, String> {
        let edits: Vec<_> = edits
            .iter()
            .map(|(old, new)| Replacement { old_text: old.to_string(), new_text: new.to_string() })
            .collect();
        replace(text, &edits).map(|(edited, _)| edited)
    }

    #[test]
    fn line_endings_and_the_byte_order_mark_stay() {
        assert_eq!(
            edited("\u{feff}a\r\nb\r\nc\nd\r\n", &[("a\nb", "x\ny\nz")]).unwrap(),
            "\u{feff}x\r\ny\r\nz\r\nc\nd\r\n"
        );
        assert_eq!(edited("a\r\nb\r\n", &[("\nb\n", "\n")]).unwrap(), "a\r\n");
    }

    #[test]
    fn edits_are_matched_against_the_original() {
        assert_eq!(edited("一 二", &[("二", "一"), ("一", "二")]).unwrap(), "二 一");
    }

    #[test]
    fn a_retyped_text_is_found_and_the_files_own_characters_stay() {
        for (text, old, new, expected) in [
            ("say “it’s 5\u{a0}km”\n", "\"it's 5 km\"", "\"it's 6 km\"", "say “it’s 6\u{a0}km”\n"),
            ("cafe\u{301} – old", "café - old", "café - new", "cafe\u{301} – new"),
            ("café old", "cafe\u{301} old", "cafe\u{301} new", "café new"),
            ("你好，世界（旧）", "你好,世界(旧)", "你好,世界(新)", "你好，世界（新）"),
            ("a  \r\nb\u{200b}c\t\r\nd", "a\nbc\nd", "a\nbc!\nd", "a  \r\nb\u{200b}c!\t\r\nd"),
            ("wait… ﬁne", "wait... fine", "wait... fine!", "wait… ﬁne!"),
            ("wait… x", "wait... x", "wait. x", "wait. x"),
            ("v\u{430}lue = 1", "value = 1", "value = 2", "v\u{430}lue = 2"),
            ("‘a’  \nb", "'a'  \nb", "'a'\nb", "‘a’\nb"),
            ("\u{feff}‘a’", "'a'", "b", "\u{feff}b"),
            ("it’s it's", "it's", "x", "it’s x"),
        ] {
            assert_eq!(edited(text, &[(old, new)]).unwrap(), expected);
        }
    }

    #[test]
    fn a_retyped_text_must_look_like_one_place_alone() {
        assert!(edited("it’s it‘s", &[("it's", "x")]).unwrap_err().contains("more than one place"));
        assert!(edited("x²", &[("x2", "y")]).unwrap_err().contains("not in the file"));
        assert!(edited("a…", &[("a.", "y")]).unwrap_err().contains("not in the file"));
        assert!(edited("\tgo\n", &[("    go", "y")]).unwrap_err().contains("other tabs or spaces"));
    }

    #[test]
    fn an_ambiguous_edit_is_refused() {
        assert!(edited("aaa", &[("aa", "b")]).unwrap_err().contains("more than once"));
        assert!(edited("abc", &[("ab", ""), ("bc", "")]).unwrap_err().contains("overlap"));
        assert!(edited("abc", &[("x", "")]).unwrap_err().contains("not in the file"));
    }
}
