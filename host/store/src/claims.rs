//! Who owns a path or a URL for now.

use std::collections::HashSet;

use creel_grants::Claim;

use crate::damage::Salvage;
use crate::db::Json;
use crate::{Db, Result, Run, RunId, SessionId};

impl Db<'_> {
    /// The holder of a claim that passes `test` and binds `session`, or a child of it that comes `after` some runs.
    pub fn claim_holder(
        &self,
        session: Option<SessionId>,
        after: &[Run],
        test: &dyn Fn(&Claim) -> bool,
    ) -> Result<Option<Run>> {
        let sql = "SELECT run, claim FROM claims WHERE tree IS NULL OR tree = (SELECT tree FROM sessions WHERE id = ?)";
        let claims =
            self.all(sql, [session], |row| Ok((row.get::<_, RunId>("run")?, Salvage::new(row).json("claim")?)))?;
        let mut holders = Vec::new();
        for (run, claim) in claims {
            let binds = match &claim {
                Some(claim) => test(claim),
                // A damaged claim might be on anything, and must not stop every other tree.
                None => self.shares_tree(run, session)?,
            };
            holders.extend(binds.then_some(run));
        }
        if holders.is_empty() {
            return Ok(None);
        }
        let exempt = self.exempt(session, after)?;
        holders.into_iter().find(|run| !exempt.contains(run)).map_or(Ok(None), |run| self.run(run))
    }

    fn shares_tree(&self, run: RunId, session: Option<SessionId>) -> Result<bool> {
        let sql = "SELECT 1 FROM runs JOIN sessions holder ON holder.id = runs.session JOIN sessions other USING (tree)
                   WHERE runs.id = ? AND other.id = ?";
        self.exists(sql, (run, session))
    }

    /// A claim does not bind its holder's descendants, nor the two sides of an `after`, which never run together.
    fn exempt(&self, session: Option<SessionId>, after: &[Run]) -> Result<HashSet<RunId>> {
        let lineage = session.map_or(Ok(Vec::new()), |session| self.lineage(session))?;
        let after: Vec<RunId> = after.iter().map(|run| run.id).collect();
        let sql = "WITH RECURSIVE
            later (id) AS (
                SELECT id FROM runs WHERE session IN (SELECT value FROM json_each(?)) AND ended_at IS NULL
                UNION SELECT run FROM waits JOIN later ON prior = later.id),
            earlier (id) AS (
                SELECT value FROM json_each(?) UNION SELECT prior FROM waits JOIN earlier ON run = earlier.id)
            SELECT id FROM later UNION ALL SELECT id FROM earlier";
        Ok(self.column(sql, (Json(lineage), Json(after)))?.into_iter().collect())
    }
}
