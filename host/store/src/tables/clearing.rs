//! Drops the work of sessions that cannot go on. Their mail goes into the transcript unanswered, so none is lost.

use creel_core::{Outcome, Status};

use super::columns::Salvage;
use super::endings::Ended;
use super::rows;
use super::transaction::Tx;
use crate::sql::Row;
use crate::{EntryId, ExchangeId, MailId, RequestId, Result, SessionId, TurnScope};

/// Which of a session's turn and mail to drop.
#[derive(Clone, Copy)]
pub enum Work {
    All,
    OfExchange(ExchangeId),
    OfRequest(RequestId),
}

impl Tx<'_> {
    /// Drops the turns, mail and exchanges of `sessions`. Returns the open requests that were sent to them, which end
    /// with `status`.
    pub(super) fn clear(&mut self, sessions: &[SessionId], status: Status, reason: &str) -> Result<Vec<RequestId>> {
        let mut requests = Vec::new();
        for id in sessions {
            requests.extend(self.column::<RequestId>(
                "UPDATE requests SET status = ?2, error = ?3 WHERE id IN (
                     SELECT id FROM budgets WHERE +session = ?1 AND id IN (
                         SELECT request FROM turns WHERE session = ?1 UNION SELECT request FROM mail WHERE session = ?1
                         UNION SELECT request FROM runs WHERE waiter = ?1 AND ended_at IS NULL
                         UNION SELECT request FROM exchanges WHERE sender = ?1))
                 RETURNING id",
                (id, status.as_str(), reason),
            )?);
            let sql = "DELETE FROM exchanges WHERE sender = ? RETURNING id, target";
            for (exchange, target) in self.all(sql, [id], |row| row.try_into())? {
                self.drop_work(
                    target,
                    Work::OfExchange(exchange),
                    Status::Cancelled,
                    "the session that asked has ended",
                )?;
            }
        }
        for id in sessions {
            self.drop_work(*id, Work::All, status, reason)?;
            for exchange in self.column("SELECT id FROM exchanges WHERE target = ? ORDER BY id", [id])? {
                self.relay(exchange, *id, &Outcome::failed(reason))?;
            }
            self.set_outcome(*id, status)?;
            self.set_deadline(*id, None)?;
        }
        Ok(requests)
    }

    /// The turn and each message get an ending with `status` and `reason`.
    pub(super) fn drop_work(&mut self, session: SessionId, work: Work, status: Status, reason: &str) -> Result {
        macro_rules! picked {
            ($start:literal, $end:literal) => {
                concat!(
                    $start,
                    " WHERE session = ?1 AND (?2 IS NULL OR exchange = ?2) AND (?3 IS NULL OR request = ?3) ",
                    $end
                )
            };
        }
        let params = match work {
            Work::All => (session, None, None),
            Work::OfExchange(exchange) => (session, Some(exchange), None),
            Work::OfRequest(request) => (session, None, Some(request)),
        };
        let turns = self.all(picked!("DELETE FROM turns", "RETURNING *"), params, |row| {
            Ok((row.get("id")?, row.get("request")?, scope_unless_damaged(row)?, row.get("after")?))
        })?;
        for (turn, request, scope, after) in turns {
            self.close_calls(session)?;
            let ended = Ended { session, turn: Some(turn), request, scope: scope.as_ref(), after };
            self.add_ending(&ended, status, Some(reason))?;
            self.clear_root_deadline(session)?;
            self.changes.stopped.push((session, turn));
        }
        let mut mail = self.all(picked!("DELETE FROM mail", "RETURNING *"), params, |row| {
            let id: MailId = row.get("id")?;
            Ok((id, row.get("request")?, scope_unless_damaged(row)?, rows::message_or_notice(row)?))
        })?;
        mail.sort_by_key(|(id, ..)| *id);
        // If another turn is writing the transcript, the sender's own still holds what it sent.
        if !self.exists("SELECT 1 FROM turns WHERE session = ?", [session])? {
            for (_, request, scope, message) in mail {
                let after = EntryId(self.add_entry(session, &message)?.0 - 1);
                let ended = Ended { session, turn: None, request, scope: scope.as_ref(), after };
                self.add_ending(&ended, status, Some(reason))?;
            }
        }
        self.touched.push(session);
        Ok(())
    }
}

fn scope_unless_damaged(row: &Row<'_>) -> Result<Option<TurnScope>> {
    Salvage::new(row).json("stack")
}
