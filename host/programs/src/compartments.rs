//! All the compartments of this creel process: finds, creates, evicts and ends them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_grants::Refusal;
use creel_sandbox::programs::StartError;
use parking_lot::Mutex;

use crate::compartment::{Compartment, home_of};
use crate::program::{Kind, Program};
use crate::terms::Terms;

/// How many idle compartments are kept for their warm caches. Each costs a few threads and its inotify watches.
const MAX_IDLE: usize = 16;

#[derive(Default)]
pub struct Compartments {
    /// Each compartment with the host path of its `HOME`, which is its key. The most recently used is last.
    open: Mutex<Vec<(PathBuf, Arc<Compartment>)>>,
}

impl Compartments {
    /// Ends the session's programs, and blocks until they are gone.
    pub fn end_session(&self, session: &str, cause: &str) {
        self.end_where(|compartment| compartment.session == session, cause);
    }

    /// Ends the programs that work in the draft at `folder`, whichever session they belong to, and blocks until they are gone.
    pub fn end_in_draft(&self, folder: &Path, cause: &str) {
        self.end_where(|compartment| compartment.drafts.iter().any(|draft| draft == folder), cause);
    }

    /// Blocks until every program is gone.
    pub fn end_all(&self, cause: &str) {
        self.end_where(|_| true, cause);
    }

    /// Stops each program whose overseer says that it must end, and blocks until those are gone.
    pub fn review(&self) {
        let mut ending = Vec::new();
        for program in self.running() {
            if let Some(cause) = program.overseer.must_end() {
                program.stop(cause, false);
                ending.push(program);
            }
        }
        for program in ending {
            program.wait_until_gone();
        }
    }

    pub fn has_programs(&self) -> bool {
        !self.running().is_empty()
    }

    /// Whether any program is running that is not an MCP server.
    pub fn has_commands(&self) -> bool {
        self.running().iter().any(|program| program.kind != Kind::Server)
    }

    /// As [`Self::has_commands`], for one session.
    pub fn has_commands_of(&self, session: &str) -> bool {
        let open = self.open.lock();
        let own = open.iter().filter(|(_, compartment)| compartment.session == session);
        own.flat_map(|(_, compartment)| compartment.running()).any(|program| program.kind != Kind::Server)
    }

    fn running(&self) -> Vec<Arc<Program>> {
        self.open.lock().iter().flat_map(|(_, compartment)| compartment.running()).collect()
    }

    fn end_where(&self, test: impl Fn(&Compartment) -> bool, cause: &str) {
        let ended: Vec<_> = self.open.lock().extract_if(.., |(_, compartment)| test(compartment)).collect();
        for program in ended.iter().flat_map(|(_, compartment)| compartment.running()) {
            program.stop(cause, true);
        }
        for (_, compartment) in ended {
            compartment.end(cause, true);
        }
    }

    /// The compartment for `terms`, if there is one. One that cannot adopt `terms` is ended. If it had background programs, a new one
    /// takes its place, so that the session can learn how they ended.
    pub(crate) fn get_or_replace(&self, terms: &Terms) -> Option<Arc<Compartment>> {
        let compartment = {
            let mut open = self.open.lock();
            let position = open.iter().position(|(home, _)| home == home_of(&terms.permit))?;
            open[position..].rotate_left(1);
            open.last()?.1.clone()
        };
        // Terms from before an edit or a stop must not change a compartment that newer ones use.
        if terms.overseer.must_end().is_some() {
            return None;
        }
        if compartment.try_adopt(&terms.overseer.allowance()?.permit) {
            // What this call does to a running program, such as sending it input, must meet the same grants.
            for program in compartment.running() {
                compartment.apply_current_grants(&program);
            }
            return Some(compartment);
        }
        let ended_programs = compartment.background();
        self.open.lock().retain(|(_, other)| !Arc::ptr_eq(other, &compartment));
        compartment.end("the program was stopped, because its session's authority was narrowed", false);
        if ended_programs.is_empty() {
            return None;
        }
        // A failure to create one is reported when a program is next started.
        self.create(terms, ended_programs).ok().flatten()
    }

    pub(crate) fn get_or_create(&self, terms: &Terms) -> Result<Arc<Compartment>, StartError> {
        loop {
            if let Some(compartment) = self.get_or_replace(terms) {
                return Ok(compartment);
            }
            if let Some(cause) = terms.overseer.must_end() {
                return Err(StartError::Failed(cause));
            }
            if let Some(created) = self.create(terms, Vec::new())? {
                return Ok(created);
            }
        }
    }

    /// `None` if another call of the session has made one meanwhile.
    fn create(&self, terms: &Terms, ended_programs: Vec<Arc<Program>>) -> Result<Option<Arc<Compartment>>, Refusal> {
        let created = Compartment::create(terms, ended_programs).map_err(|why| {
            let reason = format!("this machine cannot confine one, and none runs unconfined: {why}");
            Refusal::new("start a program", "host", reason, None)
        })?;
        let mut open = self.open.lock();
        let home = home_of(&terms.permit);
        if open.iter().any(|(other, _)| other == home) {
            return Ok(None);
        }
        // Each call or program that uses a compartment holds an `Arc` of it, so an idle one has only this list's.
        let is_idle = |(_, compartment): &(_, Arc<Compartment>)| Arc::strong_count(compartment) == 1;
        if open.iter().filter(|entry| is_idle(entry)).count() >= MAX_IDLE
            && let Some(oldest) = open.iter().position(is_idle)
        {
            open.remove(oldest);
        }
        let created = Arc::new(created);
        open.push((home.into(), created.clone()));
        Ok(Some(created))
    }
}
