//! `diff` and `cmp`.

mod compare;
mod hunks;
mod script;

use super::call::Command;

pub const ALL: &[&[Command]] = &[compare::COMMANDS];
