//! Full-text search over transcripts.

use creel_core::{AgentId, Status};

use super::rows::entry_or_notice;
use super::transaction::{Db, Tx};
use crate::{Entry, EntryId, Hit, Result, Search, SessionTraits, searchable};

/// Entries indexed in one transaction, so that other writers are not kept waiting.
const BATCH: usize = 500;

impl Tx<'_> {
    /// Indexes some entries that are new since the last search. Returns whether more are left.
    pub fn index_some(&mut self) -> Result<bool> {
        let fresh = self.all(
            "SELECT * FROM entries WHERE id > (SELECT last_entry FROM indexed) ORDER BY id LIMIT ?",
            [BATCH],
            entry_or_notice,
        )?;
        for Entry { id, message, .. } in &fresh {
            self.execute("INSERT INTO entry_words (rowid, words) VALUES (?, ?)", (id, spaced(&searchable(message))))?;
        }
        self.execute(
            "UPDATE indexed SET last_entry = max(last_entry, ?)",
            [fresh.last().map_or(EntryId(0), |entry| entry.id)],
        )?;
        Ok(fresh.len() == BATCH)
    }
}

impl Db<'_> {
    pub fn search(&self, Search { query, only, before, limit }: &Search) -> Result<Vec<Hit>> {
        // Each word is a quoted phrase, so nothing in it is read as FTS5 syntax.
        let words = query.split_whitespace().filter(|word| word.contains(char::is_alphanumeric));
        let phrases: Vec<_> = words.map(|word| format!("\"{}\"", spaced(word).replace(['"', '\0'], " "))).collect();
        if phrases.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT e.* FROM entry_words
                   CROSS JOIN entries e ON e.id = entry_words.rowid CROSS JOIN sessions s ON s.id = e.session
                   WHERE entry_words MATCH ?1 AND entry_words.rowid < ?2 AND (?3 IS NULL OR s.agent = ?3)
                       AND (?4 IS NULL OR s.status = ?4) AND (?5 IS NULL OR e.at >= ?5) AND (?6 IS NULL OR e.at < ?6)
                   ORDER BY entry_words.rowid DESC LIMIT ?7";
        let SessionTraits { agent, status, since, until } = only;
        let (agent, status) = (agent.as_ref().map(AgentId::as_str), status.map(Status::as_str));
        let params = (phrases.join(" "), before.unwrap_or(EntryId(i64::MAX)), agent, status, since, until, limit);
        let found = self.all(sql, params, |row| Ok((row.get("session")?, entry_or_notice(row)?)))?;
        found.into_iter().map(|(session, entry)| Ok(Hit { session: self.session(session)?, entry })).collect()
    }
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
