//! What a message holds, in the same shape for every service.

use creel_core::text;
use serde_json::Value;

/// For the raw fields of a kind of message that has no reader of its own.
const MAX_RAW_BYTES: usize = 16 << 10;
const MAX_LABEL_BYTES: usize = 300;

#[derive(Debug, Default)]
pub struct Content {
    /// The sender's own words. Only they can be a command, or mention the bot.
    pub text: String,
    /// All else that a reader sees, as text: a sticker, a poll, a message that is answered or forwarded.
    pub notes: Vec<String>,
    pub files: Vec<Remote>,
    /// Messages that belong to this one, and that the service must be asked for.
    pub references: Vec<Reference>,
}

/// A file that a message carries.
#[derive(Debug)]
pub struct Remote {
    pub name: String,
    /// What the service needs to find it.
    pub locator: String,
}

#[derive(Debug)]
pub struct Reference {
    pub label: &'static str,
    pub message_id: String,
}

impl Content {
    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.notes.is_empty() && self.files.is_empty() && self.references.is_empty()
    }

    /// Adds `[label]`, with `body` below it in a fence, so that it cannot pass for the sender's words.
    pub fn note(&mut self, label: &str, body: &str) {
        let label = text::shorten(label.trim(), MAX_LABEL_BYTES);
        let mut note = format!("[{}]", text::one_line(&label));
        if !body.trim().is_empty() {
            note = format!("{note}\n{}", text::fenced(body.trim_end()));
        }
        self.notes.push(note);
    }

    /// Adds something in the service's own JSON, which a model can read.
    pub fn note_raw(&mut self, label: &str, fields: &Value) {
        let json = fields.to_string();
        if json.len() > MAX_RAW_BYTES {
            self.note(&format!("{label}, cut to 16 KiB"), text::head(&json, MAX_RAW_BYTES));
        } else {
            self.note(label, &json);
        }
    }

    /// Adds another message, and its files.
    pub fn quote(&mut self, label: &str, other: Self) {
        let mut lines = vec![other.text];
        lines.extend(other.notes);
        lines.extend(other.files.iter().map(|file| format!("[File: {}]", file.name)));
        self.note(label, &join_lines(lines));
        self.files.extend(other.files);
    }
}

/// The lines that are not empty, joined.
pub fn join_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut all = String::new();
    for line in lines {
        if !all.is_empty() && !line.as_ref().is_empty() {
            all.push('\n');
        }
        all += line.as_ref();
    }
    all
}

/// The strings under any of `keys`, however deep in `value`, a line for each. Cards and embeds are read so, since
/// their layouts are many and keep growing.
pub fn strings_under(keys: &[&str], value: &Value) -> String {
    fn collect<'a>(keys: &[&str], value: &'a Value, found: &mut Vec<&'a str>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| collect(keys, item, found)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    match field {
                        Value::String(text) if keys.contains(&key.as_str()) => found.push(text),
                        _ => collect(keys, field, found),
                    }
                }
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    collect(keys, value, &mut found);
    join_lines(found)
}
