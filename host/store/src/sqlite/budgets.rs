//! What each request, subtree and agent has spent.

use creel_core::{AgentId, Usage};
use creel_grants::budget::{Ceiling, Charge, OverBudget, Spent};

use super::columns::usage;
use super::transaction::{Db, Tx};
use crate::{BudgetId, Error, RequestId, Result, SessionId, Turn};

impl Db<'_> {
    fn check_budget(&self, id: BudgetId, charge: Charge) -> Result<std::result::Result<(), OverBudget>> {
        let verdict = self.maybe("SELECT * FROM budgets WHERE id = ?", [id], |row| {
            let ceiling = Ceiling {
                model_calls: row.get("max_calls")?,
                steps: row.get("max_steps")?,
                tokens: row.get("max_tokens")?,
                usd: row.get("max_usd")?,
            };
            let spent = Spent { model_calls: row.get("calls")?, steps: row.get("steps")?, usage: usage(row)? };
            Ok(ceiling.check(&spent, charge))
        })?;
        Ok(verdict.unwrap_or(Err(OverBudget::Deleted)))
    }

    /// Whether the budget holds an agent's work for one request.
    pub(super) fn is_agent_budget(&self, id: BudgetId) -> Result<bool> {
        self.exists("SELECT 1 FROM budgets WHERE id = ? AND request IS NOT NULL", [id])
    }
}

impl Tx<'_> {
    /// The budget is deleted with `session`.
    pub(super) fn new_budget(&mut self, session: SessionId, ceiling: Ceiling) -> Result<BudgetId> {
        let tokens = ceiling.tokens.map(|tokens| tokens.min(i64::MAX as u64));
        let sql = "INSERT INTO budgets (session, max_calls, max_steps, max_tokens, max_usd) VALUES (?, ?, ?, ?, ?)";
        self.insert(sql, (session, ceiling.model_calls, ceiling.steps, tokens, ceiling.usd)).map(BudgetId)
    }

    pub fn agent_budget(&mut self, request: RequestId, agent: &AgentId, ceiling: Ceiling) -> Result<Option<BudgetId>> {
        let sql = "SELECT session, sessions.agent = ?2, (SELECT id FROM budgets WHERE request = ?1 AND agent = ?2)
                   FROM budgets JOIN sessions ON sessions.id = session WHERE budgets.id = ?1";
        let found: Option<(SessionId, bool, Option<BudgetId>)> =
            self.maybe(sql, (request, agent.as_str()), |row| row.try_into())?;
        let Some((session, was_sent_to_agent, known)) = found else { return Ok(None) };
        if was_sent_to_agent {
            return Ok(None);
        }
        if known.is_some() {
            return Ok(known);
        }
        let id = self.new_budget(session, ceiling)?;
        self.execute("UPDATE budgets SET request = ?, agent = ? WHERE id = ?", (request, agent.as_str(), id))?;
        Ok(Some(id))
    }

    pub fn charge(&mut self, turn: &Turn, charge: Charge) -> Result<std::result::Result<(), OverBudget>> {
        self.check_open(turn)?;
        for id in turn.scope.all_budgets() {
            if let Err(over) = self.check_budget(id, charge)? {
                self.execute("UPDATE budgets SET refusal = ? WHERE id = ?", (over.to_string(), id))?;
                return Ok(Err(over));
            }
        }
        let is_model_call = charge != Charge::Step;
        for id in turn.scope.all_budgets() {
            self.execute("UPDATE budgets SET calls = calls + ?, steps = steps + 1 WHERE id = ?", (is_model_call, id))?;
        }
        Ok(Ok(()))
    }

    pub fn add_usage(&mut self, turn: &Turn, model: &str, used: Usage) -> Result {
        macro_rules! add_to {
            ($table:literal, $filter:literal) => {
                concat!("UPDATE ", $table, " SET input = input + ?, output = output + ?, usd = usd + ? WHERE ", $filter)
            };
        }
        if used == Usage::default() {
            return Ok(());
        }
        let Usage { input, output, usd } = used;
        self.execute(add_to!("sessions", "id = ?"), (input, output, usd, turn.session))?;
        self.execute(add_to!("runs", "session = ? AND ended_at IS NULL"), (input, output, usd, turn.session))?;
        for id in turn.scope.all_budgets() {
            self.execute(add_to!("budgets", "id = ?"), (input, output, usd, id))?;
        }
        self.add_spending(turn.session, model, used)
    }

    /// Fails a request for which an answer cannot be delivered, whatever its session says later.
    pub(super) fn fail_request(&mut self, request: RequestId, damage: &str) -> Result {
        let cause = format!("an answer between sessions could not be delivered: {}", Error::Damaged(damage.into()));
        self.execute("UPDATE budgets SET refusal = ? WHERE id = ?", (cause, request))?;
        Ok(())
    }
}
