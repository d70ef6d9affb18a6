//! Ranks paragraphs by how much of a query they hold, counting rare words for more.

use std::collections::{BTreeSet, HashSet};

pub const MAX_PASSAGE_BYTES: usize = 700;

pub struct Hit<'a> {
    pub path: &'a str,
    pub first_line: usize,
    pub last_line: usize,
    pub text: String,
    /// From 0 to 1. By keywords alone, it is 1 if the passage holds every term of the query.
    pub score: f64,
}

/// Every passage of the files, with its score.
pub fn by_keywords<'a>(files: &'a [(String, String)], query: &str) -> Vec<Hit<'a>> {
    let wanted: BTreeSet<String> = terms(query).into_iter().collect();
    let mut hits: Vec<Hit<'a>> = files.iter().flat_map(|(path, text)| passages(path, text)).collect();
    let held: Vec<HashSet<String>> =
        hits.iter().map(|hit| terms(&hit.text).into_iter().filter(|term| wanted.contains(term)).collect()).collect();
    let rarity = |term: &String| {
        (1.0 + held.len() as f64 / held.iter().filter(|terms| terms.contains(term)).count().max(1) as f64).ln()
    };
    let weights: Vec<(&String, f64)> = wanted.iter().map(|term| (term, rarity(term))).collect();
    let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
    for (hit, terms) in hits.iter_mut().zip(&held) {
        hit.score = weights.iter().filter(|(term, _)| terms.contains(*term)).map(|(_, weight)| weight / total).sum();
    }
    hits
}

/// Those that match at all, best first, and cut to a length that a result can hold.
pub fn best_first(mut hits: Vec<Hit<'_>>) -> Vec<Hit<'_>> {
    for hit in &mut hits {
        if hit.text.len() > 3 * MAX_PASSAGE_BYTES {
            hit.text.truncate(hit.text.floor_char_boundary(3 * MAX_PASSAGE_BYTES));
            hit.text += "… [memory_get has the rest]";
        }
    }
    hits.retain(|hit| hit.score > 0.0);
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits
}

fn passages<'a>(path: &'a str, text: &str) -> Vec<Hit<'a>> {
    let mut passages: Vec<Hit<'a>> = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        match passages.last_mut() {
            Some(open) if open.last_line + 1 == number && open.text.len() + line.len() < MAX_PASSAGE_BYTES => {
                open.text.extend(["\n", line]);
                open.last_line = number;
            }
            _ => passages.push(Hit { path, first_line: number, last_line: number, text: line.into(), score: 0.0 }),
        }
    }
    passages
}

/// Lower-case words. Scripts that are written without spaces give each character, and each pair of them.
fn terms(text: &str) -> Vec<String> {
    let unspaced = |c: char| matches!(c, '\u{e00}'..='\u{eff}' | '\u{2e80}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..);
    let mut terms = Vec::new();
    for word in text.to_lowercase().split(|c: char| !c.is_alphanumeric()) {
        for run in word.chars().collect::<Vec<_>>().chunk_by(|a, b| unspaced(*a) == unspaced(*b)) {
            if unspaced(run[0]) {
                terms.extend(run.chunks(1).chain(run.windows(2)).map(String::from_iter));
            } else {
                terms.push(String::from_iter(run));
            }
        }
    }
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_passage_with_the_rare_word_comes_first_in_any_script() {
        let files =
            [("a.md".into(), "The cat.\r\n\r\nThe LOBSTER pot.\r\n\r\n用户喜欢喝绿茶。\r\n\r\n绿色的茶几".to_string())];
        let first = |query| best_first(by_keywords(&files, query)).first().map(|hit| hit.first_line);
        assert_eq!((first("the lobster"), first("绿茶"), first("crab")), (Some(3), Some(5), None));
    }
}
