//! Reads a workspace's text files for a prompt. The host reads as a guest would, so a link leads nowhere new.

use creel_core::path::GuestPath;
use creel_sandbox::fs::Files;

/// The longest character in UTF-8.
const BYTES_PER_CHAR: u64 = 4;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error(transparent)]
    File(#[from] creel_sandbox::fs::Error),
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotText,
}

/// More than `chars` characters of a text file, if it has them.
pub(crate) fn read(files: &Files, path: &GuestPath, chars: usize) -> Result<String, Unreadable> {
    // One character more shows that there is more, and a byte order mark takes the room of another.
    let limit = (chars as u64).saturating_add(2).saturating_mul(BYTES_PER_CHAR);
    decode(&files.read(path, limit)?).ok_or(Unreadable::NotText)
}

/// As [`read`], for a file at the top of the workspace. `NAME.md` may also be saved as `Name.md` or `name.md`. A file
/// that cannot be used is logged.
pub(crate) fn read_any_case(files: &Files, name: &str, chars: usize) -> Option<String> {
    let lower = name.to_lowercase();
    let capitalised = format!("{}{}", &name[..1], &lower[1..]);
    for spelling in [name, &capitalised, &lower] {
        let path = GuestPath::new(spelling);
        match read(files, &path, chars) {
            Ok(text) => return Some(text),
            Err(Unreadable::File(error)) if error.is_missing() => {}
            Err(why) => {
                tracing::warn!("{path} is left out of the prompt: {why}");
                return None;
            }
        }
    }
    None
}

fn decode(bytes: &[u8]) -> Option<String> {
    // An error with no length is a character that the limit has cut.
    if std::str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some()) {
        return None;
    }
    let text = String::from_utf8_lossy(bytes);
    Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
