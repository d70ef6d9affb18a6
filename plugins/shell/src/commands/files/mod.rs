//! Commands that look at files and folders, or change them.

mod attributes;
mod changes;
mod facts;
mod find;
mod ls;
mod making;
mod names;

pub use facts::mode_letters;

use super::call::Command;

pub const ALL: &[&[Command]] =
    &[ls::COMMANDS, find::COMMANDS, changes::COMMANDS, making::COMMANDS, names::COMMANDS, attributes::COMMANDS];
