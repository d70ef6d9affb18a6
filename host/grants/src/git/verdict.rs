//! The answer of a check on a file's content.

use creel_core::text::{one_line, shorten};

/// The error is the reason for a refusal.
pub(super) type Verdict = Result<(), String>;

/// A program's bytes, fit for a refusal.
pub(super) fn shown(bytes: &[u8]) -> String {
    one_line(&shorten(&String::from_utf8_lossy(bytes), 120)).into_owned()
}
