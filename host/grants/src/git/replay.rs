//! The state of a rebase, cherry-pick, revert or `git am`, which `--continue` outside the sandbox would act on.

use super::config::parse;
use super::verdict::{Verdict, shown};

/// Every command of a todo list but `exec`, with its abbreviation.
const COMMANDS: &str =
    "pick p revert edit e reword r fixup f squash s break b label l reset t merge m update-ref u noop drop d";
const STRATEGIES: &str = "ort recursive resolve octopus ours subtree";
/// Of merge strategies, and of `git apply`. None names a program, or a file to write.
const OPTIONS: &str = "ours theirs patience histogram diff-algorithm ignore-space-change ignore-all-space \
    ignore-space-at-eol ignore-cr-at-eol renormalize no-renormalize find-renames no-renames rename-threshold subtree \
    whitespace ignore-whitespace reject exclude include directory quiet q";
const SEQUENCER_SWITCHES: &str = "no-commit edit allow-empty allow-empty-message drop-redundant-commits \
    keep-redundant-commits signoff record-origin allow-ff mainline allow-rerere-auto default-msg-cleanup";

/// Any line but a comment or a known command must have been there before.
pub(super) fn check_todo(old: &[u8], new: &[u8]) -> Verdict {
    let mut earlier = other_lines(old);
    match other_lines(new).find(|line| !earlier.any(|kept| kept == *line)) {
        Some(line) => Err(format!(
            "a program may not add `exec` or an unknown command to git's list of steps, as in `{}`",
            shown(line)
        )),
        None => Ok(()),
    }
}

fn other_lines(todo: &[u8]) -> impl Iterator<Item = &[u8]> {
    todo.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_start).filter(|line| {
        let word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        // The mark of a comment can be configured, and no command starts with a mark.
        word.first().is_some_and(|first| !first.is_ascii_punctuation()) && !lists(COMMANDS, word)
    })
}

pub(super) fn check_strategy(content: &[u8]) -> Verdict {
    let name = content.strip_suffix(b"\n").unwrap_or(content);
    if lists(STRATEGIES, name) {
        return Ok(());
    }
    Err(format!("git would run the merge strategy `{}` as a program; use one of git's own", shown(name)))
}

/// Git quotes each argument, in a way that differs by file and by version.
pub(super) fn check_arguments(content: &[u8]) -> Verdict {
    let words = content.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.map(unquoted).try_for_each(check_option)
}

pub(super) fn check_sequencer_options(content: &[u8]) -> Verdict {
    for setting in parse(content).map_err(|why| format!("git's saved options cannot be judged: {why}"))? {
        let value = setting.value.as_deref().unwrap_or_default();
        match setting.name.strip_prefix(b"options.") {
            Some(b"strategy") => check_strategy(value)?,
            Some(b"strategy-option") => check_option(value)?,
            Some(b"gpg-sign") if value.iter().all(u8::is_ascii_hexdigit) => {}
            Some(key) if lists(SEQUENCER_SWITCHES, key) => {}
            _ => return Err(format!("{} is not an option that is known to be harmless", shown(&setting.name))),
        }
    }
    Ok(())
}

fn check_option(option: &[u8]) -> Verdict {
    let is_harmless = match option {
        // A key to sign with, lines of context, and folders to strip.
        [b'-', b'S' | b'C' | b'p', number @ ..] => number.iter().all(u8::is_ascii_hexdigit),
        _ => {
            let bare = option.strip_prefix(b"--").or_else(|| option.strip_prefix(b"-")).unwrap_or(option);
            let name = bare.split(|byte| *byte == b'=').next().unwrap_or_default();
            lists(OPTIONS, name)
                && bare.iter().all(|byte| byte.is_ascii_alphanumeric() || b"=-_./*%".contains(byte))
                && !bare.windows(2).any(|pair| pair == b".." || pair == b"=/")
        }
    };
    if is_harmless { Ok(()) } else { Err(format!("`{}` is not an option that is known to be harmless", shown(option))) }
}

fn unquoted(word: &[u8]) -> &[u8] {
    match word {
        [b'\'', inner @ .., b'\''] | [b'"', inner @ .., b'"'] => inner,
        _ => word,
    }
}

fn lists(list: &str, word: &[u8]) -> bool {
    list.split(' ').any(|listed| listed.as_bytes() == word)
}
