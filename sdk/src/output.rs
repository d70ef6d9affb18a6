use std::any::Any;

use base64::Engine;
use serde::Serialize;
use serde_json::Value;

use crate::Result;

/// A result with several blocks, a picture, or data beside its text.
///
/// Most tools need none: a `String` becomes text, and any other serializable value becomes JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Output {
    content: Vec<Block>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Block {
    Text { text: String },
    Image { data: String, mime_type: String },
}

impl Output {
    /// An empty result.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a block of text.
    #[must_use]
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.content.push(Block::Text { text: text.into() });
        self
    }

    /// Adds a picture, with a type such as `image/png`.
    #[must_use]
    pub fn image(mut self, bytes: &[u8], mime_type: &str) -> Self {
        let data = base64::engine::general_purpose::STANDARD.encode(bytes);
        self.content.push(Block::Image { data, mime_type: mime_type.into() });
        self
    }

    /// Sets the structured data that programs and wasm agents get. Models see only the blocks.
    #[must_use]
    pub fn data(mut self, data: Value) -> Self {
        self.structured_content = Some(data);
        self
    }

    /// Marks the result as a failure, and keeps its blocks.
    #[must_use]
    pub fn failed(mut self) -> Self {
        self.is_error = true;
        self
    }

    pub(crate) fn of<T: Serialize + 'static>(mut value: T) -> Result<Self> {
        let any: &mut dyn Any = &mut value;
        if let Some(output) = any.downcast_mut::<Self>() {
            return Ok(std::mem::take(output));
        }
        if let Some(text) = any.downcast_mut::<String>() {
            return Ok(Self::new().text(std::mem::take(text)));
        }
        Ok(match serde_json::to_value(value)? {
            Value::Null => Self::new(),
            Value::String(text) => Self::new().text(text),
            data => Self::new().text(data.to_string()).data(data),
        })
    }
}
