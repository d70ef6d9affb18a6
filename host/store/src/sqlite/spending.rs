//! What was spent, by time, agent and model.

use creel_core::{Millis, Usage};

use super::columns::usage;
use super::transaction::{Db, Tx};
use crate::{Result, SessionId, Spending};

const QUARTER_HOUR: Millis = 15 * 60_000;

impl Db<'_> {
    pub fn spending(&self, since: Millis, until: Millis) -> Result<Vec<Spending>> {
        let sql = "SELECT at, agent, nullif(model, '') AS model, input, output, usd FROM spending
                   WHERE at >= ? AND at < ? ORDER BY at, agent, spending.model";
        self.all(sql, (since, until), |row| {
            Ok(Spending { at: row.get("at")?, agent: row.get("agent")?, model: row.get("model")?, usage: usage(row)? })
        })
    }
}

impl Tx<'_> {
    pub(super) fn add_spending(&mut self, session: SessionId, model: &str, used: Usage) -> Result {
        let sql = "INSERT INTO spending SELECT ?, agent, ?, ?, ?, ? FROM sessions WHERE id = ?
                   ON CONFLICT (at, agent, model) DO UPDATE SET input = spending.input + excluded.input,
                       output = spending.output + excluded.output, usd = spending.usd + excluded.usd";
        let at = self.now - self.now % QUARTER_HOUR;
        self.execute(sql, (at, model, used.input, used.output, used.usd, session))?;
        Ok(())
    }
}
