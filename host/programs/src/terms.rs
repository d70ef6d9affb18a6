//! What the rest of creel gives a compartment.

use std::sync::Arc;

use creel_core::Mask;
use creel_grants::Permit;
use creel_sandbox::programs::Status;
use creel_sandbox::{Claims, Effects, Network};

/// What the programs of one caller run under.
pub struct Terms {
    /// The name of the session's scratch folder.
    pub session: String,
    /// A permit for programs. Its `HOME` tells compartments apart.
    pub permit: Arc<Permit>,
    pub claims: Claims,
    pub network: Arc<Network>,
    pub mask: Arc<Mask>,
    pub overseer: Arc<dyn Overseer>,
}

/// Follows a program for its session. It is called on plain threads, and may block briefly.
pub trait Overseer: Send + Sync {
    /// Why the program may not go on, if it may not.
    fn must_end(&self) -> Option<String>;

    /// The latest lines of a program that a call waits for, masked.
    fn progress(&self, text: &str);

    /// `effects` are those that no call has reported.
    fn ended_in_background(&self, status: &Status, effects: Effects);
}
