//! The session whose changes the operator asks about, and where those are kept.

use std::path::PathBuf;
use std::sync::Arc;

use creel_core::text::shell_word;
use creel_core::{ChangeSummary, SessionKey};
use creel_grants::Chain;
use creel_runtime::Error;
use creel_runtime::internal::{on_a_thread, session_key};
use creel_sandbox::changes::{Changes, History, Review, draft_changes, has_draft};
use creel_store::{ChildSpec, Session, unless_damaged};
use creel_tools::Setup;

use crate::Sessions;

pub(super) struct ReviewedSession {
    setup: Arc<Setup>,
    pub key: SessionKey,
    /// The session, and then its descendants. It is empty for a `main` that has had only direct calls.
    pub tree: Vec<Session>,
    /// Its own unmerged draft, after those below it.
    pub draft: Option<Vec<PathBuf>>,
    /// For a subagent: the chain that it was spawned with, and the root of its tree.
    spawned: Option<(Chain, SessionKey)>,
}

impl ReviewedSession {
    pub async fn find(sessions: &Sessions<'_>, name: &str) -> Result<Self, Error> {
        let (setup, store) = (sessions.setup.clone(), sessions.store);
        let session = match sessions.find(name).await {
            Err(unknown @ Error::Unknown(_)) => {
                let key = session_key(&setup.config, store, None, Some(name)).await?;
                let is_main = key == SessionKey::main(key.agent());
                return if is_main {
                    Ok(Self { setup, key, tree: Vec::new(), draft: None, spawned: None })
                } else {
                    Err(unknown)
                };
            }
            found => found?,
        };
        let spawned = match unless_damaged(store.note::<ChildSpec>(session.id).await)? {
            Some(spec) => Some((spec.chain, store.session(session.tree).await?.key)),
            None => None,
        };
        let own = setup.config.home.draft(&session.uuid);
        let draft = has_draft(&own)
            .then(|| spawned.as_ref().map_or_else(|| vec![own.clone()], |(chain, _)| chain.drafts.clone()));
        let draft = draft.filter(|stack| stack.last() == Some(&own));
        Ok(Self { tree: store.subtree(session.id).await?, key: session.key, draft, spawned, setup })
    }

    /// The command line that does `verb` to this session.
    pub fn command(&self, verb: &str) -> String {
        if self.key == SessionKey::main(&self.setup.config.default_agent().id) {
            return format!("creel {verb}");
        }
        format!("creel {verb} {}", shell_word(&self.key.to_string()))
    }

    pub fn is_live(&self) -> bool {
        self.tree.iter().any(|session| session.status.is_live())
    }

    pub fn check_at_rest(&self) -> Result<(), Error> {
        if !self.is_live() {
            return Ok(());
        }
        let key = self.key.to_string();
        Err(Error::Conflict(format!(
            "{key} still has work; wait for it, or run: creel sessions stop {}",
            shell_word(&key)
        )))
    }

    /// Fails for a subagent that has only ever worked for its parent, and so has no changes of its own to show.
    pub fn check_has_requests(&self) -> Result<(), Error> {
        match &self.spawned {
            Some((chain, root))
                if !self.has_own_draft(chain) && !self.histories().iter().any(|folder| folder.exists()) =>
            {
                Err(Error::Usage(format!(
                    "this subagent's changes count as those of its requester; name {root} instead"
                )))
            }
            _ => Ok(()),
        }
    }

    fn has_own_draft(&self, chain: &Chain) -> bool {
        self.tree
            .first()
            .is_some_and(|session| chain.drafts.last() == Some(&self.setup.config.home.draft(&session.uuid)))
    }

    /// Direct calls count as requests to their agent's `main`.
    pub fn histories(&self) -> Vec<PathBuf> {
        let (home, agent) = (&self.setup.config.home, self.key.agent());
        let calls = (self.key == SessionKey::main(agent)).then(|| home.history_of_calls(agent));
        self.tree.iter().map(|session| home.history(&session.uuid)).chain(calls).collect()
    }

    /// Those of its draft, or else those of `request`, or else those of its last request that made any.
    pub async fn changes(&self, request: Option<i64>) -> Result<Changes, Error> {
        let (draft, histories, keep) = (self.draft.clone(), self.histories(), self.setup.config.undo.keep());
        let read = move || match (draft, request) {
            (Some(stack), _) => draft_changes(&stack),
            (None, Some(request)) => History::of(&histories[..histories.len().min(1)], keep)?.changes_of(request),
            (None, None) => History::of(&histories, keep)?.last_changes(),
        };
        on_a_thread(read)
            .await?
            .map_err(|error| Error::Failed(format!("the changes of {} cannot be read: {error}", self.key)))
    }

    pub async fn review(&self, request: Option<i64>) -> Result<Review, Error> {
        let changes = self.changes(request).await?;
        let workspace = self.workspace(&changes.authors);
        Ok(Review::of(changes, &workspace))
    }

    /// The folder that paths start at. A request may have had another than its agent's, which only `authors` tell.
    pub fn workspace(&self, authors: &[Chain]) -> PathBuf {
        self.setup.authority(&self.chain(authors)).map(|authority| authority.workspace().into()).unwrap_or_default()
    }

    /// The files of `review` that the session may be told of.
    pub fn readable_by_session(&self, review: &Review) -> ChangeSummary {
        match self.setup.authority(&self.chain(&review.authors)) {
            Ok(authority) => review.list_readable(&authority.host_permit()).collect(),
            Err(_) => ChangeSummary::default(),
        }
    }

    fn chain(&self, authors: &[Chain]) -> Chain {
        if let Some((chain, _)) = &self.spawned {
            return chain.clone();
        }
        let own = authors.iter().find(|author| author.agent == *self.key.agent());
        self.setup.root_chain(self.key.agent(), own.and_then(|author| author.workspace.clone()), "review")
    }
}
