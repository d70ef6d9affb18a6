//! Tool calls, and how far each has come.

use creel_core::{ToolCall, ToolOutput};

use super::{EntryId, Turn};

/// Calls start, and get their results, in the order of their reply.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CallState {
    /// The brain has asked for it, and it has had no effect. It may be waiting for an owner.
    Proposed,
    /// It may have had effects. The first call starts with the commit of its reply, and each later one with the commit
    /// of the result before it, unless `Store::start_calls` has started it sooner.
    Started,
    /// Its result is in the transcript.
    Done,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoredCall {
    pub call: ToolCall,
    pub state: CallState,
}

impl StoredCall {
    /// The call's result if a crash or a stop cuts it off in this state.
    pub fn cut_off(&self) -> ToolOutput {
        let mut output = ToolOutput::error(if self.state == CallState::Proposed {
            "This call was not run, because the turn was cut off."
        } else {
            "This call was cut off before it returned. It may or may not have taken effect; check before you repeat it."
        });
        output.structured_content = Some(serde_json::json!({ "interrupted": true }));
        output
    }
}

/// The calls of one reply.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReplyCalls {
    pub reply: EntryId,
    pub calls: Vec<StoredCall>,
}

impl ReplyCalls {
    /// `done` and `started` count from the reply's first call.
    pub(crate) fn new(reply: EntryId, calls: impl Iterator<Item = ToolCall>, done: usize, started: usize) -> Self {
        let state_at = |position: usize| match position {
            _ if position < done => CallState::Done,
            _ if position == done || position < started => CallState::Started,
            _ => CallState::Proposed,
        };
        let calls = calls.enumerate().map(|(position, call)| StoredCall { call, state: state_at(position) });
        Self { reply, calls: calls.collect() }
    }

    /// Those that have no result yet.
    pub fn open(&self) -> impl Iterator<Item = &StoredCall> {
        self.calls.iter().filter(|call| call.state != CallState::Done)
    }
}

/// A call's result. An operation that takes one commits it with its own effect, so that a crash leaves both or neither.
/// One that declines to have its effect leaves the result out too.
#[derive(Debug, Clone)]
pub struct CallResult {
    pub turn: Turn,
    pub call_id: String,
    pub tool: String,
    pub output: ToolOutput,
}

impl CallResult {
    pub fn new(turn: &Turn, call: &ToolCall, output: ToolOutput) -> Self {
        Self { turn: turn.clone(), call_id: call.id.clone(), tool: call.name.clone(), output }
    }
}
