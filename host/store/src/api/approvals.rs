//! Questions to an owner.

use creel_grants::approvals::{Answer, ExtraGrant};

use super::Store;
use crate::{Approval, Asked, NewApproval, NotAnswered, RequestId, Result, SessionId, Turn, TurnId};

impl Store {
    /// Opens a question, queues it for its chats, and stops the clocks of the turn and of the subagents above it.
    pub async fn ask(&self, turn: &Turn, new: NewApproval) -> Result<Asked> {
        let turn = turn.clone();
        self.database.write(move |tx| tx.ask(&turn, &new)).await
    }

    /// Oldest first.
    pub async fn open_approvals(&self) -> Result<Vec<Approval>> {
        self.database.lookup(move |db| db.open_approvals()).await
    }

    pub async fn approval(&self, id: &str) -> Result<Option<Approval>> {
        let id = id.to_string();
        self.database.lookup(move |db| db.approval(&id)).await
    }

    /// The question that the turn's next call has asked, with its answer if it has one.
    pub async fn awaited_approval(&self, turn: TurnId) -> Result<Option<Approval>> {
        self.database.lookup(move |db| db.awaited_approval(turn)).await
    }

    /// Only the first answer counts.
    pub async fn answer_approval(&self, id: String, answer: Answer) -> Result<std::result::Result<(), NotAnswered>> {
        self.database.write(move |tx| tx.answer_approval(&id, &answer)).await
    }

    /// Lets the turn go on. A question that has no answer yet expires. From here on, its call counts as started.
    pub async fn take_approval(&self, turn: &Turn, id: String) -> Result<Answer> {
        let turn = turn.clone();
        self.database.write(move |tx| tx.take_approval(&turn, &id)).await
    }

    /// Closes the question that a crash left, for a call that no longer asks.
    pub async fn withdraw_approvals(&self, turn: &Turn) -> Result {
        let turn = turn.clone();
        self.database.write(move |tx| tx.withdraw_approvals(&turn)).await
    }

    /// The accesses that the session was allowed for this request alone, oldest first.
    /// With `asked_in`, only those that this turn has asked for.
    pub async fn approved_grants(
        &self,
        session: SessionId,
        request: RequestId,
        asked_in: Option<TurnId>,
    ) -> Result<Vec<ExtraGrant>> {
        self.database.lookup(move |db| db.approved_grants(session, request, asked_in)).await
    }

    /// Whether an access has run out that the programs of this turn may have had.
    pub async fn has_outlived_a_grant(&self, session: SessionId, turn: TurnId, request: RequestId) -> Result<bool> {
        self.database.lookup(move |db| db.has_outlived_a_grant(session, turn, request)).await
    }
}
