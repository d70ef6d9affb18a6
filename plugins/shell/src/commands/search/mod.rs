//! `grep` and `rg`, which share the search of one input.

mod grep;
mod ignores;
mod rg;
mod searcher;

use super::call::Command;

pub const ALL: &[&[Command]] = &[grep::COMMANDS, rg::COMMANDS];
