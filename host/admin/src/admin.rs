//! Hands each subject the parts of the runtime that it uses.

use std::path::Path;
use std::sync::Arc;

use creel_core::AgentId;
use creel_core::config::Config;
use creel_runtime::internal::{self, Compacted, Parts};
use creel_runtime::{Caller, Error, Request, Runtime};
use creel_tools::{Registry, Setup};

use crate::{
    Approvals, Audit, Browser, Changes, Chats, Commands, Days, Jobs, Messages, Outbox, Pairings, Plugins, Process,
    Requests, Sessions, UsageReport, backup, check, usage,
};

/// The operator's handle on a runtime. Clones share it.
#[derive(Clone)]
pub struct Admin {
    runtime: Runtime,
}

impl Admin {
    pub fn new(runtime: &Runtime) -> Self {
        Self { runtime: runtime.clone() }
    }

    /// For events and for waiting. Its methods that are not async block their thread, so use this crate's in their place.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The config as of the last look at its file.
    pub fn config(&self) -> Arc<Config> {
        self.setup().config.clone()
    }

    /// `text` without any secret of the config.
    pub fn masked(&self, text: impl Into<String>) -> String {
        self.setup().mask.masked(text)
    }

    /// What the config needs, and this machine lacks.
    pub fn warnings(&self) -> Vec<String> {
        check::warnings(&self.parts().toolbox, &self.parts().models)
    }

    /// A caller with the agent, session, model and workspace of `scope`, whose message is unused.
    pub async fn caller(&self, scope: &Request, as_subagent: bool) -> Result<Caller, Error> {
        Caller::for_request(self.parts(), scope, as_subagent).await
    }

    /// Has the model summarise the conversation of `scope`, whose message is unused, and go on from that summary.
    pub async fn compact(&self, scope: &Request) -> Result<Compacted, Error> {
        internal::compact(self.parts(), scope).await
    }

    /// Takes up any edit of the config or the plugins.
    pub fn refresh(&self) {
        self.parts().toolbox.refresh();
    }

    /// Fails if there is no such agent, or its grants cannot be worked out.
    pub async fn check_agent(&self, agent: &AgentId) -> Result<(), Error> {
        self.caller(&Request::default().agent(agent.as_str()), false).await.map(drop)
    }

    pub fn approvals(&self) -> Approvals<'_> {
        Approvals { owners: &self.parts().owners }
    }

    pub fn audit(&self) -> Audit {
        Audit { toolbox: self.parts().toolbox.clone() }
    }

    /// Saves the home in the archive `file`.
    pub async fn back_up(&self, file: &Path) -> Result<backup::Report, Error> {
        backup::save(self.config(), &self.parts().store, file).await
    }

    pub fn browser(&self) -> Browser<'_> {
        let parts = self.parts();
        Browser { registry: self.registry(), store: &parts.store, parts }
    }

    pub fn changes(&self) -> Changes<'_> {
        Changes { sessions: self.sessions() }
    }

    pub fn chats(&self) -> Chats<'_> {
        let Parts { store, intake, .. } = &**self.parts();
        Chats { setup: self.setup(), store, intake, commands: self.commands(), pairings: self.pairings() }
    }

    pub fn commands(&self) -> Commands<'_> {
        Commands {
            sessions: self.sessions(),
            changes: self.changes(),
            approvals: self.approvals(),
            parts: self.parts(),
        }
    }

    pub fn jobs(&self) -> Jobs<'_> {
        let Parts { store, jobs, clock, .. } = &**self.parts();
        Jobs { setup: self.setup(), store, jobs, clock: &**clock }
    }

    pub fn messages(&self) -> Messages<'_> {
        Messages { sessions: self.sessions(), intake: &self.parts().intake }
    }

    pub fn outbox(&self) -> Outbox<'_> {
        Outbox { mask: self.setup().mask.clone(), store: &self.parts().store }
    }

    pub fn pairings(&self) -> Pairings<'_> {
        Pairings { store: &self.parts().store, ids: &*self.parts().ids }
    }

    pub fn plugins(&self) -> Plugins {
        Plugins { setup: self.setup() }
    }

    pub fn process(&self) -> Process<'_> {
        let Parts { store, toolbox, models, signals, lanes, .. } = &**self.parts();
        Process { store, toolbox, models, signals, lanes }
    }

    pub fn requests(&self) -> Requests<'_> {
        let Parts { store, intake, responses, .. } = &**self.parts();
        Requests { store, intake, responses }
    }

    pub fn sessions(&self) -> Sessions<'_> {
        let Parts { store, toolbox, models, scratch, clock, ids, .. } = &**self.parts();
        Sessions { setup: self.setup(), store, models, scratch, audit: &toolbox.audit, clock: &**clock, ids: &**ids }
    }

    /// What was spent on each of the `days`.
    pub async fn usage(&self, days: Days) -> Result<UsageReport, Error> {
        usage::report(&self.config(), &self.parts().store, self.parts().clock.now(), days).await
    }

    pub(crate) fn registry(&self) -> Arc<Registry> {
        self.parts().toolbox.current()
    }

    fn parts(&self) -> &Arc<Parts> {
        self.runtime.parts()
    }

    fn setup(&self) -> Arc<Setup> {
        self.parts().toolbox.setup()
    }
}
