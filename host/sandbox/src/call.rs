//! What one call is given.

use std::sync::Arc;
use std::time::Duration;

use creel_core::SessionKey;
use creel_core::config::{Config, Limits};
use creel_grants::{Claim, Permit, Refusal};

use crate::programs::{Commands, Launcher};
use crate::{Author, Footprint};

/// Finds the holder of a claim that binds the caller and passes the test.
pub type Claims = Arc<dyn Fn(&dyn Fn(&Claim) -> bool) -> Result<Option<SessionKey>, String> + Send + Sync>;

/// Looks for edits of the config, which makes the call's mask cover their secrets. Returns the config if it has been edited.
pub type ConfigWatch = Arc<dyn Fn() -> Option<Arc<Config>> + Send + Sync>;

/// Everything that one call may use.
#[derive(Clone)]
pub struct Call {
    /// `None` is no files and no network.
    pub permit: Option<Arc<Permit>>,
    pub limits: Limits,
    pub claims: Claims,
    pub config_watch: ConfigWatch,
    /// Whether the result says that an answer was masked. A command may save one, so nobody would see that it has changed.
    pub notes_masked_answers: bool,
    /// The JSON that the guest's `context` import returns.
    pub context: Arc<str>,
    pub footprint: Footprint,
    /// `None` is no native programs.
    pub launcher: Option<Arc<dyn Launcher>>,
    /// The components that it can start as if they were programs.
    pub commands: Option<Arc<Commands>>,
    /// Whose its changes to files are.
    pub author: Option<Arc<Author>>,
    /// What an earlier guest of the same call has used of its time limit.
    pub time_used: Duration,
}

impl Call {
    /// A call with no authority, for `describe` and a brain's steps.
    pub fn powerless(limits: Limits, context: Arc<str>) -> Self {
        let claims = Arc::new(|_: &dyn Fn(&Claim) -> bool| Ok(None));
        Self {
            permit: None,
            limits,
            claims,
            config_watch: Arc::new(|| None),
            notes_masked_answers: false,
            context,
            footprint: Footprint::default(),
            launcher: None,
            commands: None,
            author: None,
            time_used: Duration::ZERO,
        }
    }
}

/// Fails if another session has claimed what `covers` describes, or if that cannot be known.
pub(crate) fn check_claims(
    claims: &Claims,
    tried: impl std::fmt::Display,
    covers: &dyn Fn(&Claim) -> bool,
) -> Result<(), Refusal> {
    match claims(covers) {
        Ok(None) => Ok(()),
        Ok(Some(holder)) => Err(Claim::refusal(tried, &holder)),
        Err(cause) => Err(Refusal::new(tried, "claims", format!("they cannot be checked: {cause}"), None)),
    }
}
