//! Measures one running program against its limits of processes, memory, writes and traffic.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use creel_core::config::ProgramLimits;

use crate::account::Account;
use crate::census::{Census, Count};
use crate::cgroup::{Cgroup, IdleCgroup};
use crate::tmpfs::Tmpfs;
use crate::unowned_memory::{Totals, UnownedMemory};

const NO_CGROUP: &str = ". That counts memory which belongs to no process. Without a cgroup, creel cannot tell whose that is; \
    see `creel check`";

/// Runtimes and compilers have many threads, so those get a limit of their own.
pub(crate) fn max_threads(limits: &ProgramLimits) -> u64 {
    (u64::from(limits.processes()) * 8).max(512)
}

pub(crate) struct Meter {
    limits: ProgramLimits,
    account: Arc<Account>,
    tmpfs: Arc<Tmpfs>,
    /// Whether the tmpfs has had room since the program started. If not, the program may be the one that makes some.
    has_seen_room: bool,
    cgroup: Option<Arc<Cgroup>>,
    /// What the cgroup held in the tmpfs before the program started, since it may be an earlier program's.
    shared_at_start: u64,
    /// It stands in for a cgroup, where there is none.
    unowned_memory: Option<UnownedMemory>,
    /// What this program has added to its account's counts.
    counted: Count,
}

impl Meter {
    pub fn new(limits: ProgramLimits, account: Arc<Account>, tmpfs: Arc<Tmpfs>, idle: &IdleCgroup) -> io::Result<Self> {
        // The kernel charges a file in the tmpfs to the cgroup that wrote it, so there must be room for those too.
        let cgroup = account.cgroup(limits.memory_bytes().saturating_add(tmpfs.capacity()), idle);
        let cgroup = cgroup.map_err(|error| io::Error::other(format!("it cannot be given a cgroup: {error}")))?;
        let unowned_memory = cgroup.is_none().then(|| UnownedMemory::starting_now(&tmpfs)).transpose()?;
        let shared_at_start = match &cgroup {
            Some(cgroup) if tmpfs.used_bytes()? > 0 => cgroup.usage()?.shared,
            _ => 0,
        };
        Ok(Self {
            shared_at_start,
            limits,
            account,
            has_seen_room: !tmpfs.is_full(),
            tmpfs,
            cgroup,
            unowned_memory,
            counted: Count::default(),
        })
    }

    /// The cgroup that the program must start in.
    pub fn cgroup(&self) -> Option<Arc<Cgroup>> {
        self.cgroup.clone()
    }

    /// Counts afresh, and says why the program must end if it has met a limit.
    pub fn reason_to_stop(&mut self, census: &mut Census) -> io::Result<Option<String>> {
        let limits = self.limits;
        let others_memory = self.account.memory_bytes.load(Relaxed) - self.counted.memory_bytes;
        let mut unowned =
            self.unowned_memory.as_mut().map_or(Ok(Totals::default()), |memory| memory.growth(&self.tmpfs))?;
        if unowned.kernel > 0 && !census.may_hold_kernel_memory()? {
            unowned.kernel = 0;
        }
        let room = limits.memory_bytes().saturating_sub(others_memory + unowned.kernel);
        self.set_counts(census.count(room, unowned.shared)?);
        let memory_bytes = (self.account.memory_bytes.load(Relaxed) + unowned.kernel).max(self.memory_in_cgroup()?);
        let (limit, key) = if self.account.processes.load(Relaxed) > limits.processes().into() {
            (format!("limit of {} processes", limits.processes()), "processes")
        } else if self.counted.threads > max_threads(&limits) {
            (format!("limit of {} threads", max_threads(&limits)), "processes")
        } else if memory_bytes > limits.memory_bytes() {
            (format!("memory limit of {} MiB", limits.memory_bytes() >> 20), "memoryMb")
        } else {
            return Ok(self.failure_at_a_limit());
        };
        let may_be_anothers = key == "memoryMb" && unowned.shared + unowned.kernel > limits.memory_bytes() / 2;
        let doubt = if may_be_anothers { NO_CGROUP } else { "" };
        Ok(Some(format!("the program was stopped at its {limit} (grants.limits.programs.{key}){doubt}")))
    }

    /// Takes the ended program out of its account's counts. Returns the limit that it has met since the last count, if any.
    pub fn finish(&mut self) -> Option<String> {
        self.set_counts(Count::default());
        let failure = self.failure_at_a_limit();
        // The compartment can then keep it for its next program.
        self.cgroup = None;
        failure
    }

    /// A limit at which a write or a request has failed, or the kernel has killed a process.
    fn failure_at_a_limit(&mut self) -> Option<String> {
        let overflow = self.tmpfs_overflow();
        self.account
            .met_limit
            .get()
            .cloned()
            .or(overflow)
            .or_else(|| self.network_failure())
            .or_else(|| self.oom_kill_message())
    }

    fn network_failure(&self) -> Option<String> {
        let limit = self.account.control.met_network_limit()?;
        // The cause of the stop names the limit, so the note would repeat it.
        self.account.footprint.retract(|| limit.into());
        Some(format!("the program was stopped: {limit}"))
    }

    fn tmpfs_overflow(&mut self) -> Option<String> {
        let is_full = self.tmpfs.is_full();
        self.has_seen_room |= !is_full;
        if !is_full || !self.has_seen_room || !self.is_tmpfs_filler() {
            return None;
        }
        self.account.has_filled_tmpfs.store(true, Relaxed);
        Some(format!("the program was stopped, because {}", self.tmpfs.describe_overflow()))
    }

    /// If another account's programs have run too, only a cgroup can tell. Without one, the writes of all just fail.
    fn is_tmpfs_filler(&self) -> bool {
        let has_written_most = |cgroup: &Arc<Cgroup>| {
            cgroup
                .usage()
                .is_ok_and(|usage| usage.shared.saturating_sub(self.shared_at_start) > self.tmpfs.capacity() / 2)
        };
        !self.account.has_run_beside_another.load(Relaxed) || self.cgroup.as_ref().is_some_and(has_written_most)
    }

    fn oom_kill_message(&self) -> Option<String> {
        match self.cgroup.as_ref()?.has_had_an_oom_kill() {
            Ok(false) => None,
            Ok(true) => Some(format!(
                "the program was stopped at its memory limit of {} MiB (grants.limits.programs.memoryMb), or the machine ran out",
                self.limits.memory_bytes() >> 20
            )),
            Err(error) => Some(format!("the program was stopped, because its cgroup cannot be read: {error}")),
        }
    }

    fn memory_in_cgroup(&self) -> io::Result<u64> {
        let Some(cgroup) = &self.cgroup else { return Ok(0) };
        // A file may be written or removed while the cgroup is read.
        let (before, usage, after) = (self.tmpfs.used_bytes()?, cgroup.usage()?, self.tmpfs.used_bytes()?);
        Ok(usage.beside_tmpfs(before.max(after)))
    }

    fn set_counts(&mut self, count: Count) {
        let replace = |total: &AtomicU64, old: u64, new: u64| total.fetch_add(new.wrapping_sub(old), Relaxed);
        replace(&self.account.processes, self.counted.processes, count.processes);
        replace(&self.account.memory_bytes, self.counted.memory_bytes, count.memory_bytes);
        self.counted = count;
    }
}
