//! A model, and what is asked of it.

use creel_core::config::{Config, ModelEntry, Provider};
use creel_core::{Message, Reply, Thinking, ToolCall};
use serde_json::Value;

use crate::Offer;

const DEFAULT_CONTEXT_WINDOW: u32 = 200_000;
const DEFAULT_MAX_TOKENS: u32 = 8192;

#[derive(Debug, Clone)]
pub struct Model<'a> {
    /// `provider/id`.
    pub name: &'a str,
    pub(crate) provider: &'a Provider,
    pub(crate) entry: ModelEntry,
}

impl<'a> Model<'a> {
    /// The error lists the known models.
    pub fn find(config: &'a Config, name: &'a str) -> Result<Self, String> {
        Provider::find(&config.providers, name).map(|(provider, entry)| Self { name, provider, entry })
    }

    pub fn context_window(&self) -> u32 {
        self.entry.context_window.unwrap_or(DEFAULT_CONTEXT_WINDOW)
    }

    /// The room that a reply may take.
    pub fn max_tokens(&self) -> u32 {
        self.entry.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS.min(self.context_window() / 4))
    }

    pub fn is_priced(&self) -> bool {
        self.entry.cost.is_some()
    }

    pub(crate) fn provider_name(&self) -> &'a str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Whether `reply`'s opaque parts may go back: only the provider that wrote them can read them.
    pub(crate) fn wrote(&self, reply: &Reply) -> bool {
        reply.provider() == self.provider_name()
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [&'a Message],
    pub tools: &'a [&'a Offer],
    pub thinking: Option<Thinking>,
}

/// A call's arguments as an object. Providers reject a history that holds anything else.
pub(crate) fn replayed_arguments(call: &ToolCall) -> Value {
    serde_json::from_str(&call.arguments)
        .ok()
        .filter(Value::is_object)
        .unwrap_or_else(|| Value::Object(Default::default()))
}

/// A call's name in the alphabet that providers accept. A model can make one up that is not.
pub(crate) fn replayed_name(call: &ToolCall) -> &str {
    if creel_core::text::is_name(&call.name) { &call.name } else { "invalid_tool_name" }
}

/// `None` for no thinking.
pub(crate) fn effort(thinking: Thinking) -> Option<&'static str> {
    Some(match thinking {
        Thinking::Off => return None,
        Thinking::Minimal => "minimal",
        Thinking::Low => "low",
        Thinking::On | Thinking::Stream | Thinking::Medium => "medium",
        Thinking::High => "high",
        Thinking::Xhigh => "xhigh",
    })
}
