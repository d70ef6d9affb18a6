//! OpenAI's Responses API. Nothing is stored at the provider, so each request carries the whole conversation.

use creel_core::config::models::Effort;
use creel_core::{Message, Part, Reply, Thinking, ToolCall};
use serde_json::{Value, json};

use super::format::{EventKind, Format, RawReply, Reader};
use super::reading::{arguments_text, check_room, list, text_field, unknown_shape};
use super::writing::{effort_name, picture_urls, replayed_arguments, replayed_name};
use crate::reply::Sink;
use crate::tokens::{Tokens, count};
use crate::{Delta, Error, Model, Request, StopReason};

/// The API takes no smaller limit.
const MIN_OUTPUT_TOKENS: u32 = 16;
/// What stands between two messages of one reply, in its text.
const GAP: &str = "\n\n";

pub struct Responses;

impl Format for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    /// Unless `strict` is false, the API makes every optional parameter a required one.
    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({ "type": "function", "name": name, "description": description, "parameters": schema, "strict": false })
    }

    fn body(&self, model: &Model<'_>, request: &Request<'_>) -> Value {
        // The newest models place `instructions` after the input, where it is never cached.
        let mut input = vec![json!({ "role": "system", "content": request.whole_system() })];
        for message in request.messages {
            match message {
                Message::Assistant(reply) => input.extend(assistant(model, reply)),
                Message::Tool { call_id, output, .. } => {
                    let mut item = json!({ "type": "function_call_output", "call_id": call_id });
                    item["output"] = content(&output.to_text(), picture_urls(model, &output.content));
                    input.push(item);
                }
                _ => {
                    let mut item = json!({ "role": "user" });
                    item["content"] = content(&message.text(), picture_urls(model, message.images()));
                    input.push(item);
                }
            }
        }
        let mut body = json!({ "model": model.entry.id, "stream": true, "store": false });
        body["input"] = input.into();
        if let Some(most) = model.entry.max_tokens {
            body["max_output_tokens"] = most.max(MIN_OUTPUT_TOKENS).into();
        }
        if !can_reason(model) {
            return body;
        }
        body["include"] = json!(["reasoning.encrypted_content"]);
        if let Some(effort) = model.effort(request.thinking) {
            body["reasoning"] = json!({ "effort": effort_name(effort) });
            if request.thinking == Some(Thinking::Stream) && effort != Effort::Off {
                body["reasoning"]["summary"] = "auto".into();
            }
        }
        body
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<ResponsesReader>::default()
    }
}

/// A model that cannot reason rejects a request that so much as asks for its reasoning.
fn can_reason(model: &Model<'_>) -> bool {
    match model.efforts() {
        Some(efforts) => !efforts.is_empty(),
        None => !["gpt-3", "gpt-4", "chat-latest"].iter().any(|family| model.entry.id.contains(family)),
    }
}

fn content(text: &str, pictures: Vec<String>) -> Value {
    if pictures.is_empty() {
        return text.into();
    }
    let pictures = pictures.into_iter().map(|url| json!({ "type": "input_image", "image_url": url, "detail": "auto" }));
    [json!({ "type": "input_text", "text": text })].into_iter().chain(pictures).collect()
}

/// A reply as the items that it came in. The API pairs reasoning with the item after it by their ids, so ids go back
/// only together with the reasoning, and reasoning only to the model that wrote it.
fn assistant(model: &Model<'_>, reply: &Reply) -> Vec<Value> {
    let is_replayable = |item: &Value| {
        // Reasoning without content only refers to something that the provider did not store.
        item["type"] == "reasoning" && (item["encrypted_content"].is_string() || !list(&item["content"]).is_empty())
    };
    let has_reasoning = reply.model == model.name
        && reply.parts.iter().any(|part| matches!(part, Part::Opaque(item) if is_replayable(item)));
    let mut items = Vec::new();
    let mut header = &Value::Null;
    for part in &reply.parts {
        match part {
            Part::Opaque(item) if has_reasoning && is_replayable(item) => items.push(item.clone()),
            Part::Opaque(item) if item["type"] == "message" && model.wrote(reply) => header = item,
            Part::Opaque(_) => {}
            Part::Text(text) if text.trim().is_empty() => {}
            Part::Text(text) => {
                let text = text.strip_prefix(GAP).unwrap_or(text);
                let mut item = json!({ "type": "message", "role": "assistant", "content": text });
                if has_reasoning && header["id"].is_string() {
                    item["id"] = header["id"].clone();
                    item["status"] = "completed".into();
                    item["content"] = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
                }
                if header["phase"].is_string() {
                    item["phase"] = header["phase"].clone();
                }
                items.push(item);
            }
            Part::Call(call) => {
                let arguments = replayed_arguments(call).to_string();
                let mut item = json!({ "type": "function_call", "call_id": call.id, "name": replayed_name(call), "arguments": arguments });
                if let Some(id) = call.opaque.as_ref().filter(|id| has_reasoning && id.is_string()) {
                    item["id"] = id.clone();
                }
                items.push(item);
            }
        }
    }
    // The API rejects reasoning that nothing follows.
    while items.last().is_some_and(|item| item["type"] == "reasoning") {
        items.pop();
    }
    items
}

/// Makes the reply from the finished items. The deltas are only shown as they come.
#[derive(Default)]
struct ResponsesReader {
    items: Vec<Value>,
    streamed: String,
    /// The index of the item that `streamed` ends in.
    streaming_item: Option<u64>,
    has_streamed_call: bool,
    tokens: Tokens,
    raw: RawReply,
}

impl Reader for ResponsesReader {
    fn read(&mut self, event: &Value, sink: Sink<'_>) -> Result<EventKind, Error> {
        let piece = event["delta"].as_str().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default() {
            "response.output_text.delta" | "response.refusal.delta" => {
                let item = event["output_index"].as_u64();
                if item != self.streaming_item && !self.streamed.is_empty() {
                    self.stream(GAP, sink);
                }
                self.streaming_item = item;
                self.stream(piece, sink);
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => sink(Delta::Thinking(piece)),
            "response.function_call_arguments.delta" => {
                self.has_streamed_call = true;
                sink(Delta::Arguments(piece));
            }
            "response.output_item.done" => {
                check_room(self.items.len())?;
                self.items.push(event["item"].clone());
                return Ok(EventKind::Structure);
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.read_end(event, sink)?;
                return Ok(EventKind::Last);
            }
            "response.output_item.added" => return Ok(EventKind::Structure),
            _ => {}
        }
        Ok(EventKind::DeltasOnly)
    }

    fn tokens(&self) -> Tokens {
        self.tokens
    }

    fn finish(self: Box<Self>) -> RawReply {
        self.raw
    }
}

impl ResponsesReader {
    fn stream(&mut self, piece: &str, sink: Sink<'_>) {
        self.streamed += piece;
        sink(Delta::Text(piece));
    }

    fn read_end(&mut self, event: &Value, sink: Sink<'_>) -> Result<(), Error> {
        let response = &event["response"];
        let usage = &response["usage"];
        let details = &usage["input_tokens_details"];
        self.tokens = Tokens::from_totals(
            count(&usage["input_tokens"]),
            count(&details["cached_tokens"]),
            count(&details["cache_write_tokens"]),
            count(&usage["output_tokens"]),
        );
        if !response["error"].is_null() {
            return Err(Error::from_event(&response["error"]));
        }
        if event["type"] == "response.failed" {
            return Err(Error::unavailable("the provider reported that the response failed, and gave no cause"));
        }
        self.raw.stop = Some(stop_reason(event));
        self.raw.promises_calls = self.has_streamed_call;

        // The last event repeats the items, but some servers leave them out of it.
        let earlier = std::mem::take(&mut self.items);
        let items = if list(&response["output"]).is_empty() { &earlier } else { list(&response["output"]) };
        check_room(items.len().saturating_sub(1))?;
        let mut text = String::new();
        for item in items {
            self.read_item(item, &mut text)?;
        }
        if let Some(rest) = text.strip_prefix(&self.streamed) {
            sink(Delta::Text(rest));
        } else if self.raw.stop != Some(StopReason::Finished) {
            // What was cut off may never have become an item.
            self.raw.parts = vec![Part::Text(std::mem::take(&mut self.streamed))];
        } else if text.trim().is_empty() && !self.streamed.trim().is_empty() {
            return Err(Error::unreadable("the finished response lacks the text that was streamed"));
        }
        Ok(())
    }

    /// Adds the item's parts to the reply, and its words to `text`.
    fn read_item(&mut self, item: &Value, text: &mut String) -> Result<(), Error> {
        let is_cut = item["type"] != "reasoning" && !matches!(item["status"].as_str(), None | Some("completed"));
        if is_cut {
            self.raw.set_stop(StopReason::Other(format!("an item has the status {}", item["status"])));
        }
        match item["type"].as_str().unwrap_or_default() {
            "reasoning" => self.raw.parts.push(Part::Opaque(item.clone())),
            "function_call" => {
                self.raw.parts.push(Part::Call(ToolCall {
                    id: item["call_id"].as_str().unwrap_or_default().into(),
                    name: item["name"].as_str().unwrap_or_default().into(),
                    arguments: arguments_text(&item["arguments"]),
                    opaque: item["id"].as_str().map(Value::from),
                }));
            }
            "message" => {
                let words = self.read_message(&item["content"])?;
                if !words.is_empty() {
                    let words = if text.is_empty() { words } else { format!("{GAP}{words}") };
                    *text += &words;
                    let header = json!({ "type": "message", "id": item["id"], "phase": item["phase"] });
                    self.raw.parts.extend([Part::Opaque(header), Part::Text(words)]);
                }
            }
            other => self.raw.skipped = Some(format!("an item of the type `{other}`")),
        }
        Ok(())
    }

    fn read_message(&mut self, content: &Value) -> Result<String, Error> {
        let parts = match content {
            Value::String(words) => return Ok(words.clone()),
            Value::Array(parts) => parts,
            _ => return Err(unknown_shape("a message without `content`")),
        };
        let mut words = String::new();
        for part in parts {
            words += match part["type"].as_str().unwrap_or_default() {
                "output_text" | "text" => text_field(part, "text")?,
                "refusal" => {
                    self.raw.stop = Some(StopReason::Refused("refusal".into()));
                    text_field(part, "refusal")?
                }
                other => return Err(unknown_shape(&format!("content of the type `{other}`"))),
            };
        }
        Ok(words)
    }
}

fn stop_reason(event: &Value) -> StopReason {
    let response = &event["response"];
    let status = response["status"].as_str();
    match response["incomplete_details"]["reason"].as_str() {
        Some(reason @ "max_output_tokens") => StopReason::Length(format!("incomplete: {reason}")),
        Some(reason @ "content_filter") => StopReason::Refused(format!("incomplete: {reason}")),
        Some(reason) => StopReason::Other(format!("incomplete: {reason}")),
        None if event["type"] == "response.completed" && matches!(status, None | Some("completed")) => {
            StopReason::Finished
        }
        None => {
            let status = status.filter(|status| *status != "completed").unwrap_or("incomplete");
            StopReason::Other(format!("status: {status}"))
        }
    }
}
