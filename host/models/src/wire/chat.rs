//! OpenAI's chat completions, as OpenAI and the many compatible servers speak them.

use std::hash::{DefaultHasher, Hash, Hasher};

use creel_core::config::models::{Effort, ThinkingField};
use creel_core::{Message, Part, Reply};
use serde_json::{Map, Value, json};

use super::chat_calls::Calls;
use super::format::{EventKind, Format, RawReply, Reader};
use super::reading::{check_room, list, text_field, unknown_shape};
use super::writing::{effort_name, picture_urls, replayed_arguments, replayed_name};
use crate::reply::Sink;
use crate::tokens::{Tokens, count};
use crate::{Delta, Error, Model, Request, StopReason};

/// The fields in which servers stream reasoning as text. It goes back in the one that it came in.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];
/// OpenRouter's blocks of reasoning, with their signatures.
const DETAILS: &str = "reasoning_details";
/// Mistral's reasoning, which is a part of the content.
const THINKING_PART: &str = "thinking_part";

pub struct Chat;

impl Format for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({ "type": "function", "function": { "name": name, "description": description, "parameters": schema } })
    }

    fn body(&self, model: &Model<'_>, request: &Request<'_>) -> Value {
        let dialect = &model.dialect;
        let mut body = json!({ "model": model.entry.id, "stream": true });
        if dialect.takes_stream_options {
            body["stream_options"] = json!({ "include_usage": true });
        }
        body["messages"] = messages(model, request).into();
        if let Some(most) = model.entry.max_tokens {
            body[dialect.reply_limit_field] = most.into();
        }
        if dialect.cached_on_request.is_some_and(|start| model.entry.id.starts_with(start)) {
            body["cache_control"] = json!({ "type": "ephemeral" });
        }
        match (model.effort(request.thinking), dialect.thinking_field) {
            (None, _) => {}
            (Some(effort), ThinkingField::Effort) => body["reasoning_effort"] = effort_name(effort).into(),
            (Some(effort), ThinkingField::Nested) => body["reasoning"] = json!({ "effort": effort_name(effort) }),
            (Some(Effort::Off), ThinkingField::Switched) => body["thinking"] = json!({ "type": "disabled" }),
            (Some(effort), ThinkingField::Switched) => {
                body["thinking"] = json!({ "type": "enabled" });
                body["reasoning_effort"] = effort_name(effort).into();
            }
        }
        body
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<ChatReader>::default()
    }
}

fn messages(model: &Model<'_>, request: &Request<'_>) -> Vec<Value> {
    let mut messages = vec![json!({ "role": "system", "content": request.whole_system() })];
    // A tool message holds only text, so pictures follow the last result of a round.
    let mut pictures = Vec::new();
    for (index, message) in request.messages.iter().enumerate() {
        match message {
            Message::Assistant(reply) if reply.calls().next().is_none() && reply.text().is_empty() => {}
            Message::Assistant(reply) => messages.push(assistant(model, reply)),
            Message::Tool { call_id: id, output, .. } => {
                pictures.extend(picture_urls(model, &output.content));
                messages
                    .push(json!({ "role": "tool", "tool_call_id": call_id(model, id), "content": output.to_text() }));
            }
            _ => push_user(model, &mut messages, &message.text(), picture_urls(model, message.images())),
        }
        if !pictures.is_empty() && !matches!(request.messages.get(index + 1), Some(Message::Tool { .. })) {
            push_user(model, &mut messages, "", std::mem::take(&mut pictures));
        }
    }
    messages
}

fn push_user(model: &Model<'_>, messages: &mut Vec<Value>, text: &str, pictures: Vec<String>) {
    if model.dialect.reply_after_results && messages.last().is_some_and(|last| last["role"] == "tool") {
        messages.push(json!({ "role": "assistant", "content": "(I have the results.)" }));
    }
    let content: Value = if pictures.is_empty() {
        text.into()
    } else {
        let pictures = pictures.into_iter().map(|url| json!({ "type": "image_url", "image_url": { "url": url } }));
        text_part(text).into_iter().chain(pictures).collect()
    };
    messages.push(json!({ "role": "user", "content": content }));
}

fn text_part(text: &str) -> Option<Value> {
    (!text.is_empty()).then(|| json!({ "type": "text", "text": text }))
}

fn assistant(model: &Model<'_>, reply: &Reply) -> Value {
    let text = reply.text();
    let is_ours = model.wrote(reply);
    let mut message = json!({ "role": "assistant", "content": (!text.is_empty()).then_some(&text) });
    let mut calls = Vec::new();
    for call in reply.calls() {
        let function = json!({ "name": replayed_name(call), "arguments": replayed_arguments(call).to_string() });
        let mut replayed = json!({ "id": call_id(model, &call.id), "type": "function", "function": function });
        if let Some(extra) = call.opaque.as_ref().filter(|extra| is_ours && extra.is_object()) {
            replayed["extra_content"] = extra.clone();
        } else if let Some(signature) = model.dialect.foreign_signature.filter(|_| calls.is_empty()) {
            // Only the first call of a reply is signed.
            replayed["extra_content"] = json!({ "google": { "thought_signature": signature } });
        }
        calls.push(replayed);
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    if model.dialect.requires_reasoning {
        message[REASONING_FIELDS[0]] = "".into();
    }
    for part in reply.parts.iter().filter(|_| is_ours) {
        let Part::Opaque(reasoning) = part else { continue };
        for field in REASONING_FIELDS.into_iter().chain([DETAILS]) {
            if let Some(value) = reasoning.get(field) {
                message[field] = value.clone();
            }
        }
        if let Some(thinking) = reasoning.get(THINKING_PART) {
            let mut content = vec![thinking.clone()];
            content.extend(text_part(&text));
            message["content"] = content.into();
        }
    }
    message
}

/// An id that the provider takes. A call and its result get the same one, in every request.
fn call_id(model: &Model<'_>, id: &str) -> String {
    let is_short = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !model.dialect.short_call_ids || is_short {
        return id.into();
    }
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    // The top 36 bits make nine hexadecimal digits.
    format!("{:09x}", hasher.finish() >> 28)
}

#[derive(Default)]
struct ChatReader {
    text: String,
    is_refusal: bool,
    /// The name of the field that the reasoning came in, and its text.
    reasoning: Option<(&'static str, String)>,
    details: Vec<Map<String, Value>>,
    thinking_part: Option<Value>,
    calls: Calls,
    tokens: Tokens,
    raw: RawReply,
}

impl Reader for ChatReader {
    fn read(&mut self, chunk: &Value, sink: Sink<'_>) -> Result<EventKind, Error> {
        let choice = &chunk["choices"][0];
        // Moonshot and Groq have places of their own for the usage.
        for usage in [&chunk["usage"], &choice["usage"], &chunk["x_groq"]["usage"]] {
            self.read_usage(usage);
        }
        if let Some(error) = [&choice["error"], &chunk["x_groq"]["error"]].into_iter().find(|error| !error.is_null()) {
            return Err(Error::from_event(error));
        }
        if !chunk["choices"].is_array() && chunk["usage"].is_null() {
            self.raw.skipped.get_or_insert_with(|| "an event without `choices`".into());
            return Ok(EventKind::DeltasOnly);
        }
        // A server that cannot stream sends the whole message as one event. Others repeat it there at the end.
        let has_begun = !self.text.is_empty() || !self.calls.is_empty();
        match (&choice["delta"], &choice["message"], &choice["text"]) {
            (Value::Object(delta), ..) if !delta.is_empty() => self.read_delta(delta, sink)?,
            (_, Value::Object(message), _) if !has_begun => self.read_delta(message, sink)?,
            (Value::Null | Value::Object(_), _, text) => self.read_content(text, sink)?,
            _ => return Err(unknown_shape("`delta` is no object")),
        }
        for (field, value) in choice.as_object().into_iter().flatten() {
            let could_be_words = value.as_str().is_some_and(|text| !text.is_empty()) || !list(value).is_empty();
            if could_be_words && field != "text" && !field.ends_with("_reason") {
                self.raw.skipped = Some(format!("the field `{field}`"));
            }
        }
        self.read_finish(choice)?;
        let has_details = !list(&choice["delta"][DETAILS]).is_empty();
        Ok(if has_details { EventKind::Structure } else { EventKind::DeltasOnly })
    }

    fn read_done_marker(&mut self) {
        self.raw.has_end_marker = true;
    }

    fn tokens(&self) -> Tokens {
        self.tokens
    }

    fn finish(self: Box<Self>) -> RawReply {
        let mut raw = self.raw;
        if self.is_refusal && (raw.stop.is_some() || raw.has_end_marker) {
            raw.stop = Some(StopReason::Refused("refusal".into()));
        }
        // The details hold the reasoning's text too.
        if !self.details.is_empty() {
            raw.parts.push(opaque_part(DETAILS, self.details));
        } else if let Some((field, text)) = self.reasoning {
            raw.parts.push(opaque_part(field, text));
        }
        if let Some(part) = self.thinking_part {
            raw.parts.push(opaque_part(THINKING_PART, part));
        }
        if !self.text.is_empty() {
            raw.parts.push(Part::Text(self.text));
        }
        raw.parts.extend(self.calls.finish().map(Part::Call));
        raw
    }
}

/// An object of one field. `json!` would copy the value, which may be very large.
fn opaque_part(field: &str, value: impl Into<Value>) -> Part {
    Part::Opaque(Value::from_iter([(field, value)]))
}

impl ChatReader {
    fn read_delta(&mut self, delta: &Map<String, Value>, sink: Sink<'_>) -> Result<(), Error> {
        // Some servers send the same reasoning under two names.
        let reasoning = REASONING_FIELDS.into_iter().find_map(|field| Some((field, delta.get(field)?.as_str()?)));
        if let Some((field, piece)) = reasoning {
            let (_, text) = self.reasoning.get_or_insert((field, String::new()));
            text.push_str(piece);
            sink(Delta::Thinking(piece));
        }
        for (field, value) in delta.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            match (field.as_str(), value) {
                ("content", content) => self.read_content(content, sink)?,
                ("refusal", refusal) => {
                    self.is_refusal = true;
                    self.read_content(refusal, sink)?;
                }
                ("tool_calls", Value::Array(pieces)) => {
                    pieces.iter().try_for_each(|piece| self.calls.add(piece, sink))?;
                }
                ("tool_calls", _) => return Err(unknown_shape("`tool_calls` is no list")),
                ("function_call", function) => self.calls.add(&json!({ "function": function }), sink)?,
                (DETAILS, details) => list(details).iter().try_for_each(|piece| self.read_detail(piece))?,
                ("role" | "extra_content", _) => {}
                (field, _) if REASONING_FIELDS.contains(&field) => {}
                (_, Value::Array(items)) if items.is_empty() => {}
                (field, _) => self.raw.skipped = Some(format!("the field `{field}`")),
            }
        }
        Ok(())
    }

    /// Content is text, or a list of typed parts.
    fn read_content(&mut self, content: &Value, sink: Sink<'_>) -> Result<(), Error> {
        let piece = match (content, content["type"].as_str()) {
            (Value::Null, _) | (_, Some("reference")) => return Ok(()),
            (Value::Array(parts), _) => return parts.iter().try_for_each(|part| self.read_content(part, sink)),
            (Value::String(piece), _) => piece,
            (part, Some("text" | "output_text")) => text_field(part, "text")?,
            (part, Some("thinking")) => {
                self.read_thinking_part(part, sink);
                return Ok(());
            }
            (_, kind) => return Err(unknown_shape(&format!("content of the type `{}`", kind.unwrap_or("none")))),
        };
        self.text += piece;
        sink(Delta::Text(piece));
        Ok(())
    }

    fn read_thinking_part(&mut self, part: &Value, sink: Sink<'_>) {
        let empty = || json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "" }] });
        let whole = self.thinking_part.get_or_insert_with(empty);
        for piece in list(&part["thinking"]).iter().filter_map(|piece| piece["text"].as_str()) {
            if let Value::String(text) = &mut whole["thinking"][0]["text"] {
                *text += piece;
            }
            sink(Delta::Thinking(piece));
        }
        if part["signature"].is_string() {
            whole["signature"] = part["signature"].clone();
        }
    }

    /// A piece continues the last block if it has that block's type and index. Encrypted blocks come whole.
    fn read_detail(&mut self, piece: &Value) -> Result<(), Error> {
        let Some(fields) = piece.as_object() else { return Ok(()) };
        let continues = |last: &&mut Map<String, Value>| {
            let has_same_index = piece["index"].is_null() || last.get("index").is_none_or(|own| *own == piece["index"]);
            piece["type"] != "reasoning.encrypted" && last.get("type") == piece.get("type") && has_same_index
        };
        let Some(last) = self.details.last_mut().filter(continues) else {
            check_room(self.details.len())?;
            self.details.push(fields.clone());
            return Ok(());
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            match (last.entry(name).or_insert(Value::Null), value) {
                (Value::String(text), Value::String(more)) if name == "text" || name == "summary" => *text += more,
                (known, _) if known.is_null() || *known == "" => *known = value.clone(),
                _ => {}
            }
        }
        Ok(())
    }

    fn read_finish(&mut self, choice: &Value) -> Result<(), Error> {
        let reason = match &choice["finish_reason"] {
            Value::Null => return Ok(()),
            Value::String(reason) => reason.to_lowercase(),
            other => other.to_string(),
        };
        let said = format!("finish_reason: {reason}");
        self.raw.promises_calls |= matches!(reason.as_str(), "tool_calls" | "function_call");
        let stop = match reason.as_str() {
            "" => return Ok(()),
            // Some servers finish tool calls with `stop`.
            "stop" | "tool_calls" | "function_call" | "end" | "end_turn" | "eos" | "eos_token" | "stop_sequence" => {
                StopReason::Finished
            }
            "length" | "max_tokens" => StopReason::Length(said),
            "model_length" | "model_context_window_exceeded" => StopReason::WindowFull(said),
            "content_filter" | "refusal" | "sensitive" | "safety" | "recitation" => StopReason::Refused(said),
            "error" | "network_error" | "insufficient_system_resource" => {
                return Err(Error::unavailable(format!("the stream finished with the reason \"{reason}\"")));
            }
            _ => StopReason::Other(said),
        };
        self.raw.set_stop(stop);
        Ok(())
    }

    /// Counts are running totals, so a later one replaces an earlier one.
    fn read_usage(&mut self, usage: &Value) {
        let input = count(&usage["prompt_tokens"]);
        let details = &usage["prompt_tokens_details"];
        // Google and xAI count thinking only in the total.
        let output = count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]).saturating_sub(input));
        let cached = [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]];
        let cached = cached.into_iter().map(count).max().unwrap_or(0);
        if input + output > 0 {
            self.tokens = Tokens::from_totals(input, cached, count(&details["cache_write_tokens"]), output);
        }
    }
}
