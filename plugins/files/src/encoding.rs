//! Text in encodings other than UTF-8. A byte-order mark is honoured, any other is named by the caller, and none is guessed.

use creel_sdk::Result;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// Follows an error about a file that is not UTF-8.
pub const ADVICE: &str = "name its encoding with the parameter encoding, such as gbk, shift_jis, utf-16 or latin1";

/// The encoding that a tool's parameter names.
pub fn named(label: Option<&str>) -> Result<Option<&'static Encoding>> {
    let Some(label) = label.filter(|label| !label.is_empty()) else { return Ok(None) };
    // Python's and Windows' spellings, which the web's standard lacks.
    let plain = label.trim().to_ascii_lowercase().replace('_', "-");
    let standard = match plain.as_str() {
        "utf-8-sig" => "utf-8",
        "utf16" | "utf-16-le" => "utf-16le",
        "utf-16-be" => "utf-16be",
        "latin-1" => "latin1",
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        other => other,
    };
    let found = [standard, label].into_iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    let known =
        "utf-8, utf-16le, utf-16be, gbk, gb18030, big5, shift_jis, euc-jp, euc-kr, latin1, koi8-r or windows-1251";
    Ok(Some(found.ok_or_else(|| format!("the encoding {label:.40} is not known; use one such as {known}"))?))
}

/// The encoding of a file that starts with these bytes. Its mark outweighs what the caller `named`.
pub fn of(start: &[u8], named: Option<&'static Encoding>) -> Result<&'static Encoding, String> {
    if start.starts_with(b"\xff\xfe\0\0") || start.starts_with(b"\0\0\xfe\xff") {
        return Err("it is UTF-32, which the file tools cannot read; convert it to UTF-8".into());
    }
    Ok(Encoding::for_bom(start).map(|(marked, _)| marked).or(named).unwrap_or(UTF_8))
}

/// A whole file's text, with its mark, and its encoding. It fails unless encoding that text gives the same bytes again.
pub fn decode(bytes: &[u8], named: Option<&'static Encoding>) -> Result<(String, &'static Encoding), String> {
    let encoding = of(bytes, named)?;
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    let text =
        text.ok_or_else(|| format!("it is not {} text, and a change would damage it; {ADVICE}", encoding.name()))?;
    if encoding != UTF_8 && encode(&text, encoding)? != bytes {
        return Err(format!(
            "saving it as {} would alter other characters; convert it to UTF-8 first",
            encoding.name()
        ));
    }
    Ok((text.into_owned(), encoding))
}

pub fn encode(text: &str, encoding: &'static Encoding) -> Result<Vec<u8>, String> {
    if is_utf_16(encoding) {
        let bytes_of = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(bytes_of).collect());
    }
    let (bytes, _, has_unmappable) = encoding.encode(text);
    if has_unmappable {
        let lacking = text.chars().find(|character| encoding.encode(&character.to_string()).2).unwrap_or_default();
        return Err(format!("{} has no character {lacking:?}", encoding.name()));
    }
    Ok(bytes.into_owned())
}

/// The bytes of a new file. In UTF-16 it gets a mark, without which few programs could read it.
pub fn encode_new(text: &str, named: Option<&'static Encoding>) -> Result<Vec<u8>, String> {
    let encoding = named.unwrap_or(UTF_8);
    if is_utf_16(encoding) && !text.starts_with('\u{feff}') {
        return encode(&format!("\u{feff}{text}"), encoding);
    }
    encode(text, encoding)
}

pub fn is_utf_16(encoding: &'static Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}
