//! Anthropic's Messages API.

use creel_core::config::models::Effort;
use creel_core::{Content, Message, Part, Reply, Thinking, ToolCall};
use serde_json::{Value, json};

use super::format::{EventKind, Format, RawReply, Reader};
use super::reading::{check_room, text_field, unknown_shape};
use super::writing::{effort_name, replayed_arguments, replayed_name};
use crate::model::{MODEST_REPLY, effort_at_least};
use crate::reply::Sink;
use crate::tokens::{Tokens, count};
use crate::{Delta, Error, Model, Request, StopReason};

/// The API takes no smaller budget for thinking.
const MIN_BUDGET: u32 = 1024;

pub struct Anthropic;

impl Format for Anthropic {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({ "name": name, "description": description, "input_schema": schema })
    }

    fn body(&self, model: &Model<'_>, request: &Request<'_>) -> Value {
        // The API allows four cache marks. These three follow the shared prompt, the previous request and this one.
        let cached = json!({ "type": "ephemeral" });
        let mut by_role = messages_by_role(model, request.messages);
        for (_, blocks) in by_role.iter_mut().rev().filter(|(role, _)| *role == "user").take(2) {
            if let Some(last) = blocks.last_mut() {
                last["cache_control"] = cached.clone();
            }
        }
        let shared = json!({ "type": "text", "text": request.system, "cache_control": cached });
        let mut body = json!({ "model": model.entry.id, "max_tokens": model.reply_limit(), "stream": true });
        let mut system = vec![shared];
        system.extend(text_block(request.system_end));
        body["system"] = system.into();
        let mut messages = Vec::new();
        for (role, blocks) in by_role {
            // `json!` would copy the blocks.
            let mut message = json!({ "role": role });
            message["content"] = blocks.into();
            messages.push(message);
        }
        body["messages"] = messages.into();
        if let Some(thinking) = request.thinking {
            set_thinking(&mut body, model, thinking);
        }
        body
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<AnthropicReader>::default()
    }
}

/// Roles must alternate, so neighbours with one role share a message.
fn messages_by_role(model: &Model<'_>, messages: &[&Message]) -> Vec<(&'static str, Vec<Value>)> {
    let mut by_role: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in messages {
        let (role, blocks) = match message {
            Message::Assistant(reply) => ("assistant", assistant(reply, model.wrote(reply))),
            Message::Tool { call_id, output, .. } => {
                let content = blocks(model, &output.content);
                let mut result = json!({ "type": "tool_result", "tool_use_id": call_id, "is_error": output.is_error });
                result["content"] = if content.is_empty() { "(no output)".into() } else { content.into() };
                ("user", vec![result])
            }
            _ => {
                let mut content = blocks(model, message.images());
                content.extend(text_block(&message.text()));
                ("user", content)
            }
        };
        match by_role.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => by_role.push((role, blocks)),
        }
    }
    by_role
}

/// A text block, or `None` for blank text, which the API rejects.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }))
}

fn blocks(model: &Model<'_>, content: &[Content]) -> Vec<Value> {
    let block = |content: &Content| match content {
        Content::Text { text: words } => text_block(words),
        Content::Image { data, mime_type } if model.sees_pictures() => {
            Some(json!({ "type": "image", "source": { "type": "base64", "media_type": mime_type, "data": data } }))
        }
        Content::Image { mime_type, .. } => text_block(&format!("[{mime_type} image]")),
        _ => None,
    };
    content.iter().filter_map(block).collect()
}

fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

fn assistant(reply: &Reply, is_ours: bool) -> Vec<Value> {
    let replay = |part: &Part| match part {
        Part::Text(words) => text_block(words),
        Part::Call(call) => Some(
            json!({ "type": "tool_use", "id": call.id, "name": replayed_name(call), "input": replayed_arguments(call) }),
        ),
        Part::Opaque(block) => (is_ours && is_thinking(block)).then(|| block.clone()),
    };
    let blocks: Vec<Value> = reply.parts.iter().filter_map(replay).collect();
    // The API rejects a message that is only thinking.
    if blocks.iter().all(is_thinking) { Vec::new() } else { blocks }
}

fn set_thinking(body: &mut Value, model: &Model<'_>, thinking: Thinking) {
    let version = claude_version(&model.entry.id);
    // Claude up to 4.5 takes only a budget of tokens, and servers that imitate the API mostly copy that form.
    let takes_effort = version.map_or(model.efforts().is_some(), |version| version >= (4, 6));
    if !takes_effort {
        return set_budget(body, model, thinking);
    }
    // No Claude takes `minimal`, and the newest cannot stop thinking.
    let efforts = model.efforts().unwrap_or(&[Effort::Low, Effort::Medium, Effort::High]);
    match effort_at_least(efforts, thinking) {
        None => {}
        Some(Effort::Off) => body["thinking"] = json!({ "type": "disabled" }),
        Some(effort) => {
            body["thinking"] = json!({ "type": "adaptive" });
            body["output_config"] = json!({ "effort": effort_name(effort) });
            if thinking == Thinking::Stream {
                body["thinking"]["display"] = "summarized".into();
            }
        }
    }
}

fn set_budget(body: &mut Value, model: &Model<'_>, thinking: Thinking) {
    let budget = match thinking {
        Thinking::Off => return,
        Thinking::Minimal => MIN_BUDGET,
        Thinking::Low => 2048,
        Thinking::On | Thinking::Stream | Thinking::Medium => 8192,
        Thinking::High => 16_384,
        Thinking::Xhigh => 24_576,
    };
    // Thinking counts towards `max_tokens`, and must leave room for an answer.
    let roomy = model.reply_limit().max(budget + MODEST_REPLY);
    let most = model.entry.max_tokens.unwrap_or(roomy).max(2 * MIN_BUDGET);
    body["max_tokens"] = most.into();
    body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget.min(most - MIN_BUDGET) });
}

/// `(4, 6)` for `us.anthropic.claude-opus-4-6`. A Claude with no number is taken to be the newest.
fn claude_version(id: &str) -> Option<(u8, u8)> {
    let (_, rest) = id.split_once("claude")?;
    let mut numbers = rest.split(['-', '.']).filter_map(|part| part.parse::<u8>().ok());
    Some((numbers.next().unwrap_or(u8::MAX), numbers.next().unwrap_or(0)))
}

struct Block {
    /// The index that the server gave the block.
    index: Option<u64>,
    /// `None` if the block is of a kind that is skipped.
    part: Option<Part>,
}

#[derive(Default)]
struct AnthropicReader {
    blocks: Vec<Block>,
    tokens: Tokens,
    raw: RawReply,
}

impl Reader for AnthropicReader {
    /// Unknown events are skipped, as the API asks.
    fn read(&mut self, event: &Value, sink: Sink<'_>) -> Result<EventKind, Error> {
        let index = event["index"].as_u64();
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.read_usage(&event["message"]["usage"]),
            "message_delta" => {
                self.read_usage(&event["usage"]);
                self.read_stop(&event["delta"]);
            }
            "message_stop" => {
                self.raw.has_end_marker = true;
                return Ok(EventKind::Last);
            }
            "content_block_start" => {
                check_room(self.blocks.len())?;
                let part = self.start(&event["content_block"], sink)?;
                self.blocks.push(Block { index, part });
            }
            "content_block_delta" => match self.blocks.iter_mut().rfind(|block| block.index == index) {
                Some(Block { part: Some(part), .. }) => extend(part, &event["delta"], sink)?,
                Some(Block { part: None, .. }) => {}
                None => return Err(Error::unavailable("the stream held a piece of a block that had not begun")),
            },
            "content_block_stop" => {}
            "ping" => return Ok(EventKind::DeltasOnly),
            other => {
                self.raw.skipped = Some(format!("an event of the type `{other}`"));
                return Ok(EventKind::DeltasOnly);
            }
        }
        Ok(EventKind::Structure)
    }

    fn tokens(&self) -> Tokens {
        self.tokens
    }

    fn finish(self: Box<Self>) -> RawReply {
        let mut raw = self.raw;
        raw.parts = self.blocks.into_iter().filter_map(|block| block.part).collect();
        if !raw.has_end_marker && raw.stop == Some(StopReason::Finished) {
            raw.stop = None;
        }
        raw
    }
}

impl AnthropicReader {
    /// Counts are running totals, and an event may omit some, so the largest is kept.
    fn read_usage(&mut self, usage: &Value) {
        let Tokens { fresh, cache_read, cache_write, output } = &mut self.tokens;
        let fields = [
            ("input_tokens", fresh),
            ("cache_read_input_tokens", cache_read),
            ("cache_creation_input_tokens", cache_write),
            ("output_tokens", output),
        ];
        for (name, total) in fields {
            *total = count(&usage[name]).max(*total);
        }
    }

    fn read_stop(&mut self, delta: &Value) {
        let reason = match &delta["stop_reason"] {
            Value::Null => return,
            Value::String(reason) => reason.clone(),
            other => other.to_string(),
        };
        let mut said = format!("stop_reason: {reason}");
        for name in ["category", "explanation"] {
            if let Some(detail) = delta["stop_details"][name].as_str() {
                said += &format!("; {detail}");
            }
        }
        self.raw.promises_calls |= reason == "tool_use";
        self.raw.set_stop(match reason.as_str() {
            "end_turn" | "tool_use" | "stop_sequence" => StopReason::Finished,
            "max_tokens" => StopReason::Length(said),
            "model_context_window_exceeded" => StopReason::WindowFull(said),
            "refusal" => StopReason::Refused(said),
            _ => StopReason::Other(said),
        });
    }

    fn start(&mut self, block: &Value, sink: Sink<'_>) -> Result<Option<Part>, Error> {
        let field = |name: &str| block[name].as_str().unwrap_or_default().to_string();
        Ok(Some(match block["type"].as_str().unwrap_or_default() {
            "text" => {
                sink(Delta::Text(&field("text")));
                Part::Text(field("text"))
            }
            "tool_use" => {
                let has_input = block["input"].as_object().is_some_and(|input| !input.is_empty());
                let arguments = if has_input { block["input"].to_string() } else { String::new() };
                Part::Call(ToolCall { id: field("id"), name: field("name"), arguments, opaque: None })
            }
            "thinking" => Part::Opaque(
                json!({ "type": "thinking", "thinking": field("thinking"), "signature": field("signature") }),
            ),
            "redacted_thinking" => Part::Opaque(block.clone()),
            other => {
                let what = format!("a block of the type `{other}`");
                if block.get("text").is_some() {
                    return Err(unknown_shape(&what));
                }
                self.raw.skipped = Some(what);
                return Ok(None);
            }
        }))
    }
}

fn extend(part: &mut Part, delta: &Value, sink: Sink<'_>) -> Result<(), Error> {
    match (part, delta["type"].as_str().unwrap_or_default()) {
        (Part::Text(_), "citations_delta") => {}
        (Part::Text(text), _) => {
            let piece = text_field(delta, "text")?;
            *text += piece;
            sink(Delta::Text(piece));
        }
        (Part::Call(call), _) => {
            let piece = text_field(delta, "partial_json")?;
            call.arguments += piece;
            sink(Delta::Arguments(piece));
        }
        (Part::Opaque(block), _) => {
            for name in ["thinking", "signature"] {
                if let (Some(Value::String(text)), Some(piece)) = (block.get_mut(name), delta[name].as_str()) {
                    *text += piece;
                }
            }
            sink(Delta::Thinking(delta["thinking"].as_str().unwrap_or_default()));
        }
    }
    Ok(())
}
