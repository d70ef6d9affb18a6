//! What the codes of a one-byte font stand for, where it has no map to Unicode.

use hayro_syntax::object::{Array, Dict, Name, Object, Stream};
use pdf_encoding::{ForwardMap, MACEXPERT, MACROMAN, STANDARD, SYMBOL, WINANSI, ZDINGBAT, glyphname_to_unicode};

use super::streams::unpack;

/// The text of each of the 256 codes, where it is known.
pub type Texts = Vec<Option<String>>;

pub fn texts(font: &Dict<'_>, font_name: &str) -> Texts {
    let encoding: Option<Dict<'_>> = font.get("Encoding");
    let base = font.get::<Name<'_>>("Encoding").or_else(|| encoding.as_ref()?.get("BaseEncoding"));
    let mut texts = match base.as_deref() {
        Some(b"WinAnsiEncoding") => from_table(&WINANSI),
        Some(b"MacRomanEncoding") => from_table(&MACROMAN),
        Some(b"MacExpertEncoding") => from_table(&MACEXPERT),
        _ if font_name.contains("ZapfDingbats") => from_table(&ZDINGBAT),
        _ if font_name == "Symbol" => from_table(&SYMBOL),
        _ if font.get::<Name<'_>>("Subtype").as_deref() == Some(b"TrueType") => from_table(&WINANSI),
        _ => built_in(font).unwrap_or_else(|| from_table(&STANDARD)),
    };
    let differences = encoding.and_then(|encoding| encoding.get::<Array<'_>>("Differences"));
    let mut code = 0;
    for item in differences.iter().flat_map(|differences| differences.iter::<Object<'_>>()) {
        match item {
            Object::Number(number) => code = usize::try_from(number.as_i64()).unwrap_or(usize::MAX),
            Object::Name(name) if code < texts.len() => {
                texts[code] = text_of_name(name.as_str()).or_else(|| numbered(name.as_str(), code));
                code += 1;
            }
            _ => {}
        }
    }
    texts
}

/// The tables give the codes of the hyphen and the space as their special forms.
fn from_table(table: &ForwardMap) -> Texts {
    let plain = |character| match character {
        '\u{ad}' => '-',
        '\u{a0}' => ' ',
        other => other,
    };
    (0..=255).map(|code| table.get(code).map(|character| plain(character).into())).collect()
}

/// The encoding within an embedded Type 1 or CFF font, which is all that TeX's fonts often have.
fn built_in(font: &Dict<'_>) -> Option<Texts> {
    let descriptor: Dict<'_> = font.get("FontDescriptor")?;
    if let Some(program) = descriptor.get::<Stream<'_>>("FontFile3") {
        let program = unpack(&program).ok()?.bytes;
        let table = cff_parser::Table::parse(&program)?;
        return Some((0..=255).map(|code| text_of_name(table.glyph_name(table.glyph_index(code)?)?)).collect());
    }
    let program = unpack(&descriptor.get("FontFile")?).ok()?.bytes;
    let header = String::from_utf8_lossy(&program[..memchr::memmem::find(&program, b"eexec")?]);
    let mut texts = vec![None; 256];
    // Each entry reads `dup 65 /A put`.
    for entry in header.split_once("/Encoding")?.1.split("dup ") {
        if let Some((code, rest)) = entry.split_once('/')
            && let Ok(code) = code.trim().parse::<u8>()
        {
            texts[usize::from(code)] = rest.split_whitespace().next().and_then(text_of_name);
        }
    }
    texts.iter().any(Option::is_some).then_some(texts)
}

/// Follows Adobe's rules for the names of glyphs, such as `eacute`, `f_f_i`, `one.oldstyle` and `uni4E2D`.
pub fn text_of_name(name: &str) -> Option<String> {
    /// TeX names a larger form of a sign after the sign.
    const SIZES: [&str; 6] = ["display", "text", "big", "Big", "bigg", "Bigg"];
    let part = |part: &str| {
        let listed = glyphname_to_unicode(part)
            .or_else(|| SIZES.iter().find_map(|size| glyphname_to_unicode(part.strip_suffix(size)?)));
        listed.map(String::from).or_else(|| {
            let digits = part.strip_prefix("uni").or(part.strip_prefix('u')).filter(|digits| digits.len() >= 4)?;
            Some(char::from_u32(u32::from_str_radix(digits, 16).ok()?)?.into())
        })
    };
    name.split('.').next()?.split('_').map(part).collect()
}

/// Bitmap fonts name each glyph after its own code, as in `a65`.
fn numbered(name: &str, code: usize) -> Option<String> {
    let number: u8 = name.trim_start_matches(char::is_alphabetic).parse().ok()?;
    (usize::from(number) == code && number.is_ascii_graphic()).then(|| char::from(number).into())
}
