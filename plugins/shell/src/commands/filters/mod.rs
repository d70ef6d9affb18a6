//! Commands that turn their input into their output.

mod columns;
mod dumps;
mod encodings;
mod ends;
mod envsubst;
mod lines;
mod sort;
mod sorted;
mod tr;

use super::call::Command;

pub const ALL: &[&[Command]] = &[
    lines::COMMANDS,
    ends::COMMANDS,
    columns::COMMANDS,
    sort::COMMANDS,
    sorted::COMMANDS,
    tr::COMMANDS,
    encodings::COMMANDS,
    dumps::COMMANDS,
    envsubst::COMMANDS,
];
