//! Adds up the memory that some processes hold.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::environment::TMPDIR;
use crate::proc::{read_of_a_live_thread, sum_of_fields};

/// What each socket counts as: about as much as its buffer holds by default.
const SOCKET_BYTES: u64 = 256 << 10;
/// The same for a pipe.
const PIPE_BYTES: u64 = 64 << 10;
/// In hundredths of a second.
const LEAST_TICKS_OF_A_HOG: u64 = 2;
/// A program chooses the sizes of its mappings, and sums of them must not overflow.
const MORE_THAN_ANY_MACHINE: u64 = 1 << 50;

/// `processes` are pids, each with its `status`. Those give a cheap bound for each kind of memory, and a closer look is
/// taken only if that bound passes `limit`.
///
/// `unowned_shared` bytes of shared memory have an unknown holder. Others take much of that in ordinary work, so it counts only if one of
/// these processes could be holding it.
pub(crate) fn held_by(processes: &[(u32, String)], limit: u64, unowned_shared: u64) -> u64 {
    let statuses = || processes.iter().map(|(_, status)| status);
    let total_bytes = |field: &str| statuses().map(|status| bytes_in(status, &[field])).sum::<u64>();
    let pids = || processes.iter().map(|(pid, _)| *pid);
    let page_tables = total_bytes("VmPTE:");
    // These count a page once for each process that maps it.
    let mut private = total_bytes("RssAnon:") + total_bytes("VmSwap:");
    let mut shared = total_bytes("RssShmem:");
    if page_tables + private + shared > limit {
        let shares: Vec<Share> = processes.iter().map(|(pid, status)| share_of(*pid, status)).collect();
        private = shares.iter().map(|share| share.private).sum();
        shared = shares.iter().map(|share| share.shared).sum();
    }
    // Shared mappings cannot be larger than the address space.
    if page_tables + total_bytes("VmSize:") > limit {
        shared = shared.max(size_of_shared_mappings(pids()));
    }
    if page_tables + private + unowned_shared > limit && pids().any(may_have_shared_mappings) {
        shared = shared.max(unowned_shared);
    }
    let bytes = page_tables + private + shared;
    // At worst, every slot for a descriptor holds a socket.
    let slots: u64 = statuses().map(|status| sum_of_fields(status, &["FDSize:"])).sum();
    if bytes + slots * SOCKET_BYTES > limit { bytes + size_of_buffers(pids()) } else { bytes }
}

/// A process's bytes, with each page divided among the processes that map it.
struct Share {
    private: u64,
    shared: u64,
}

fn share_of(pid: u32, status: &str) -> Share {
    let rollup = read_of_a_live_thread(pid, "smaps_rollup", "Pss_Anon:");
    if rollup.is_empty() {
        return Share { private: bytes_in(status, &["RssAnon:", "VmSwap:"]), shared: bytes_in(status, &["RssShmem:"]) };
    }
    Share { private: bytes_in(&rollup, &["Pss_Anon:", "SwapPss:"]), shared: bytes_in(&rollup, &["Pss_Shmem:"]) }
}

/// `/proc` gives sizes in KiB.
fn bytes_in(text: &str, fields: &[&str]) -> u64 {
    sum_of_fields(text, fields) << 10
}

/// An anonymous shared mapping keeps its pages even while no process has them mapped in, so all of it counts.
fn size_of_shared_mappings(pids: impl Iterator<Item = u32>) -> u64 {
    let mut sizes = HashMap::new();
    for pid in pids {
        for (inode, end) in read_of_a_live_thread(pid, "maps", "").lines().filter_map(shared_mapping) {
            sizes.entry(inode).and_modify(|size: &mut u64| *size = end.max(*size)).or_insert(end);
        }
    }
    sizes.into_values().fold(0, u64::saturating_add).min(MORE_THAN_ANY_MACHINE)
}

/// Whether the process could be holding much of the kernel's memory. That takes a socket, or else a while in the kernel.
pub(crate) fn may_hold_kernel_memory(pid: u32) -> bool {
    let statistics =
        String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default()).into_owned();
    // After its name, which may hold anything, these are its own time in the kernel and that of its ended children.
    let columns: Vec<&str> = statistics.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
    let ticks: u64 = [12, 14].into_iter().flat_map(|column| columns.get(column)?.parse::<u64>().ok()).sum();
    ticks >= LEAST_TICKS_OF_A_HOG || open_files_of(pid).any(|target| target.to_string_lossy().starts_with("socket:"))
}

/// Whether the process has an anonymous shared mapping. One that hides its mappings counts as having one.
fn may_have_shared_mappings(pid: u32) -> bool {
    let maps = read_of_a_live_thread(pid, "maps", "");
    let is_hidden = || maps.is_empty() && !read_of_a_live_thread(pid, "status", "RssAnon:").is_empty();
    maps.lines().any(|line| shared_mapping(line).is_some()) || is_hidden()
}

/// If this line of `maps` shows a part of an anonymous shared mapping: its inode, and the offset at which the part ends.
fn shared_mapping(line: &str) -> Option<(u64, u64)> {
    let mut columns = line.split_whitespace();
    let [range, mode, offset, _device, inode, name] = std::array::from_fn(|_| columns.next().unwrap_or_default());
    let is_anonymous = name == "/dev/zero" || name.starts_with("[anon_shmem:");
    let (start, end) = range.split_once('-').filter(|_| is_anonymous && mode.ends_with('s'))?;
    let [start, end, offset] = [start, end, offset].map(|number| u64::from_str_radix(number, 16).ok());
    Some((inode.parse().ok()?, offset?.saturating_add(end?.checked_sub(start?)?)))
}

fn size_of_buffers(pids: impl Iterator<Item = u32>) -> u64 {
    let mut sizes = HashMap::new();
    for target in pids.flat_map(open_files_of) {
        let name = target.to_string_lossy();
        // Any open file there may be a FIFO.
        let is_in_tmpfs = target.starts_with(TMPDIR) || target.starts_with("/dev");
        let size = if name.starts_with("socket:") {
            SOCKET_BYTES
        } else if name.starts_with("pipe:") || is_in_tmpfs {
            PIPE_BYTES
        } else {
            continue;
        };
        sizes.insert(target, size);
    }
    sizes.into_values().sum()
}

/// What each descriptor's link in `/proc` says.
fn open_files_of(pid: u32) -> impl Iterator<Item = PathBuf> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.flat_map(|descriptor| descriptor.path().read_link())
}
