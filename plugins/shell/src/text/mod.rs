//! Small languages that several commands share. All work on bytes, and take valid UTF-8 among them for characters.

pub mod charsets;
pub mod dates;
pub mod escapes;
pub mod format;
pub mod glob;
pub mod regex;
pub mod units;
pub mod versions;
