//! `grants.limits`: what one tool call may use.

use std::time::Duration;

use serde::Deserialize;

use super::error::Result;
use super::location::Location;

/// The time, memory and bytes that one tool call may use.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Limits {
    timeout_seconds: Option<f64>,
    memory_mb: Option<u32>,
    write_mb: Option<u32>,
    output_kb: Option<u32>,
    network_mb: Option<u32>,
    /// These replace the others once the call starts a program.
    pub programs: ProgramLimits,
}

impl Limits {
    pub fn timeout(&self) -> Duration {
        Duration::try_from_secs_f64(self.timeout_seconds.unwrap_or(60.0)).unwrap_or_default()
    }

    pub fn memory_bytes(&self) -> u64 {
        u64::from(self.memory_mb.unwrap_or(256)) << 20
    }

    pub fn write_bytes(&self) -> u64 {
        u64::from(self.write_mb.unwrap_or(512)) << 20
    }

    pub fn output_bytes(&self) -> usize {
        (self.output_kb.unwrap_or(256) as usize) << 10
    }

    pub fn network_bytes(&self) -> u64 {
        u64::from(self.network_mb.unwrap_or(32)) << 20
    }

    /// These limits, with `defaults` for what they leave out.
    #[must_use]
    pub fn or(self, defaults: Self) -> Self {
        Self {
            timeout_seconds: self.timeout_seconds.or(defaults.timeout_seconds),
            memory_mb: self.memory_mb.or(defaults.memory_mb),
            write_mb: self.write_mb.or(defaults.write_mb),
            output_kb: self.output_kb.or(defaults.output_kb),
            network_mb: self.network_mb.or(defaults.network_mb),
            programs: self.programs.or(defaults.programs),
        }
    }

    /// The lower of each limit.
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        Self {
            timeout_seconds: Some(self.timeout().min(other.timeout()).as_secs_f64()),
            memory_mb: Some(megabytes(self.memory_bytes().min(other.memory_bytes()))),
            write_mb: Some(megabytes(self.write_bytes().min(other.write_bytes()))),
            output_kb: Some((self.output_bytes().min(other.output_bytes()) >> 10) as u32),
            network_mb: Some(megabytes(self.network_bytes().min(other.network_bytes()))),
            programs: self.programs.min(other.programs),
        }
    }

    pub(super) fn check(&self, at: &Location<'_>) -> Result {
        at.within("limits.timeoutSeconds", self.timeout_seconds, 0.01..=86_400.0)?;
        at.within("limits.memoryMb", self.memory_mb, 1..=4096)?;
        at.within("limits.outputKb", self.output_kb, 1..=8192)?;
        at.within("limits.networkMb", self.network_mb, 1..=1024)?;
        let programs = &self.programs;
        at.within("limits.programs.timeoutSeconds", programs.timeout_seconds, 0.01..=86_400.0)?;
        at.within("limits.programs.memoryMb", programs.memory_mb, 16..=1 << 20)?;
        at.within("limits.programs.processes", programs.processes, 1..=32_768)?;
        at.within("limits.programs.networkMb", programs.network_mb, 1..=1 << 20)
    }
}

/// What a call that starts native programs may use, with all that they start.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ProgramLimits {
    timeout_seconds: Option<f64>,
    memory_mb: Option<u32>,
    processes: Option<u32>,
    write_mb: Option<u32>,
    network_mb: Option<u32>,
}

impl ProgramLimits {
    pub fn timeout(&self) -> Duration {
        Duration::try_from_secs_f64(self.timeout_seconds.unwrap_or(600.0)).unwrap_or_default()
    }

    pub fn memory_bytes(&self) -> u64 {
        u64::from(self.memory_mb.unwrap_or(4096)) << 20
    }

    pub fn processes(&self) -> u32 {
        self.processes.unwrap_or(512)
    }

    pub fn write_bytes(&self) -> u64 {
        u64::from(self.write_mb.unwrap_or(4096)) << 20
    }

    pub fn network_bytes(&self) -> u64 {
        u64::from(self.network_mb.unwrap_or(2048)) << 20
    }

    /// Whether none of these limits is lower than the same one of `other`.
    pub fn are_at_least(&self, other: &Self) -> bool {
        self.timeout() >= other.timeout()
            && self.memory_bytes() >= other.memory_bytes()
            && self.processes() >= other.processes()
            && self.write_bytes() >= other.write_bytes()
            && self.network_bytes() >= other.network_bytes()
    }

    fn or(self, defaults: Self) -> Self {
        Self {
            timeout_seconds: self.timeout_seconds.or(defaults.timeout_seconds),
            memory_mb: self.memory_mb.or(defaults.memory_mb),
            processes: self.processes.or(defaults.processes),
            write_mb: self.write_mb.or(defaults.write_mb),
            network_mb: self.network_mb.or(defaults.network_mb),
        }
    }

    fn min(self, other: Self) -> Self {
        Self {
            timeout_seconds: Some(self.timeout().min(other.timeout()).as_secs_f64()),
            memory_mb: Some(megabytes(self.memory_bytes().min(other.memory_bytes()))),
            processes: Some(self.processes().min(other.processes())),
            write_mb: Some(megabytes(self.write_bytes().min(other.write_bytes()))),
            network_mb: Some(megabytes(self.network_bytes().min(other.network_bytes()))),
        }
    }
}

fn megabytes(bytes: u64) -> u32 {
    (bytes >> 20) as u32
}
