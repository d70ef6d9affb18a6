//! The vocabulary that creel's crates share: keys, transcripts, rules and the config.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod changes;
mod chat;
mod clock;
pub mod config;
mod home;
mod key;
mod mask;
mod message;
mod outcome;
pub mod path;
mod plugin;
pub mod routing;
pub mod rules;
pub mod schedule;
pub mod text;
mod usage;

pub use changes::{ChangeKind, ChangeSummary, FileChange};
pub use chat::{Button, Channel, Chat, DEFAULT_ACCOUNT};
pub use clock::{Clock, Ids, Millis, RandomIds, SystemClock, now, rfc3339};
pub use home::Home;
pub use key::{AgentId, NameError, SessionKey, Status};
pub use mask::Mask;
pub use message::{Announce, Content, Message, Part, Reply, Sender, Thinking, ToolCall, ToolOutput};
pub use outcome::{NO_REPLY, Outcome, Stop};
pub use plugin::{Manifest, Needs, ToolSpec};
pub use usage::{Budget, Price, Usage};

/// This machine's name, with only letters, digits, `_` and `-`.
pub fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or("unknown".into());
    name.trim().replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
}

/// Whether `value` nests at most 64 deep. What comes from outside is held to that, so that the store, which wraps it
/// in a few more levels, can always read it back within serde's limit of 128.
pub fn is_shallow(value: &serde_json::Value) -> bool {
    fn within(value: &serde_json::Value, depth: u32) -> bool {
        match value {
            serde_json::Value::Array(items) => depth > 0 && items.iter().all(|item| within(item, depth - 1)),
            serde_json::Value::Object(map) => depth > 0 && map.values().all(|item| within(item, depth - 1)),
            _ => true,
        }
    }
    within(value, 64)
}
