//! An account holds what programs may do, and records what they have done and used.
//!
//! The foreground programs of one call share an account. Each background or attached program has its own.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::time::SystemTime;

use creel_core::path::{GuestPath, SANDBOX_FOLDER, is_in_system_folder};
use creel_grants::{FileOp, Permit};
use creel_sandbox::fs::Files;
use creel_sandbox::{Call, Claims, Control, Effects, Footprint, Requests};
use parking_lot::Mutex;

use crate::additions::Additions;
use crate::cgroup::{Cgroup, IdleCgroup, Parent};
use crate::terms::{Allowance, Overseer, Terms};
use crate::tmpfs::Snapshot;

const MAX_MISSED_PATHS: usize = 200;

pub(crate) struct Account {
    files: Mutex<Arc<Files>>,
    /// Made at the first request, and again under each new allowance, whose permit is kept with it.
    requests: Mutex<Option<(Arc<Permit>, Requests)>>,
    claims: Claims,
    overseer: Arc<dyn Overseer>,
    notes_masked_answers: bool,
    pub footprint: Footprint,
    pub control: Arc<Control>,
    running_programs: AtomicU64,
    /// The processes and memory of the account's running programs together, as last counted.
    pub processes: AtomicU64,
    pub memory_bytes: AtomicU64,
    /// It lasts while any of the account's programs runs.
    cgroup: Mutex<Weak<Cgroup>>,
    /// How much the account's programs have printed.
    pub output_bytes: AtomicU64,
    /// Set once a program meets a write limit. Supervisors then stop all the account's programs, with this cause.
    pub met_limit: OnceLock<String>,
    /// Set when one of its programs is stopped for filling the tmpfs.
    pub has_filled_tmpfs: AtomicBool,
    /// What the tmpfs held when the account's first program started.
    pub tmpfs_at_start: OnceLock<Snapshot>,
    /// When the call began. Set only if the call may have passed data to a program, as input or in its arguments.
    pub start_of_call_with_input: OnceLock<SystemTime>,
    /// Whether another account's program has run in the compartment at the same time.
    pub has_run_beside_another: AtomicBool,
    pub additions: Additions,
    /// The paths outside the mounts that the account's programs have looked for.
    missed: Mutex<BTreeSet<String>>,
}

impl Account {
    pub fn new(terms: &Terms, footprint: Footprint, control: Control) -> Self {
        let control = Arc::new(control);
        let files = Files::for_guest(terms.permit.clone(), terms.claims.clone(), footprint.clone(), control.clone());
        Self {
            files: Mutex::new(Arc::new(files.by(Some(terms.author.clone())))),
            requests: Mutex::default(),
            claims: terms.claims.clone(),
            overseer: terms.overseer.clone(),
            notes_masked_answers: false,
            footprint,
            control,
            running_programs: AtomicU64::new(0),
            processes: AtomicU64::new(0),
            memory_bytes: AtomicU64::new(0),
            cgroup: Mutex::default(),
            output_bytes: AtomicU64::new(0),
            met_limit: OnceLock::new(),
            has_filled_tmpfs: AtomicBool::new(false),
            tmpfs_at_start: OnceLock::new(),
            start_of_call_with_input: OnceLock::new(),
            has_run_beside_another: AtomicBool::new(false),
            additions: Additions::default(),
            missed: Mutex::default(),
        }
    }

    /// For the programs that a tool starts. An MCP server's result is its own, and gets no note on masked answers.
    pub fn for_commands(terms: &Terms, footprint: Footprint, control: Control) -> Self {
        Self { notes_masked_answers: true, ..Self::new(terms, footprint, control) }
    }

    pub fn files(&self) -> Arc<Files> {
        self.files.lock().clone()
    }

    /// Lets its programs use the files that have been granted since it was made. Returns their permit, if that is a new one.
    pub fn follow_grants(&self) -> Option<Arc<Permit>> {
        let mut files = self.files.lock();
        let permit = self.overseer.allowance()?.permit;
        if Arc::ptr_eq(files.permit(), &permit) {
            return None;
        }
        *files = Arc::new(files.under(permit.clone()));
        Some(permit)
    }

    /// Judges and masks by the config as it is now, since a program may run for days. The error is why its programs must end.
    pub fn requests(&self) -> Result<Requests, String> {
        if let Some(cause) = self.overseer.must_end() {
            return Err(cause);
        }
        let Some(Allowance { permit, network, config_watch }) = self.overseer.allowance() else {
            return Err("the program's authority has narrowed".into());
        };
        let mut kept = self.requests.lock();
        if let Some((_, requests)) = kept.as_ref().filter(|(made_under, _)| Arc::ptr_eq(made_under, &permit)) {
            return Ok(requests.clone());
        }
        let call = Call {
            permit: Some(permit.clone()),
            claims: self.claims.clone(),
            config_watch,
            notes_masked_answers: self.notes_masked_answers,
            footprint: self.footprint.clone(),
            ..Call::powerless(*permit.limits(), "".into())
        };
        let requests = Requests::new(network, call, self.control.clone());
        *kept = Some((permit, requests.clone()));
        Ok(requests)
    }

    /// The cgroup of the account's running programs, or else one that holds `most_bytes`. `None` if creel may make none.
    pub fn cgroup(&self, most_bytes: u64, idle: &IdleCgroup) -> io::Result<Option<Arc<Cgroup>>> {
        let Ok(parent) = Parent::get_or_claim() else { return Ok(None) };
        let mut current = self.cgroup.lock();
        // One that has had a kill may linger for an instant, and would pass that record on.
        let usable = current.upgrade().filter(|cgroup| cgroup.has_had_an_oom_kill().is_ok_and(|has| !has));
        let cgroup = usable.map_or_else(|| idle.take_or_create(parent, most_bytes).map(Arc::new), Ok)?;
        *current = Arc::downgrade(&cgroup);
        Ok(Some(cgroup))
    }

    pub fn program_starts(&self) {
        self.running_programs.fetch_add(1, SeqCst);
    }

    /// Returns whether it was the last one. In a pipeline another may still be at work, so only the last one tidies up.
    pub fn program_has_ended(&self) -> bool {
        self.running_programs.fetch_sub(1, SeqCst) == 1
    }

    /// Takes the effects for the audit log. Refusals and notes are also kept, so a later call can explain a failure.
    pub fn take_effects(&self) -> Effects {
        let effects = self.footprint.take();
        self.footprint.absorb(Effects {
            refusals: effects.refusals.clone(),
            notes: effects.notes.clone(),
            ..Effects::default()
        });
        effects
    }

    pub fn missed(&self, path: &GuestPath) {
        let mut missed = self.missed.lock();
        if missed.len() < MAX_MISSED_PATHS {
            missed.insert(path.to_string());
        }
    }

    /// Records a refusal for each missed path that `output` names. Other misses are not reported, because programs
    /// look for many files that they can do without.
    pub fn explain_misses(&self, output: &str) {
        let (missed, permit) = (self.missed.lock(), self.files().permit().clone());
        let is_separator = |c: char| c.is_whitespace() || "'\"`‘’:,;()[]<>=".contains(c);
        for word in output.split(is_separator).filter(|word| word.starts_with('/')) {
            let path = GuestPath::new(word);
            if is_in_system_folder(path.as_path())
                && let Some(refusal) = permit.hidden_in_system_folder(&path)
            {
                self.footprint.refused(refusal, false);
            }
            // No grant can put anything there.
            if path.as_path().starts_with(SANDBOX_FOLDER) {
                continue;
            }
            let mut ways = path.as_path().ancestors().filter_map(|way| way.to_str());
            if !ways.any(|way| missed.contains(way)) || permit.mounts().locate(&path).is_some() {
                continue;
            }
            let [mut read, write] = [FileOp::Read, FileOp::Write].map(|op| permit.outside(op, &path, path.as_path()));
            // The program was refused a write there, so advice to grant reading would mislead.
            if self.footprint.has_refused(&write) {
                continue;
            }
            // The kernel gives up at a missing folder, before it says what the program wanted there.
            if read.missing_grant().is_some() {
                read.reason.push_str(". If the program meant to write there, grant `write` in place of `read`");
            }
            self.footprint.refused(read, false);
        }
    }
}
