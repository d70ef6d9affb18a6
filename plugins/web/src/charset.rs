//! The encoding that an answer declares.

use encoding_rs::{Encoding, UTF_8};

/// Browsers look at 1 KiB at first, but heed a later `<meta>` too.
const DECLARED_WITHIN_BYTES: usize = 16 << 10;

/// The text, and whether some bytes were not of its encoding. A byte-order mark comes first, then the header, then
/// what the body says of itself.
pub fn decode(body: &[u8], content_type: &str, is_html: bool) -> (String, bool) {
    let in_body = || {
        let start = String::from_utf8_lossy(&body[..body.len().min(DECLARED_WITHIN_BYTES)]).to_ascii_lowercase();
        let in_tag = |rest: &str, key| named_by(key, rest.split('>').next()?);
        let in_declaration = start.trim_start().strip_prefix("<?xml").and_then(|rest| in_tag(rest, "encoding"));
        let mut metas = start.split("<meta").skip(1).filter(|_| is_html);
        // What could be read as ASCII is not UTF-16, whatever it says.
        in_declaration.or_else(|| metas.find_map(|rest| in_tag(rest, "charset"))).map(Encoding::output_encoding)
    };
    let (text, _, is_malformed) = named_by("charset", content_type).or_else(in_body).unwrap_or(UTF_8).decode(body);
    (text.into_owned(), is_malformed)
}

/// The encoding in `key=label`.
fn named_by(key: &str, text: &str) -> Option<&'static Encoding> {
    let label = text.split_once(key)?.1.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
    Encoding::for_label_no_replacement(label.split(['"', '\'', ';', ' ', '/', '?']).next()?.as_bytes())
}
