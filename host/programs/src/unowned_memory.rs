//! Watches the memory that belongs to no process, for a program that has no cgroup of its own.
//!
//! `/proc` cannot say whose such memory is: a shared mapping that is partly unmapped, a socket's queue, or any object of the kernel's.
//! But it shows in the totals of the container or the machine. So a program is held to how much those grow while it runs.

use std::io;

use crate::cgroup::usage_around_creel;
use crate::proc::sum_of_fields;

/// Other programs on the machine make the total swing by less than this.
const LEAST_ALLOWANCE: u64 = 256 << 20;

pub(crate) struct UnownedMemory {
    allowance: u64,
    /// The lowest totals since the program started, so that it gains nothing by what others free.
    lowest: Totals,
}

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Totals {
    /// Shared mappings, and the files in any tmpfs.
    shared: u64,
    kernel: u64,
}

impl UnownedMemory {
    pub fn starting_now(allowance: u64) -> io::Result<Self> {
        Ok(Self { allowance: allowance.max(LEAST_ALLOWANCE), lowest: Totals::now()? })
    }

    /// By how many bytes it has grown, if that is more than allowed. Shared memory, of which others take much in ordinary work, counts
    /// only if the program `has_shared_mappings`.
    pub fn excessive_growth(&mut self, has_shared_mappings: impl FnOnce() -> bool) -> io::Result<Option<u64>> {
        let now = Totals::now()?;
        self.lowest = Totals { shared: self.lowest.shared.min(now.shared), kernel: self.lowest.kernel.min(now.kernel) };
        let (shared, kernel) = (now.shared - self.lowest.shared, now.kernel - self.lowest.kernel);
        let growth = if shared + kernel > self.allowance && has_shared_mappings() { shared + kernel } else { kernel };
        Ok(Some(growth).filter(|growth| *growth > self.allowance))
    }
}

impl Totals {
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
