//! Joins a page's glyphs into words and lines. Lines stay in the order in which they were drawn, which is the order of
//! reading for nearly every program, with columns too.

use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};
use unicode_normalization::UnicodeNormalization;

use super::matrix::Point;

// Distances, in units of the letters' height.
const WORD_GAP: f64 = 0.14;
/// Chinese and Japanese have no spaces, and justified lines spread their characters out.
const IDEOGRAPH_GAP: f64 = 0.7;
const COLUMN_GAP: f64 = 1.2;
/// An index or a footnote's mark is nearer to its line than this.
const LINE_GAP: f64 = 0.6;
const PARAGRAPH_GAP: f64 = 1.9;

/// Where a glyph stands, measured along and across its direction of writing.
#[derive(Clone, Copy)]
pub struct Place {
    direction: Point,
    start: f64,
    end: f64,
    baseline: f64,
    height: f64,
}

impl Place {
    /// `width` is in units of the length of `forward`.
    pub fn new((x, y): Point, forward: Point, width: f64, height: f64) -> Self {
        let length = forward.0.hypot(forward.1);
        let (cos, sin) = (forward.0 / length, forward.1 / length);
        let start = x * cos + y * sin;
        Self { direction: (cos, sin), start, end: start + width * length, baseline: y * cos - x * sin, height }
    }
}

struct Cell {
    text: String,
    place: Place,
}

#[derive(Default)]
pub struct Layout {
    text: String,
    line: Vec<Cell>,
}

impl Layout {
    pub fn add(&mut self, mut text: String, place: Place) {
        if let Some(last) = self.line.last_mut() {
            let height = place.height.max(last.place.height);
            let is_turned =
                place.direction.0 * last.place.direction.0 + place.direction.1 * last.place.direction.1 < 0.99;
            let rise = (place.baseline - last.place.baseline).abs() / height;
            let overlaps = place.start < last.place.end - WORD_GAP * height && place.end > last.place.start;
            if is_turned || rise > LINE_GAP {
                self.end_line();
                self.text += if is_turned || rise > PARAGRAPH_GAP { "\n" } else { "" };
            } else if text == last.text
                && rise < 0.1
                && (place.start - last.place.start).abs() < 0.2 * (place.end - place.start)
            {
                // A letter is drawn twice to make it bold.
                return;
            } else if let Some(accent) = combining(&last.text).filter(|_| overlaps) {
                text = text.replace('ı', "i") + accent;
                self.line.pop();
            } else if let Some(accent) = combining(&text).filter(|_| overlaps) {
                return last.text += accent;
            }
        }
        self.line.push(Cell { text, place });
    }

    /// Adds a glyph whose text an earlier one has given.
    pub fn widen_last(&mut self, place: Place) {
        if let Some(Cell { place: last, .. }) = self.line.last_mut() {
            (last.start, last.end) = (last.start.min(place.start), last.end.max(place.end));
        }
    }

    pub fn finish(mut self) -> String {
        self.end_line();
        self.text
    }

    fn end_line(&mut self) {
        let mut cells = std::mem::take(&mut self.line);
        cells.retain(|cell| !cell.text.is_empty());
        let has_right_to_left = cells.iter().any(|cell| cell.text.chars().any(is_right_to_left));
        if has_right_to_left {
            cells.sort_by(|a, b| a.place.start.total_cmp(&b.place.start));
        }
        let mut pieces = Vec::new();
        for (index, cell) in cells.iter().enumerate() {
            pieces.extend(index.checked_sub(1).and_then(|before| separator(&cells[before], cell)));
            pieces.push(cell.text.as_str());
        }
        let line = if has_right_to_left { in_reading_order(&pieces) } else { pieces.concat() };
        let line = plain(line.trim());
        if !line.is_empty() {
            self.text.extend([&line, "\n"]);
        }
    }
}

fn separator(left: &Cell, right: &Cell) -> Option<&'static str> {
    let gap = (right.place.start - left.place.end) / left.place.height.max(right.place.height);
    let is_ideograph = |character: char| matches!(character, '\u{2e80}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}');
    let are_ideographs = left.text.ends_with(is_ideograph) && right.text.starts_with(is_ideograph);
    if gap.abs() > COLUMN_GAP && (gap > 0.0 || right.place.end < left.place.start) {
        Some("\t")
    } else if left.text.ends_with(' ') || right.text.starts_with(' ') {
        None
    } else {
        (gap > if are_ideographs { IDEOGRAPH_GAP } else { WORD_GAP }).then_some(" ")
    }
}

/// TeX draws an accent as a glyph of its own, over its letter.
fn combining(accent: &str) -> Option<&'static str> {
    Some(match accent {
        "`" => "\u{300}",
        "´" => "\u{301}",
        "ˆ" => "\u{302}",
        "˜" => "\u{303}",
        "¯" => "\u{304}",
        "˘" => "\u{306}",
        "˙" => "\u{307}",
        "¨" => "\u{308}",
        "˚" => "\u{30a}",
        "˝" => "\u{30b}",
        "ˇ" => "\u{30c}",
        "¸" => "\u{327}",
        _ => return None,
    })
}

fn is_right_to_left(character: char) -> bool {
    !character.is_ascii() && matches!(bidi_class(character), BidiClass::R | BidiClass::AL)
}

/// Arabic and Hebrew are drawn from the left. Reordering them as for display turns them back.
fn in_reading_order(pieces: &[&str]) -> String {
    let initials: String = pieces.iter().filter_map(|piece| piece.chars().next()).collect();
    let count = |test: fn(char) -> bool| initials.chars().filter(|initial| test(*initial)).count();
    let level = if 2 * count(is_right_to_left) >= count(char::is_alphabetic) { Level::rtl() } else { Level::ltr() };
    let levels = ParagraphBidiInfo::new(&initials, Some(level)).reordered_levels_per_char(0..initials.len());
    ParagraphBidiInfo::reorder_visual(&levels).into_iter().map(|index| pieces[index]).collect()
}

/// Spells out what only a font would use: ligatures, Arabic's joined forms, and radicals that stand for ideographs.
fn plain(line: &str) -> String {
    let mut plain = String::with_capacity(line.len());
    for character in line.chars() {
        match character {
            '\u{2f00}'..='\u{2fd5}' | '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' => {
                plain.extend(character.nfkc())
            }
            '\t' => plain.push('\t'),
            _ if character.is_control() => plain.push(' '),
            _ => plain.push(character),
        }
    }
    if plain.is_ascii() { plain } else { plain.nfc().collect() }
}
