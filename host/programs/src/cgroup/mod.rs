//! A memory cgroup for the programs of one account, where the machine lets creel make one.
//!
//! `/proc` does not show all that a program can hold, such as a socket's queue, or a shared mapping that is partly unmapped. A cgroup
//! counts it all, and its limit also holds between two of the supervisor's counts.

mod parent;
mod scope;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

pub(crate) use self::parent::Parent;
use self::parent::{Version, current_cgroup, members_with_creel};
use crate::proc::sum_of_fields;

/// Dropping it removes the cgroup, which must have no process by then.
pub(crate) struct Cgroup {
    folder: PathBuf,
    version: Version,
    /// The file through which a process joins.
    members: File,
}

impl Cgroup {
    fn create(parent: &Parent) -> io::Result<Self> {
        let (folder, version) = (parent.new_child()?, parent.version);
        let members = folder.join(if version == Version::V1 { "tasks" } else { "cgroup.procs" });
        Ok(Self { members: File::options().write(true).open(members)?, folder, version })
    }

    /// At `most_bytes` of RAM the kernel drops the programs' cached files, swaps if it can, and then kills a process.
    fn set_limit(&self, most_bytes: u64) -> io::Result<()> {
        let limits: &[_] = match self.version {
            // Version 1 counts TCP apart, and only once that has a limit.
            Version::V1 => &["memory.limit_in_bytes", "memory.kmem.tcp.limit_in_bytes"],
            Version::V2 => &["memory.max"],
        };
        limits.iter().try_for_each(|limit| std::fs::write(self.folder.join(limit), most_bytes.to_string()))
    }

    /// Moves the calling child into the cgroup. It makes only system calls.
    pub fn enter(&self) -> io::Result<()> {
        (&self.members).write_all(b"0")
    }

    pub fn usage(&self) -> io::Result<Usage> {
        let statistics = self.read("memory.stat")?;
        Ok(match self.version {
            Version::V1 => Usage::in_v1(&statistics, &self.read("memory.kmem.tcp.usage_in_bytes")?),
            Version::V2 => Usage::in_v2(&statistics, &self.read("memory.swap.current")?),
        })
    }

    /// Whether the kernel has killed one of its processes for lack of memory, in the cgroup or on the whole machine.
    pub fn has_had_an_oom_kill(&self) -> io::Result<bool> {
        let events = self.read(if self.version == Version::V1 { "memory.oom_control" } else { "memory.events" })?;
        Ok(sum_of_fields(&events, &["oom_kill "]) > 0)
    }

    /// A file is missing if the kernel does not count swap, or has stopped counting altogether (see [`Parent::keep_counting`]).
    fn read(&self, file: &str) -> io::Result<String> {
        match std::fs::read_to_string(self.folder.join(file)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            read => read,
        }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // The parent's cleaner removes whatever is left when creel ends.
        let _ = std::fs::remove_dir(&self.folder);
    }
}

/// The cgroup of a compartment's last program, for its next one. To make and remove one for each takes longer, and the kernel keeps a
/// removed one for as long as it has cached files.
#[derive(Default)]
pub(crate) struct IdleCgroup(Mutex<Option<Cgroup>>);

impl IdleCgroup {
    pub fn take_or_create(&self, parent: &Parent, most_bytes: u64) -> io::Result<Cgroup> {
        parent.keep_counting()?;
        let cgroup = self.0.lock().take().map_or_else(|| Cgroup::create(parent), Ok)?;
        cgroup.set_limit(most_bytes).map(|()| cgroup)
    }

    /// Keeps `cgroup`, unless another program still has it.
    pub fn keep(&self, cgroup: Arc<Cgroup>) {
        if let Some(cgroup) = Arc::into_inner(cgroup) {
            *self.0.lock() = Some(cgroup);
        }
    }
}

/// That of the cgroup which creel runs in, such as its container's, without swap. `None` unless version 2 counts it.
pub(crate) fn usage_around_creel() -> Option<io::Result<Usage>> {
    static STATISTICS: OnceLock<Option<PathBuf>> = OnceLock::new();
    let find = || {
        let (_, folder) = current_cgroup().ok().filter(|(version, _)| *version == Version::V2)?;
        Some(folder.join("memory.stat")).filter(|file| file.exists() && members_with_creel(&folder).is_ok())
    };
    let statistics = std::fs::read_to_string(STATISTICS.get_or_init(find).as_ref()?);
    Some(statistics.map(|statistics| Usage::in_v2(&statistics, "")))
}

/// The bytes in a cgroup that the kernel cannot drop, as it can a cached file.
#[derive(Debug, PartialEq)]
pub(crate) struct Usage {
    /// Shared mappings and swap. The kernel does not tell them from files in a tmpfs.
    pub shared: u64,
    private: u64,
    /// Sockets' queues, and the kernel's own objects.
    pub kernel: u64,
}

impl Usage {
    /// The kernel's own objects are left out, since version 1 does not tell them from its caches. The limit still covers them.
    fn in_v1(statistics: &str, tcp_bytes: &str) -> Self {
        let sum = |fields: &[&str]| sum_of_fields(statistics, fields);
        Self { shared: sum(&["shmem ", "swap "]), private: sum(&["rss "]), kernel: number_in(tcp_bytes) }
    }

    fn in_v2(statistics: &str, swap_bytes: &str) -> Self {
        let sum = |fields: &[&str]| sum_of_fields(statistics, fields);
        // Before Linux 5.18 there is no such line, and only the limit covers these.
        let objects = sum(&["kernel "]).saturating_sub(sum(&["slab_reclaimable "]));
        Self {
            shared: sum(&["shmem "]) + number_in(swap_bytes),
            private: sum(&["anon "]),
            kernel: sum(&["sock "]) + objects,
        }
    }

    /// The total without the compartment's tmpfs, which has a limit of its own, and now holds `tmpfs_bytes`.
    pub fn beside_tmpfs(&self, tmpfs_bytes: u64) -> u64 {
        self.private + self.kernel + self.shared.saturating_sub(tmpfs_bytes)
    }
}

fn number_in(text: &str) -> u64 {
    text.trim().parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caches_and_the_tmpfs_are_not_counted_in_either_version() {
        let v1 = "cache 9000\nrss 1\nrss_huge 9000\nshmem 20\nswap 300\nswapcached 9000\ntotal_rss 9000\n";
        assert_eq!(Usage::in_v1(v1, "4\n"), Usage { shared: 320, private: 1, kernel: 4 });
        let v2 =
            "anon 1\nfile 9000\nkernel 9050\nkernel_stack 7\nsock 4\nshmem 20\nanon_thp 9\nslab_reclaimable 9000\n";
        let usage = Usage::in_v2(v2, "300\n");
        assert_eq!([0, 300, 9000].map(|tmpfs_bytes| usage.beside_tmpfs(tmpfs_bytes)), [375, 75, 55]);
    }
}
