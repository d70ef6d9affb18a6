//! Programs that outlive their call.

use std::time::{Duration, Instant};

use bashkit::parser::{AssignmentValue, Command, ListOperator, Parser, SimpleCommand, Word, WordPart};
use creel_sdk::program::{Child, Status};
use creel_sdk::{Context, Output, Result};

use crate::report::Report;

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
    let parsed = Parser::new(script).parse().ok().filter(|parsed| parsed.trailing_error.is_none())?;
    let mut commands = Vec::new();
    for command in &parsed.commands {
        flatten(command, &mut commands)?;
    }
    let (last, before) = commands.split_last()?;
    let sets_up = |command: &&SimpleCommand| matches!(name_of(command).as_deref(), Some("" | "cd" | "export"));
    let is_plain = before.iter().all(sets_up) && commands.iter().all(|command| has_only_plain_words(command));
    name_of(last).filter(|name| is_plain && !name.is_empty())
}

/// `None` if `command` is more than simple commands that run in turn.
fn flatten<'a>(command: &'a Command, commands: &mut Vec<&'a SimpleCommand>) -> Option<()> {
    match command {
        Command::Simple(simple) => commands.push(simple),
        Command::List(list) => {
            flatten(&list.first, commands)?;
            for (operator, next) in &list.rest {
                if !matches!(operator, ListOperator::And | ListOperator::Semicolon) {
                    return None;
                }
                flatten(next, commands)?;
            }
        }
        _ => return None,
    }
    Some(())
}

fn has_only_plain_words(command: &SimpleCommand) -> bool {
    let mut values = command.assignments.iter().map(|assignment| (&assignment.index, &assignment.value));
    command.redirects.is_empty()
        && command.args.iter().all(runs_nothing)
        && values.all(|value| matches!(value, (None, AssignmentValue::Scalar(word)) if runs_nothing(word)))
}

fn runs_nothing(word: &Word) -> bool {
    word.parts.iter().all(|part| match part {
        WordPart::Literal(_) | WordPart::Variable(_) => true,
        WordPart::ParameterExpansion { name, operand, .. } => !name.contains('[') && !operand.contains(['(', '`']),
        _ => false,
    })
}

/// `None` if the name is known only when the command runs.
fn name_of(command: &SimpleCommand) -> Option<String> {
    let literal = |part: &WordPart| match part {
        WordPart::Literal(text) => Some(text.clone()),
        _ => None,
    };
    command.name.parts.iter().map(literal).collect()
}
