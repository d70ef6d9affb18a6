//! Why a call gave no result.

/// Only that call is affected.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Failure {
    /// The guest's own error.
    #[error("{0}")]
    Guest(String),
    #[error("the call was stopped at its time limit of {0} s ({1}.timeoutSeconds)")]
    Time(f64, &'static str),
    #[error("the call was stopped at its memory limit of {0} MiB ({1}.memoryMb)")]
    Memory(u64, &'static str),
    #[error("the call was stopped at its output limit of {0} KiB (grants.limits.outputKb)")]
    Output(usize),
    #[error("a document or picture may have at most {0} MiB, half of grants.limits.memoryMb")]
    HandOver(u64),
    #[error("the call was stopped at the limit of {0}")]
    Fixed(&'static str),
    #[error("the call was stopped, because a file that it wrote could not be saved: {0}")]
    Unsaved(String),
    #[error("the plugin crashed: {0}")]
    Trap(String),
}
