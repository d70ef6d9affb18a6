//! What an operator asks of creel, through the command line, the gateway or a chat.
//!
//! [`Admin`] hands out one small type for each subject, such as [`Sessions`] or [`Outbox`]. Each holds the config as it
//! was when it was handed out, so it is used for one operation and not kept.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod admin;
mod approvals;
mod attachments;
mod audit;
pub mod backup;
mod browse;
pub mod call_summary;
mod changes;
mod chats;
mod check;
mod check_programs;
mod cluster;
mod commands;
mod config_file;
mod conversation;
mod deleting;
mod explain;
mod export;
mod gist;
mod granting;
pub mod import;
mod jobs;
mod messages;
mod models;
mod outbox;
mod outline;
mod page;
mod pairing;
mod plugin_report;
mod plugin_source;
mod plugins;
mod process;
mod program_path;
mod reach;
mod requests;
pub mod servers;
mod serving;
mod sessions;
mod starter;
mod suggest;
mod summaries;
mod upkeep;
mod usage;
mod usage_rows;

pub use admin::Admin;
pub use approvals::{ApprovalInfo, Approvals};
pub use audit::{Audit, ListedCall};
pub use browse::{Browser, FoundMessage, JournalEvent, ListedSession, Node};
pub use changes::{ChangeReport, Changes, FileDiffs, SessionReview, tally};
pub use chats::{Admitted, Chats, Incoming};
pub use commands::{COMMAND_HELP, Command, Commands};
pub use config_file::{NewAgent, add_agent, remove_agent};
pub use conversation::{CallDetail, Conversation, EndingInfo};
pub use creel_grants::Refusal;
pub use creel_grants::chat::Envelope;
pub use creel_runtime::internal::{
    Answer, Approver, Compacted, Decision, JobInfo, Tracer, Upload, absolute, on_a_thread,
};
pub use creel_sandbox::Digest;
pub use creel_sandbox::changes::{LineCounts, PatchFor, Review};
pub use creel_store::{EntryId, LiveCounts, Outgoing, SessionTraits, StoreFile, Window};
pub use creel_tools::install::{Candidate, Offer};
pub use creel_tools::{
    Approval, AuditQuery, AuditRecord, CallOutcome, Gate, Kind, MAX_COMPONENT_BYTES, read_component,
};
pub use explain::{Question, Verdict, explain, preflight};
pub use export::{Export, ExportedMessage, SearchHit};
pub use granting::{AgentGrant, Subject, forget_plugin, remove_plugin};
pub use jobs::{JobRunInfo, Jobs, NewJob};
pub use messages::{Messages, NothingToSteer, SessionMessage};
pub use models::{Culprit, ModelInfo, ModelTest, Problem, Usable, model_to_test, test_model, usable_models};
pub use outbox::{Outbox, Thread};
pub use outline::Outline;
pub use page::Page;
pub use pairing::Pairings;
pub use plugin_report::PluginInfo;
pub use plugin_source::{PluginSource, Terms, add_published_policy, is_loopback};
pub use plugins::Plugins;
pub use process::{Gauges, Process};
pub use reach::{MountAccess, Reach};
pub use requests::{RequestInfo, Requests};
pub use serving::{GatewayLock, GatewayToken};
pub use sessions::Sessions;
pub use starter::{Starter, Suggestion, Suggestions};
pub use suggest::{Advice, GrantAdvice};
pub use summaries::{RunInfo, SessionInfo, TokenUsage, short_name};
pub use upkeep::keep_up;
pub use usage::{Breakdown, DayUsage, Days, Share, UsageReport};
pub use usage_rows::{Grouping, UsageRow};
