//! Sessions, trees, messages and searches in pages, and the journal: what the HTTP API and the console show.

use std::sync::Arc;

use creel_core::{AgentId, Millis, Status, rfc3339, text};
use creel_runtime::Error;
use creel_runtime::internal::{self, Parts, approved_for, claims_on, models_for};
use creel_store::{
    ChildSpec, EntryId, Happened, Logged, Search, Session, SessionId, SessionPage, SessionTraits, Store, unless_damaged,
};
use creel_tools::{Gate, Identity, Registry};
use schemars::JsonSchema;
use serde::Serialize;

use crate::gist::Gist;
use crate::page::{Page, parse_cursor};
use crate::{ApprovalInfo, ExportedMessage, SearchHit, SessionInfo};

/// A session in a list.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ListedSession {
    #[serde(flatten)]
    pub session: SessionInfo,
    #[serde(flatten)]
    pub gist: Gist,
}

/// A message that a search found.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FoundMessage {
    #[serde(flatten)]
    pub hit: SearchHit,
    pub message_id: i64,
    /// With the next two, of its session.
    pub title: String,
    pub agent_id: String,
    pub archived: bool,
}

/// A session, with its latest run if it is a subagent.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    #[serde(flatten)]
    pub session: SessionInfo,
    #[serde(flatten)]
    pub gist: Gist,
    pub parent_id: Option<String>,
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
    pub(crate) parts: &'a Parts,
}

impl Browser<'_> {
    /// Most recently active first.
    pub async fn sessions(
        &self,
        only: SessionTraits,
        roots_only: bool,
        archived: bool,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<ListedSession>, Error> {
        let after = parse_cursor(cursor)?.map(|[active_at, id]| (active_at, SessionId(id)));
        let found =
            self.store.session_page(SessionPage { only, roots_only, archived, after, limit: limit + 1 }).await?;
        let page = Page::of(found, limit, |last| format!("{}.{}", last.active_at, last.id.0));
        page.try_map(|session| self.listed(session)).await
    }

    /// The messages that hold every word of `query`, in archived sessions too. Newest first.
    pub async fn search(
        &self,
        query: &str,
        only: SessionTraits,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<FoundMessage>, Error> {
        let before = parse_cursor(cursor)?.map(|[id]| EntryId(id));
        let found = self.store.search(Search { query: query.into(), only, before, limit: limit + 1 }).await?;
        let page = Page::of(found, limit, |last| last.entry.id.0.to_string());
        page.try_map(|hit| async move {
            Ok(FoundMessage {
                message_id: hit.entry.id.0,
                title: Gist::of(self.store, &hit.session).await?.title,
                agent_id: hit.session.key.agent().to_string(),
                archived: hit.session.archived,
                hit: SearchHit::new(hit, query),
            })
        })
        .await
    }

    /// The sessions with a draft that is neither merged nor discarded, most recently active first.
    pub async fn drafts(&self) -> Result<Vec<ListedSession>, Error> {
        let folders = self.registry.setup.config.home.draft("").read_dir().into_iter().flatten().flatten();
        let ids: Vec<String> = folders.filter_map(|folder| folder.file_name().into_string().ok()).collect();
        let mut sessions = Vec::new();
        for id in ids {
            sessions.extend(self.store.find_session(&id).await?);
        }
        sessions.sort_by_key(|session| std::cmp::Reverse(session.active_at));
        let mut drafts = Vec::new();
        for session in sessions {
            drafts.push(self.listed(session).await?);
        }
        drafts.retain(|listed| listed.session.draft);
        Ok(drafts)
    }

    /// The id of the agent with this name, which the config must have.
    pub fn agent_id(&self, name: &str) -> Result<AgentId, Error> {
        Ok(internal::agent(&self.registry.setup.config, Some(name))?.id.clone())
    }

    pub async fn node(&self, key: &str) -> Result<Node, Error> {
        self.node_of(self.find(key).await?).await
    }

    /// The whole tree that the session belongs to, with its archived sessions. Newest first.
    pub async fn tree(&self, key: &str, cursor: Option<&str>, limit: usize) -> Result<Page<Node>, Error> {
        let member = self.find(key).await?;
        let before = parse_cursor(cursor)?.map(|[id]| SessionId(id));
        let found = self.store.tree_page(member.tree, before, limit + 1).await?;
        Page::of(found, limit, |last| last.id.0.to_string()).try_map(|session| self.node_of(session)).await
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

    /// The gate that the session's calls pass, for asking what it would allow. It is that of the open turn, with what
    /// an owner has approved for it; or else the one that a message from the operator would get.
    pub async fn gate(&self, key: &str) -> Result<Gate, Error> {
        let setup = &self.registry.setup;
        let session = self.find(key).await?;
        let turn = self.store.open_turn(session.id).await?;
        let spec = self.store.note::<ChildSpec>(session.id).await?;
        let asked_model = turn.as_ref().and_then(|turn| turn.scope.model.as_deref());
        let models = models_for(&setup.config, &session, spec.as_ref(), asked_model).unwrap_or_default();
        let approved = match &turn {
            Some(turn) => approved_for(setup, self.store, turn).await?,
            None => Vec::new(),
        };
        let mut chain = match (turn, spec) {
            (Some(turn), _) => turn.scope.chain.clone(),
            (None, Some(spec)) => spec.chain,
            (None, None) => setup.root_chain(session.key.agent(), None, &session.uuid),
        };
        if let Some(model) = models.first()
            && let Ok(bound) = self.parts.models.bind(setup, &chain, model)
        {
            chain = bound;
        }
        let claims = claims_on(self.store, Some(session.id));
        let identity = Identity { claims, approved, ..Identity::nobody(&session.uuid) };
        Ok(Gate::new(&self.parts.toolbox, self.registry.clone(), chain, identity)?)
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

    pub(crate) async fn find(&self, key: &str) -> Result<Session, Error> {
        internal::find_session(&self.registry.setup.config, self.store, key).await
    }

    async fn listed(&self, session: Session) -> Result<ListedSession, Error> {
        let gist = Gist::of(self.store, &session).await?;
        Ok(ListedSession { session: SessionInfo::new(session, &self.registry.setup.config.home), gist })
    }

    pub(crate) async fn node_of(&self, session: Session) -> Result<Node, Error> {
        let run = self.store.last_run(session.id).await?;
        let spec = unless_damaged(self.store.note::<ChildSpec>(session.id).await)?;
        let models = models_for(&self.registry.setup.config, &session, spec.as_ref(), None).unwrap_or_default();
        let started_run = run.as_ref().filter(|run| run.started_at.is_some());
        let parent_id = match &session.parent {
            Some((parent, _)) => Some(self.store.session(*parent).await?.uuid),
            None => None,
        };
        Ok(Node {
            gist: Gist::of(self.store, &session).await?,
            parent_id,
            session: SessionInfo::new(session, &self.registry.setup.config.home),
            model: models.into_iter().next(),
            task: run.as_ref().map(|run| text::shorten(&run.task, 500).into()),
            error: run.as_ref().and_then(|run| run.report.error.clone()),
            run_start_time: started_run.and_then(|run| run.started_at).map(rfc3339),
            runtime_ms: started_run.map(|run| run.report.runtime_ms),
        })
    }
}
