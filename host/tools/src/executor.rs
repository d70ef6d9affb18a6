//! The one interface through which a call runs, whatever kind of tool it is for.

use std::any::Any;

use async_trait::async_trait;
use creel_core::ToolOutput;
use creel_grants::Refusal;
use creel_sandbox::Footprint;
use serde_json::Value;

use crate::{Access, Traits};

/// What a caller hands to the tools that control the host. The gate passes it on unread.
pub type CallerState = dyn Any + Send + Sync;

/// A call that the gate has admitted and recorded.
pub struct Invocation<'a> {
    /// The tool's own name, however the caller spelt it.
    pub tool: &'a str,
    pub traits: &'a Traits,
    /// A JSON object.
    pub arguments: Value,
    /// The caller's authority under the config as it is now.
    pub access: &'a Access,
    /// Where to note what the call touches.
    pub footprint: &'a Footprint,
    pub caller: Option<&'a CallerState>,
}

/// Why a call gave no result of its own.
#[derive(Debug)]
pub enum Fault {
    Refused(Box<Refusal>),
    Failed(String),
    /// Its caller cannot go on, so there is nobody to give a result to.
    Interrupted,
}

#[async_trait]
pub trait Executor: Send + Sync {
    /// Dropping the future cancels the call.
    async fn execute(&self, call: Invocation<'_>) -> Result<ToolOutput, Fault>;
}
