//! What the formats share in writing a request.

use creel_core::config::models::Effort;
use creel_core::{Content, ToolCall, text};
use serde_json::{Value, json};

use crate::Model;

/// A call's arguments as an object. Providers reject a history that holds anything else.
pub fn replayed_arguments(call: &ToolCall) -> Value {
    match serde_json::from_str(&call.arguments) {
        Ok(object @ Value::Object(_)) => object,
        _ => json!({}),
    }
}

/// A call's name in the alphabet that providers accept. A model can make one up that is not.
pub fn replayed_name(call: &ToolCall) -> &str {
    if text::is_name(&call.name) { &call.name } else { "invalid_tool_name" }
}

/// The pictures among `blocks` as `data:` URLs; none for a model that sees none.
pub fn picture_urls(model: &Model<'_>, blocks: &[Content]) -> Vec<String> {
    let url = |block: &Content| match block {
        Content::Image { data, mime_type } if model.sees_pictures() => Some(format!("data:{mime_type};base64,{data}")),
        _ => None,
    };
    blocks.iter().filter_map(url).collect()
}

pub fn effort_name(effort: Effort) -> &'static str {
    match effort {
        Effort::Off => "none",
        Effort::Minimal => "minimal",
        Effort::Low => "low",
        Effort::Medium => "medium",
        Effort::High => "high",
        Effort::Xhigh => "xhigh",
        Effort::Max => "max",
    }
}
