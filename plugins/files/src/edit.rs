use creel_sdk::Result;
use creel_sdk::schemars::JsonSchema;
use serde::Deserialize;

use crate::write::{MAX_ATTEMPTS, check_quota, load, save, was_overtaken};
use crate::{about, misfit};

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
) -> Result<String> {
    let edits = match (old_text, new_text, edits.unwrap_or_default()) {
        (Some(old_text), Some(new_text), edits) if edits.is_empty() => vec![Replacement { old_text, new_text }],
        (None, None, edits) if !edits.is_empty() => edits,
        _ => return Err("give both oldText and newText, or else edits".into()),
    };
    for attempt in 1.. {
        let text = load(&path)?;
        let edited = replace(&text, &edits).map_err(|why| misfit(&path, &text, why))?;
        check_quota(edited.len())?;
        match save(path.as_ref(), &edited) {
            Ok(()) => break,
            Err(error) if was_overtaken(&error) && attempt < MAX_ATTEMPTS => {}
            Err(error) => return Err(format!("{}. Nothing was changed", about(&path)(error)).into()),
        }
    }
    Ok(format!("Made {} edit{} in {path}", edits.len(), if edits.len() == 1 { "" } else { "s" }))
}

/// Matches regardless of line endings, and leaves every byte outside the matches as it was.
fn replace(text: &str, edits: &[Replacement]) -> Result<String, String> {
    let plain = text.replace("\r\n", "\n");
    // Where, in `plain`, each line ending lost its `\r`.
    let shortened: Vec<usize> = text.match_indices("\r\n").enumerate().map(|(before, (at, _))| at - before).collect();
    let original = |at: usize| at + shortened.partition_point(|ending| *ending < at);
    let mut spans = Vec::new();
    for Replacement { old_text, new_text } in edits {
        let old = old_text.replace("\r\n", "\n");
        let quoted = format!("{:?}", old.chars().take(60).collect::<String>());
        let first = old.chars().next().ok_or("oldText is empty")?;
        let start = plain
            .find(&old)
            .ok_or(format!("the text {quoted} is not in the file; copy it exactly, with its spaces"))?;
        if plain[start + first.len_utf8()..].contains(&old) {
            return Err(format!("the text {quoted} occurs more than once; add some of what surrounds it"));
        }
        let ending = plain[start..].find('\n').map(|at| start + at).or_else(|| plain.rfind('\n'));
        let is_crlf = ending.is_some_and(|ending| shortened.binary_search(&ending).is_ok());
        let new = if is_crlf { new_text.replace("\r\n", "\n").replace('\n', "\r\n") } else { new_text.clone() };
        spans.push((original(start), original(start + old.len()), new));
    }
    spans.sort();
    let (mut edited, mut done) = (String::with_capacity(text.len()), 0);
    for (start, end, new) in spans {
        edited.extend([text.get(done..start).ok_or("two edits overlap; merge them")?, &new]);
        done = end;
    }
    Ok(edited + &text[done..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, edits: &[(&str, &str)]) -> Result<String, String> {
        let edits: Vec<_> = edits
            .iter()
            .map(|(old, new)| Replacement { old_text: old.to_string(), new_text: new.to_string() })
            .collect();
        replace(text, &edits)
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
    fn an_ambiguous_edit_is_refused() {
        assert!(edited("aaa", &[("aa", "b")]).unwrap_err().contains("more than once"));
        assert!(edited("abc", &[("ab", ""), ("bc", "")]).unwrap_err().contains("overlap"));
        assert!(edited("abc", &[("x", "")]).unwrap_err().contains("not in the file"));
    }
}
