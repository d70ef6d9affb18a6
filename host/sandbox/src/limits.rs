//! What one instance may hold. The operator sets time, memory, writes and output; the rest is fixed here.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use creel_core::config::Limits;
use wasmtime::{ResourceLimiter, Result};

use crate::Failure;
use crate::control::Control;

pub const MAX_HANDLES: usize = 1024;
pub const MAX_OPEN_FILES: usize = 128;
/// Handles to the guest's own resources, which the host keeps a table of.
pub const MAX_GUEST_HANDLES: usize = 100_000;
pub const MAX_PATH_BYTES: usize = 4096;
pub const MAX_URL_BYTES: usize = 16 << 10;
pub const MAX_REQUESTS: u64 = 1000;
pub const MAX_CONNECTIONS: usize = 16;
pub const MAX_HOST_CALL_BYTES: usize = 16 << 20;
pub const MAX_RANDOM_BYTES: u64 = 1 << 20;
pub const MAX_HEADER_BYTES: usize = 32 << 10;
pub const MAX_TABLE_ELEMENTS: usize = 100_000;
pub const MAX_MEMORIES: u32 = 4;
pub const MAX_TABLES: u32 = 8;
pub const MAX_CORE_INSTANCES: u32 = 100;
/// A folder's lock is held for a few system calls, so a wait this long means that its holder is suspended or is not creel.
pub const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(5);

/// One holder's part of the memory that a call may use. Dropping it gives that part back.
pub struct MemoryShare {
    limits: Limits,
    control: Arc<Control>,
    bytes: u64,
}

impl MemoryShare {
    pub fn new(limits: Limits, control: Arc<Control>) -> Self {
        Self { limits, control, bytes: 0 }
    }

    pub fn grow(&mut self, more: usize) -> Result<(), Failure> {
        let Self { limits, control, bytes } = self;
        let limit = if control.has_program_limits() { limits.programs.memory_bytes() } else { limits.memory_bytes() };
        let more = more as u64;
        let within_limit = |held: u64| held.checked_add(more).filter(|total| *total <= limit);
        if control.spent.memory.fetch_update(Relaxed, Relaxed, within_limit).is_err() {
            return Err(Failure::Memory(limit >> 20, control.limits_key()));
        }
        *bytes += more;
        Ok(())
    }

    pub fn give_back(&mut self) {
        self.control.spent.memory.fetch_sub(std::mem::take(&mut self.bytes), Relaxed);
    }
}

impl Drop for MemoryShare {
    fn drop(&mut self) {
        self.give_back();
    }
}

/// Caps the sum of a call's memories and tables. Wasmtime's own limiter caps each one alone.
pub struct Limiter {
    memory: MemoryShare,
    table_elements: usize,
}

impl Limiter {
    pub fn new(limits: Limits, control: Arc<Control>) -> Self {
        Self { memory: MemoryShare::new(limits, control), table_elements: 0 }
    }
}

// Growth past a limit traps instead of failing softly, so that the error can name the limit.
impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.memory.grow(desired.saturating_sub(current))?;
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired.saturating_sub(current));
        if self.table_elements > MAX_TABLE_ELEMENTS {
            Err(Failure::Fixed("100,000 table elements").into())
        } else {
            Ok(true)
        }
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}

/// Names the limit behind one of wasmtime's errors, or else reports a crash with the guest's last words.
pub fn explain(error: &wasmtime::Error, stderr: &str) -> Failure {
    if let Some(failure) = error.downcast_ref::<Failure>() {
        return failure.clone();
    }
    if matches!(error.downcast_ref(), Some(wasmtime::component::ResourceTableError::Full)) {
        return Failure::Fixed("1,024 open handles");
    }
    let cause = error.root_cause().to_string();
    // These have no error type of their own.
    let limits = [
        ("fuel", "16 MiB in one host call"),
        ("requested len", "1 MiB of random bytes at once"),
        ("resource table has no free keys", "1,024 open handles"),
        ("size of fields exceeds", "32 KiB of HTTP headers"),
    ];
    match limits.into_iter().find(|(words, _)| cause.contains(words)) {
        Some((_, limit)) => Failure::Fixed(limit),
        None if stderr.trim().is_empty() => Failure::Trap(cause),
        None => {
            let start = stderr.ceil_char_boundary(stderr.len().saturating_sub(2000));
            Failure::Trap(format!("{cause}\n{}", stderr[start..].trim()))
        }
    }
}
