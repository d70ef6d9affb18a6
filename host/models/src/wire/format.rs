//! What each wire format provides.

use creel_core::Part;
use serde_json::Value;

use crate::reply::Sink;
use crate::tokens::Tokens;
use crate::{Error, Model, Request, StopReason};

pub(crate) trait Format {
    /// The path of the endpoint, after the API's base address.
    fn path(&self) -> &'static str;
    /// A tool, as the request lists it.
    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value;
    /// The request, without its tools.
    fn body(&self, model: &Model<'_>, request: &Request<'_>) -> Value;
    fn reader(&self) -> Box<dyn Reader>;
}

/// Gathers the events of one stream into a reply.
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
    /// The event held nothing but its deltas. If it had none, it is a keep-alive.
    DeltasOnly,
    /// The event begins or ends a part of the reply.
    Structure,
    /// The event ends the stream.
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
    /// Names something in the stream that was not understood. That is an error only if the reply has nothing else.
    pub skipped: Option<String>,
}

impl RawReply {
    /// Records why the reply ended. Once one reason says that it was cut, no later one replaces that.
    pub fn set_stop(&mut self, stop: StopReason) {
        if matches!(self.stop, None | Some(StopReason::Finished)) {
            self.stop = Some(stop);
        }
    }
}
