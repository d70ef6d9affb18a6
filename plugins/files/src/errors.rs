//! Error messages that several tools share.

/// No usable path is longer. The rest would push the cause past the output limit.
const MAX_SHOWN_CHARS: usize = 4096;

/// Puts the path into an I/O error, which otherwise names none.
pub fn about(path: impl AsRef<std::path::Path>) -> impl Fn(std::io::Error) -> String {
    move |error| {
        let (path, cause) = (path.as_ref().to_string_lossy(), error.to_string());
        format!("{path:.MAX_SHOWN_CHARS$}: {}", cause.split(" (os error").next().unwrap_or(&cause))
    }
}

/// Says why a change does not fit `text`. A lone CR looks like any other line ending, so it is named.
pub fn misfit(path: &str, text: &str, why: String) -> String {
    let hint = "; its lines end in CR alone, so use edit with \\r between them, or save it with LF or CRLF";
    format!("{path}: {why}{}. Nothing was changed", if text.contains('\r') && !text.contains('\n') { hint } else { "" })
}
