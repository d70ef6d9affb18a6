//! One of OpenClaw's transcripts, in JSONL, as creel's messages.

use std::collections::{HashMap, HashSet};
use std::io::BufRead;

use creel_core::{Content, Message, Millis, Part, Reply, Sender, ToolCall, ToolOutput, text};
use serde_json::Value;

/// The messages, and how many lines could not be read. Entries form a tree, and the last one ends the branch in use.
pub fn parse(bytes: &[u8]) -> (Vec<(Millis, Message)>, usize) {
    let lines = BufRead::split(bytes, b'\n').flatten().filter(|line| !line.trim_ascii().is_empty());
    let parsed: Vec<Option<Value>> = lines.map(|line| serde_json::from_slice(&line).ok()).collect();
    let entries: Vec<&Value> = parsed.iter().flatten().collect();
    let places: HashMap<&str, usize> =
        entries.iter().zip(0..).filter_map(|(entry, place)| Some((entry["id"].as_str()?, place))).collect();
    // Where a parent's line is missing, the line before stands in for it.
    let parent = |place: &usize| {
        let named = entries[*place]["parentId"].as_str().and_then(|id| places.get(id).copied());
        named.filter(|parent| parent < place).or(place.checked_sub(1))
    };
    let branch: Vec<usize> = std::iter::successors(entries.len().checked_sub(1), parent).collect();
    let mut past = Past::default();
    for place in branch.into_iter().rev() {
        past.add(entries[place]);
    }
    past.close_calls();
    (past.messages, parsed.len() - entries.len())
}

/// A transcript that a strict provider accepts: it begins with the user, and each call has an id of its own and a result.
#[derive(Default)]
struct Past {
    messages: Vec<(Millis, Message)>,
    /// The time of the last entry that had one.
    at: Millis,
    /// The last reply's calls that have no result yet, each with OpenClaw's id for it.
    open: Vec<(String, ToolCall)>,
    ids: HashSet<String>,
}

impl Past {
    fn add(&mut self, entry: &Value) {
        let time = entry["timestamp"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
        self.at = time.map_or(self.at, |time| time.as_millisecond());
        let message = &entry["message"];
        let blocks = message["content"].as_array().into_iter().flatten();
        let texts: Vec<&str> = message["content"]
            .as_str()
            .into_iter()
            .chain(blocks.clone().filter_map(|block| block["text"].as_str()))
            .collect();
        let words = texts.join("\n");
        match (entry["type"].as_str(), message["role"].as_str()) {
            (Some("message"), Some("toolResult")) => {
                if let Some(place) = self.open.iter().position(|(id, _)| message["toolCallId"] == id.as_str()) {
                    let mut output = ToolOutput::default();
                    output.content = vec![Content::Text { text: words }];
                    output.is_error = message["isError"] == true;
                    let (_, call) = self.open.remove(place);
                    self.messages.push((self.at, Message::Tool { call_id: call.id, name: call.name, output }));
                }
            }
            (Some("message"), Some("user")) => {
                self.push(Message::user(if words.trim().is_empty() { "(no text)".into() } else { words }))
            }
            (Some("message"), Some("assistant")) => {
                let calls: Vec<_> =
                    blocks.filter(|block| block["type"] == "toolCall").map(|block| self.call(block)).collect();
                let said = (!words.trim().is_empty()).then_some(Part::Text(words));
                let parts: Vec<Part> =
                    said.into_iter().chain(calls.iter().map(|(_, call)| Part::Call(call.clone()))).collect();
                if !parts.is_empty() {
                    if self.messages.is_empty() {
                        self.push(Message::from(Sender::Host, "This conversation was imported."));
                    }
                    self.push(Message::Assistant(Reply { parts, ..Reply::default() }));
                    self.open = calls;
                }
            }
            _ => {}
        }
    }

    fn call(&mut self, block: &Value) -> (String, ToolCall) {
        let theirs = block["id"].as_str().unwrap_or_default();
        let id = if text::is_name(theirs) && theirs.len() <= 40 && !self.ids.contains(theirs) {
            theirs.into()
        } else {
            format!("imported_{}", self.ids.len())
        };
        self.ids.insert(id.clone());
        let name = block["name"].as_str().unwrap_or_default().into();
        (theirs.into(), ToolCall { id, name, arguments: block["arguments"].to_string(), opaque: None })
    }

    fn push(&mut self, message: Message) {
        self.close_calls();
        self.messages.push((self.at, message));
    }

    fn close_calls(&mut self) {
        let result = |(_, call): (String, ToolCall)| Message::Tool {
            call_id: call.id,
            name: call.name,
            output: ToolOutput::error("No result was recorded."),
        };
        self.messages.extend(self.open.drain(..).map(|call| (self.at, result(call))));
    }
}
