//! Replies in each API's own words, as the official packages' types describe them.

use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::server::{Request, Response};

pub const DONE: &str = "data: [DONE]\n\n";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Chat,
    Responses,
    Anthropic,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    Length,
    Refused,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Anthropic];

    pub fn at(path: &str) -> Option<Self> {
        let endings = ["/chat/completions", "/responses", "/v1/messages"];
        endings.iter().position(|ending| path.ends_with(ending)).map(|position| Self::ALL[position])
    }

    /// The model of `World::with` that speaks it.
    pub fn model(self) -> &'static str {
        ["mock/big", "gpt/big", "claude/big"][self as usize]
    }

    /// Every reply uses 100 tokens in and 10 out.
    pub fn reply(self, text: &str, calls: &[(String, Value)], ending: Ending) -> Response {
        match self {
            Self::Chat => chat(text, calls, ending),
            Self::Responses => responses(text, calls, ending),
            Self::Anthropic => anthropic(text, calls, ending),
        }
    }

    /// The events up to the end of `text`.
    pub fn beginning(self, text: &str) -> Response {
        let mut response = self.reply(text, &[], Ending::Whole);
        let body = String::from_utf8(response.body).unwrap();
        let is_the_end = |event: &str| {
            ["\"stop\"", "content_block_stop", "output_item.done", "response.completed"]
                .iter()
                .any(|end| event.contains(end))
        };
        response.body = body.split_inclusive("\n\n").take_while(|event| !is_the_end(event)).collect::<String>().into();
        response
    }
}

/// Logs an exchange for `tests/clients/check_wire.py`.
pub fn record(format: Format, request: &Request, response: &Response) {
    static ONE_WRITER: Mutex<()> = Mutex::new(());
    let Some(path) = std::env::var_os("CREEL_WIRE_LOG") else { return };
    let stream = (response.status == 200 && !response.is_off_spec).then(|| String::from_utf8_lossy(&response.body));
    let test = json!({ "format": format!("{format:?}"), "request": request.body, "stream": stream });
    let _writing = ONE_WRITER.lock().unwrap();
    let mut log = std::fs::OpenOptions::new().create(true).append(true).open(path).unwrap();
    log.write_all(format!("{test}\n").as_bytes()).unwrap();
}

pub fn error(status: u16, message: &str) -> Response {
    Response::new(status, "application/json", json!({ "error": { "message": message } }).to_string())
}

pub fn events(events: impl IntoIterator<Item = Value>, end: &str) -> Response {
    let events: String = events.into_iter().map(|event| format!("data: {event}\n\n")).collect();
    Response::new(200, "text/event-stream", events + end)
}

fn call_id() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("call_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

pub fn chunk(delta: Value, finish_reason: Option<&str>) -> Value {
    let choices = json!([{ "index": 0, "delta": delta, "finish_reason": finish_reason }]);
    json!({ "id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": choices })
}

pub fn usage_chunk(usage: Value) -> Value {
    let mut last = chunk(json!({}), None);
    last["choices"] = json!([]);
    last["usage"] = usage;
    last
}

fn chat(text: &str, calls: &[(String, Value)], ending: Ending) -> Response {
    let mut deltas: Vec<Value> = halves(text).map(|piece| json!({ "content": piece })).into();
    for (index, (name, arguments)) in calls.iter().enumerate() {
        deltas.push(json!({ "tool_calls": [{ "index": index, "id": call_id(), "type": "function", "function": { "name": name } }] }));
        for piece in halves(&arguments.to_string()) {
            deltas.push(json!({ "tool_calls": [{ "index": index, "function": { "arguments": piece } }] }));
        }
    }
    let reason = match ending {
        Ending::Whole if calls.is_empty() => "stop",
        Ending::Whole => "tool_calls",
        Ending::Length => "length",
        Ending::Refused => "content_filter",
    };
    let usage = usage_chunk(json!({ "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 }));
    events(deltas.into_iter().map(|delta| chunk(delta, None)).chain([chunk(json!({}), Some(reason)), usage]), DONE)
}

pub fn message_item(text: &str) -> Value {
    let content = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
    json!({ "type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content })
}

pub fn call_item(name: &str, arguments: &Value) -> Value {
    json!({ "type": "function_call", "id": "fc_1", "call_id": call_id(), "name": name, "arguments": arguments.to_string() })
}

fn responses(text: &str, calls: &[(String, Value)], ending: Ending) -> Response {
    let calls = calls.iter().map(|(name, arguments)| call_item(name, arguments));
    response_items((!text.is_empty()).then(|| message_item(text)).into_iter().chain(calls).collect(), ending)
}

pub fn response_items(items: Vec<Value>, ending: Ending) -> Response {
    let mut response = json!({
        "id": "resp_1", "object": "response", "created_at": 0, "model": "m", "status": "in_progress", "output": [],
        "tools": [], "tool_choice": "auto", "parallel_tool_calls": true,
    });
    let mut all = vec![json!({ "type": "response.created", "response": response })];
    for (index, item) in items.iter().enumerate() {
        all.push(json!({ "type": "response.output_item.added", "output_index": index, "item": item }));
        let delta = |kind: &str, piece: &str| json!({ "type": kind, "output_index": index, "content_index": 0, "item_id": item["id"], "delta": piece, "logprobs": [] });
        if let Some(text) = item["content"][0]["text"].as_str() {
            all.extend(halves(text).map(|piece| delta("response.output_text.delta", piece)));
        }
        if let Some(arguments) = item["arguments"].as_str() {
            all.extend(halves(arguments).map(|piece| delta("response.function_call_arguments.delta", piece)));
        }
        all.push(json!({ "type": "response.output_item.done", "output_index": index, "item": item }));
    }
    let status = if ending == Ending::Whole { "completed" } else { "incomplete" };
    response["status"] = status.into();
    response["output"] = items.into();
    response["incomplete_details"] = match ending {
        Ending::Whole => Value::Null,
        Ending::Length => json!({ "reason": "max_output_tokens" }),
        Ending::Refused => json!({ "reason": "content_filter" }),
    };
    response["usage"] = json!({
        "input_tokens": 100, "output_tokens": 10, "total_tokens": 110,
        "input_tokens_details": { "cached_tokens": 60, "cache_write_tokens": 30 }, "output_tokens_details": { "reasoning_tokens": 5 },
    });
    all.push(json!({ "type": format!("response.{status}"), "response": response }));
    for (number, event) in all.iter_mut().enumerate() {
        event["sequence_number"] = number.into();
    }
    events(all, "")
}

fn anthropic(text: &str, calls: &[(String, Value)], ending: Ending) -> Response {
    let pieces = halves(text).map(|piece| json!({ "type": "text_delta", "text": piece }));
    let mut blocks = vec![(json!({ "type": "text", "text": "" }), pieces.into())];
    for (name, arguments) in calls {
        let pieces =
            halves(&arguments.to_string()).map(|piece| json!({ "type": "input_json_delta", "partial_json": piece }));
        blocks.push((json!({ "type": "tool_use", "id": call_id(), "name": name, "input": {} }), pieces.into()));
    }
    anthropic_message(blocks, ending)
}

/// Each block comes with its deltas.
pub fn anthropic_blocks(blocks: impl IntoIterator<Item = (Value, Vec<Value>)>) -> Response {
    anthropic_message(blocks.into_iter().collect(), Ending::Whole)
}

fn anthropic_message(blocks: Vec<(Value, Vec<Value>)>, ending: Ending) -> Response {
    let usage = json!({ "input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1 });
    let message =
        json!({ "id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage });
    let mut all = vec![json!({ "type": "message_start", "message": message }), json!({ "type": "ping" })];
    let reason = match ending {
        Ending::Whole if blocks.iter().any(|(block, _)| block["type"] == "tool_use") => "tool_use",
        Ending::Whole => "end_turn",
        Ending::Length => "max_tokens",
        Ending::Refused => "refusal",
    };
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        all.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        all.extend(deltas.iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })));
        all.push(json!({ "type": "content_block_stop", "index": index }));
    }
    all.push(json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 10 } }));
    all.push(json!({ "type": "message_stop" }));
    events(all, "")
}
