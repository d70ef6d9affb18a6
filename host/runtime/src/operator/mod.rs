//! What the `creel` binary needs beyond the facade. It is internal, and may change in any release.

mod browse;
mod chats;
mod check;
mod commands;
mod daemon;
mod explain;
mod jobs;
mod models;
mod outbox;
mod sessions;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use browse::{JournalEvent, Node, Page, RequestInfo};
pub use chats::{Admitted, Incoming, Upload};
pub use commands::{COMMAND_HELP, Command, short_name};
use creel_core::Home;
use creel_core::config::Config;
pub use creel_grants::door::Envelope;
pub use creel_store::{AuditQuery, AuditRecord, CallOutcome, NO_REPLY, Outgoing};
pub use daemon::Gauges;
pub use explain::{Question, Reach, Verdict};
pub use jobs::{JobInfo, NewJob};
pub use models::{ModelInfo, ModelTest, Problem, Usable, test_model, usable_models};
pub use outbox::Thread;
pub use sessions::{Export, ExportedMessage, SearchHit, SessionInfo, TokenUsage, result_json};

use crate::plugins::install;
pub use crate::plugins::install::{Candidate, MAX_COMPONENT_BYTES, Offer, read_component};
pub use crate::plugins::{Approval, Kind};
pub use crate::tally::Tally;
use crate::{Caller, Error, Host, Options, Request, Runtime};
pub use creel_sandbox::Digest;

/// The home, and the config file.
pub fn locate(options: &Options) -> Result<(Home, PathBuf), Error> {
    options.locate()
}

/// Where the home and the config file would be, after links. Nothing is made.
pub fn real_places(options: &Options) -> Result<[PathBuf; 2], Error> {
    options.places().map(|(home, file)| [home.root().into(), creel_sandbox::fs::trail(&file).real])
}

pub fn absolute(path: &Path) -> Result<PathBuf, Error> {
    crate::host::absolute(path)
}

pub struct Operator(Arc<Host>);

impl Runtime {
    #[doc(hidden)]
    pub fn operator(&self) -> Operator {
        Operator(self.host())
    }
}

impl Operator {
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// A caller with the agent, session, model and workspace of `scope`, whose message is unused.
    pub fn caller(&self, scope: Request, as_subagent: bool) -> Result<Caller, Error> {
        Caller::new(&self.0, scope, as_subagent)
    }

    pub fn audit(&self, query: &AuditQuery) -> Result<Vec<AuditRecord>, Error> {
        Ok(self.0.audit.query(query)?)
    }

    pub fn plugins(&self) -> Vec<Approval> {
        self.0.plugins.all().map(|plugin| plugin.approval()).collect()
    }

    /// Compiles a component and learns what it asks for. Nothing is installed.
    pub async fn examine(&self, wasm: Vec<u8>, offer: Offer) -> Result<Candidate, Error> {
        install::examine(&self.0, wasm, offer).await
    }

    /// Fails if the candidate's names are taken.
    pub fn check_candidate(&self, candidate: &Candidate) -> Result<(), Error> {
        install::check(&self.0, candidate)
    }

    pub fn install(&self, candidate: &Candidate) -> Result<(), Error> {
        install::install(&self.0, candidate)
    }

    pub fn remove_plugin(&self, name: &str) -> Result<(), Error> {
        install::remove(&self.0, name)
    }
}
