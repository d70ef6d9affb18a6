//! Notices when a protected name has become a link. That protects the link's target, so an authority narrows with no edit of the config.

use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_core::config::Config;
use creel_grants::approvals::ExtraGrant;
use creel_grants::{Authority, Chain};
use creel_sandbox::fs::DISK;
use parking_lot::Mutex;

use crate::{Identity, Setup};

const FRESH_FOR: Duration = Duration::from_secs(1);

pub(crate) struct LinkWatch {
    config: Arc<Config>,
    chain: Chain,
    approved: Vec<ExtraGrant>,
    authority: Authority,
    /// When the authority was last found to hold. `None` once it has narrowed.
    held_at: Mutex<Option<Instant>>,
}

impl LinkWatch {
    /// `authority` has just been worked out from the rest.
    pub fn new(setup: &Setup, chain: &Chain, caller: &Identity, authority: &Authority) -> Self {
        Self {
            config: setup.config.clone(),
            chain: chain.clone(),
            approved: setup.approved_for(caller).into(),
            authority: authority.clone(),
            held_at: Mutex::new(Some(Instant::now())),
        }
    }

    pub fn has_narrowed(&self) -> bool {
        let mut held_at = self.held_at.lock();
        if held_at.is_some_and(|time| time.elapsed() > FRESH_FOR) {
            let now = Authority::resolve_with(&self.config, &self.chain, &self.approved, DISK);
            let holds = now.is_ok_and(|now| now.host_permit().keeps_all_of(&self.authority.host_permit()));
            *held_at = holds.then(Instant::now);
        }
        held_at.is_none()
    }
}
