//! Decides whether a running program may go on, and records one that no call waits for.

use std::io;
use std::sync::{Arc, Weak};

use creel_core::Mask;
use creel_grants::approvals::AskEntry;
use creel_grants::{Chain, Permit};
use creel_programs::{Allowance, Overseer, RecordEnd};
use creel_sandbox::programs::Status;
use creel_sandbox::{ConfigWatch, Effects};
use parking_lot::Mutex;
use serde_json::json;

use super::starter::{Starter, program_files};
use crate::link_watch::LinkWatch;
use crate::{AuditLog, AuditRecord, CallOutcome, Identity, Setup};

const NARROWED: &str = "the program was stopped, because its session's authority was narrowed";
/// The `tool` of a background program's own record. No tool has a space in its name.
const BACKGROUND_PROGRAM: &str = "background program";

/// Gives the setup for the files as they are now. It is told which plugins matter beside the config.
pub(crate) type LatestSetup = Arc<dyn Fn(&mut dyn Iterator<Item = &str>) -> Arc<Setup> + Send + Sync>;

/// Running programs hold it, so it must not hold the toolbox, whose drop ends them.
pub(super) struct ProgramOverseer {
    pub starter: Starter,
    pub chain: Chain,
    pub identity: Identity,
    pub mask: Arc<Mask>,
    pub audit: Arc<AuditLog>,
    pub latest_setup: LatestSetup,
    /// `None` once the authority has narrowed.
    pub held: Mutex<Option<Held>>,
}

/// What the programs were allowed at the last look. It follows a widening, and so do they.
pub(super) struct Held {
    /// Weak, so that a program keeps no old engine alive.
    pub setup: Weak<Setup>,
    pub allowance: Allowance,
    pub tools: Vec<String>,
    /// An owner was asked about these before the programs started. A further one means that they have effects which nobody approved.
    pub ask_entries: Vec<AskEntry>,
    pub links: LinkWatch,
}

impl ProgramOverseer {
    fn plugin(&self) -> Option<&str> {
        match &self.starter {
            Starter::Plugin { name, .. } | Starter::Server { name, .. } | Starter::Installer { name } => Some(name),
            Starter::OutsideAgent { .. } => None,
        }
    }

    fn has_narrowed(&self) -> bool {
        let mut held = self.held.lock();
        let Some(earlier) = &*held else { return true };
        let setup = (self.latest_setup)(&mut self.plugin().into_iter().chain(self.identity.brain.as_deref()));
        if earlier.setup.as_ptr() == Arc::as_ptr(&setup) {
            return earlier.links.has_narrowed();
        }
        let keeps_all = |now: &Held| {
            now.allowance.permit.keeps_all_of(&earlier.allowance.permit)
                && earlier.tools.iter().all(|tool| now.tools.contains(tool))
                && now.ask_entries.iter().all(|entry| earlier.ask_entries.contains(entry))
        };
        let kept = self.held_under(&setup).filter(keeps_all);
        *held = kept;
        held.is_none()
    }

    /// `None` if the agent, its brain or the plugin is gone.
    fn held_under(&self, setup: &Arc<Setup>) -> Option<Held> {
        let chain = setup.rebind_brain(&self.chain, self.identity.brain.as_deref()).ok()?;
        let mut authority = setup.authority_of(&chain, &self.identity).ok()?;
        authority.keep_program_files_in(program_files(&setup.config.home, &self.chain, &self.identity));
        Some(Held {
            setup: Arc::downgrade(setup),
            allowance: allowance(Arc::new(self.starter.permit(setup, &authority)?), setup, &self.latest_setup),
            tools: self.starter.admitted_tools(setup, &authority),
            ask_entries: self.starter.ask_entries(setup, &authority),
            links: LinkWatch::new(setup, &chain, &self.identity, &authority),
        })
    }
}

impl Overseer for ProgramOverseer {
    fn must_end(&self) -> Option<String> {
        let stop_cause = self.identity.onlooker.as_ref().and_then(|onlooker| onlooker.stop_cause());
        stop_cause.or_else(|| self.has_narrowed().then(|| NARROWED.into()))
    }

    fn allowance(&self) -> Option<Allowance> {
        self.held.lock().as_ref().map(|held| held.allowance.clone())
    }

    fn progress(&self, text: &str) {
        if let Some(onlooker) = &self.identity.onlooker {
            onlooker.show_output(text);
        }
    }

    fn record_background(&self, status: &Status) -> io::Result<RecordEnd> {
        let mut record = AuditRecord {
            agent_id: self.chain.agent.to_string(),
            session_key: self.identity.session_key.clone(),
            session_id: self.identity.session_id(),
            plugin: self.plugin().map(String::from),
            tool: BACKGROUND_PROGRAM.into(),
            arguments: json!({ "id": status.id, "command": status.command }).to_string(),
            ..AuditRecord::default()
        };
        let started = self.audit.start(&record, &self.mask).map_err(io::Error::other)?;
        let (audit, mask) = (self.audit.clone(), self.mask.clone());
        Ok(Box::new(move |status, effects| {
            add_ending(&mut record, status, effects, &mask);
            if let Err(error) = audit.finish(Some(started), &mut record, &mask) {
                tracing::error!("the end of a background program could not be audited: {error}");
            }
        }))
    }
}

pub(super) fn allowance(permit: Arc<Permit>, setup: &Setup, latest_setup: &LatestSetup) -> Allowance {
    Allowance { permit, network: setup.network_for_programs(), config_watch: watch_config(setup, latest_setup) }
}

pub(super) fn watch_config(setup: &Setup, latest_setup: &LatestSetup) -> ConfigWatch {
    let (config, latest_setup) = (setup.config.clone(), latest_setup.clone());
    Arc::new(move || {
        let latest = latest_setup(&mut std::iter::empty());
        (!Arc::ptr_eq(&latest.config, &config)).then(|| latest.config.clone())
    })
}

fn add_ending(record: &mut AuditRecord, status: &Status, mut effects: Effects, mask: &Mask) {
    let ending = match &status.stopped {
        Some(cause) => json!({ "id": status.id, "stopped": cause }),
        None => json!({ "id": status.id, "exitCode": status.exit_code }),
    };
    record.arguments = ending.to_string();
    record.outcome = match status.exit_code {
        _ if status.stopped.is_some() => CallOutcome::Interrupted,
        Some(0) => CallOutcome::Ok,
        _ if effects.refusals.is_empty() => CallOutcome::Error,
        _ => CallOutcome::Refused,
    };
    record.micros = (status.seconds * 1e6) as u64;
    effects.programs.insert(status.command.clone());
    record.add_effects(effects, mask);
}
