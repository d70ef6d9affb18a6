//! A spawn: the child, its run, its budgets, its claims and its first mail, in one commit.

use creel_core::{Chat, Message, Status};

use super::mail::Handling;
use super::transaction::{Db, Tx};
use crate::sql::Json;
use crate::{BudgetId, CallResult, NewChild, NotSpawned, NoteValue, Result, Run, Session, SessionId, Turn, TurnScope};

impl Db<'_> {
    /// The runs that the child comes after, unless something stands in its way.
    fn check_spawn(&self, parent: SessionId, child: &NewChild) -> Result<std::result::Result<Vec<Run>, NotSpawned>> {
        let mut priors = Vec::new();
        for (position, id) in child.after.iter().enumerate() {
            match self.run(*id)? {
                Some(run) if !run.ended || run.report.status == Status::Completed => priors.push(run),
                Some(run) => return Ok(Err(NotSpawned::PriorFailed(position, run.report.status))),
                // Its session has been deleted.
                None => return Ok(Err(NotSpawned::PriorFailed(position, Status::Cancelled))),
            }
        }
        if let Some(duplicate) = self.duplicate_of(parent, child)? {
            return Ok(Err(NotSpawned::Duplicate(Box::new(duplicate))));
        }
        if let Err(refusal) = child.limit.check(self.live_run_count(parent)?) {
            return Ok(Err(NotSpawned::Refused(Box::new(refusal))));
        }
        let held = if child.claims.is_empty() { Vec::new() } else { self.claims(Some(parent))? };
        for (position, (claim, _)) in child.claims.iter().enumerate() {
            let overlapping = held.iter().filter(|held| held.may_match(|held| held.overlaps(claim)));
            let holders: Vec<_> = overlapping.map(|held| held.run).collect();
            if let Some(holder) = self.first_binding(&holders, Some(parent), &child.after)? {
                return Ok(Err(NotSpawned::Claimed(position, Box::new(holder))));
            }
        }
        Ok(Ok(priors))
    }
}

impl Tx<'_> {
    pub fn spawn(&mut self, mut child: NewChild, result: CallResult) -> Result<std::result::Result<(), NotSpawned>> {
        let turn = &result.turn;
        self.check_open(turn)?;
        let priors = match self.check_spawn(turn.session, &child)? {
            Ok(priors) => priors,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let parent = self.session(turn.session)?;
        let session = self.create_session(&child.session, Some(&parent), child.label.as_deref())?;
        let budgets = self.budgets_for(&session, turn, &mut child)?;
        self.set_note(session.id, &NoteValue::of(&child.spec)?)?;

        let run = self.start_run(session.id, &child.run_id, turn.scope.request, &child.task, Some(turn))?;
        self.execute("UPDATE runs SET batch = ?, work = ? WHERE id = ?", (child.asked_in, child.work_hash, run))?;
        let scope = TurnScope {
            chain: child.spec.chain,
            request: turn.scope.request,
            budgets,
            hops: turn.scope.hops,
            model: None,
            chat: turn.scope.chat.clone(),
            trace: turn.scope.trace.clone(),
        };
        self.deliver(session.id, &scope, &Message::user(child.task), Handling::default())?;
        for (claim, binds_other_trees) in &child.claims {
            let only_tree = (!binds_other_trees).then_some(parent.tree);
            self.execute("INSERT INTO claims VALUES (?, ?, ?)", (run, Json(claim), only_tree))?;
        }
        for prior in priors {
            if prior.ended {
                self.deliver(session.id, &scope, &Message::Announce(prior.report), Handling::default())?;
            } else {
                self.execute("INSERT INTO waits VALUES (?, ?) ON CONFLICT DO NOTHING", (run, prior.id))?;
            }
        }
        if let Some((chat, first_message)) = &child.thread {
            self.bind_thread(session.id, &Chat { thread: None, ..chat.clone() })?;
            self.enqueue(chat, Some(session.id), first_message)?;
        }
        self.record_result(result).map(Ok)
    }

    /// The budgets of the child's first run. Those that bind its later runs too go into its spec.
    fn budgets_for(&mut self, session: &Session, parent: &Turn, child: &mut NewChild) -> Result<Vec<BudgetId>> {
        let mut budgets = parent.scope.budgets.clone();
        if let Some(ceiling) = child.ceiling {
            budgets.push(self.new_budget(session.id, ceiling)?);
        }
        for id in &budgets {
            if !self.is_agent_budget(*id)? {
                child.spec.budgets.push(*id);
            }
        }
        if let Some(id) = self.agent_budget(parent.scope.request, session.key.agent(), child.agent_ceiling)?
            && !budgets.contains(&id)
        {
            budgets.push(id);
        }
        Ok(budgets)
    }
}
