//! A tool, as it is offered to a model.

use std::sync::OnceLock;

use creel_core::ToolSpec;
use creel_core::config::Api;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::schema;

/// A tool that keeps its JSON for each API. The tools are most of a short request, and the same in every one.
#[derive(Debug)]
pub struct Offer {
    name: String,
    description: String,
    schema: Value,
    json_by_api: [OnceLock<Box<RawValue>>; 3],
    size: usize,
}

/// The bytes of JSON around a tool's name, description and schema, in the wordiest API.
const FRAME_BYTES: usize = 80;

impl Offer {
    pub fn new(ToolSpec { name, description, input_schema, .. }: &ToolSpec) -> Self {
        let schema = schema::portable(input_schema);
        let size = FRAME_BYTES + name.len() + description.len() + schema.to_string().len();
        Self { name: name.clone(), description: description.clone(), schema, json_by_api: Default::default(), size }
    }

    /// The tool as every provider is told of it.
    pub fn spec(&self) -> ToolSpec {
        ToolSpec::new(&self.name, &self.description, self.schema.clone())
    }

    /// About how many bytes it adds to a request.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The tool's JSON in `api`. On first use, `write` makes it from the name, the description and the schema.
    pub(crate) fn cached_json(&self, api: Api, write: impl FnOnce(&str, &str, &Value) -> Value) -> &RawValue {
        self.json_by_api[api as usize].get_or_init(|| {
            let json = write(&self.name, &self.description, &self.schema);
            to_raw_value(&json).unwrap_or_default()
        })
    }
}
