//! Watches the memory that belongs to no process, for a program that has no cgroup of its own.
//!
//! `/proc` cannot say whose such memory is: a shared mapping that is partly unmapped, a socket's queue, or any object of the kernel's.
//! But it shows in the totals of the container or the machine. So a program is held to how much those grow while it runs.

use std::io;

use crate::cgroup::unowned_bytes_around_creel;
use crate::proc::sum_of_fields;

/// Other programs on the machine make the total swing by less than this.
const LEAST_ALLOWANCE: u64 = 256 << 20;

pub(crate) struct UnownedMemory {
    allowance: u64,
    /// The lowest total since the program started, so that it gains nothing by what others free.
    lowest: u64,
}

impl UnownedMemory {
    pub fn starting_now(allowance: u64) -> io::Result<Self> {
        Ok(Self { allowance: allowance.max(LEAST_ALLOWANCE), lowest: total_bytes()? })
    }

    /// By how many bytes it has grown, if that is more than allowed.
    pub fn excessive_growth(&mut self) -> io::Result<Option<u64>> {
        let now = total_bytes()?;
        self.lowest = self.lowest.min(now);
        Ok(Some(now - self.lowest).filter(|growth| *growth > self.allowance))
    }
}

fn total_bytes() -> io::Result<u64> {
    if let Some(bytes) = unowned_bytes_around_creel() {
        return bytes;
    }
    let [totals, zones] = ["/proc/meminfo", "/proc/zoneinfo"].map(std::fs::read_to_string);
    Ok(on_the_machine(&totals?, &zones?, rustix::param::page_size() as u64))
}

/// All that is neither free, nor a cache, nor a process's own. Each processor keeps free pages that only `zones` counts.
fn on_the_machine(totals: &str, zones: &str, page_bytes: u64) -> u64 {
    let others = ["MemFree:", "Active(file):", "Inactive(file):", "KReclaimable:", "AnonPages:"];
    let rest = sum_of_fields(totals, &["MemTotal:"]).saturating_sub(sum_of_fields(totals, &others));
    (rest << 10).saturating_sub(sum_of_fields(zones, &["count:"]) * page_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_cached_and_private_memory_is_left_out() {
        let totals = "MemTotal: 1000 kB\nMemFree: 500 kB\nActive(file): 100 kB\nInactive(file): 200 kB\nAnonPages: 50 kB\n\
            Shmem: 30 kB\nKReclaimable: 10 kB\n";
        let zones = "  pagesets\n    cpu: 0\n      count: 7\n      high: 90\n    cpu: 1\n      count: 3\n";
        assert_eq!(on_the_machine(totals, zones, 4096), 100 << 10);
    }
}
