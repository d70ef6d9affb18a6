//! May this caller do this? Pure decisions: no I/O and no wasmtime.
//!
//! A [`Chain`] records how a session came by its authority, and is what the store keeps. Resolved against today's
//! config it gives an [`Authority`]: a stack of layers that must all allow a call. A [`Permit`] is that stack plus
//! one plugin's layers, and answers the sandbox's questions about files and requests.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod authority;
mod chain;
pub mod door;
mod layer;
mod mounts;
mod permit;
mod protected;
mod refusal;

pub use authority::{Authority, Disk, Trail};
pub use chain::{Chain, Claim, Narrower, Narrowing, Step};
pub use layer::{FileOp, LayerSummary};
pub use mounts::{Mount, MountKind, Mounts};
pub use permit::{Egress, Permit};
pub use protected::{PRIVATE_FILES, REPLACEMENT_NAME, SHARED_PROMPT_FILES};
pub use refusal::Refusal;

#[cfg(test)]
mod tests;
