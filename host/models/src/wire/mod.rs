//! The wire formats. Each only translates: a request into its JSON, and its events into a raw reply.

mod anthropic;
mod chat;
mod chat_calls;
mod responses;

use creel_core::config::Api;
use creel_core::config::models::Effort;
use creel_core::{Content, Part, ToolCall, text};
use serde_json::Value;

use crate::reply::Sink;
use crate::tokens::Tokens;
use crate::{Error, Model, Request, StopReason};

/// More than any provider allows, and few enough that a hostile stream cannot make assembly slow.
const MAX_PARTS: usize = 1024;

pub(crate) trait Format {
    /// What follows the API's base address.
    fn path(&self) -> &'static str;
    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value;
    /// The request, without its tools.
    fn body(&self, model: &Model<'_>, request: &Request<'_>) -> Value;
    fn reader(&self) -> Box<dyn Reader>;
}

pub(crate) trait Reader: Send {
    fn read(&mut self, event: &Value, sink: Sink<'_>) -> Result<EventKind, Error>;
    /// Takes a line of `[DONE]`, which proxies add to any format.
    fn read_done_marker(&mut self) {}
    fn tokens(&self) -> Tokens;
    fn finish(self: Box<Self>) -> RawReply;
}

/// What one event meant for its stream.
#[derive(Debug, PartialEq)]
pub(crate) enum EventKind {
    /// Its only news is the deltas that it gave. If it gave none, it is a keep-alive.
    DeltasOnly,
    /// It begins or ends a part of the reply.
    Structure,
    Last,
}

/// All that a stream held, before anybody has judged whether that is a whole reply.
#[derive(Default)]
pub(crate) struct RawReply {
    pub parts: Vec<Part>,
    pub stop: Option<StopReason>,
    pub has_end_marker: bool,
    /// Whether the provider says that the reply ended in order to call tools.
    pub promises_calls: bool,
    /// The name of something that was not understood, and that matters only if the reply has nothing else.
    pub skipped: Option<String>,
}

impl RawReply {
    /// A later reason does not make whole what an earlier one said was cut.
    fn set_stop(&mut self, stop: StopReason) {
        if matches!(self.stop, None | Some(StopReason::Finished)) {
            self.stop = Some(stop);
        }
    }
}

pub(crate) fn of(api: Api) -> &'static dyn Format {
    match api {
        Api::Chat => &chat::Chat,
        Api::Responses => &responses::Responses,
        Api::Anthropic => &anthropic::Anthropic,
    }
}

pub(crate) fn unknown_shape(what: &str) -> Error {
    Error::unreadable(format!("the reply is in a shape that creel does not know ({what}); check the provider's api"))
}

fn check_room(parts: usize) -> Result<(), Error> {
    if parts < MAX_PARTS {
        Ok(())
    } else {
        Err(Error::unreadable(format!("the reply has more than {MAX_PARTS} parts")))
    }
}

/// A field that must be text.
fn text_field<'a>(object: &'a Value, name: &str) -> Result<&'a str, Error> {
    object[name].as_str().ok_or_else(|| unknown_shape(&format!("{} has no text in `{name}`", object["type"])))
}

/// A call's arguments as text. Some servers send the object itself.
fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        object => object.to_string(),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A call's arguments as an object. Providers reject a history that holds anything else.
fn replayed_arguments(call: &ToolCall) -> Value {
    serde_json::from_str(&call.arguments).ok().filter(Value::is_object).unwrap_or(Value::Object(Default::default()))
}

/// A call's name in the alphabet that providers accept. A model can make one up that is not.
fn replayed_name(call: &ToolCall) -> &str {
    if text::is_name(&call.name) { &call.name } else { "invalid_tool_name" }
}

/// The pictures among `blocks` as `data:` URLs; none for a model that sees none.
fn picture_urls(model: &Model<'_>, blocks: &[Content]) -> Vec<String> {
    let url = |block: &Content| match block {
        Content::Image { data, mime_type } if model.sees_pictures() => Some(format!("data:{mime_type};base64,{data}")),
        _ => None,
    };
    blocks.iter().filter_map(url).collect()
}

fn effort_name(effort: Effort) -> &'static str {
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
