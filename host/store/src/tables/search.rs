//! Full-text search over transcripts.

use creel_core::{AgentId, Status, text};
use unicode_normalization::UnicodeNormalization;

use super::rows::entry_or_notice;
use super::transaction::{Db, Tx};
use crate::{Entry, EntryId, Hit, Result, Search, SessionTraits, searchable};

/// Entries indexed in one transaction, so that other writers are not kept waiting.
const BATCH: usize = 500;
/// PostgreSQL refuses to index a word of a few kilobytes.
const MAX_WORD_BYTES: usize = 200;

impl Tx<'_> {
    /// Indexes some entries that are new since the last search. Returns whether more are left.
    pub fn index_some(&mut self) -> Result<bool> {
        let fresh = self.all(
            "SELECT * FROM entries WHERE id > (SELECT last_entry FROM indexed) ORDER BY id LIMIT ?",
            [BATCH],
            entry_or_notice,
        )?;
        for Entry { id, message, .. } in &fresh {
            let words = self.by_dialect::<fn(&str) -> String>(spaced, plain_words)(&searchable(message));
            self.execute("INSERT INTO entry_words (rowid, words) VALUES (?, ?)", (id, words))?;
        }
        if let Some(last) = fresh.last() {
            self.execute("UPDATE indexed SET last_entry = ?", [last.id])?;
        }
        Ok(fresh.len() == BATCH)
    }
}

impl Db<'_> {
    pub fn search(&self, Search { query, only, before, limit }: &Search) -> Result<Vec<Hit>> {
        let phrases: Vec<_> = query.split_whitespace().filter(|word| word.contains(char::is_alphanumeric)).collect();
        if phrases.is_empty() {
            return Ok(Vec::new());
        }
        // Each is quoted, so nothing in it is read as FTS5's syntax. Plain words hold no wildcard of LIKE's.
        let quoted = |phrase: &str| format!("\"{}\" ", spaced(phrase).replace(['"', '\0'], " "));
        let pattern = |phrase: &str| format!("%{}%|", plain_words(phrase));
        let wanted: String = phrases.into_iter().map(self.by_dialect::<fn(&str) -> String>(quoted, pattern)).collect();
        // SQLite takes the tables of a CROSS JOIN in the order given.
        let (join, is_match) = self.by_dialect(
            ("CROSS JOIN", "entry_words MATCH ?1"),
            (
                "JOIN",
                "string_to_array(words, ' ') @> array_remove(string_to_array(translate(?1, '%|', ''), ' '), '')
                 AND words LIKE ALL (string_to_array(rtrim(?1, '|'), '|'))",
            ),
        );
        let sql = format!(
            "SELECT e.* FROM entry_words {join} entries e ON e.id = entry_words.rowid {join} sessions s ON s.id = e.session
             WHERE {is_match} AND entry_words.rowid < ?2 AND (?3 IS NULL OR s.agent = ?3)
                 AND (?4 IS NULL OR s.status = ?4) AND (?5 IS NULL OR e.at >= ?5) AND (?6 IS NULL OR e.at < ?6)
             ORDER BY entry_words.rowid DESC LIMIT ?7"
        );
        let SessionTraits { agent, status, since, until } = only;
        let (agent, status) = (agent.as_ref().map(AgentId::as_str), status.map(Status::as_str));
        let params = (wanted, before.unwrap_or(EntryId(i64::MAX)), agent, status, since, until, limit);
        let found = self.all(&sql, params, |row| Ok((row.get("session")?, entry_or_notice(row)?)))?;
        found.into_iter().map(|(session, entry)| Ok(Hit { session: self.session(session)?, entry })).collect()
    }
}

/// The words as SQLite's index reads them, in lower case and without accents, each between two spaces.
fn plain_words(text: &str) -> String {
    let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
    let plain: String = spaced(text).nfd().filter(|c| !is_accent(c)).nfc().flat_map(char::to_lowercase).collect();
    let mut words = String::from(" ");
    for word in plain.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        words.extend([text::head(word, MAX_WORD_BYTES), " "]);
    }
    words
}

/// Makes each character of a script without spaces a word, so that a phrase search finds any run of them.
fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        if matches!(c, '\u{e00}'..='\u{eff}' | '\u{2e80}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
        {
            spaced.extend([' ', c, ' ']);
        } else {
            spaced.push(c);
        }
    }
    spaced
}
