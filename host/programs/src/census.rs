//! Counts the processes of one pid namespace, and their memory, from the host's `/proc`.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::memory;
use crate::proc::{read_of_a_live_thread, sum_of_fields};

/// Pids are reused, so a line of parents that is read bit by bit could be a circle.
const MAX_ANCESTORS: usize = 10_000;

/// The inode number that identifies the pid namespace of a process or thread.
pub(crate) fn namespace_of(pid: u32) -> Option<u64> {
    inherited(pid, shown_namespace_of, parent_of)
}

fn shown_namespace_of(pid: u32) -> Option<u64> {
    std::fs::metadata(format!("/proc/{pid}/ns/pid")).ok().map(|namespace| namespace.ino())
}

pub(crate) fn is_creel_or_its_descendant(pid: u32) -> bool {
    std::iter::successors(Some(pid), |pid| parent_of(*pid)).take(MAX_ANCESTORS).any(|pid| pid == std::process::id())
}

/// A handle that keeps the mount namespace of a process alive.
pub(crate) fn hold_mount_namespace(pid: u32) -> Option<std::fs::File> {
    std::fs::File::open(format!("/proc/{pid}/ns/mnt")).ok()
}

/// The kernel makes the list when it is first read.
pub(crate) fn open_list_of_children(pid: u32) -> Option<std::fs::File> {
    std::fs::File::open(format!("/proc/{pid}/task/{pid}/children")).ok()
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    pub processes: u64,
    pub threads: u64,
    pub memory_bytes: u64,
}

pub(crate) struct Census {
    namespace: u64,
    /// Whether each process of the machine is in the namespace. The key is the pid and the inode of its `/proc`
    /// folder, since pids are reused.
    is_member: HashMap<(u32, u64), bool>,
}

impl Census {
    pub fn new(namespace: u64) -> Self {
        Self { namespace, is_member: HashMap::new() }
    }

    /// Memory is counted only as closely as it takes to compare it with `memory_limit`. See [`memory::held_by`] for `unowned_shared`.
    pub fn count(&mut self, memory_limit: u64, unowned_shared: u64) -> io::Result<Count> {
        let with_status = |pid| (pid, read_of_a_live_thread(pid, "status", "RssAnon:"));
        let members: Vec<(u32, String)> = self.members()?.into_iter().map(with_status).collect();
        let mut memory_bytes = memory::held_by(&members, memory_limit, unowned_shared);
        if memory_bytes > memory_limit {
            // A child of `vfork` shows its parent's memory, so count again without those. Each status is read afresh, since
            // a child may have called `exec` meanwhile.
            let with_own_memory = members.iter().map(|(pid, _)| *pid).filter(|pid| !uses_its_parents_memory(*pid));
            memory_bytes =
                memory::held_by(&with_own_memory.map(with_status).collect::<Vec<_>>(), memory_limit, unowned_shared);
        }
        Ok(Count {
            // Bubblewrap's own first process is not the program's.
            processes: (members.len() as u64).saturating_sub(1),
            threads: members.iter().map(|(_, status)| sum_of_fields(status, &["Threads:"])).sum(),
            memory_bytes,
        })
    }

    pub fn may_hold_kernel_memory(&mut self) -> io::Result<bool> {
        Ok(self.members()?.into_iter().any(memory::may_hold_kernel_memory))
    }

    /// A pidfd of the process, if it is in the namespace. Unlike a pid, it cannot come to mean another process.
    pub fn handle_of(&self, pid: u32) -> Option<OwnedFd> {
        let handle = pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
        (namespace_of(pid) == Some(self.namespace)).then_some(handle)
    }

    /// Sends SIGTERM to every process in the namespace.
    pub fn terminate(&mut self) {
        let mut members = self.members().unwrap_or_default();
        // Parents first, as a rule. A shell that saw its child end would start its next command.
        members.sort_unstable();
        for pid in members {
            if let Some(handle) = self.handle_of(pid) {
                let _ = pidfd_send_signal(handle, Signal::TERM);
            }
        }
    }

    /// Whether any process but bubblewrap's first has not exited. True if that cannot be told.
    pub fn has_live_program(&mut self) -> bool {
        let is_live = |pid: &u32| !read_of_a_live_thread(*pid, "status", "RssAnon:").is_empty();
        self.members().map_or(true, |members| members.into_iter().filter(is_live).nth(1).is_some())
    }

    fn members(&mut self) -> io::Result<Vec<u32>> {
        let mut is_member = HashMap::with_capacity(self.is_member.len());
        for entry in std::fs::read_dir("/proc")? {
            let entry = entry?;
            let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            let key = (pid, std::os::unix::fs::DirEntryExt::ino(&entry));
            let known = self.is_member.get(&key).copied();
            is_member.insert(key, known.unwrap_or_else(|| namespace_of(pid) == Some(self.namespace)));
        }
        self.is_member = is_member;
        Ok(self.is_member.iter().filter(|(_, is_member)| **is_member).map(|((pid, _), _)| *pid).collect())
    }
}

/// The namespace of `pid`, or else of its nearest ancestor that shows one. The kernel hides it, even from the namespace's
/// owner, once a process has run a file that it may not read.
fn inherited(pid: u32, shown: fn(u32) -> Option<u64>, parent_of: fn(u32) -> Option<u32>) -> Option<u64> {
    let next = |at: &u32| match parent_of(*at) {
        Some(0) => None,
        // That ancestor has just ended, so `pid` has other ones now.
        None if *at != pid => Some(pid),
        parent => parent,
    };
    std::iter::successors(Some(pid), next).take(MAX_ANCESTORS).find_map(shown)
}

/// A child of `vfork` or `posix_spawn` shares its parent's memory until `exec`, and `/proc` shows that memory for both.
#[allow(unsafe_code)]
fn uses_its_parents_memory(pid: u32) -> bool {
    const KCMP_VM: libc::c_long = 1;
    let Some(parent) = parent_of(pid) else { return false };
    // SAFETY: the call takes no pointer.
    let order = unsafe { libc::syscall(libc::SYS_kcmp, pid, parent, KCMP_VM, 0, 0) };
    // Two processes whose main threads have exited compare as equal too, whatever their other threads hold.
    order == 0 && status_of(pid).is_some_and(|status| status.lines().any(|line| line.starts_with("RssAnon:")))
}

fn status_of(pid: u32) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/status")).ok()?).into_owned())
}

fn parent_of(pid: u32) -> Option<u32> {
    sum_of_fields(&status_of(pid)?, &["PPid:"]).try_into().ok()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[test]
    fn a_process_that_hides_its_namespace_is_counted_in_its_ancestors() {
        let this = std::process::id();
        let parent = std::os::unix::process::parent_id();
        assert_eq!(parent_of(this), Some(parent));
        let shown_by_the_first = |pid| (pid == 1).then_some(7);
        assert_eq!(inherited(3, shown_by_the_first, |pid| pid.checked_sub(1)), Some(7));
        assert_eq!(inherited(3, shown_by_the_first, Some), None);

        static HAS_LOOKED: AtomicBool = AtomicBool::new(false);
        let orphaned_meanwhile = |pid| (pid == 3).then(|| if HAS_LOOKED.swap(true, SeqCst) { 1 } else { 2 });
        assert_eq!(inherited(3, shown_by_the_first, orphaned_meanwhile), Some(7));
    }
}
