//! Splits the strings of a page into glyphs, and says what each one means and how wide it is.

use std::cell::OnceCell;
use std::collections::HashMap;

use hayro_cmap::{BfString, CMap, CMapName, CidFamily, WritingMode, load_embedded};
use hayro_syntax::object::{self, Array, Dict, Name, Object, Stream};
use pdf_core_14_font_afms as metrics;

use super::encoding::{self, Texts};
use super::streams::unpack;

/// Widths are given in thousandths of the font's size.
const UNITS: f64 = 1000.0;

pub struct Glyph {
    pub text: Option<String>,
    /// In units of the font's size.
    pub width: f64,
    /// Whether it is the one-byte code 32, which word spacing applies to.
    pub is_space: bool,
}

pub struct Font {
    to_unicode: Option<CMap>,
    codes: Codes,
    pub is_vertical: bool,
    /// The height of its letters, in units of its size. Only a Type 3 font has any other than 1.
    pub em: f64,
}

enum Codes {
    OneByte { texts: Texts, widths: Vec<f64> },
    Composite(Box<Composite>),
}

struct Composite {
    encoding: CMap,
    /// The first and last character id of each range, and their width. It is sorted.
    widths: Vec<(u32, u32, f64)>,
    default_width: f64,
    /// One of Adobe's collections for Chinese, Japanese and Korean, in which each id has a known meaning.
    collection: Option<CMapName<'static>>,
    collection_to_unicode: OnceCell<Option<CMap>>,
}

impl Font {
    pub fn new(font: &Dict<'_>) -> Self {
        let to_unicode = font.get("ToUnicode").and_then(cmap);
        if let Some(composite) = Composite::new(font) {
            let is_vertical = composite.encoding.metadata().writing_mode == Some(WritingMode::Vertical);
            return Self { to_unicode, codes: Codes::Composite(Box::new(composite)), is_vertical, em: 1.0 };
        }
        let name = font.get::<Name<'_>>("BaseFont").map(|name| name.as_str().to_string()).unwrap_or_default();
        let texts = encoding::texts(font, &name);
        let widths = stated_widths(font).unwrap_or_else(|| standard_widths(&name, &texts));
        let widest = widths.iter().copied().fold(0.0, f64::max);
        let em =
            if font.contains_key("FontMatrix") && widest > 0.0 && !(0.2..2.0).contains(&widest) { widest } else { 1.0 };
        Self { to_unicode, codes: Codes::OneByte { texts, widths }, is_vertical: false, em }
    }

    /// Takes the next glyph off the front of `bytes`.
    pub fn next_glyph(&self, bytes: &mut &[u8]) -> Option<Glyph> {
        let length = if let Codes::Composite(font) = &self.codes { font.code_length(bytes) } else { 1 };
        let code = bytes.split_off(..length)?.iter().fold(0, |code, byte| code << 8 | u32::from(*byte));
        let mapped = self.to_unicode.as_ref().and_then(|map| look_up(map, code));
        let (text, width) = match &self.codes {
            Codes::OneByte { texts, widths } => {
                (mapped.or_else(|| texts[code as usize].clone()), widths[code as usize])
            }
            Codes::Composite(font) => {
                let id = font.encoding.lookup_cid_code(code, length as u8).unwrap_or(0);
                (mapped.or_else(|| font.text(id)), if self.is_vertical { 1.0 } else { font.width(id) })
            }
        };
        Some(Glyph { text, width, is_space: length == 1 && code == 32 })
    }
}

impl Composite {
    fn new(font: &Dict<'_>) -> Option<Self> {
        let inner: Dict<'_> = font.get::<Array<'_>>("DescendantFonts")?.iter().next()?;
        let collection = inner.get::<Dict<'_>>("CIDSystemInfo").and_then(|about| {
            let field = |key| about.get::<object::String<'_>>(key);
            CidFamily::from_registry_ordering(&field("Registry")?, &field("Ordering")?).ucs2_cmap()
        });
        let mut widths = inner.get("W").map(ranges_of_widths).unwrap_or_default();
        widths.sort_by_key(|(first, ..)| *first);
        Some(Self {
            encoding: font.get("Encoding").and_then(cmap).unwrap_or_else(CMap::identity_h),
            widths,
            default_width: inner.get("DW").unwrap_or(UNITS),
            collection,
            collection_to_unicode: OnceCell::new(),
        })
    }

    /// A code is in a range if each of its bytes lies between those of the range's ends.
    fn code_length(&self, bytes: &[u8]) -> usize {
        let maps = std::iter::successors(Some(&self.encoding), |map| map.base());
        let fitting = maps.flat_map(CMap::codespace_ranges).find_map(|range| {
            let length = usize::from(range.byte_len()).clamp(1, 4);
            let ends = range.low().to_be_bytes().into_iter().zip(range.high().to_be_bytes()).skip(4 - length);
            bytes
                .get(..length)?
                .iter()
                .zip(ends)
                .all(|(byte, (low, high))| (low..=high).contains(byte))
                .then_some(length)
        });
        fitting.unwrap_or(2)
    }

    fn text(&self, id: u32) -> Option<String> {
        look_up(self.collection_to_unicode.get_or_init(|| predefined(self.collection?)).as_ref()?, id)
    }

    fn width(&self, id: u32) -> f64 {
        let before = &self.widths[..self.widths.partition_point(|(first, ..)| *first <= id)];
        before.last().filter(|(_, last, _)| id <= *last).map_or(self.default_width, |(.., width)| *width) / UNITS
    }
}

/// Each entry is `first [width width …]` or `first last width`.
fn ranges_of_widths(entries: Array<'_>) -> Vec<(u32, u32, f64)> {
    let (mut entries, mut ranges) = (entries.iter::<Object<'_>>(), Vec::new());
    while let Some(Object::Number(first)) = entries.next() {
        let first = first.as_f64() as u32;
        match entries.next() {
            Some(Object::Array(widths)) => {
                ranges.extend((first..=u32::MAX).zip(widths.iter::<f64>()).map(|(id, width)| (id, id, width)));
            }
            Some(Object::Number(last)) => {
                let width = entries.next().and_then(Object::into_number);
                ranges.extend(width.map(|width| (first, last.as_f64() as u32, width.as_f64())));
            }
            _ => break,
        }
    }
    ranges
}

fn stated_widths(font: &Dict<'_>) -> Option<Vec<f64>> {
    let scale = font.get::<[f64; 6]>("FontMatrix").map_or(1.0 / UNITS, |matrix| matrix[0].abs());
    let stated = font.get::<Array<'_>>("Widths")?;
    let mut widths = vec![0.0; 256];
    for (width, stated) in widths.iter_mut().skip(font.get("FirstChar").unwrap_or(0)).zip(stated.iter::<f64>()) {
        *width = stated * scale;
    }
    Some(widths)
}

/// A PDF need not state the widths of the fonts that every reader has.
fn standard_widths(font_name: &str, texts: &Texts) -> Vec<f64> {
    let table = match (font_name.contains("Times"), font_name.contains("Bold"), font_name.contains("Italic")) {
        _ if font_name.contains("Courier") => return vec![0.6; 256],
        (true, false, false) => metrics::TIMES_ROMAN,
        (true, false, true) => metrics::TIMES_ITALIC,
        (true, true, false) => metrics::TIMES_BOLD,
        (true, true, true) => metrics::TIMES_BOLD_ITALIC,
        (false, false, _) => metrics::HELVETICA,
        (false, true, _) => metrics::HELVETICA_BOLD,
    };
    // Each row reads `C 65 ; WX 667 ; N A ; …`.
    let row = |row: &str| {
        let field = |key| row.split_once(key)?.1.split(' ').next();
        Some((encoding::text_of_name(field("; N ")?)?, field("; WX ")?.parse::<f64>().ok()? / UNITS))
    };
    let rows = table.lines().take_while(|row| !row.starts_with("EndCharMetrics"));
    let by_text: HashMap<String, f64> = rows.filter_map(row).collect();
    texts.iter().map(|text| text.as_ref().and_then(|text| by_text.get(text)).copied().unwrap_or(0.6)).collect()
}

fn cmap(object: Object<'_>) -> Option<CMap> {
    match object {
        Object::Name(name) => predefined(CMapName::from_bytes(&name)),
        object => CMap::parse(&unpack(&Stream::try_from(object).ok()?).ok()?.bytes, load_embedded),
    }
}

fn predefined(name: CMapName<'_>) -> Option<CMap> {
    match name {
        // These two are the usual ones, and need not wait for the others to be unpacked.
        CMapName::IdentityH => Some(CMap::identity_h()),
        CMapName::IdentityV => Some(CMap::identity_v()),
        name => CMap::parse(load_embedded(name)?, load_embedded),
    }
}

fn look_up(map: &CMap, code: u32) -> Option<String> {
    match map.lookup_bf_string(code)? {
        BfString::Char('\0' | '\u{fffd}' | '\u{ffff}') => None,
        BfString::Char(character) => Some(character.into()),
        BfString::String(text) => Some(text),
    }
}
