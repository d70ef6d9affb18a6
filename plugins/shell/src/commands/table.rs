//! All the built-in commands.

use super::call::Command;
use super::{archives, awk, builtins, curl, diff, files, filters, jq, numbers, patch, runners, search, sed};

pub fn all() -> impl Iterator<Item = &'static Command> {
    const SINGLE: &[&[Command]] =
        &[awk::COMMANDS, curl::COMMANDS, jq::COMMANDS, patch::COMMANDS, runners::COMMANDS, sed::COMMANDS];
    let groups = [builtins::ALL, filters::ALL, files::ALL, search::ALL, diff::ALL, numbers::ALL, archives::ALL, SINGLE];
    groups.into_iter().flatten().copied().flatten()
}
