//! OpenClaw's transcripts: `agents/<id>/sessions/`, with an index and one JSONL file for each session.

use std::collections::{HashMap, HashSet};
use std::io::BufRead;
use std::path::Path;

use creel_admin::Admin;
use creel_core::{Content, Message, Millis, Part, Reply, Sender, SessionKey, ToolCall, ToolOutput, text};
use serde_json::Value;

use super::Report;
use crate::Result;

const MAX_FILE_BYTES: u64 = 256 << 20;

pub async fn import(admin: &Admin, dir: &Path, report: &mut Report) -> Result<()> {
    let mut folders: Vec<_> =
        dir.join("agents").read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    for folder in folders {
        let (database, index) = (folder.join("agent/openclaw-agent.sqlite"), folder.join("sessions/sessions.json"));
        if database.exists() {
            report.leave_out(
                database.display(),
                "only transcripts in JSONL are read, as releases up to March 2026 keep them",
            );
        }
        let rows = read(&index).and_then(|bytes| Ok(serde_json::from_slice::<serde_json::Map<_, _>>(&bytes)?));
        let rows = rows
            .inspect_err(|error| _ = index.exists().then(|| report.leave_out(index.display(), error)))
            .unwrap_or_default();
        for (key, row) in rows {
            let found = || -> std::result::Result<_, Box<dyn std::error::Error>> {
                let key: SessionKey = key.parse()?;
                admin.config().agent(key.agent()).ok_or("the config has no such agent")?;
                let id =
                    row["sessionId"].as_str().filter(|id| text::is_name(id)).ok_or("it has no usable sessionId")?;
                let named = row["sessionFile"].as_str().and_then(|file| Path::new(file).file_name());
                Ok((key, id, read(&index.with_file_name(named.unwrap_or(format!("{id}.jsonl").as_ref())))?))
            };
            match found() {
                Ok((session, id, lines)) => {
                    let (past, unreadable) = transcript(&lines);
                    if unreadable > 0 {
                        report
                            .leave_out(format!("{} of {key}", text::counted(unreadable, "line")), "unreadable as JSON");
                    }
                    let label = row["label"].as_str().map(|label| text::head(label, 256));
                    report.sessions += usize::from(admin.sessions().import(session, id, label, past).await?);
                }
                Err(why) => report.leave_out(format!("the session {key}"), why),
            }
        }
    }
    Ok(())
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let about = path.metadata()?;
    if !about.is_file() || about.len() > MAX_FILE_BYTES {
        return Err(std::io::Error::other("it is not a file of at most 256 MiB"));
    }
    let bytes = std::fs::read(path)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).map(Vec::from).unwrap_or(bytes))
}

/// The messages, and how many lines could not be read. Entries form a tree, and the last one ends the branch in use.
fn transcript(bytes: &[u8]) -> (Vec<(Millis, Message)>, usize) {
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
    branch.into_iter().rev().for_each(|place| past.add(entries[place]));
    past.close_calls();
    (past.messages, parsed.len() - entries.len())
}

/// A transcript that a strict provider accepts: it begins with the user, and each call has an id of its own and a result.
#[derive(Default)]
struct Past {
    messages: Vec<(Millis, Message)>,
    at: Millis,
    /// The last reply's calls that have no result yet, each with OpenClaw's id for it.
    open: Vec<(String, ToolCall)>,
    ids: HashSet<String>,
}

impl Past {
    fn add(&mut self, entry: &Value) {
        let time = entry["timestamp"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
        self.at = time.map_or(self.at, |time| time.as_millisecond());
        let (message, blocks) = (&entry["message"], entry["message"]["content"].as_array().into_iter().flatten());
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
                    (output.content, output.is_error) =
                        (vec![Content::Text { text: words }], message["isError"] == true);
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
