//! The numbers of a Word document's lists and headings. The file holds only their pattern, and the text refers to them.

use std::collections::HashMap;

use roxmltree::Node;

use super::xml::{attribute, children, value};

const LEVELS: usize = 9;

#[derive(Clone)]
struct Level {
    start: u32,
    format: String,
    /// Such as `%1.%2)`.
    pattern: String,
}

struct List {
    /// Lists with the same definition count on from each other.
    definition: String,
    /// The numbers that it sets when it is first used, by level.
    restarts: Vec<(usize, u32)>,
}

#[derive(Default)]
pub struct Numbering {
    definitions: HashMap<String, Vec<Level>>,
    lists: HashMap<String, List>,
    /// The last number of each level, by definition.
    counts: HashMap<String, [Option<u32>; LEVELS]>,
}

impl Numbering {
    pub fn new(root: Node<'_, '_>) -> Self {
        let level = |level| Level {
            start: value(level, &["start"]).and_then(|start| start.parse().ok()).unwrap_or(1),
            format: value(level, &["numFmt"]).unwrap_or("decimal").into(),
            pattern: value(level, &["lvlText"]).unwrap_or_default().into(),
        };
        let definitions = children(root, "abstractNum").filter_map(|definition| {
            let levels = children(definition, "lvl").take(LEVELS).map(level).collect();
            Some((attribute(definition, "abstractNumId")?.to_string(), levels))
        });
        let restart =
            |change| Some((attribute(change, "ilvl")?.parse().ok()?, value(change, &["startOverride"])?.parse().ok()?));
        let lists = children(root, "num").filter_map(|list| {
            let restarts = children(list, "lvlOverride").filter_map(restart).collect();
            let definition = value(list, &["abstractNumId"])?.into();
            Some((attribute(list, "numId")?.to_string(), List { definition, restarts }))
        });
        Self { definitions: definitions.collect(), lists: lists.collect(), counts: HashMap::new() }
    }

    /// Counts a paragraph, and gives its label.
    pub fn next_label(&mut self, list: &str, depth: usize) -> Option<String> {
        let list = self.lists.get_mut(list)?;
        let levels = self.definitions.get(&list.definition)?;
        let level = levels.get(depth)?;
        let counts = self.counts.entry(list.definition.clone()).or_default();
        let restart = list.restarts.iter().position(|(level, _)| *level == depth).map(|at| list.restarts.remove(at).1);
        counts[depth] = restart.or(counts[depth].map(|count| count.saturating_add(1))).or(Some(level.start));
        counts[depth + 1..].fill(None);
        if level.format == "bullet" {
            return Some("-".into());
        }
        let mut label = level.pattern.clone();
        for (index, level) in levels.iter().enumerate().take(depth + 1) {
            label =
                label.replace(&format!("%{}", index + 1), &spell(counts[index].unwrap_or(level.start), &level.format));
        }
        Some(label).filter(|label| !label.is_empty())
    }
}

/// A format that is not known here is written in digits.
fn spell(number: u32, format: &str) -> String {
    match (format, number) {
        ("none", _) => String::new(),
        ("lowerLetter", 1..=26) => char::from(b'a' + number as u8 - 1).into(),
        ("upperLetter", 1..=26) => char::from(b'A' + number as u8 - 1).into(),
        ("lowerRoman", 1..100) => roman(number as usize).to_lowercase(),
        ("upperRoman", 1..100) => roman(number as usize),
        ("chineseCounting" | "chineseCountingThousand" | "japaneseCounting" | "taiwaneseCountingThousand", 1..100) => {
            chinese(number as usize)
        }
        _ => number.to_string(),
    }
}

fn roman(number: usize) -> String {
    const TENS: [&str; 10] = ["", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX", "XC"];
    const ONES: [&str; 10] = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"];
    [TENS[number / 10], ONES[number % 10]].concat()
}

fn chinese(number: usize) -> String {
    const DIGITS: [&str; 10] = ["", "一", "二", "三", "四", "五", "六", "七", "八", "九"];
    let tens = if number >= 20 { DIGITS[number / 10] } else { "" };
    [tens, if number >= 10 { "十" } else { "" }, DIGITS[number % 10]].concat()
}
