//! Questions to an owner. Waiting for an answer is a row, so it holds no lane and outlasts its process.

use creel_core::Millis;
use creel_grants::approvals::{Answer, Decision, Earlier, check_worth_asking};

use super::approval_rows::{ALLOWED_ONCE, CALL_IS_PENDING, HAS_TURN};
use super::transaction::{Db, Tx};
use crate::sql::{Json, Params};
use crate::{Asked, Error, NewApproval, NotAnswered, RequestId, Result, SessionId, Turn, TurnId};

const ID_LENGTH: usize = 8;
/// What a turn that waits for an owner waits on. No session has this id.
const AN_OWNER: SessionId = SessionId(0);

impl Db<'_> {
    /// Later turns count too, since a running program gains its session's new grants.
    pub fn has_outlived_a_grant(&self, session: SessionId, turn: TurnId, request: RequestId) -> Result<bool> {
        let sql = format!(
            "SELECT DISTINCT request FROM approvals
             WHERE session = ? AND (turn >= ? OR request = ?) AND is_access AND {ALLOWED_ONCE}"
        );
        for request in self.column(&sql, (session, turn, request))? {
            if self.request(request)?.is_finished {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn asked_before(&self, request: RequestId) -> Result<Earlier> {
        let condition = format!("request = ? AND (answer IS NULL OR is_access OR NOT {ALLOWED_ONCE})");
        let of_request = self.approvals_where(&condition, [request])?;
        Ok(Earlier {
            of_request: of_request.into_iter().map(|approval| (approval.question, approval.answer)).collect(),
            open_for_non_owners: self.open_approvals()?.iter().filter(|open| open.question.is_from_non_owner).count(),
        })
    }
}

impl Tx<'_> {
    pub fn ask(&mut self, turn: &Turn, new: &NewApproval) -> Result<Asked> {
        self.check_open(turn)?;
        if let Some(same) = self.awaited_approval(turn.id)?.filter(|open| open.question.is_same_as(&new.question)) {
            self.pause(turn, AN_OWNER)?;
            return Ok(Asked::Again(same));
        }
        self.withdraw_approvals(turn)?;
        if let Err(refusal) = check_worth_asking(&new.question, &self.asked_before(turn.scope.request)?) {
            return Ok(Asked::Refused(refusal));
        }
        let (id, question) = (self.unused_approval_id()?, &new.question);
        let number = self.one(
            "INSERT INTO approvals (id, session, turn, request, after, question, is_access, asked_at, expires_at)
             VALUES (?1, ?2, ?3, ?4, (SELECT max(id) FROM entries WHERE session = ?2), ?5, ?6, ?7, ?7 + ?8)
             RETURNING number",
            (
                &id,
                turn.session,
                turn.id,
                turn.scope.request,
                Json(question),
                question.grant().is_some(),
                self.now,
                new.timeout,
            ),
            |row| row.get(0),
        )?;
        for chat in &new.chats {
            self.enqueue_with(chat, None, &question.markdown(&id), &question.buttons(&id))?;
        }
        self.log_approval(turn.session, number)?;
        self.move_run_deadlines(turn.session, self.now, new.timeout)?;
        self.pause(turn, AN_OWNER)?;
        self.approval(&id)?.map(Asked::New).ok_or(Error::Missing)
    }

    pub fn answer_approval(&mut self, id: &str, answer: &Answer) -> Result<std::result::Result<(), NotAnswered>> {
        let Some(approval) = self.approval(id)? else { return Ok(Err(NotAnswered::Unknown)) };
        if let Some(earlier) = approval.answer.or_else(|| (approval.expires_at <= self.now).then(Answer::expired)) {
            return Ok(Err(NotAnswered::Answered(earlier)));
        }
        if !self.exists(&format!("SELECT 1 FROM approvals WHERE id = ? AND {CALL_IS_PENDING} AND {HAS_TURN}"), [id])? {
            return Ok(Err(NotAnswered::Withdrawn));
        }
        self.set_answer(id, answer)?;
        Ok(Ok(()))
    }

    pub fn take_approval(&mut self, turn: &Turn, id: &str) -> Result<Answer> {
        self.unpause(turn)?;
        let answer = self.approval(id)?.and_then(|approval| approval.answer).unwrap_or_else(Answer::expired);
        if answer.decision == Decision::Expired {
            self.set_answer(id, &answer)?;
        }
        self.close_approvals("id = ?", [id])?;
        Ok(answer)
    }

    pub fn withdraw_approvals(&mut self, turn: &Turn) -> Result {
        self.close_approvals("turn = ?", [turn.id])
    }

    /// Marks them as taken, and takes back the time that their runs were given and did not wait.
    pub(super) fn close_approvals(&mut self, condition: &str, params: impl Params) -> Result {
        let sql = format!(
            "UPDATE approvals SET is_taken = TRUE WHERE NOT is_taken AND {condition} RETURNING session, asked_at, expires_at"
        );
        let closed: Vec<(SessionId, Millis, Millis)> = self.all(&sql, params, |row| row.try_into())?;
        for (session, asked_at, expires_at) in closed {
            self.move_run_deadlines(session, asked_at, self.now - expires_at)?;
        }
        Ok(())
    }

    fn set_answer(&mut self, id: &str, answer: &Answer) -> Result {
        let sql = "UPDATE approvals SET answer = ? WHERE id = ? RETURNING session, number";
        let (session, number) = self.one(sql, (Json(answer), id), |row| row.try_into())?;
        self.log_approval(session, number)
    }

    /// Moves the deadline of each subagent from `session` up whose run had begun by `since`. They all wait with it.
    fn move_run_deadlines(&mut self, session: SessionId, since: Millis, by: Millis) -> Result {
        let sql = "UPDATE sessions SET deadline = deadline + ? WHERE id = ? AND parent IS NOT NULL
                   AND EXISTS (SELECT 1 FROM runs WHERE session = sessions.id AND ended_at IS NULL AND started_at <= ?)";
        self.lineage(session)?.into_iter().try_for_each(|id| self.execute(sql, (by, id, since)).map(drop))
    }

    fn unused_approval_id(&self) -> Result<String> {
        loop {
            let id = self.ids.uuid().simple().to_string().split_off(32 - ID_LENGTH);
            if !self.exists("SELECT 1 FROM approvals WHERE id = ?", [&id])? {
                return Ok(id);
            }
        }
    }
}
