//! Commands that calculate.

mod bc;
mod date;
mod expr;
mod seq;

use super::call::Command;

pub const ALL: &[&[Command]] = &[bc::COMMANDS, date::COMMANDS, expr::COMMANDS, seq::COMMANDS];
