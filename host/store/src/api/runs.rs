//! Subagents, their claims, and messages between sessions.

use creel_core::routing::AnnounceTo;
use creel_core::{Message, Status};
use creel_grants::Claim;

use super::Store;
use crate::{
    Answer, CallResult, MailId, NewChild, NewSend, NotSent, NotSpawned, Pending, RequestId, Result, Run, RunId,
    SessionId, Turn, TurnScope,
};

impl Store {
    /// Makes a child of the session whose call `result` answers, with its run and its first mail.
    pub async fn spawn(&self, child: NewChild, result: CallResult) -> Result<std::result::Result<(), NotSpawned>> {
        self.database.write(move |tx| tx.spawn(child, result)).await
    }

    pub async fn run(&self, id: RunId) -> Result<Option<Run>> {
        self.database.lookup(move |db| db.run(id)).await
    }

    /// The session's own newest run.
    pub async fn last_run(&self, session: SessionId) -> Result<Option<Run>> {
        self.database.lookup(move |db| db.last_run(session)).await
    }

    /// The newest run of a child of `parent` with this label, run id or session key.
    pub async fn find_run(&self, parent: SessionId, name: &str) -> Result<Option<Run>> {
        let name = name.to_string();
        self.database.lookup(move |db| db.find_run(parent, &name)).await
    }

    /// Every run that `parent` started, oldest first.
    pub async fn runs_of(&self, parent: SessionId) -> Result<Vec<Run>> {
        self.database.scan(move |db| db.runs_of(parent)).await
    }

    /// Those of them that have not ended.
    pub async fn live_runs_of(&self, parent: SessionId, limit: Option<u32>) -> Result<Vec<Run>> {
        self.database.scan(move |db| db.live_runs_of(parent, limit)).await
    }

    pub async fn live_run_count(&self, parent: SessionId) -> Result<u32> {
        self.database.lookup(move |db| db.live_run_count(parent)).await
    }

    /// Every run that a request caused, at any depth and oldest first, each with whom its spawn asked to have told.
    pub async fn runs_in(&self, request: RequestId) -> Result<Vec<(Run, AnnounceTo)>> {
        self.database.scan(move |db| db.runs_in(request)).await
    }

    /// Whether a child's result waits in the session's mailbox.
    pub async fn has_announce(&self, session: SessionId) -> Result<bool> {
        self.database.lookup(move |db| db.has_announce(session)).await
    }

    /// Stops one of the turn's children, or all of them, with no announce. Returns the runs that were still live.
    pub async fn kill_children(&self, turn: &Turn, only: Option<RunId>) -> Result<Vec<Run>> {
        let turn = turn.clone();
        self.database.write(move |tx| tx.kill_children(&turn, only)).await
    }

    /// Ends a `mode: "session"` child for good.
    pub async fn close_child(&self, child: SessionId, result: CallResult) -> Result {
        self.database.write(move |tx| tx.close(child, result)).await
    }

    /// Posts a message that may join the child's turn. It is declined, with the child's status, unless that is live.
    pub async fn steer(
        &self,
        child: SessionId,
        scope: TurnScope,
        message: Message,
        result: CallResult,
    ) -> Result<std::result::Result<(), Status>> {
        self.database.write(move |tx| tx.steer(child, &scope, &message, result)).await
    }

    /// Sends a message whose answer is to come as mail.
    pub async fn send(&self, send: NewSend, result: CallResult) -> Result<std::result::Result<(), NotSent>> {
        let sent = self.database.write(move |tx| match tx.send(&result.turn, &send, false)? {
            Ok(_) => tx.record_result(result).map(Ok),
            Err(declined) => Ok(Err(declined)),
        });
        sent.await
    }

    /// Sends a message, and marks the turn as waiting for its target until [`Self::unpause`].
    pub async fn send_and_pause(&self, turn: &Turn, send: NewSend) -> Result<std::result::Result<Pending, NotSent>> {
        let turn = turn.clone();
        let sent = self.database.write(move |tx| {
            let pending = tx.send(&turn, &send, true)?;
            if pending.is_ok() {
                tx.pause(&turn, send.target)?;
            }
            Ok(pending)
        });
        sent.await
    }

    /// The answer to a send, if it has come. It stays in the sender's mailbox.
    pub async fn answer(&self, sender: SessionId, pending: Pending) -> Result<Option<Answer>> {
        self.database.lookup(move |db| db.answer(sender, pending)).await
    }

    /// Removes an answer from the mailbox, because `result` holds it. That ends its exchange.
    pub async fn take_answer(&self, answer: MailId, result: CallResult) -> Result {
        self.database.write(move |tx| tx.take_answer(answer, result)).await
    }

    /// The run with a claim that passes `test` and that `session` must respect. The test runs outside any transaction.
    ///
    /// It blocks, since a guest asks from within a synchronous call.
    pub fn claim_holder(&self, session: Option<SessionId>, test: &dyn Fn(&Claim) -> bool) -> Result<Option<Run>> {
        let held = self.database.lookup_blocking(move |db| db.claims(session))?;
        let holders: Vec<RunId> = held.iter().filter(|held| held.may_match(test)).map(|held| held.run).collect();
        if holders.is_empty() {
            return Ok(None);
        }
        self.database.lookup_blocking(move |db| db.first_binding(&holders, session, &[]))
    }
}
