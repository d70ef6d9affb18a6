//! Who makes a call.

use std::sync::Arc;

use creel_core::config::Config;
use creel_grants::Chain;
use creel_grants::approvals::ExtraGrant;
use creel_sandbox::{Author, Claims, Keeper};

/// Who is calling, beside their chain.
#[derive(Clone)]
pub struct Identity {
    /// For the audit log and for plugins; `None` for a direct call.
    pub session_key: Option<String>,
    /// The component brain that makes the calls, if it is not a model.
    pub brain: Option<String>,
    /// The name of the caller's own scratch folder. A session's is its uuid.
    pub scratch_name: String,
    /// Finds the claims that bind this caller.
    pub claims: Claims,
    /// `None` if nothing stops the caller, and nobody watches it.
    pub onlooker: Option<Arc<dyn Onlooker>>,
    /// Keeps what the caller's changes overwrite. `None` if they belong to no request.
    pub keeper: Option<Arc<Keeper>>,
    /// What an owner has allowed this caller beyond its agent's grants.
    pub approved: Vec<ExtraGrant>,
}

/// What a caller's native programs have to do with the rest of creel.
pub trait Onlooker: Send + Sync {
    /// Why the caller's programs may not go on, if it has been stopped. It may block.
    fn stop_cause(&self) -> Option<String>;

    /// Shows what a program has just printed.
    fn show_output(&self, text: &str);
}

impl Identity {
    /// A caller that is no session, and that no claim binds. It is for asking what a gate would allow.
    pub fn nobody(scratch_name: &str) -> Self {
        Self {
            session_key: None,
            brain: None,
            scratch_name: scratch_name.into(),
            claims: Arc::new(|_| Ok(None)),
            onlooker: None,
            keeper: None,
            approved: Vec::new(),
        }
    }

    pub(crate) fn session_id(&self) -> Option<String> {
        self.session_key.is_some().then(|| self.scratch_name.clone())
    }

    pub(crate) fn author(&self, chain: &Chain, config: &Config) -> Arc<Author> {
        let keeper = self.keeper.clone().filter(|_| config.undo.enabled);
        Arc::new(Author::new(chain.clone(), keeper.map(|keeper| (keeper, config.undo.max_bytes()))))
    }
}
