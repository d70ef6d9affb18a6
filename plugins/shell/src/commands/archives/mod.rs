//! Compression and archives.

mod compress;
mod members;
mod tar;
mod tar_format;
mod zip;
mod zip_times;

use super::call::Command;

pub const ALL: &[&[Command]] = &[compress::COMMANDS, tar::COMMANDS, zip::COMMANDS];
