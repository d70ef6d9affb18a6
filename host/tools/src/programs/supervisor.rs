//! The native programs of one process.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use creel_core::Home;
use creel_grants::{Authority, Chain, Permit};
use creel_programs::{CompartmentLauncher, Compartments, Terms};
use creel_sandbox::fs::trail;
use creel_sandbox::programs::{Launcher, Programs};
use creel_sandbox::{ConfigWatch, Control, Footprint};
use parking_lot::Mutex;

use super::caller_marks::{self, Mark};
use super::overseer::{Held, LatestSetup, ProgramOverseer, allowance, watch_config};
use super::starter::Starter;
use crate::link_watch::LinkWatch;
use crate::servers::Pool;
use crate::{AuditLog, Identity, Setup};

/// Hands out launchers, and ends programs. The methods that end any block until they are gone. So does dropping it.
pub struct Supervisor {
    compartments: Arc<Compartments>,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) servers: Arc<Pool>,
    latest_setup: LatestSetup,
    in_use: Arc<FoldersInUse>,
}

impl Supervisor {
    pub(crate) fn new(home: Home, audit: Arc<AuditLog>, latest_setup: LatestSetup) -> Self {
        let in_use = Arc::new(FoldersInUse { home, owners: Mutex::default() });
        Self { compartments: Arc::default(), audit, servers: Arc::default(), latest_setup, in_use }
    }

    /// It sets nothing up. `permit` is the one for `starter`'s programs.
    pub(crate) fn launcher(
        &self,
        starter: Starter,
        permit: Arc<Permit>,
        setup: &Arc<Setup>,
        authority: &Authority,
        chain: &Chain,
        identity: &Identity,
    ) -> NotingLauncher {
        let tools = starter.admitted_tools(setup, authority);
        let ask_entries = starter.ask_entries(setup, authority);
        let links = LinkWatch::new(setup, chain, identity, authority);
        let allowance = allowance(permit.clone(), setup, &self.latest_setup);
        let overseer = Arc::new(ProgramOverseer {
            starter,
            chain: chain.clone(),
            identity: identity.clone(),
            mask: setup.mask.clone(),
            audit: self.audit.clone(),
            latest_setup: self.latest_setup.clone(),
            held: Mutex::new(Some(Held { setup: Arc::downgrade(setup), allowance, tools, ask_entries, links })),
        });
        let launcher = self.compartments.launcher(Terms {
            session: identity.scratch_name.clone(),
            permit,
            claims: identity.claims.clone(),
            author: identity.author(chain, &setup.config),
            mask: setup.mask.clone(),
            overseer: overseer.clone(),
        });
        NotingLauncher { launcher, overseer, in_use: self.in_use.clone() }
    }

    /// For calls that begin under `setup`.
    pub(crate) fn watch_config(&self, setup: &Setup) -> ConfigWatch {
        watch_config(setup, &self.latest_setup)
    }

    pub fn has_programs(&self) -> bool {
        self.compartments.has_programs()
    }

    /// Whether any program is running that is not an MCP server.
    pub fn has_commands(&self) -> bool {
        self.compartments.has_commands()
    }

    /// As [`Self::has_commands`], for the caller whose scratch folder has this name.
    pub fn has_commands_of(&self, scratch_name: &str) -> bool {
        self.compartments.has_commands_of(scratch_name)
    }

    /// Whether programs of this process have used the scratch folder with this name, since [`Self::end_for`] it.
    pub fn has_used(&self, scratch_name: &str) -> bool {
        self.in_use.owners.lock().contains_key(scratch_name)
    }

    /// The uuids of the sessions for which [`Self::has_used`] holds.
    pub fn sessions(&self) -> Vec<String> {
        let in_use = self.in_use.owners.lock();
        in_use.iter().filter(|(_, owner)| matches!(owner, Owner::Session)).map(|(name, _)| name.clone()).collect()
    }

    /// Ends the programs that have been stopped, or whose authority has narrowed, without waiting for their next look.
    pub fn end_stopped(&self) {
        if self.has_programs() {
            self.compartments.review();
        }
    }

    /// Ends the programs and the compartments of the caller whose scratch folder has this name.
    pub fn end_for(&self, scratch_name: &str, cause: &str) {
        let owner = self.in_use.owners.lock().remove(scratch_name);
        if owner.is_some() {
            self.compartments.end_session(scratch_name, cause);
        }
    }

    /// Ends the programs that work in the session's draft. A message from it can have started some in other sessions.
    pub fn end_in_draft_of(&self, session_uuid: &str, cause: &str) {
        self.compartments.end_in_draft(&trail(&self.in_use.home.draft(session_uuid)).real, cause);
    }

    /// Ends every program, so that each has its last audit record before the process exits.
    pub fn shut_down(&self) {
        self.compartments.end_all("the program was stopped, because creel was shut down");
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.shut_down();
    }
}

/// The scratch folders that programs have been given.
struct FoldersInUse {
    home: Home,
    /// By the folder's name.
    owners: Mutex<HashMap<String, Owner>>,
}

enum Owner {
    Session,
    DirectCaller { _mark: Option<Mark> },
}

/// A launcher that notes its first use. Most calls that are given one start no program.
pub(crate) struct NotingLauncher {
    launcher: Arc<CompartmentLauncher>,
    pub(super) overseer: Arc<ProgramOverseer>,
    in_use: Arc<FoldersInUse>,
}

impl NotingLauncher {
    pub fn note_use(&self) -> Arc<CompartmentLauncher> {
        let ProgramOverseer { chain, identity, .. } = &*self.overseer;
        let mut in_use = self.in_use.owners.lock();
        if identity.session_key.is_none() {
            in_use.entry(identity.scratch_name.clone()).or_insert_with_key(|name| {
                let mark = caller_marks::mark(&self.in_use.home, name).inspect_err(|error| {
                    tracing::warn!(
                        "the scratch folder {name} cannot be marked, and a crash would leave it behind: {error}"
                    );
                });
                Owner::DirectCaller { _mark: mark.ok() }
            });
            return self.launcher.clone();
        }
        in_use.insert(identity.scratch_name.clone(), Owner::Session);
        // A subagent's `/tmp` lies in an ancestor's folder.
        if let Some(name) = chain.tmp.parent().and_then(Path::file_name) {
            in_use.insert(name.to_string_lossy().into_owned(), Owner::Session);
        }
        self.launcher.clone()
    }
}

impl Launcher for NotingLauncher {
    fn for_call(self: Arc<Self>, footprint: Footprint, control: Arc<Control>) -> Box<dyn Programs> {
        self.note_use().for_call(footprint, control)
    }
}
