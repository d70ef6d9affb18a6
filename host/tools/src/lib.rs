//! The tools that exist, and the one gate that every call of them passes. This crate knows no session or turn.
//!
//! A [`Toolbox`] lasts as long as the process, and gives the [`Registry`] for the config as it is now. A [`Gate`] is
//! that registry under one caller's authority. It checks a call, records it in the audit log, and hands it to the
//! tool's [`Executor`].
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod access;
mod approval;
mod arguments;
mod asking;
mod audit;
mod component;
mod documents;
mod executor;
mod gate;
mod identity;
pub mod install;
mod lazy_sandbox;
mod link_watch;
mod narrowed_needs;
mod output;
mod pictures;
mod plugin;
mod plugins;
mod programs;
mod recording;
mod registry;
mod reload;
mod schema;
pub mod search;
pub mod servers;
mod setup;
#[cfg(test)]
mod testing;
mod tool;
mod toolbox;
mod traits;
mod wassette;

pub use access::Access;
pub use approval::{Approval, Kind};
pub use asking::ApprovalWaiter;
pub use audit::{
    ApprovalRecord, AuditError, AuditLog, AuditQuery, AuditRecord, CallOutcome, CallPlace, DeletedSession,
};
pub use documents::Documents;
pub use executor::{CallerState, Executor, Fault, Invocation};
pub use gate::{CallContext, Gate, UnknownTool};
pub use identity::{Identity, Onlooker};
pub use output::check_output;
pub use plugin::{MAX_COMPONENT_BYTES, Plugin, PluginError, read_component};
pub use plugins::Plugins;
pub use programs::{AbandonedScratch, Supervisor};
pub use recording::{CallCounts, EndedCall, Recording};
pub use registry::{Registry, SetupError};
pub use reload::ConfigSource;
pub use setup::Setup;
pub use tool::{Tool, remove_parameters};
pub use toolbox::Toolbox;
pub use traits::Traits;
