//! Subagents' runs: spawning, claims, `after`, and the announce at the end.

use creel_core::{Announce, Budget, Chat, Message, Millis, SessionKey, Status, Thinking, now};
use creel_grants::{Chain, Claim};
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use crate::budgets::Ceiling;
use crate::damage::{Salvage, unless_damaged};
use crate::db::{Json, id, json};
use crate::mail::Marks;
use crate::{BudgetId, Db, EntryId, Error, Note, Result, Session, SessionId, Stack, Turn, Tx};

id!(RunId);

/// Who hears of a run's end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum AnnounceTo {
    #[default]
    Parent,
    Channel,
    None,
}

/// How a subagent was spawned. It holds for each of its runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChildSpec {
    pub chain: Chain,
    /// Its own budget and its ancestors', but not the request's.
    pub budgets: Vec<BudgetId>,
    /// The model, then its fallbacks.
    pub models: Vec<String>,
    pub thinking: Option<Thinking>,
    pub skills: Option<Vec<String>>,
    /// Guest paths.
    pub attachments: Vec<String>,
    pub timeout: Option<Millis>,
    /// Whether it stays `idle` after an answer.
    pub stays: bool,
    pub archive_when_done: bool,
    pub announce: AnnounceTo,
    /// Set if an outside agent does its work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acp: Option<AcpSpec>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AcpSpec {
    pub agent: String,
    /// A host path.
    pub cwd: std::path::PathBuf,
    pub env: std::collections::BTreeMap<String, String>,
}

impl Note for ChildSpec {
    const NAME: &str = "spec";
}

pub struct NewChild<'a> {
    pub key: SessionKey,
    pub uuid: String,
    pub label: Option<&'a str>,
    pub task: &'a str,
    pub spec: ChildSpec,
    pub budget: Option<Budget>,
    /// The `budget` of the child's agent.
    pub agent_budget: Budget,
    /// With whether each binds other trees too.
    pub claims: &'a [(Claim, bool)],
    pub after: &'a [Run],
    /// The parent's reply that asked for it.
    pub batch: EntryId,
    /// Equal for two spawns that ask for the same work.
    pub work: i64,
}

#[derive(Debug, Clone)]
pub struct Run {
    pub id: RunId,
    pub session: SessionId,
    pub task: String,
    pub ended: bool,
    pub started_at: Option<Millis>,
    /// The run's state so far, or its result.
    pub report: Announce,
    pub(crate) waiter: Option<SessionId>,
}

macro_rules! select {
    ($rest:literal) => {
        concat!("SELECT r.*, s.key, s.label, coalesce(r.status, s.status) AS standing FROM runs r JOIN sessions s ON s.id = r.session ", $rest)
    };
}

fn run(row: &Row<'_>) -> rusqlite::Result<Run> {
    let (started_at, ended_at): (Option<Millis>, Option<Millis>) = (row.get("started_at")?, row.get("ended_at")?);
    let mut salvage = Salvage::new(row);
    let mut report = Announce {
        run_id: salvage.get("uuid")?.unwrap_or_default(),
        session_key: salvage.key("key")?,
        label: salvage.get("label")?,
        status: salvage.status("standing")?,
        reply: salvage.get("reply")?.unwrap_or_default(),
        data: salvage.json("data")?,
        error: salvage.get("error")?,
        last_calls: salvage.json("last_calls")?.unwrap_or_default(),
        runtime_ms: started_at.map_or(0, |start| ended_at.unwrap_or_else(now).saturating_sub(start).max(0)),
        usage: salvage.usage()?,
    };
    let (id, session, task) = (row.get("id")?, row.get("session")?, salvage.get("task")?.unwrap_or_default());
    if let Some(damage) = salvage.damage {
        report.error = Some(Error::Damaged(damage).to_string());
        if ended_at.is_some() {
            report.status = Status::Failed;
        }
    }
    Ok(Run { id, session, task, ended: ended_at.is_some(), started_at, report, waiter: row.get("waiter")? })
}

impl Db<'_> {
    pub fn run(&self, id: RunId) -> Result<Option<Run>> {
        self.maybe(select!("WHERE r.id = ?"), [id], run)
    }

    pub fn live_run(&self, session: SessionId) -> Result<Option<Run>> {
        self.maybe(select!("WHERE r.session = ? AND r.ended_at IS NULL"), [session], run)
    }

    pub fn last_run(&self, session: SessionId) -> Result<Option<Run>> {
        self.maybe(select!("WHERE r.session = ? ORDER BY r.id DESC"), [session], run)
    }

    /// Every run that `parent` started, oldest first.
    pub fn runs_of(&self, parent: SessionId) -> Result<Vec<Run>> {
        self.all(select!("WHERE r.waiter = ? ORDER BY r.id"), [parent], run)
    }

    pub fn live_runs_of(&self, parent: SessionId) -> Result<Vec<Run>> {
        self.all(select!("WHERE r.waiter = ? AND r.ended_at IS NULL ORDER BY r.id"), [parent], run)
    }

    pub fn oldest_live_runs_of(&self, parent: SessionId, limit: usize) -> Result<Vec<Run>> {
        self.all(select!("WHERE r.waiter = ? AND r.ended_at IS NULL ORDER BY r.id LIMIT ?"), (parent, limit), run)
    }

    pub fn live_run_count(&self, parent: SessionId) -> Result<u32> {
        self.one("SELECT coalesce((SELECT awaited_runs FROM sessions WHERE id = ?), 0)", [parent], |row| row.get(0))
    }

    /// Every run that a request caused, at any depth.
    pub fn runs_in(&self, request: BudgetId) -> Result<Vec<Run>> {
        self.all(select!("WHERE r.request = ? ORDER BY r.id"), [request], run)
    }

    /// The newest run of a child of `parent` with this label, run id or session key.
    pub fn find_run(&self, parent: SessionId, name: &str) -> Result<Option<Run>> {
        let sql = select!(
            "WHERE s.id IN (SELECT id FROM sessions WHERE parent = ?1 AND label = ?2
                 UNION ALL SELECT id FROM sessions WHERE key = ?2 UNION ALL SELECT session FROM runs WHERE uuid = ?2)
             AND +s.parent = ?1 AND ?2 IN (s.label, r.uuid, s.key) ORDER BY r.id DESC"
        );
        self.maybe(sql, (parent, name), run)
    }

    /// A live child of `parent` that is doing the same work. Children of one reply are a deliberate fan-out, and are
    /// twins only if their labels are equal too.
    pub fn twin(&self, parent: SessionId, child: &NewChild<'_>) -> Result<Option<Run>> {
        let sql = select!(
            "WHERE r.waiter = ? AND r.work = ? AND r.ended_at IS NULL AND r.task = ? AND (r.batch != ? OR s.label = ?)"
        );
        self.maybe(sql, (parent, child.work, child.task, child.batch, child.label), run)
    }

    /// Whether the session's run still waits for runs that it comes after.
    pub(crate) fn is_held(&self, session: SessionId) -> Result<bool> {
        self.exists(
            "SELECT 1 FROM runs JOIN waits ON waits.run = runs.id WHERE session = ? AND ended_at IS NULL",
            [session],
        )
    }
}

impl Tx<'_> {
    /// Creates the child, its run and its first mail. The runs in `after` must be live or have succeeded.
    pub fn spawn(&mut self, turn: &Turn, mut child: NewChild<'_>) -> Result<Run> {
        self.check_open(turn)?;
        let parent = self.session(turn.session)?;
        let session = self.create_session(&child.key, &child.uuid, Some(&parent), child.label)?;
        let own = child.budget.map(|budget| self.new_budget(session.id, Ceiling::Subtree(budget))).transpose()?;
        let mut budgets: Vec<BudgetId> = turn.stack.budgets.iter().copied().chain(own).collect();
        for id in &budgets {
            // An agent's budget is for one request, and must not bind the child's later runs.
            let lasts = !self.exists("SELECT 1 FROM budgets WHERE id = ? AND request IS NOT NULL", [id])?;
            child.spec.budgets.extend(lasts.then_some(*id));
        }
        let agents = self.agent_budget(turn.stack.request, child.key.agent(), child.agent_budget)?;
        budgets.extend(agents.filter(|id| !budgets.contains(id)));
        self.set_note(session.id, &child.spec)?;
        let stack =
            Stack { chain: child.spec.chain, budgets, model: None, chat: turn.stack.chat.clone(), ..turn.stack };
        let run = self.start_run(session.id, &stack, child.task, Some(turn))?;
        self.execute("UPDATE runs SET batch = ?, work = ? WHERE id = ?", (child.batch, child.work, run))?;
        self.deliver(session.id, &stack, &Message::user(child.task), Marks::default())?;
        for (claim, binds_everyone) in child.claims {
            self.execute(
                "INSERT INTO claims VALUES (?, ?, ?)",
                (run, Json(claim), (!binds_everyone).then_some(parent.tree)),
            )?;
        }
        for prior in child.after {
            if prior.ended {
                self.deliver(session.id, &stack, &Message::Announce(prior.report.clone()), Marks::default())?;
            } else {
                self.execute("INSERT OR IGNORE INTO waits VALUES (?, ?)", (run, prior.id))?;
            }
        }
        self.run(run)?.ok_or(crate::Error::Stopped)
    }

    /// Starts a new run if `session` is a subagent that has none. It is announced only if `parent` asked for it.
    pub(crate) fn revive(
        &mut self,
        session: &Session,
        stack: &Stack,
        message: &Message,
        parent: Option<&Turn>,
    ) -> Result<Option<RunId>> {
        if session.parent.is_none() || self.live_run(session.id)?.is_some() {
            return Ok(None);
        }
        let task = if let Message::User { text, .. } = message { text.as_str() } else { "" };
        self.start_run(session.id, stack, task, parent).map(Some)
    }

    fn start_run(&mut self, session: SessionId, stack: &Stack, task: &str, parent: Option<&Turn>) -> Result<RunId> {
        self.execute("UPDATE sessions SET outcome = 'completed' WHERE id = ?", [session])?;
        self.touched.extend(parent.map(|turn| turn.session));
        let (waiter, requester) = parent.map(|turn| (turn.session, Json(&turn.stack))).unzip();
        let sql = "INSERT INTO runs (uuid, session, waiter, request, requester, task) VALUES (?, ?, ?, ?, ?, ?)";
        self.insert(sql, (uuid::Uuid::new_v4().to_string(), session, waiter, stack.request, requester, task)).map(RunId)
    }

    /// Ends a run. Its parent's mail is written here, in the same commit, so the result arrives exactly once.
    pub(crate) fn finish_run(&mut self, run: &Run, status: Status, announced: bool) -> Result {
        self.execute("UPDATE runs SET status = ?, ended_at = ? WHERE id = ?", (status.as_str(), self.now, run.id))?;
        self.execute("DELETE FROM claims WHERE run = ?", [run.id])?;
        self.execute("DELETE FROM waits WHERE run = ?", [run.id])?;
        let Some(ended) = self.run(run.id)? else { return Ok(()) };
        // A child that fails because this is damaged must still be announced.
        let spec = unless_damaged(self.note::<ChildSpec>(run.session))?;
        let stays = spec.as_ref().is_some_and(|spec| spec.stays) && status == Status::Completed;
        let outcome = if stays { Status::Idle } else { status };
        self.execute("UPDATE sessions SET outcome = ?, deadline = NULL WHERE id = ?", (outcome.as_str(), run.session))?;
        let message = Message::Announce(ended.report.clone());
        // A follow-up is a question from the parent, so its answer goes there whatever the spawn said.
        let follows_up = self.exists("SELECT 1 FROM runs WHERE id = ? AND batch IS NULL", [run.id])?;
        if let Some(parent) = run.waiter.filter(|_| announced) {
            let to = match &spec {
                Some(spec) if !follows_up => spec.announce,
                _ => AnnounceTo::Parent,
            };
            // Only a first result was promised to the chat that has no thread for it.
            let thread = self.thread_of(run.session)?.filter(|own| own.thread.is_some() || !follows_up);
            self.announce(&ended, parent, to, thread, &message)?;
        }
        self.touched.extend(run.waiter.into_iter().chain([run.session]));
        if spec.is_some_and(|spec| spec.archive_when_done) && !stays {
            self.mark_archived(run.session)?;
        }
        self.release_dependents(run.id, &ended.report, &message)
    }

    fn announce(
        &mut self,
        run: &Run,
        parent: SessionId,
        to: AnnounceTo,
        thread: Option<Chat>,
        message: &Message,
    ) -> Result {
        let sql = "SELECT id, request, requester FROM runs WHERE id = ?";
        let requester: Stack = match self.one(sql, [run.id], |row| json(row, "requester")) {
            // Without its authority, no turn may take the result.
            Err(Error::Damaged(cause)) => {
                let request = self.one(sql, [run.id], |row| row.get("request"))?;
                return self.fail_request(request, &cause);
            }
            requester => requester?,
        };
        let (report, bound) = (&run.report, thread.is_some().then_some(run.session));
        // Without a thread, so far or for good, it goes where the request came from.
        let thread = thread.map(|own| requester.chat.clone().filter(|_| own.thread.is_none()).unwrap_or(own));
        if let Some(chat) = thread.or(requester.chat.clone().filter(|_| to == AnnounceTo::Channel)) {
            let text = report.error.as_ref().map_or_else(|| report.reply.clone(), |error| requester.apology(error));
            Some(text)
                .filter(|text| !text.trim().is_empty())
                .map_or(Ok(()), |text| self.enqueue(&chat, bound, &text))?;
        }
        match to {
            AnnounceTo::Parent => {
                self.deliver(parent, &requester, message, Marks { run: Some(run.id), ..Marks::default() })?
            }
            AnnounceTo::Channel => self.changes.delivered.push(run.clone()),
            AnnounceTo::None => {}
        }
        Ok(())
    }

    fn release_dependents(&mut self, prior: RunId, report: &Announce, message: &Message) -> Result {
        let dependents = self.all(select!("JOIN waits ON waits.run = r.id WHERE prior = ?"), [prior], run)?;
        self.execute("DELETE FROM waits WHERE prior = ?", [prior])?;
        for Run { id, session, .. } in dependents {
            if report.status == Status::Completed {
                let sql = "SELECT stack FROM mail WHERE session = ? ORDER BY id";
                match unless_damaged(self.maybe(sql, [session], |row| json(row, "stack")))? {
                    Some(stack) => self.deliver(session, &stack, message, Marks::default())?,
                    // Its driver meets the same damage, and fails it.
                    None => self.touched.push(session),
                }
            } else {
                // With no mail left it ends when the commit settles, and so in turn do those that come after it.
                let name = report.label.as_ref().unwrap_or(&report.run_id);
                let error = format!("it was to start after {name}, which ended as {}", report.status);
                self.execute("UPDATE runs SET error = ? WHERE id = ?", (error, id))?;
                self.execute("DELETE FROM waits WHERE run = ?", [id])?;
                self.clear(&[session], Status::Failed, "its run could not start")?;
            }
        }
        Ok(())
    }
}
