//! Finding, reading and managing stored sessions. A `key` here may also be a name under the default agent, or a session id.

use std::sync::Arc;

use creel_core::{Clock, Ids, Message, Millis, SessionKey, Stop, text};
use creel_runtime::internal::{self, LastContext, Models, ScratchCleaner, Target};
use creel_runtime::{Error, Request, SubagentResult};
use creel_store::{
    ImportedSession, Restored, Run, Search, Session, SessionFilter, SessionRef, Store, unless_conflict, unless_damaged,
};
use creel_tools::{AuditLog, Setup};

use crate::export::Origin;
use crate::{Export, SearchHit, SessionInfo};

pub struct Sessions<'a> {
    pub(crate) setup: Arc<Setup>,
    pub(crate) store: &'a Store,
    pub(crate) models: &'a Models,
    pub(crate) scratch: &'a ScratchCleaner,
    pub(crate) audit: &'a Arc<AuditLog>,
    pub(crate) clock: &'a dyn Clock,
    pub(crate) ids: &'a dyn Ids,
}

impl Sessions<'_> {
    /// The key that an agent's id and a session's name mean together. The session need not exist.
    pub async fn key(&self, agent: Option<&str>, session: Option<&str>) -> Result<String, Error> {
        Ok(internal::session_key(&self.setup.config, self.store, agent, session).await?.to_string())
    }

    /// The key of the current session that `name` means, which need not exist yet.
    pub async fn resolve(&self, name: &str) -> Result<String, Error> {
        match self.find(name).await {
            Ok(session) if session.archived && session.uuid == name => Err(Error::Usage(format!(
                "that session has been archived; write to {} for a new one, or run: creel sessions restore {}",
                session.key,
                text::shell_word(name)
            ))),
            Ok(session) => Ok(session.key.to_string()),
            Err(Error::Unknown(_)) => self.key(None, Some(name)).await,
            Err(error) => Err(error),
        }
    }

    /// Most recently active first.
    pub async fn list(&self, agent: Option<&str>, archived_too: bool) -> Result<Vec<SessionInfo>, Error> {
        let filter = SessionFilter { agent: agent.map(str::parse).transpose()?, label: None, archived_too };
        Ok(self.store.sessions(filter).await?.into_iter().map(|session| self.info(session)).collect())
    }

    /// The session and its descendants, each before its children. Without a key, every current tree.
    pub async fn tree(&self, key: Option<&str>) -> Result<Vec<SessionInfo>, Error> {
        let mut sessions = Vec::new();
        if let Some(key) = key {
            sessions = self.store.subtree(self.find(key).await?.id).await?;
        } else {
            for session in self.store.sessions(SessionFilter::default()).await? {
                if session.parent.is_none() {
                    sessions.extend(self.store.subtree(session.id).await?);
                }
            }
            sessions.retain(|session| !session.archived);
        }
        Ok(sessions.into_iter().map(|session| self.info(session)).collect())
    }

    pub async fn export(&self, key: &str) -> Result<Export, Error> {
        let session = self.find(key).await?;
        let context = unless_damaged(self.store.note::<LastContext>(session.id).await)?.unwrap_or_else(|| {
            let agent = self.setup.config.agent(session.key.agent());
            let workspace = agent.map(|agent| agent.workspace.display().to_string()).unwrap_or_default();
            LastContext { workspace, ..LastContext::default() }
        });
        let entries = self.store.transcript(session.id).await?;
        let runs = self.store.runs_of(session.id).await?;
        let endings = self.store.endings(session.id).await?;
        Ok(Export {
            endings: endings.into_iter().map(Into::into).collect(),
            channel: Origin::of(&session),
            session: self.info(session),
            context,
            messages: entries.into_iter().map(Into::into).collect(),
            subagent_results: runs.into_iter().map(|run| SubagentResult::new(run, false).into()).collect(),
        })
    }

    /// The messages that hold every word of `query`, newest first.
    pub async fn search(&self, query: &str, limit: usize) -> Result<Vec<SearchHit>, Error> {
        let search = Search { query: query.into(), limit, ..Search::default() };
        Ok(self.store.search(search).await?.into_iter().map(|hit| SearchHit::new(hit, query)).collect())
    }

    /// Cancels the work of a session and its descendants, in whichever process. Returns how many had any.
    pub async fn stop(&self, key: &str) -> Result<usize, Error> {
        let session = self.find(key).await?;
        let stopped = self.store.stop(session.id, Stop::ByUser).await?;
        self.scratch.end_stopped_programs().await;
        Ok(stopped)
    }

    /// Frees the key for a fresh session. It fails if there is work left.
    pub async fn archive(&self, key: &str) -> Result<(), Error> {
        let session = self.find(key).await?;
        let is_archived = self.store.archive(session.id).await?;
        self.finish_archiving(&session, is_archived).await
    }

    /// As [`Self::archive`], but any work is cancelled first.
    pub(crate) async fn stop_and_archive(&self, key: &str) -> Result<(), Error> {
        let session = self.find(key).await?;
        let is_archived = self.store.stop_and_archive(session.id).await?;
        self.finish_archiving(&session, is_archived).await
    }

    async fn finish_archiving(&self, session: &Session, is_archived: bool) -> Result<(), Error> {
        if !is_archived {
            let key = session.key.to_string();
            let key = text::shell_word(&key);
            return Err(Error::Conflict(format!("{key} still has work; first run: creel sessions stop {key}")));
        }
        self.scratch.finish().await;
        Ok(())
    }

    /// Makes an archived session current again. Returns how many sessions came back.
    pub async fn restore(&self, key: &str) -> Result<usize, Error> {
        let session = self.find(key).await?;
        let (key, id) = (&session.key, text::shell_word(&session.uuid));
        if !session.archived {
            return Err(Error::Usage(format!(
                "{key} is not archived; for an earlier session with that key, give its id from `creel sessions list --archived`"
            )));
        }
        match self.store.restore(session.id).await? {
            Restored::Sessions(count) => Ok(count),
            Restored::KeyTaken(current) => Err(Error::Conflict(format!(
                "{key} has a newer session; run: creel sessions archive {} && creel sessions restore {id}",
                text::shell_word(&current.uuid)
            ))),
            Restored::ParentArchived(parent) => Err(Error::Conflict(format!(
                "the parent of {key} is archived too; first run: creel sessions restore {}",
                text::shell_word(&parent.uuid)
            ))),
        }
    }

    /// Adds a session from another host, and returns whether its id was new.
    pub(crate) async fn import(
        &self,
        key: SessionKey,
        id: &str,
        label: Option<&str>,
        past: Vec<(Millis, Message)>,
    ) -> Result<bool, Error> {
        let imported = ImportedSession {
            // A subagent cannot go on without its parent and the grants that it was spawned with.
            archived: key.kind() == "subagent",
            session: SessionRef { key, uuid: id.into() },
            label: label.map(String::from),
            past: past.into_iter().map(|(at, message)| (at, self.setup.mask.message(message))).collect(),
        };
        Ok(self.store.import_session(imported).await?)
    }

    /// `None` goes back to the agent's model.
    pub(crate) async fn set_model(&self, key: &str, model: Option<&str>) -> Result<(), Error> {
        if let Some(model) = model {
            self.models.check(&self.setup, model)?;
        }
        let target = self.target(&Request::default().session(key)).await?;
        loop {
            let session = target.session(self.store, self.ids).await?;
            let set = self.store.set_model(session.reference(), model.map(String::from)).await;
            if unless_conflict(set)?.is_some() {
                return Ok(());
            }
        }
    }

    /// The card that `session_status` shows. `model` is the one that the next request will ask for.
    pub(crate) async fn status(&self, key: &str, model: Option<&str>) -> Result<String, Error> {
        let target = self.target(&Request::default().session(key)).await?;
        let session = if target.key.kind() == "subagent" {
            self.find(key).await?
        } else {
            self.store.current_session(&target.key).await?.unwrap_or_else(|| Session::blank(target.key))
        };
        Ok(internal::status_card(&self.setup.config, self.store, &session, model, self.clock.now()).await?)
    }

    /// The session key of a child of `parent`, by label, number, run id or key.
    pub(crate) async fn child(&self, parent: &str, name: &str) -> Result<String, Error> {
        let parent = self.find(parent).await?;
        match internal::find_child(self.store, parent.id, name).await {
            Ok(run) => Ok(run.report.session_key.to_string()),
            Err(error) => Err(Error::Usage(error.to_string())),
        }
    }

    /// The runs that a session started, oldest first.
    pub(crate) async fn runs(&self, key: &str) -> Result<Vec<Run>, Error> {
        let session = self.find(key).await?;
        Ok(self.store.runs_of(session.id).await?)
    }

    /// Whether the session exists, and is not archived.
    pub(crate) async fn is_current(&self, key: &str) -> bool {
        self.find(key).await.is_ok_and(|session| !session.archived)
    }

    pub(crate) fn info(&self, session: Session) -> SessionInfo {
        SessionInfo::new(session, &self.setup.config.home)
    }

    pub(crate) async fn target(&self, request: &Request) -> Result<Target, Error> {
        Target::of(&self.setup.config, self.store, request).await
    }

    pub(crate) async fn find(&self, key: &str) -> Result<Session, Error> {
        internal::find_session(&self.setup.config, self.store, key).await
    }
}
