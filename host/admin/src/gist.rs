//! What a session is called in a list, and the last thing that was said in it.

use creel_core::{Message, NO_REPLY, text};
use creel_runtime::Error;
use creel_store::{Session, Store};
use schemars::JsonSchema;
use serde::Serialize;

use crate::attachments::split_attachments;
use crate::short_name;

/// How far back words are looked for, past replies that only call tools.
const LATEST_MESSAGES: usize = 4;
const TITLE_BYTES: usize = 80;
const PREVIEW_BYTES: usize = 160;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Gist {
    /// Its label, or the name in its key; or its first message, where a program made up that name.
    pub title: String,
    /// The start of the last thing that was said.
    pub preview: String,
}

impl Gist {
    pub(crate) async fn of(store: &Store, session: &Session) -> Result<Self, Error> {
        let (first, latest) = store.first_and_latest(session.id, LATEST_MESSAGES).await?;
        let name = session.key.name();
        let is_made_up = ["console:", "openai:", "subagent:"].iter().any(|start| name.starts_with(start));
        let title = match first.and_then(|entry| start_of(&entry.message, TITLE_BYTES)) {
            Some(words) if is_made_up && session.label.is_none() => words,
            _ if session.parent.is_some() => short_name(&session.key.to_string(), session.label.as_deref()),
            _ => short_name(name, session.label.as_deref()),
        };
        let preview = latest.iter().find_map(|entry| start_of(&entry.message, PREVIEW_BYTES)).unwrap_or_default();
        Ok(Self { title, preview })
    }
}

/// On one line, without the commonest marks of Markdown. `None` if the message says nothing.
fn start_of(message: &Message, bytes: usize) -> Option<String> {
    let said = match message {
        Message::User { text, .. } => split_attachments(text).0.into(),
        Message::Announce(announce) => announce.error.as_ref().unwrap_or(&announce.reply).into(),
        message => message.text(),
    };
    let plain = text::head(said.trim_start(), bytes * 2).replace("**", "").replace('`', "");
    let words: Vec<&str> = plain.split_whitespace().filter(|word| !word.chars().all(|c| "#|-:>".contains(c))).collect();
    (!matches!(words[..], [] | [NO_REPLY]))
        .then(|| text::one_line(&text::shorten(&words.join(" "), bytes)).into_owned())
}
