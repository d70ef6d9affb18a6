//! `diff` and `cmp`.

mod compare;
mod hunks;

use super::call::Command;

pub const ALL: &[&[Command]] = &[compare::COMMANDS];
