//! The commands of `creel chat`, as `/help` lists them and as typing suggests them.

use creel_admin::COMMAND_HELP;

/// Those that a chat app does not have.
const TERMINAL_COMMANDS: &str = "\
/attach [FILE]                 send a file with the next message; alone, drop them
/compact                       have the model summarise the conversation so far
/cost                          show the tokens and cost, subagents included
/exit                          wait for the work to settle, and leave
/help                          show this";

const KEYS: &str = "\
Alt-Enter, or \\ and Enter      start a new line
Tab                            complete a command or a path
Up, Down, Ctrl-R               recall what you typed, or search for it
Ctrl-C                         stop the work, or else clear the line";

pub fn text(has_keys: bool) -> String {
    let commands = format!("{TERMINAL_COMMANDS}\n{COMMAND_HELP}");
    if has_keys { format!("{commands}\n\n{KEYS}") } else { commands }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    lines().filter_map(|line| line.split(' ').next())
}

/// The lines for the commands that `typed` begins, or is a use of.
pub fn lines_for(typed: &str) -> impl Iterator<Item = &'static str> {
    let start = typed.split_inclusive(' ').next().filter(|start| start.starts_with('/'));
    lines().filter(move |line| start.is_some_and(|start| line.starts_with(start)))
}

fn lines() -> impl Iterator<Item = &'static str> {
    TERMINAL_COMMANDS.lines().chain(COMMAND_HELP.lines()).filter(|line| line.starts_with('/'))
}
