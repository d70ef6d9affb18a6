//! Sessions, trees and messages in pages, and the journal: what the HTTP API and the console show.

use std::sync::Arc;

use creel_core::{Millis, Status, rfc3339, text};
use creel_runtime::Error;
use creel_runtime::internal::{self, Models, models_for};
use creel_store::{ChildSpec, EntryId, Happened, Logged, Session, SessionId, SessionPage, Store, unless_damaged};
use creel_tools::{Gate, Identity, Registry, Toolbox};
use schemars::JsonSchema;
use serde::Serialize;

use crate::page::{Page, parse_cursor};
use crate::{ApprovalInfo, ExportedMessage, Reach, SessionInfo};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalInfo>,
}

impl JournalEvent {
    pub fn kind(&self) -> &'static str {
        match self {
            Self { status: Some(_), .. } => "status",
            Self { approval: Some(_), .. } => "approval",
            _ => "message",
        }
    }
}

impl From<Logged> for JournalEvent {
    fn from(Logged { id, at, session, what }: Logged) -> Self {
        let (status, message, approval) = match what {
            Happened::Status(status) => (Some(status), None, None),
            Happened::Entry(entry) => (None, Some((*entry).into()), None),
            Happened::Approval(approval) => (None, None, Some((*approval).into())),
        };
        Self {
            id,
            time: rfc3339(at),
            session_key: session.key.to_string(),
            session_id: session.uuid,
            parent: session.parent.map(|(_, key)| key.to_string()),
            status,
            message,
            approval,
        }
    }
}

pub struct Browser<'a> {
    pub(crate) registry: Arc<Registry>,
    pub(crate) store: &'a Store,
    pub(crate) toolbox: &'a Arc<Toolbox>,
    pub(crate) models: &'a Models,
}

impl Browser<'_> {
    /// Most recently active first.
    pub async fn sessions(
        &self,
        agent: Option<&str>,
        roots_only: bool,
        archived: bool,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<SessionInfo>, Error> {
        let agent = match agent {
            Some(_) => Some(internal::agent(&self.registry.setup.config, agent)?.id.clone()),
            None => None,
        };
        let after = parse_cursor(cursor)?.map(|[active_at, id]| (active_at, SessionId(id)));
        let found =
            self.store.session_page(SessionPage { agent, roots_only, archived, after, limit: limit + 1 }).await?;
        Ok(Page::of(found, limit, |last| format!("{}.{}", last.active_at, last.id.0))
            .map(|session| SessionInfo::new(session, &self.registry.setup.config.home)))
    }

    pub async fn node(&self, key: &str) -> Result<Node, Error> {
        self.node_of(self.find(key).await?).await
    }

    /// The whole tree that the session belongs to, newest first.
    pub async fn tree(&self, key: &str, cursor: Option<&str>, limit: usize) -> Result<Page<Node>, Error> {
        let member = self.find(key).await?;
        let before = parse_cursor(cursor)?.map(|[id]| SessionId(id));
        let found = self.store.tree_page(member, before, limit + 1).await?;
        let sessions = Page::of(found, limit, |last| last.id.0.to_string());
        let mut items = Vec::new();
        for session in sessions.items {
            items.push(self.node_of(session).await?);
        }
        Ok(Page { items, next: sessions.next })
    }

    /// Newest first.
    pub async fn messages(
        &self,
        key: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<ExportedMessage>, Error> {
        let session = self.find(key).await?;
        let before = parse_cursor(cursor)?.map(|[id]| EntryId(id));
        let found = self.store.entries_before(session.id, before, limit + 1).await?;
        Ok(Page::of(found, limit, |last| last.id.0.to_string()).map(ExportedMessage::from))
    }

    /// What the session can reach: in its current turn, or else as it was spawned.
    pub async fn reach(&self, key: &str) -> Result<Reach, Error> {
        let setup = &self.registry.setup;
        let session = self.find(key).await?;
        let turn = self.store.open_turn(session.id).await?;
        let spec = self.store.note::<ChildSpec>(session.id).await?;
        let asked_model = turn.as_ref().and_then(|turn| turn.scope.model.as_deref());
        let models = models_for(&setup.config, &session, spec.as_ref(), asked_model).unwrap_or_default();
        let mut chain = match (turn, spec) {
            (Some(turn), _) => turn.scope.chain.clone(),
            (None, Some(spec)) => spec.chain,
            (None, None) => setup.root_chain(session.key.agent(), None, &session.uuid),
        };
        if let Some(model) = models.first()
            && let Ok(bound) = self.models.bind(setup, &chain, model)
        {
            chain = bound;
        }
        // No call passes this gate, so nothing asks for claims.
        let nobody = Identity::nobody(&session.uuid);
        Ok(Reach::of(&Gate::new(self.toolbox, self.registry.clone(), chain, nobody)?))
    }

    /// The lowest cursor that can be resumed from, and the newest.
    pub async fn journal_span(&self) -> Result<(i64, i64), Error> {
        Ok(self.store.journal_span().await?)
    }

    /// The events after `cursor`, and the cursor to go on from.
    pub async fn journal(&self, cursor: i64, limit: usize) -> Result<(Vec<JournalEvent>, i64), Error> {
        let (events, next) = self.store.journal(cursor, limit).await?;
        Ok((events.into_iter().map(JournalEvent::from).collect(), next))
    }

    async fn find(&self, key: &str) -> Result<Session, Error> {
        internal::find_session(&self.registry.setup.config, self.store, key).await
    }

    async fn node_of(&self, session: Session) -> Result<Node, Error> {
        let run = self.store.last_run(session.id).await?;
        let spec = unless_damaged(self.store.note::<ChildSpec>(session.id).await)?;
        let models = models_for(&self.registry.setup.config, &session, spec.as_ref(), None).unwrap_or_default();
        let started_run = run.as_ref().filter(|run| run.started_at.is_some());
        Ok(Node {
            session: SessionInfo::new(session, &self.registry.setup.config.home),
            model: models.into_iter().next(),
            task: run.as_ref().map(|run| text::shorten(&run.task, 500).into()),
            error: run.as_ref().and_then(|run| run.report.error.clone()),
            run_start_time: started_run.and_then(|run| run.started_at).map(rfc3339),
            runtime_ms: started_run.map(|run| run.report.runtime_ms),
        })
    }
}
