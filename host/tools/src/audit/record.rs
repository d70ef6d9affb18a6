//! What the log holds of a call, and which records a reader asks for.

use std::collections::BTreeSet;

use creel_core::{Mask, Millis, text};
use creel_grants::Refusal;
use creel_grants::approvals::Answer;
use creel_sandbox::Effects;
use serde::{Deserialize, Serialize};

pub(super) const VERSION: u32 = 1;
/// The `outcome` of the line before a call. It is no [`CallOutcome`], so a reader that knows only records skips it.
pub(super) const STARTED: &str = "started";
/// The `outcome` of a line which says only that a call's record is in another file.
pub(super) const ENDED: &str = "ended";
/// How much a record keeps of all its command lines together.
const ALL_COMMANDS_BYTES: usize = 256 << 10;
/// How much of each command line is still kept once that is used up.
const MIN_COMMAND_BYTES: usize = 2000;

/// How a call ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CallOutcome {
    /// It returned a result.
    Ok,
    /// It returned an error, crashed or met a limit.
    Error,
    /// It was not run, or failed after something was refused.
    Refused,
    /// A stop or a crash cut it off.
    #[default]
    Interrupted,
}

/// One tool call. Paths are host paths; requests have no query.
#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct AuditRecord {
    /// The version of this format.
    pub v: u32,
    /// When the call ended, or began if a crash cut it off, in milliseconds since the Unix epoch.
    pub time: Millis,
    /// The calling agent.
    pub agent_id: String,
    /// The calling session; `None` for a direct call.
    pub session_key: Option<String>,
    /// The plugin; `None` for a session tool or an unknown one.
    pub plugin: Option<String>,
    /// The tool's name.
    pub tool: String,
    /// The start of the arguments.
    pub arguments: String,
    /// How it ended.
    pub outcome: CallOutcome,
    /// How long it took.
    pub micros: u64,
    /// Files opened for reading.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub read: BTreeSet<String>,
    /// Files and folders opened for writing, made, moved or removed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub written: BTreeSet<String>,
    /// Requests that the host set out to send.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub requests: BTreeSet<String>,
    /// The command lines of the native programs that it started.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub programs: BTreeSet<String>,
    /// What was refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<Refusal>,
    /// How many entries did not fit in the lists.
    #[serde(skip_serializing_if = "is_zero")]
    pub dropped: u64,
    /// Set if this is no call, but a question to an owner or its answer. `tool` is then `owner's approval`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalRecord>,
    /// Where the call stands in a transcript. A direct call has no place, nor has one that was cut off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<CallPlace>,
    /// The calling session's id. Only the writer has it.
    #[serde(skip)]
    pub(crate) session_id: Option<String>,
}

/// A call's place in a transcript.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallPlace {
    /// The session's id, which outlasts its key.
    pub session_id: String,
    /// The id of the reply that asked for the call.
    pub message_id: i64,
    /// Its position among that reply's calls, from 0.
    pub position: usize,
}

/// A question to an owner. It has one record when it is asked, and one when it is answered.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct ApprovalRecord {
    /// `None` for a direct call's.
    pub id: Option<String>,
    /// What a yes does.
    pub action: String,
    /// `None` in the record of the question.
    pub answer: Option<Answer>,
}

impl AuditRecord {
    pub(crate) fn add_effects(&mut self, effects: Effects, mask: &Mask) {
        self.read = effects.read;
        self.written = effects.written;
        self.requests = effects.requests;
        let mut room = ALL_COMMANDS_BYTES;
        let start_of = |command: String| {
            // Masked first, so that the cut cannot leave half a secret.
            let start = text::shorten(&mask.masked(command), room.max(MIN_COMMAND_BYTES)).into_owned();
            room = room.saturating_sub(start.len());
            start
        };
        self.programs = effects.programs.into_iter().map(start_of).collect();
        self.refusals.extend(effects.refusals);
        self.dropped = effects.dropped;
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Which records to return.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AuditQuery {
    /// Only this agent's calls.
    pub agent: Option<String>,
    /// Only this session's calls.
    pub session: Option<String>,
    /// Only this plugin's calls.
    pub plugin: Option<String>,
    /// Only this tool's calls.
    pub tool: Option<String>,
    /// Only calls that ended in this way.
    pub outcome: Option<CallOutcome>,
    /// Only calls that ended at or after this time, in milliseconds since the Unix epoch.
    pub since: Option<Millis>,
    /// Only calls that ended at or before this time.
    pub until: Option<Millis>,
    /// Only calls in which something was refused.
    pub refused: bool,
    /// Only this many of the newest.
    pub limit: Option<usize>,
}

impl AuditQuery {
    pub(super) fn covers(&self, time: Millis) -> bool {
        (self.since.unwrap_or(Millis::MIN)..=self.until.unwrap_or(Millis::MAX)).contains(&time)
    }

    pub(super) fn matches(&self, record: &AuditRecord) -> bool {
        let same = |wanted: &Option<String>, found: Option<&String>| wanted.is_none() || wanted.as_ref() == found;
        same(&self.agent, Some(&record.agent_id))
            && same(&self.session, record.session_key.as_ref())
            && same(&self.plugin, record.plugin.as_ref())
            && same(&self.tool, Some(&record.tool))
            && self.outcome.is_none_or(|outcome| outcome == record.outcome)
            && self.covers(record.time)
            && (!self.refused || record.outcome == CallOutcome::Refused || !record.refusals.is_empty())
    }
}
