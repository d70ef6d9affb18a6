//! The wire formats. Each only translates: a request into its JSON, and its events into a raw reply.

mod anthropic;
mod chat;
mod chat_calls;
mod format;
mod reading;
mod responses;
mod writing;

use creel_core::config::Api;
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use self::format::{EventKind, Format, Reader};
pub(crate) use self::reading::unknown_shape;
use crate::large::run_aside_if_large;
use crate::{Error, Model, Request};

pub(crate) fn of(api: Api) -> &'static dyn Format {
    match api {
        Api::Chat => &chat::Chat,
        Api::Responses => &responses::Responses,
        Api::Anthropic => &anthropic::Anthropic,
    }
}

/// The request as JSON text. A tree of values is several times larger, and thousands of requests may be waiting.
pub(crate) fn encode(model: &Model<'_>, request: &Request<'_>) -> Result<Vec<u8>, Error> {
    #[derive(serde::Serialize)]
    struct Body<'a> {
        #[serde(flatten)]
        rest: Value,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tools: Vec<&'a RawValue>,
    }
    let api = model.provider.api;
    let format = of(api);
    let mut tools = Vec::new();
    for tool in request.tools {
        tools.push(tool.cached_json(api, |name, description, schema| format.tool(name, description, schema)));
    }
    run_aside_if_large(request.content_bytes(), || {
        let body = Body { rest: format.body(model, request), tools };
        serde_json::to_vec(&body).map_err(|error| Error::unreadable(error.to_string()))
    })
}
