//! Runs WASI components. Each call gets a fresh instance that holds only what its permit allows.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod bundle;
mod cache;
mod call;
pub mod changes;
pub mod commands;
mod control;
mod digest;
mod disk;
mod engine;
mod failure;
mod footprint;
mod foreign;
pub mod fs;
mod instance;
mod layers;
mod limits;
mod mount_table;
pub mod net;
mod probes;
mod program_import;
pub mod programs;
mod removal;
mod repositories;
mod settings;
mod state;
mod stdio;
mod threads;
mod ticker;
mod versions;
mod wasi_version;
mod wit_json;

pub use call::{Call, Claims, ConfigWatch};
pub use control::Control;
pub use digest::Digest;
pub use engine::{Guest, LoadError, Sandbox};
pub use failure::Failure;
pub use footprint::{Effects, Footprint};
pub use layers::{Author, Keeper};
pub use mount_table::MountTable;
pub use net::{Network, Requests};
pub use removal::remove_tree;
