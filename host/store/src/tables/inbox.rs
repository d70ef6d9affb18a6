//! What is remembered about messages from outside: which have been seen, and who has been paired.

use creel_core::{Channel, Chat, Millis};
use serde::de::DeserializeOwned;

use super::columns::json;
use super::transaction::{Db, Tx};
use crate::{Pairing, PairingRequest, RequestId, Result};

/// Far longer than any service goes on repeating a message.
const SEEN_FOR: Millis = 7 * 24 * 60 * 60 * 1000;

impl Db<'_> {
    pub fn seen(&self, id: &str) -> Result<Option<Option<RequestId>>> {
        self.maybe("SELECT request FROM seen WHERE id = ?", [id], |row| row.get(0))
    }

    pub fn value<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.maybe("SELECT value FROM marks WHERE name = ?", [name], |row| json(row, "value"))
    }

    pub fn is_paired(&self, chat: &Chat, sender: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM pairings WHERE channel = ? AND account = ? AND sender = ? AND code IS NULL";
        self.exists(sql, (chat.channel.as_str(), &chat.account, sender))
    }

    pub fn pairings(&self, code_lasts: Millis) -> Result<Vec<Pairing>> {
        let sql = "SELECT channel, account, sender, name, code FROM pairings WHERE code IS NULL OR at > ? ORDER BY at, sender";
        self.all(sql, [self.now - code_lasts], |row| {
            let (channel, account, sender, name, code) = row.try_into()?;
            Ok(Pairing { channel, account, sender, name, code })
        })
    }
}

impl Tx<'_> {
    /// Returns whether the id is new.
    pub fn mark_seen(&mut self, id: &str, request: Option<RequestId>) -> Result<bool> {
        self.execute("DELETE FROM seen WHERE at < ?", [self.now - SEEN_FOR])?;
        Ok(self.execute("INSERT INTO seen VALUES (?, ?, ?) ON CONFLICT DO NOTHING", (id, request, self.now))? > 0)
    }

    pub fn save_value(&mut self, name: &str, json: &str) -> Result {
        self.execute(
            "INSERT INTO marks VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            (name, json),
        )?;
        Ok(())
    }

    pub fn ask_to_pair(&mut self, asked: &PairingRequest) -> Result<bool> {
        let PairingRequest { chat, sender, name, code, notice, code_lasts, max_open_codes } = asked;
        self.execute("DELETE FROM pairings WHERE code IS NOT NULL AND at <= ?", [self.now - code_lasts])?;
        let sql = "INSERT INTO pairings SELECT ?1, ?2, ?3, ?4, ?5, ?6
                   WHERE (SELECT count(*) FROM pairings WHERE channel = ?1 AND account = ?2 AND code IS NOT NULL) < ?7
                   ON CONFLICT DO NOTHING";
        let row = (chat.channel.as_str(), &chat.account, sender, name, code, self.now, max_open_codes);
        let is_added = self.execute(sql, row)? > 0;
        if is_added {
            self.enqueue(chat, None, notice)?;
        }
        Ok(is_added)
    }

    pub fn approve_pairing(
        &mut self,
        channel: Channel,
        code: &str,
        lasts: Millis,
        notice: &str,
    ) -> Result<Option<String>> {
        let sql = "UPDATE pairings SET code = NULL WHERE channel = ? AND code = upper(?) AND at > ?
                   RETURNING account, sender";
        let approved = self.maybe(sql, (channel.as_str(), code, self.now - lasts), |row| row.try_into())?;
        let Some((account, sender)) = approved else { return Ok(None) };
        let chat = Chat { channel, account, id: sender, thread: None, is_group: false, has_threads: false };
        self.enqueue(&chat, None, notice)?;
        Ok(Some(chat.id))
    }

    pub fn revoke_pairing(&mut self, channel: Channel, sender: &str) -> Result<bool> {
        Ok(self.execute("DELETE FROM pairings WHERE channel = ? AND sender = ?", (channel.as_str(), sender))? > 0)
    }
}
