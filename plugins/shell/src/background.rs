//! Programs that outlive their call.

use std::time::{Duration, Instant};

use creel_sdk::program::{Child, Status};
use creel_sdk::{Context, Output, Result};

use crate::report::Report;
use crate::syntax::parse;
use crate::syntax::tree::{Assigned, Assignment, Kind, Operation, Part, Pipeline};

const FIRST_WAIT: Duration = Duration::from_secs(1);
/// Output that has paused for this long is worth showing.
const PAUSE: Duration = Duration::from_millis(250);

/// The result of starting `child`, with what it prints at once.
pub fn first_look(child: Child, context: &Context) -> Result<Output> {
    Report::of_unread(&wait_for_output(child, FIRST_WAIT)?).in_background(child).into_output(context)
}

/// Waits until the program has ended, or has printed something unread and then paused.
pub fn wait_for_output(child: Child, patience: Duration) -> Result<Status> {
    let began = Instant::now();
    let mut printed_before = None;
    loop {
        let left = patience.saturating_sub(began.elapsed());
        let status = child.wait_timeout(left.min(PAUSE))?;
        let printed = status.stdout_bytes + status.stderr_bytes;
        let has_paused = printed > status.stdout_read + status.stderr_read && printed_before == Some(printed);
        if !status.running || has_paused || left <= PAUSE {
            return Ok(status);
        }
        printed_before = Some(printed);
    }
}

/// The name of the script's last command, if all before it only sets its folder and variables.
///
/// The built-in shell ends with the call, so nothing that needs it, such as a pipe or a redirect, can go on.
pub fn only_command(script: &str) -> Option<String> {
    let mut names = Vec::new();
    for chain in parse(script.as_bytes()).ok()? {
        if chain.in_background || chain.rest.iter().any(|(after_success, _)| !after_success) {
            return None;
        }
        for pipeline in [&chain.first].into_iter().chain(chain.rest.iter().map(|(_, pipeline)| pipeline)) {
            names.push(plain_name(pipeline)?);
        }
    }
    let last = names.pop().filter(|name| !name.is_empty())?;
    names.iter().all(|name| matches!(name.as_str(), "" | "cd" | "export")).then_some(last)
}

/// `None` unless this is one command, whose name is written out, and whose words run nothing.
fn plain_name(pipeline: &Pipeline) -> Option<String> {
    let [command] = &pipeline.stages[..] else { return None };
    let Kind::Simple { assignments, words } = &command.kind else { return None };
    let is_plain = command.redirects.is_empty()
        && assignments.iter().all(is_plain_assignment)
        && words.iter().all(|word| runs_nothing(word));
    String::from_utf8(literal(words.first().map_or(&[], |word| word))?).ok().filter(|_| is_plain)
}

fn is_plain_assignment(assignment: &Assignment) -> bool {
    matches!((&assignment.index, &assignment.value), (None, Assigned::Scalar(word)) if runs_nothing(word))
}

fn runs_nothing(word: &[Part]) -> bool {
    word.iter().all(|part| match part {
        Part::Bare(_) | Part::Quoted(_) => true,
        Part::DoubleQuoted(inner) => runs_nothing(inner),
        Part::Assignment(assignment) => is_plain_assignment(assignment),
        Part::Parameter(parameter) if parameter.index.is_none() => match &parameter.operation {
            Operation::Value => true,
            Operation::Fallback { word, .. } | Operation::Trim(_, word) => runs_nothing(word),
            _ => false,
        },
        _ => false,
    })
}

fn literal(word: &[Part]) -> Option<Vec<u8>> {
    let text = |part: &Part| match part {
        Part::Bare(text) | Part::Quoted(text) => Some(text.clone()),
        Part::DoubleQuoted(inner) => literal(inner),
        _ => None,
    };
    Some(word.iter().map(text).collect::<Option<Vec<_>>>()?.concat())
}
