//! Watches the memory that belongs to no process, for a program that has no cgroup of its own.
//!
//! `/proc` cannot say whose such memory is: a shared mapping that is partly unmapped, a socket's queue, or any object of the kernel's.
//! But it shows in the totals of the container or the machine. So a program is held to how much those grow while it runs.

use std::io;

use crate::cgroup::usage_around_creel;
use crate::proc::sum_of_fields;
use crate::tmpfs::Tmpfs;

/// Other programs on the machine make the kernel's part swing by less than this.
const KERNELS_SWING: u64 = 256 << 20;

pub(crate) struct UnownedMemory {
    /// The lowest totals since the program started, so that it gains nothing by what others free.
    lowest: Totals,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    /// Shared mappings, and the files in any tmpfs but the compartment's.
    pub shared: u64,
    pub kernel: u64,
}

impl UnownedMemory {
    pub fn starting_now(tmpfs: &Tmpfs) -> io::Result<Self> {
        Ok(Self { lowest: Totals::now()?.without(tmpfs.used_bytes()?) })
    }

    /// What has been added since the program started. The kernel's part counts only once it is more than a swing.
    pub fn growth(&mut self, tmpfs: &Tmpfs) -> io::Result<Totals> {
        // A file may be written or removed while the totals are read.
        let (before, totals, after) = (tmpfs.used_bytes()?, Totals::now()?, tmpfs.used_bytes()?);
        let (least, most) = (totals.without(before.max(after)), totals.without(before.min(after)));
        self.lowest =
            Totals { shared: self.lowest.shared.min(most.shared), kernel: self.lowest.kernel.min(most.kernel) };
        let kernel = Some(least.kernel - self.lowest.kernel).filter(|bytes| *bytes > KERNELS_SWING);
        Ok(Totals { shared: least.shared.saturating_sub(self.lowest.shared), kernel: kernel.unwrap_or(0) })
    }
}

impl Totals {
    fn without(self, tmpfs_bytes: u64) -> Self {
        Self { shared: self.shared.saturating_sub(tmpfs_bytes), ..self }
    }

    fn now() -> io::Result<Self> {
        if let Some(usage) = usage_around_creel().transpose()? {
            return Ok(Self { shared: usage.shared, kernel: usage.kernel });
        }
        let [totals, zones] = ["/proc/meminfo", "/proc/zoneinfo"].map(std::fs::read_to_string);
        Ok(Self::on_the_machine(&totals?, &zones?, rustix::param::page_size() as u64))
    }

    /// The kernel's part is all that nothing else explains. Each processor keeps free pages that only `zones` counts.
    fn on_the_machine(totals: &str, zones: &str, page_bytes: u64) -> Self {
        let bytes = |fields: &[&str]| sum_of_fields(totals, fields) << 10;
        let explained =
            bytes(&["MemFree:", "Active(file):", "Inactive(file):", "KReclaimable:", "AnonPages:", "Shmem:"])
                + sum_of_fields(zones, &["count:"]) * page_bytes;
        Self { shared: bytes(&["Shmem:"]), kernel: bytes(&["MemTotal:"]).saturating_sub(explained) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_cached_and_private_memory_is_left_out() {
        let totals = "MemTotal: 1000 kB\nMemFree: 500 kB\nActive(file): 100 kB\nInactive(file): 200 kB\nAnonPages: 50 kB\n\
            Shmem: 30 kB\nKReclaimable: 10 kB\n";
        let zones = "  pagesets\n    cpu: 0\n      count: 7\n      high: 90\n    cpu: 1\n      count: 3\n";
        assert_eq!(Totals::on_the_machine(totals, zones, 4096), Totals { shared: 30 << 10, kernel: 70 << 10 });
    }
}
