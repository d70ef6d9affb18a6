//! What the rest of creel gives a compartment.

use std::io;
use std::sync::Arc;

use creel_core::Mask;
use creel_grants::Permit;
use creel_sandbox::programs::Status;
use creel_sandbox::{Author, Claims, ConfigWatch, Effects, Network};

/// What the programs of one caller run under.
pub struct Terms {
    /// The name of the session's scratch folder.
    pub session: String,
    /// The permit that the programs run under. The host path of its `HOME` identifies the compartment.
    pub permit: Arc<Permit>,
    pub claims: Claims,
    pub author: Arc<Author>,
    pub mask: Arc<Mask>,
    pub overseer: Arc<dyn Overseer>,
}

/// What running programs may do under one version of the config.
#[derive(Clone)]
pub struct Allowance {
    pub permit: Arc<Permit>,
    pub network: Arc<Network>,
    pub config_watch: ConfigWatch,
}

/// The session's side of a running program. Its methods are called on plain threads, and may block briefly.
pub trait Overseer: Send + Sync {
    /// Why the program must be stopped now; `None` if it may go on.
    fn must_end(&self) -> Option<String>;

    /// What the program may do, as of the last [`Self::must_end`]. It never allows less than before; `None` once it would.
    fn allowance(&self) -> Option<Allowance>;

    /// Receives the latest lines of a foreground program, with secrets masked.
    fn progress(&self, text: &str);

    /// Records that a program which outlives its call is about to run. If this fails, the program must not start.
    fn record_background(&self, status: &Status) -> io::Result<RecordEnd>;
}

/// Records the end of such a program, with the effects that no call has reported.
pub type RecordEnd = Box<dyn FnOnce(&Status, Effects)>;
