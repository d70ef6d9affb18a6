//! The one interface through which a call runs, whatever kind of tool it is for.

use std::any::Any;

use async_trait::async_trait;
use base64::Engine;
use creel_core::{Content, ToolOutput};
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

#[derive(Debug, thiserror::Error)]
pub enum BadOutput {
    #[error("an image must be PNG, JPEG, GIF or WebP, in base64")]
    Image,
    #[error("its data nests more than 64 deep")]
    TooDeep,
    #[error("{0}")]
    Json(#[from] serde_json::Error),
}

/// The result in a guest's envelope.
pub(crate) fn parse_output(envelope: &str) -> Result<ToolOutput, BadOutput> {
    check_output(serde_json::from_str(envelope)?)
}

/// Checks a result that creel's own code did not make. A picture that providers reject would fail every later request
/// of the session, and data that nests too deep could not be read back from the store.
pub fn check_output(output: ToolOutput) -> Result<ToolOutput, BadOutput> {
    for block in &output.content {
        let Content::Image { data, mime_type } = block else { continue };
        let is_known_type = ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&mime_type.as_str());
        if !is_known_type || base64::engine::general_purpose::STANDARD.decode(data).is_err() {
            return Err(BadOutput::Image);
        }
    }
    if !output.structured_content.as_ref().is_none_or(creel_core::is_shallow) {
        return Err(BadOutput::TooDeep);
    }
    Ok(output)
}
