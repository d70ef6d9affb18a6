//! Hands a whole script to the machine's bash.

use std::time::Duration;

use creel_sdk::program::Command;
use creel_sdk::{Context, Output, Result};

use crate::background;
use crate::report::Report;
use crate::request::Request;

/// Linux takes no argument of 128 KiB or more.
const MAX_ARGUMENT_BYTES: usize = 100_000;
/// Runs a script that comes in pieces, as its arguments.
const JOIN_AND_RUN: &str = r#"printf -v BASH_EXECUTION_STRING %s "$@"; set --; eval "$BASH_EXECUTION_STRING""#;
const ENDED_WITH_THE_CALL: &str =
    "[Whatever the command left running has ended with this call. To keep a program, pass background: true.]";

/// How to name bash, if it is among `programs`.
pub fn granted_as(programs: &[String]) -> Option<&str> {
    programs.iter().find_map(|program| match program.as_str() {
        "*" | "bash" => Some("bash"),
        path => path.ends_with("/bash").then_some(path),
    })
}

pub fn run(bash: &str, request: &Request, context: &Context) -> Result<Output> {
    // A `PATH` that is meant for the script need not lead to bash.
    let mut command = Command::new(if bash == "bash" && request.env.contains_key("PATH") { "/bin/bash" } else { bash });
    command.args(["--noprofile", "--norc", "-c", "--"]).args(script_arguments(&request.script));
    command.label(&request.script).current_dir(&request.folder).envs(&request.env);
    if let Some(timeout) = request.timeout() {
        command.timeout(timeout);
    }
    if request.in_background {
        return background::first_look(command.keep_stdin_open().background()?, context);
    }
    let status = command.spawn()?.wait_timeout(Duration::MAX)?;
    let mut report = Report::of_unread(&status);
    report.notes.extend(seems_to_detach(&request.script).then(|| ENDED_WITH_THE_CALL.into()));
    report.into_output(context)
}

/// It goes by the words alone. The host looks for such processes too, but it has only an instant before the kernel ends them.
fn seems_to_detach(script: &str) -> bool {
    let unquoted = outside_quotes(script);
    let words = || unquoted.split(|c: char| c.is_whitespace() || ";()".contains(c));
    let detaches = |word: &str| {
        matches!(word, "setsid" | "nohup" | "disown")
            || word.strip_suffix('&').is_some_and(|rest| !rest.ends_with(['&', '|', '>', '<']))
    };
    words().any(detaches) && !words().any(|word| matches!(word, "wait" | "kill"))
}

fn outside_quotes(script: &str) -> String {
    let (mut outside, mut open_quote) = (String::new(), None);
    for c in script.chars() {
        match open_quote {
            Some(quote) if c == quote => open_quote = None,
            Some(_) => {}
            None if matches!(c, '\'' | '"') => open_quote = Some(c),
            None => outside.push(c),
        }
    }
    outside
}

fn script_arguments(mut script: &str) -> Vec<&str> {
    if script.len() <= MAX_ARGUMENT_BYTES {
        return vec![script];
    }
    let mut arguments = vec![JOIN_AND_RUN, "bash"];
    while !script.is_empty() {
        let (piece, rest) = script.split_at(script.floor_char_boundary(MAX_ARGUMENT_BYTES));
        arguments.push(piece);
        script = rest;
    }
    arguments
}
