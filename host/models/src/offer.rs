//! A tool in each API's words.

use creel_core::ToolSpec;
use creel_core::config::Api;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

/// Written once: the tools are most of a short request, and the same in every one.
#[derive(Debug)]
pub struct Offer {
    openai: Box<RawValue>,
    anthropic: Box<RawValue>,
}

impl Offer {
    pub fn new(ToolSpec { name, description, input_schema, .. }: &ToolSpec) -> Self {
        let raw = |tool: Value| to_raw_value(&tool).unwrap_or_default();
        let function = json!({ "name": name, "description": description, "parameters": input_schema });
        Self {
            openai: raw(json!({ "type": "function", "function": function })),
            anthropic: raw(json!({ "name": name, "description": description, "input_schema": input_schema })),
        }
    }

    /// The most bytes that it adds to a request.
    pub fn size(&self) -> usize {
        self.openai.get().len() + 1
    }

    pub(crate) fn json(&self, api: Api) -> &RawValue {
        match api {
            Api::OpenAi => &self.openai,
            Api::Anthropic => &self.anthropic,
        }
    }
}
