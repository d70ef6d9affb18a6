//! The store in pages, for the API.

use creel_core::{Millis, Status, rfc3339, text};
use creel_store::{
    AuditQuery, AuditRecord, BudgetId, ChildSpec, Db, EntryId, Happened, Session, SessionId, SessionPage,
    unless_damaged,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{ExportedMessage, Operator, Reach, SessionInfo, TokenUsage};
use crate::gate::Gate;
use crate::{Error, Ticket, brain};

/// Part of a list.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` for the rest, if there is more.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// `found` was asked for with one more than `limit`, to learn whether there is more.
    fn of<R>(
        mut found: Vec<R>,
        limit: usize,
        cursor: impl Fn(&R) -> String,
        item: impl FnMut(R) -> creel_store::Result<T>,
    ) -> creel_store::Result<Self> {
        let next = found.get(limit).and(found.get(limit.saturating_sub(1))).map(cursor);
        found.truncate(limit);
        Ok(Self { items: found.into_iter().map(item).collect::<Result<_, _>>()?, next })
    }

    /// A page of a list that is short enough to be made whole.
    pub fn slice(all: Vec<T>, cursor: Option<&str>, limit: usize) -> Result<Self, Error> {
        let start = numbers(cursor)?.map_or(0, |[start]| start.unsigned_abs() as usize).min(all.len());
        let next = (all.len() > start + limit).then(|| (start + limit).to_string());
        Ok(Self { items: all.into_iter().skip(start).take(limit).collect(), next })
    }
}

fn numbers<const N: usize>(cursor: Option<&str>) -> Result<Option<[i64; N]>, Error> {
    let parse =
        |cursor: &str| cursor.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok();
    cursor
        .map(|cursor| parse(cursor).ok_or_else(|| Error::Usage("the cursor is not one that this list gave out".into())))
        .transpose()
}

/// A session, with its latest run if it is a subagent.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    #[serde(flatten)]
    pub session: SessionInfo,
    pub model: Option<String>,
    /// The start of the task.
    pub task: Option<String>,
    pub error: Option<String>,
    /// When the run left the queue.
    pub run_start_time: Option<String>,
    pub runtime_ms: Option<Millis>,
}

/// An event of the journal.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JournalEvent {
    pub id: i64,
    pub time: String,
    pub session_key: String,
    pub session_id: String,
    pub parent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<ExportedMessage>,
}

/// How a request stands.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestInfo {
    pub request_id: i64,
    pub session_key: String,
    /// `running` until the whole tree has settled.
    pub status: Status,
    pub reply: String,
    pub error: Option<String>,
    pub token_usage: TokenUsage,
}

impl Operator {
    pub fn session_page(
        &self,
        agent: Option<&str>,
        roots_only: bool,
        archived: bool,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<SessionInfo>, Error> {
        let agent = agent.map(|id| self.0.agent(Some(id))).transpose()?.map(|agent| agent.id.clone());
        let after = numbers(cursor)?.map(|[active_at, id]| (active_at, SessionId(id)));
        let found = self
            .0
            .store
            .read(|db| db.session_page(&SessionPage { agent, roots_only, archived, after, limit: limit + 1 }))?;
        Ok(Page::of(found, limit, |last| format!("{}.{}", last.active_at, last.id.0), |session| Ok(session.into()))?)
    }

    pub fn node(&self, key: &str) -> Result<Node, Error> {
        let session = self.0.find_session(key)?;
        Ok(self.0.store.read(|db| self.node_of(db, session))?)
    }

    fn node_of(&self, db: &Db<'_>, session: Session) -> creel_store::Result<Node> {
        let (run, spec) = (db.last_run(session.id)?, unless_damaged(db.note::<ChildSpec>(session.id))?);
        let started = run.as_ref().and_then(|run| Some((run.started_at?, run.report.runtime_ms)));
        Ok(Node {
            model: brain::models_for(&self.0, &session, spec.as_ref(), None)
                .ok()
                .and_then(|models| models.into_iter().next()),
            task: run.as_ref().map(|run| text::shorten(&run.task, 500).into()),
            error: run.and_then(|run| run.report.error),
            run_start_time: started.map(|(start, _)| rfc3339(start)),
            runtime_ms: started.map(|(_, runtime)| runtime),
            session: session.into(),
        })
    }

    /// The whole tree that the session belongs to, newest first.
    pub fn tree_page(&self, key: &str, cursor: Option<&str>, limit: usize) -> Result<Page<Node>, Error> {
        let (session, before) = (self.0.find_session(key)?, numbers(cursor)?.map(|[id]| SessionId(id)));
        Ok(self.0.store.read(|db| {
            let found = db.tree_page(&session, before, limit + 1)?;
            Page::of(found, limit, |last| last.id.0.to_string(), |session| self.node_of(db, session))
        })?)
    }

    /// Newest first.
    pub fn message_page(&self, key: &str, cursor: Option<&str>, limit: usize) -> Result<Page<ExportedMessage>, Error> {
        let (session, before) = (self.0.find_session(key)?, numbers(cursor)?.map(|[id]| EntryId(id)));
        let found = self.0.store.read(|db| db.entries_before(session.id, before, limit + 1))?;
        Ok(Page::of(found, limit, |last| last.id.0.to_string(), |entry| Ok(entry.into()))?)
    }

    /// Newest first. The cursor is a time, and how many records of that very time have been given.
    pub fn audit_page(
        &self,
        mut query: AuditQuery,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<AuditRecord>, Error> {
        let cursor = numbers(cursor)?.map(|[time, given]| (time, given.clamp(0, 100_000) as usize));
        let given = cursor.map_or(0, |(_, given)| given);
        (query.until, query.limit) = (cursor.map(|(time, _)| time), Some(given + limit + 1));
        let found: Vec<_> = self.0.audit.query(&query)?.into_iter().rev().collect();
        let times: Vec<_> = found.iter().take(given + limit).map(|record| record.time).collect();
        let cursor =
            |last: &AuditRecord| format!("{}.{}", last.time, times.iter().filter(|time| **time == last.time).count());
        Ok(Page::of(found.into_iter().skip(given).collect(), limit, cursor, Ok)?)
    }

    /// What the session can reach: in its current turn, or else as it was spawned.
    pub fn reach_of(&self, key: &str) -> Result<Reach, Error> {
        let (host, session) = (&self.0, self.0.find_session(key)?);
        let (turn, spec) = host.store.read(|db| Ok((db.open_turn(session.id)?, db.note::<ChildSpec>(session.id)?)))?;
        let model = turn.as_ref().and_then(|turn| turn.stack.model.as_ref());
        let models = brain::models_for(host, &session, spec.as_ref(), model).unwrap_or_default();
        let chain = turn.map(|turn| turn.stack.chain).or(spec.map(|spec| spec.chain));
        let chain = chain.unwrap_or_else(|| host.root_chain(session.key.agent(), None, &session.uuid));
        let chain = models.first().and_then(|model| brain::bind(host, &chain, model).ok()).unwrap_or(chain);
        Ok(Gate::new(host.clone(), chain, Some(&session))?.reach())
    }

    pub fn ticket(&self, request: i64) -> Result<Ticket, Error> {
        match self.0.store.read(|db| db.session(db.request(BudgetId(request))?.session)) {
            Err(creel_store::Error::Stopped) => Err(Error::Unknown(format!("there is no request {request}"))),
            session => Ok(Ticket::new(BudgetId(request), &session?.key)),
        }
    }

    /// The key of the session that a request went to. Once that is archived, the key would begin a new conversation.
    pub fn session_to_continue(&self, request: i64) -> Result<String, Error> {
        let ticket = self.ticket(request)?;
        let session = self.0.store.read(|db| db.session(db.request(BudgetId(request))?.session))?;
        if session.archived {
            return Err(Error::Unknown(crate::request::archived_message(&session.uuid)));
        }
        Ok(ticket.session_key().into())
    }

    pub fn request(&self, ticket: &Ticket) -> Result<RequestInfo, Error> {
        let response = crate::request::response(&self.0, ticket)?;
        Ok(RequestInfo {
            request_id: ticket.id(),
            session_key: response.session_key,
            status: response.status,
            reply: response.reply,
            error: response.error,
            token_usage: response.usage.into(),
        })
    }

    /// The lowest cursor that can be resumed from, and the newest.
    pub fn journal_span(&self) -> Result<(i64, i64), Error> {
        Ok(self.0.store.read(|db| db.journal_span())?)
    }

    /// The events after `cursor`, and the cursor to go on from.
    pub fn journal(&self, cursor: i64, limit: usize) -> Result<(Vec<JournalEvent>, i64), Error> {
        let (events, next) = self.0.store.read(|db| db.journal(cursor, limit))?;
        let event = |creel_store::Logged { id, at, session, what }| {
            let (status, message) = match what {
                Happened::Status(status) => (Some(status), None),
                Happened::Entry(entry) => (None, Some((*entry).into())),
            };
            let (session_key, parent) = (session.key.to_string(), session.parent.map(|(_, key)| key.to_string()));
            JournalEvent { id, time: rfc3339(at), session_key, session_id: session.uuid, parent, status, message }
        };
        Ok((events.into_iter().map(event).collect(), next))
    }
}
