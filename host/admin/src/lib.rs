//! What an operator asks of creel, through the command line, the gateway or a chat.
//!
//! [`Admin`] hands out one small type for each subject, such as [`Sessions`] or [`Outbox`]. Each holds the config as it
//! was when it was handed out, so it is used for one operation and not kept.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod admin;
mod audit;
mod browse;
mod chats;
mod check;
mod commands;
mod explain;
mod export;
mod jobs;
mod models;
mod outbox;
mod page;
mod pairing;
mod places;
mod plugins;
mod process;
mod reach;
mod requests;
mod sessions;
mod summaries;

pub use admin::Admin;
pub use audit::Audit;
pub use browse::{Browser, JournalEvent, Node};
pub use chats::{Admitted, Chats, Incoming};
pub use commands::{COMMAND_HELP, Command, Commands};
pub use creel_grants::chat::Envelope;
pub use creel_runtime::internal::{JobInfo, Upload, absolute};
pub use creel_sandbox::Digest;
pub use creel_store::{LiveCounts, Outgoing};
pub use creel_tools::install::{Candidate, Offer};
pub use creel_tools::{Approval, AuditQuery, AuditRecord, Kind, MAX_COMPONENT_BYTES, read_component};
pub use explain::{Question, Verdict, explain, preflight};
pub use export::{Export, ExportedMessage, SearchHit};
pub use jobs::{Jobs, NewJob};
pub use models::{Culprit, ModelInfo, ModelTest, Problem, Usable, test_model, usable_models};
pub use outbox::{Outbox, Thread};
pub use page::Page;
pub use pairing::Pairings;
pub use places::real_places;
pub use plugins::Plugins;
pub use process::{Gauges, Process};
pub use reach::{MountAccess, Reach};
pub use requests::{RequestInfo, Requests};
pub use sessions::Sessions;
pub use summaries::{RunInfo, SessionInfo, TokenUsage, short_name};
