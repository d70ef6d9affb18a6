//! Brings a config, workspaces and sessions over from OpenClaw. It only reads its source, and never overwrites anything.

mod chats;
mod config;
mod include;
mod limits;
mod memory;
mod models;
mod report;
mod sessions;
mod settings;
mod steps;
mod transcript;
mod variables;
mod workspaces;

pub(crate) use models::NOWHERE;
pub use report::{Remark, Report};
pub use steps::openclaw;
