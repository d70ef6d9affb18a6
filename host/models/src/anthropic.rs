//! Anthropic's Messages API.

use creel_core::{Content, Message, Part, Reply, Thinking, ToolCall};
use serde_json::{Value, json};

use crate::model::{effort, replayed_arguments, replayed_name};
use crate::stream::{Assembled, MAX_PARTS, Sink, Tokens, count};
use crate::{Delta, Error, Model, Request};

pub fn body(model: &Model<'_>, request: &Request<'_>) -> Value {
    let shown = |content: &&Content| matches!(content, Content::Text { .. }) || model.entry.sees_images();
    // Roles must alternate, so neighbours with one role share a message.
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in request.messages {
        let (role, blocks) = match message {
            Message::Assistant(reply) => ("assistant", assistant(reply, model.wrote(reply))),
            Message::Tool { call_id, output, .. } => {
                let content: Vec<_> = output.content.iter().filter(shown).filter_map(block).collect();
                let content = if content.is_empty() { "(no output)".into() } else { Value::from(content) };
                (
                    "user",
                    vec![
                        json!({ "type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": output.is_error }),
                    ],
                )
            }
            _ => {
                ("user", message.images().iter().filter(shown).filter_map(block).chain(text(&message.text())).collect())
            }
        };
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => turns.push((role, blocks)),
        }
    }
    // Three of the four cache marks: the tools and prompt, where the last request ended, and where this one does.
    let cached = json!({ "type": "ephemeral" });
    for (_, blocks) in turns.iter_mut().rev().filter(|(role, _)| *role == "user").take(2) {
        blocks.last_mut().into_iter().for_each(|block| block["cache_control"] = cached.clone());
    }
    let mut body = json!({ "model": model.entry.id, "max_tokens": model.max_tokens(), "stream": true });
    body["system"] = json!([{ "type": "text", "text": request.system, "cache_control": cached }]);
    body["messages"] = turns
        .into_iter()
        .map(|(role, blocks)| Value::from_iter([("role", role.into()), ("content", Value::from(blocks))]))
        .collect();
    request.thinking.into_iter().for_each(|thinking| think(&mut body, model, thinking));
    body
}

fn think(body: &mut Value, model: &Model<'_>, thinking: Thinking) {
    let Some(level) = effort(thinking) else { return };
    if is_adaptive(&model.entry.id) {
        body["thinking"] = json!({ "type": "adaptive" });
        body["output_config"] = json!({ "effort": if level == "minimal" { "low" } else { level } });
        if thinking == Thinking::Stream {
            body["thinking"]["display"] = "summarized".into();
        }
        return;
    }
    let budget = [("minimal", 1024), ("low", 2048), ("medium", 8192), ("high", 16_384)]
        .into_iter()
        .find(|(name, _)| *name == level);
    let budget = budget.map_or(24_576, |(_, tokens)| tokens);
    // Thinking counts towards `max_tokens`, and needs at least 1,024 of them.
    let most = model.entry.max_tokens.unwrap_or(model.max_tokens() + budget).max(2048);
    body["max_tokens"] = most.into();
    body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget.min(most - 1024) });
}

/// Claude up to 4.5 takes only a token budget, and from 4.7 only an effort. Other servers copy the older form.
fn is_adaptive(id: &str) -> bool {
    let Some((_, rest)) = id.split_once("claude") else { return false };
    let mut numbers = rest.split(['-', '.']).filter_map(|part| part.parse::<u8>().ok());
    (numbers.next().unwrap_or(u8::MAX), numbers.next().unwrap_or(0)) >= (4, 6)
}

/// The API rejects a text block that is blank.
fn text(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }))
}

fn block(content: &Content) -> Option<Value> {
    match content {
        Content::Text { text: words } => text(words),
        Content::Image { data, mime_type } => {
            Some(json!({ "type": "image", "source": { "type": "base64", "media_type": mime_type, "data": data } }))
        }
        _ => None,
    }
}

fn assistant(reply: &Reply, ours: bool) -> Vec<Value> {
    let replay = |part: &Part| match part {
        Part::Text(words) => text(words),
        Part::Call(call) => Some(
            json!({ "type": "tool_use", "id": call.id, "name": replayed_name(call), "input": replayed_arguments(call) }),
        ),
        Part::Opaque(block) => (ours && block["type"].is_string()).then(|| block.clone()),
    };
    reply.parts.iter().filter_map(replay).collect()
}

#[derive(Default)]
pub struct Assembly {
    /// With the index that the server gave each.
    parts: Vec<(Option<u64>, Part)>,
    tokens: Option<Tokens>,
    finished: bool,
}

impl Assembly {
    /// Returns whether it was the last event. Unknown events are skipped, as the API asks.
    pub fn push(&mut self, event: &Value, sink: Sink<'_>) -> Result<bool, Error> {
        let index = event["index"].as_u64();
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.count(&event["message"]["usage"]),
            "message_delta" => self.count(&event["usage"]),
            "message_stop" => self.finished = true,
            "content_block_start" if self.parts.len() == MAX_PARTS => {
                return Err(Error::lasting(format!("the reply has more than {MAX_PARTS} blocks")));
            }
            "content_block_start" => self.parts.extend(start(&event["content_block"], sink).map(|part| (index, part))),
            "content_block_delta" => {
                let open = self.parts.iter_mut().rfind(|(own, _)| *own == index);
                open.into_iter().for_each(|(_, part)| extend(part, &event["delta"], sink));
            }
            _ => {}
        }
        Ok(self.finished)
    }

    /// Counts are running totals, so a later one replaces an earlier one.
    fn count(&mut self, usage: &Value) {
        let Some(usage) = usage.as_object() else { return };
        let Tokens { fresh, cache_read, cache_write, output } = self.tokens.get_or_insert_default();
        let fields = [
            ("input_tokens", fresh),
            ("cache_read_input_tokens", cache_read),
            ("cache_creation_input_tokens", cache_write),
            ("output_tokens", output),
        ];
        for (name, total) in fields {
            *total = usage.get(name).and_then(count).unwrap_or(0).max(*total);
        }
    }

    pub fn finish(self) -> Option<Assembled> {
        self.finished
            .then(|| Assembled { parts: self.parts.into_iter().map(|(_, part)| part).collect(), tokens: self.tokens })
    }
}

fn start(block: &Value, sink: Sink<'_>) -> Option<Part> {
    let field = |name: &str| block[name].as_str().unwrap_or_default().to_string();
    Some(match block["type"].as_str()? {
        "text" => {
            sink(Delta::Text(&field("text")));
            Part::Text(field("text"))
        }
        "tool_use" => {
            let given =
                block["input"].as_object().filter(|input| !input.is_empty()).map(|_| block["input"].to_string());
            Part::Call(ToolCall {
                id: field("id"),
                name: field("name"),
                arguments: given.unwrap_or_default(),
                opaque: None,
            })
        }
        "thinking" => {
            Part::Opaque(json!({ "type": "thinking", "thinking": field("thinking"), "signature": field("signature") }))
        }
        "redacted_thinking" => Part::Opaque(block.clone()),
        _ => return None,
    })
}

fn extend(part: &mut Part, delta: &Value, sink: Sink<'_>) {
    let piece = |name: &str| delta[name].as_str().unwrap_or_default();
    match part {
        Part::Text(text) => {
            *text += piece("text");
            sink(Delta::Text(piece("text")));
        }
        Part::Call(call) => call.arguments += piece("partial_json"),
        Part::Opaque(block) => {
            for name in ["thinking", "signature"] {
                if let Some(Value::String(text)) = block.get_mut(name) {
                    *text += piece(name);
                }
            }
            sink(Delta::Thinking(piece("thinking")));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_form_of_thinking_follows_the_model() {
        let adaptive = ["claude-opus-4-6", "claude-sonnet-5-5", "us.anthropic.claude-opus-4-7"];
        let budgeted = ["claude-haiku-4-5", "claude-opus-4-20250514", "claude-3-7-sonnet-20250219", "other-5"];
        assert_eq!((adaptive.map(super::is_adaptive), budgeted.map(super::is_adaptive)), ([true; 3], [false; 4]));
    }
}
