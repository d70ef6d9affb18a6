//! Runs WASI components. Each call gets a fresh instance that holds only what its permit allows.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod bundle;
mod cache;
mod call;
mod control;
mod digest;
mod engine;
mod failure;
mod footprint;
mod foreign;
pub mod fs;
mod instance;
mod limits;
pub mod net;
mod program_import;
pub mod programs;
mod settings;
mod state;
mod stdio;
mod threads;
mod ticker;
mod wasi_version;
mod wit_json;

pub use call::{Call, Claims};
pub use control::Control;
pub use digest::Digest;
pub use engine::{Guest, LoadError, Sandbox};
pub use failure::Failure;
pub use footprint::{Effects, Footprint};
pub use net::{Network, Requests};
