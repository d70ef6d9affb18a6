//! Drops the work of sessions that cannot go on. Their mail goes into the transcript unanswered, so none is lost.

use creel_core::{Outcome, Status};

use super::rows;
use super::transaction::Tx;
use crate::{ExchangeId, MailId, RequestId, Result, SessionId, TurnId};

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
                self.drop_work(target, Work::OfExchange(exchange))?;
            }
        }
        for id in sessions {
            self.drop_work(*id, Work::All)?;
            for exchange in self.column("SELECT id FROM exchanges WHERE target = ?", [id])? {
                self.relay(exchange, *id, &Outcome::failed(reason))?;
            }
            self.set_outcome(*id, status)?;
            self.set_deadline(*id, None)?;
        }
        Ok(requests)
    }

    pub(super) fn drop_work(&mut self, session: SessionId, work: Work) -> Result {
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
        if let Some(turn) = self.column::<TurnId>(picked!("DELETE FROM turns", "RETURNING id"), params)?.pop() {
            self.close_calls(session)?;
            self.clear_root_deadline(session)?;
            self.changes.stopped.push((session, turn));
        }
        let mut mail = self.all(picked!("DELETE FROM mail", "RETURNING id, message"), params, |row| {
            Ok((row.get::<_, MailId>("id")?, rows::message_or_notice(row)?))
        })?;
        mail.sort_by_key(|(id, _)| *id);
        // If another turn is writing the transcript, the sender's own still holds what it sent.
        if !self.exists("SELECT 1 FROM turns WHERE session = ?", [session])? {
            for (_, message) in mail {
                self.add_entry(session, &message)?;
            }
        }
        self.touched.push(session);
        Ok(())
    }
}
