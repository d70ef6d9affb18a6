//! Reading the questions to an owner.

use creel_grants::approvals::{Answer, ExtraGrant};

use super::columns::json;
use super::transaction::Db;
use crate::sql::{Json, Params, Row};
use crate::{Approval, RequestId, Result, SessionId, TurnId};

/// The call that asked has not run, and has no result.
pub(super) const CALL_IS_PENDING: &str =
    "NOT is_taken AND after = (SELECT max(id) FROM entries WHERE session = approvals.session)";
pub(super) const HAS_TURN: &str = "turn IN (SELECT id FROM turns)";
/// Within a JSON string these quotes would be escaped, so no reason can match.
pub(super) const ALLOWED_ONCE: &str = r#"answer LIKE '%"decision":"allow-once"%'"#;

fn approval(row: &Row<'_>) -> Result<Approval> {
    Ok(Approval {
        id: row.get("id")?,
        session: row.get("session")?,
        requested_of: row.get::<Option<String>>("requested_of")?.unwrap_or_default(),
        question: json(row, "question")?,
        expires_at: row.get("expires_at")?,
        answer: row.get::<Option<Json<Answer>>>("answer")?.map(|answer| answer.0),
    })
}

impl Db<'_> {
    /// A damaged row is left out, so its question can only expire.
    pub(super) fn approvals_where(&self, condition: &str, params: impl Params) -> Result<Vec<Approval>> {
        let sql = format!(
            "SELECT *, (SELECT key FROM budgets JOIN sessions ON sessions.id = budgets.session
                        WHERE budgets.id = approvals.request) AS requested_of
             FROM approvals WHERE {condition} ORDER BY number"
        );
        self.all_sound(&sql, params, approval)
    }

    pub fn open_approvals(&self) -> Result<Vec<Approval>> {
        self.approvals_where(
            &format!("{CALL_IS_PENDING} AND {HAS_TURN} AND answer IS NULL AND expires_at > ?"),
            [self.now],
        )
    }

    pub fn approval(&self, id: &str) -> Result<Option<Approval>> {
        Ok(self.approvals_where("id = ?", [id])?.pop())
    }

    pub fn awaited_approval(&self, turn: TurnId) -> Result<Option<Approval>> {
        Ok(self.approvals_where(&format!("turn = ? AND {CALL_IS_PENDING}"), [turn])?.pop())
    }

    pub(super) fn approval_numbered(&self, number: i64) -> Result<Option<Approval>> {
        Ok(self.approvals_where("number = ?", [number])?.pop())
    }

    /// Whether the session's next call has asked an owner, and has not gone on since.
    pub(super) fn has_call_awaiting_approval(&self, session: SessionId) -> Result<bool> {
        self.exists(&format!("SELECT 1 FROM approvals WHERE session = ? AND {CALL_IS_PENDING} LIMIT 1"), [session])
    }

    pub fn approved_grants(
        &self,
        session: SessionId,
        request: RequestId,
        asked_in: Option<TurnId>,
    ) -> Result<Vec<ExtraGrant>> {
        let condition = format!("request = ? AND session = ? AND is_access AND {ALLOWED_ONCE}");
        let approved = match asked_in {
            Some(turn) => self.approvals_where(&format!("{condition} AND turn = ?"), (request, session, turn))?,
            None => self.approvals_where(&condition, (request, session))?,
        };
        Ok(approved.iter().filter_map(|approval| approval.question.grant().cloned()).collect())
    }
}
