//! The commands that are part of bash itself.

mod control;
mod declare;
mod lookup;
mod options;
mod print;
mod read;
mod test;

use super::call::Command;

pub const ALL: &[&[Command]] = &[
    print::COMMANDS,
    test::COMMANDS,
    control::COMMANDS,
    read::COMMANDS,
    declare::COMMANDS,
    options::COMMANDS,
    lookup::COMMANDS,
];

pub use lookup::is_own;
pub use options::apply_options;
