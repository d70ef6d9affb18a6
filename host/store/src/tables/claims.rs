//! Which run owns a path or a URL for now.

use std::collections::HashSet;

use creel_grants::Claim;

use super::columns::Salvage;
use super::transaction::Db;
use crate::sql::Json;
use crate::{Result, Run, RunId, SessionId};

pub(crate) struct HeldClaim {
    pub run: RunId,
    /// `None` if it is damaged, and so might be on anything.
    claim: Option<Claim>,
}

impl HeldClaim {
    pub fn may_match(&self, test: impl FnOnce(&Claim) -> bool) -> bool {
        self.claim.as_ref().is_none_or(test)
    }
}

impl Db<'_> {
    /// The claims that reach `session`'s tree. A damaged one reaches only its own, or it would stop every other tree.
    pub fn claims(&self, session: Option<SessionId>) -> Result<Vec<HeldClaim>> {
        let sql = "SELECT run, claim FROM claims WHERE tree IS NULL OR tree = (SELECT tree FROM sessions WHERE id = ?)
                   ORDER BY run";
        let all = self.all(sql, [session], |row| {
            Ok(HeldClaim { run: row.get("run")?, claim: Salvage::new(row).json("claim")? })
        })?;
        let mut reaching = Vec::with_capacity(all.len());
        for held in all {
            if held.claim.is_some() || self.shares_tree(held.run, session)? {
                reaching.push(held);
            }
        }
        Ok(reaching)
    }

    fn shares_tree(&self, run: RunId, session: Option<SessionId>) -> Result<bool> {
        let sql = "SELECT 1 FROM runs JOIN sessions holder ON holder.id = runs.session JOIN sessions other USING (tree)
                   WHERE runs.id = ? AND other.id = ?";
        self.exists(sql, (run, session))
    }

    /// The first of `holders` whose claims bind `session`, or a child of it that comes `after` some runs.
    ///
    /// A claim does not bind its holder's descendants, nor the two sides of an `after`, which never run together.
    pub fn first_binding(&self, holders: &[RunId], session: Option<SessionId>, after: &[RunId]) -> Result<Option<Run>> {
        if holders.is_empty() {
            return Ok(None);
        }
        let lineage = session.map_or(Ok(Vec::new()), |session| self.lineage(session))?;
        let listed = self.by_dialect(
            "SELECT value FROM json_each(?)",
            "SELECT CAST(value AS BIGINT) FROM json_array_elements_text(CAST(? AS json))",
        );
        let sql = format!(
            "WITH RECURSIVE
             later (id) AS (
                 SELECT id FROM runs WHERE session IN ({listed}) AND ended_at IS NULL
                 UNION SELECT run FROM waits JOIN later ON prior = later.id),
             earlier (id) AS ({listed} UNION SELECT prior FROM waits JOIN earlier ON run = earlier.id)
             SELECT id FROM later UNION ALL SELECT id FROM earlier"
        );
        let exempt: HashSet<RunId> = self.column(&sql, (Json(lineage), Json(after)))?.into_iter().collect();
        for holder in holders.iter().filter(|holder| !exempt.contains(holder)) {
            // It may have ended since its claims were read.
            if let Some(run) = self.run(*holder)?.filter(|run| !run.ended) {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }
}
