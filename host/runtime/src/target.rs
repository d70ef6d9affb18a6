//! Where a request goes, and with what authority.

use std::path::PathBuf;

use creel_core::config::Config;
use creel_core::{Chat, Ids, SessionKey};
use creel_grants::budget::Ceiling;
use creel_grants::{Chain, Step};
use creel_store::{BudgetId, ChildSpec, Session, Store};
use creel_tools::Setup;

use crate::options::absolute;
use crate::{Error, Request, names};

/// All of a request but its message, checked.
#[doc(hidden)]
pub struct Target {
    pub key: SessionKey,
    pub model: Option<String>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) is_draft: bool,
    pub(crate) chat: Option<Chat>,
    is_from_non_owner: bool,
}

/// A target's session as it stands now, with its own authority and budgets.
pub(crate) struct Recipient {
    /// A new one is blank, apart from the uuid that it is to have.
    pub session: Session,
    pub spec: Option<ChildSpec>,
    pub chain: Chain,
    pub budgets: Vec<BudgetId>,
    /// What one request to it may spend.
    pub ceiling: Ceiling,
}

impl Target {
    pub async fn of(config: &Config, store: &Store, request: &Request) -> Result<Self, Error> {
        let key = names::session_key(config, store, request.agent.as_deref(), request.session.as_deref()).await?;
        let workspace = request.workspace.as_deref().map(absolute).transpose()?;
        if let Some(folder) = &workspace
            && (folder.to_str().is_none() || folder.is_file() || config.home.is_reserved(folder))
        {
            return Err(Error::Usage(
                "a workspace must be a folder with a UTF-8 name, and not one of creel's own".into(),
            ));
        }
        Ok(Self {
            key,
            model: request.model.clone(),
            workspace,
            is_draft: request.is_draft,
            chat: request.chat.clone(),
            is_from_non_owner: request.is_from_non_owner,
        })
    }

    /// The current session, or a blank one with a new uuid. Only a spawn makes a subagent.
    pub async fn session(&self, store: &Store, ids: &dyn Ids) -> Result<Session, Error> {
        if let Some(session) = store.current_session(&self.key).await? {
            return Ok(session);
        }
        if self.key.kind() == "subagent" {
            return Err(Error::Unknown(format!(
                "the subagent {} does not exist, or has been archived; `creel sessions restore` brings one back",
                self.key
            )));
        }
        let mut session = Session::blank(self.key.clone());
        session.uuid = ids.uuid().to_string();
        Ok(session)
    }

    pub(crate) async fn recipient(&self, setup: &Setup, store: &Store, ids: &dyn Ids) -> Result<Recipient, Error> {
        let session = self.session(store, ids).await?;
        let agent = names::agent(&setup.config, Some(self.key.agent().as_str()))?;
        let spec = if session.parent.is_some() { store.note::<ChildSpec>(session.id).await? } else { None };
        let (chain, budgets) = match &spec {
            Some(_) if self.workspace.is_some() => {
                return Err(Error::Usage("a subagent keeps the workspace that it was spawned with".into()));
            }
            Some(spec) if self.is_draft && spec.chain.drafts.is_empty() => {
                return Err(Error::Usage("a subagent works in a draft only if it was spawned in one".into()));
            }
            Some(spec) => (spec.chain.clone(), spec.budgets.clone()),
            None => {
                let mut chain = setup.root_chain(&agent.id, self.workspace.clone(), &session.uuid);
                if self.is_draft {
                    chain.drafts = vec![setup.config.home.draft(&session.uuid)];
                }
                (chain, Vec::new())
            }
        };
        Ok(Recipient { session, spec, chain, budgets, ceiling: Ceiling::for_request(agent.budget) })
    }

    /// `chain`, narrowed if the request is not an owner's.
    pub(crate) fn with_origin(&self, mut chain: Chain) -> Chain {
        if self.is_from_non_owner && !chain.is_from_non_owner() {
            chain.steps.push(Step::NonOwner);
        }
        chain
    }
}
