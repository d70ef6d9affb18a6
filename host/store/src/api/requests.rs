//! Requests, and their budgets.

use creel_core::{AgentId, Usage};
use creel_grants::budget::{Ceiling, Charge, OverBudget};

use super::Store;
use crate::{BudgetId, NewRequest, Posted, RequestId, RequestState, Result, Session, SessionRef, Turn};

impl Store {
    /// Stores a request and its message, and makes its session if that is new.
    pub async fn post_request(&self, request: NewRequest) -> Result<Posted> {
        self.database.write(move |tx| tx.post_request(request)).await
    }

    /// A request with no message, for the work that a direct call of a session tool sets going.
    pub async fn open_request(&self, session: SessionRef, ceiling: Ceiling) -> Result<(RequestId, Session)> {
        self.database.write(move |tx| tx.open_request(&session, ceiling)).await
    }

    pub async fn request(&self, id: RequestId) -> Result<RequestState> {
        self.database.lookup(|db| db.request(id))
    }

    /// The requests that have a turn or mail left, oldest first, each with the session that it was sent to.
    pub async fn open_requests(&self) -> Result<Vec<(RequestId, Session)>> {
        self.database.scan(|db| db.open_requests()).await
    }

    /// The budget that holds `agent` to `ceiling` over all its work for `request`. `None` for the agent that the request
    /// was sent to, which the request's own budget holds.
    pub async fn agent_budget(&self, request: RequestId, agent: AgentId, ceiling: Ceiling) -> Result<Option<BudgetId>> {
        self.database.write(move |tx| tx.agent_budget(request, &agent, ceiling)).await
    }

    /// Counts a call against each of the turn's budgets before it starts, so that children which run side by side cannot
    /// overdraw. A refusal by the request's own budget fails the request.
    pub async fn charge(&self, turn: &Turn, charge: Charge) -> Result<std::result::Result<(), OverBudget>> {
        let turn = turn.clone();
        self.database.write(move |tx| tx.charge(&turn, charge)).await
    }

    /// Counts tokens that no stored reply holds, even for a turn that has been stopped. The change is queued at once, so
    /// that a destructor can ask for it; [`Self::flush`] then waits for it.
    pub fn add_usage(&self, turn: &Turn, model: &str, used: Usage) -> impl Future<Output = Result> + use<> {
        let (turn, model) = (turn.clone(), model.to_string());
        self.database.write(move |tx| tx.add_usage(&turn, &model, used))
    }
}
