//! Reads a workspace's text files for a prompt. The host reads as a guest would, so a link leads nowhere new.

use creel_core::path::GuestPath;
use creel_core::text;
use creel_sandbox::fs::Files;

/// The longest character in UTF-8.
const BYTES_PER_CHAR: u64 = 4;

/// More than `chars` characters of a text file, if it has them. `NAME.md` may also be saved as `Name.md` or `name.md`.
/// A file that cannot be used is logged.
pub(crate) fn read_any_case(files: &Files, folder: &str, name: &str, chars: usize) -> Option<String> {
    let lower = name.to_lowercase();
    let capitalised = format!("{}{}", &name[..1], &lower[1..]);
    // One character more shows that there is more, and a byte order mark takes the room of another.
    let limit = (chars as u64).saturating_add(2).saturating_mul(BYTES_PER_CHAR);
    for spelling in [name, &capitalised, &lower] {
        let path = GuestPath::new(folder).join(spelling);
        let why = match files.read(&path, limit) {
            Err(error) if error.is_missing() => continue,
            Err(error) => error.to_string(),
            Ok(bytes) => match decode(&bytes) {
                Some(text) => return Some(text),
                None => "it is not UTF-8 text; save it as UTF-8".into(),
            },
        };
        tracing::warn!("{} is left out of the prompt: {why}", text::one_line(&path.to_string()));
        return None;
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
