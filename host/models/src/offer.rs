//! A tool in each API's words.

use std::sync::OnceLock;

use creel_core::ToolSpec;
use creel_core::config::Api;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::{schema, wire};

/// Written once for each API that is used: the tools are most of a short request, and the same in every one.
#[derive(Debug)]
pub struct Offer {
    name: String,
    description: String,
    schema: Value,
    written: [OnceLock<Box<RawValue>>; 3],
    size: usize,
}

/// The bytes of JSON around a tool's name, description and schema, in the wordiest API.
const FRAME_BYTES: usize = 80;

impl Offer {
    pub fn new(ToolSpec { name, description, input_schema, .. }: &ToolSpec) -> Self {
        let schema = schema::portable(input_schema);
        let size = FRAME_BYTES + name.len() + description.len() + schema.to_string().len();
        Self { name: name.clone(), description: description.clone(), schema, written: Default::default(), size }
    }

    /// About how many bytes it adds to a request.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn json(&self, api: Api) -> &RawValue {
        self.written[api as usize].get_or_init(|| {
            to_raw_value(&wire::of(api).tool(&self.name, &self.description, &self.schema)).unwrap_or_default()
        })
    }
}
