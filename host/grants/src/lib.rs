//! May this caller do this? Every verdict comes from here. They are pure: no I/O and no wasmtime.
//!
//! A [`Chain`] records how a session came by its authority, and is what the store keeps. Resolved against today's
//! config it gives an [`Authority`]: a stack of layers that must all allow a call. A [`Permit`] is that stack plus
//! one plugin's layers, and answers the sandbox's questions about files and requests.
//!
//! The public modules hold the verdicts on everything else that a session can ask for.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

pub mod approvals;
mod authority;
pub mod budget;
mod chain;
pub mod chat;
mod claim;
mod disk;
mod drafts;
mod extent;
pub mod git;
mod layer;
mod mounts;
mod narrowing;
pub mod outside;
mod permit;
mod programs;
pub mod prompt;
mod protected;
mod python;
mod refusal;
mod roots;
mod servers;
pub mod sessions;
pub mod spawning;
mod system_folders;
mod writable;

pub use authority::Authority;
pub use chain::{Chain, Narrower, Narrowing, Step};
pub use claim::Claim;
pub use disk::{Disk, REPLACEMENT_NAME, Repositories, Search, Trail};
pub use layer::{FileOp, LayerSummary};
pub use mounts::{Mount, MountKind, Mounts};
pub use narrowing::{BrainNeeds, SpawnLimits};
pub use permit::{Egress, NetworkUse, Permit};
pub use protected::{PRIVATE_FILES, PROTECTED_LINK_LEVELS, SHARED_PROMPT_FILES};
pub use python::PYTHON;
pub use refusal::{MissingGrant, Refusal};
pub use servers::{PACKAGE, ServerCode};

#[cfg(test)]
mod tests;
