//! Chooses how a script's pipelines run.
//!
//! When bashkit runs the stages of a pipeline at once, `cat`, `grep`, `tr` and `seq` take the pipe that feeds their
//! loop even if they read none of it, so `… | while read` ends after one line. When each stage runs to its end first,
//! that does not happen, but an endless stage or a background job would hold up the script.

/// The commands that take their loop's pipe.
const TAKERS: [&str; 4] = ["cat", "grep", "tr", "seq"];

/// Whether the script may lose a loop's input, and has nothing that must run beside something else.
pub fn must_run_in_turn(script: &str) -> bool {
    let is_separator = |c: char| c.is_whitespace() || ";|&(){}`'\"".contains(c);
    let words: Vec<&str> = script.split(is_separator).filter(|word| !word.is_empty()).collect();
    let Some(first_read) = words.iter().position(|word| *word == "read") else { return false };
    // A loop can call a function that is defined before it.
    let has_function = script.contains("()") || words.contains(&"function");
    let last_done = words.iter().rposition(|word| *word == "done").filter(|at| *at > first_read);
    let in_reach = if has_function { &words[..] } else { &words[first_read..last_done.unwrap_or(words.len())] };
    let has_endless_loop = words.windows(2).any(|pair| matches!(pair, ["while", "true" | ":"] | ["until", "false"]));
    script.contains('|')
        && in_reach.iter().any(|word| TAKERS.contains(word))
        && !(has_endless_loop || words.contains(&"coproc") || runs_yes(script) || has_background_job(script))
}

fn runs_yes(script: &str) -> bool {
    script.split(['\n', ';', '|', '&', '(', '{', '`']).any(|command| {
        command.split_whitespace().find(|word| !matches!(*word, "do" | "then" | "else" | "if")) == Some("yes")
    })
}

/// Whether an `&` ends a word, and is no part of `&&`, `|&` or `;&`.
fn has_background_job(script: &str) -> bool {
    let mut words = script.split(|c: char| c.is_whitespace() || c == ')');
    words.any(|word| word.strip_suffix('&').is_some_and(|start| !start.ends_with(['&', '|', ';'])))
}
