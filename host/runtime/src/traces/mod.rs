//! One OpenTelemetry trace for each request, in the words of the GenAI semantic conventions.
//!
//! Its root is the request. Below it is an `invoke_agent` for each turn, which holds a `chat` for each call of a model
//! and an `execute_tool` for each call of a tool. A subagent's turns are below the call that spawned it.
//!
//! Any turn may run in another process than the rest. So the ids of the trace, its root and its turns are made from what
//! the store has, and a subagent's spec names the span of its spawn. Whichever process ends a span sends it.

mod calls;
mod content;
mod tracer;
mod turn;

pub(crate) use calls::CallSpan;
pub use tracer::Tracer;
pub(crate) use turn::TurnTrace;
