//! On whose account programs act: one call, or one background program.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use creel_core::path::GuestPath;
use creel_grants::FileOp;
use creel_sandbox::fs::Files;
use creel_sandbox::{Call, Control, Effects, Footprint, Requests};
use parking_lot::Mutex;

use crate::terms::Terms;

const MAX_MISSED_PATHS: usize = 200;

pub(crate) struct Account {
    pub files: Files,
    pub requests: Requests,
    pub footprint: Footprint,
    pub control: Arc<Control>,
    /// What its running programs hold together, as last counted.
    pub processes: AtomicU64,
    pub memory_bytes: AtomicU64,
    /// What its programs have printed.
    pub output_bytes: AtomicU64,
    /// Why its programs must end, once one has met a limit.
    pub met_limit: OnceLock<String>,
    /// The names outside the mounts that its programs have looked for.
    missed: Mutex<BTreeSet<String>>,
}

impl Account {
    pub fn new(terms: &Terms, footprint: Footprint, control: Control) -> Self {
        let control = Arc::new(control);
        let call = Call {
            permit: Some(terms.permit.clone()),
            claims: terms.claims.clone(),
            footprint: footprint.clone(),
            ..Call::powerless(*terms.permit.limits(), "".into())
        };
        Self {
            files: Files::for_guest(terms.permit.clone(), terms.claims.clone(), footprint.clone(), control.clone()),
            requests: Requests::new(terms.network.clone(), call, control.clone()),
            footprint,
            control,
            processes: AtomicU64::new(0),
            memory_bytes: AtomicU64::new(0),
            output_bytes: AtomicU64::new(0),
            met_limit: OnceLock::new(),
            missed: Mutex::default(),
        }
    }

    /// Takes its effects for the audit log. What explains a failure also stays, for the call that next looks.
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

    /// Programs look for many files that they can do without. A miss is a refusal only if `output` complains of it.
    pub fn explain_misses(&self, output: &str) {
        let missed = self.missed.lock();
        let is_separator = |c: char| c.is_whitespace() || "'\"`‘’:,;()[]<>=".contains(c);
        for word in output.split(is_separator).filter(|word| word.starts_with('/')) {
            let path = GuestPath::new(word);
            let mut ways = path.as_path().ancestors().filter_map(|way| way.to_str());
            if ways.any(|way| missed.contains(way)) && self.files.permit().mounts().locate(&path).is_none() {
                self.footprint.refused(self.files.permit().outside(FileOp::Read, &path, path.as_path()), false);
            }
        }
    }
}
