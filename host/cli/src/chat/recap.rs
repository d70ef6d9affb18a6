//! The last exchanges of a session, for someone who comes back to it.

use creel_admin::{Admin, ExportedMessage};
use creel_core::text::{clock, shorten};
use creel_runtime::Error;

use super::printer::{Kind, Printer};
use crate::activity::FinishedCall;
use crate::outcome::Result;
use crate::terminal::line::{DIM, Line};

const EXCHANGES: usize = 3;
const MAX_MESSAGES: usize = 40;
const MAX_REPLY_BYTES: usize = 4000;
/// How the messages begin that have the user's role, and that the user did not write.
const NOT_TYPED: [&str; 4] =
    ["[Subagent result]", "[Notice from the host]", "[Message from session", "[Reply from session"];

pub async fn show(admin: &Admin, key: &str, printer: &mut Printer) -> Result<()> {
    let session = match admin.browser().node(key).await {
        Ok(node) if !node.session.archived => node.session,
        Ok(_) | Err(Error::Unknown(_)) => return Ok(()),
        Err(error) => return Err(error),
    };
    let mut messages = admin.browser().messages(key, None, MAX_MESSAGES).await?.items;
    let earliest = messages.iter().enumerate().filter(|(_, message)| is_typed(message)).nth(EXCHANGES - 1);
    messages.truncate(earliest.map_or(MAX_MESSAGES, |(position, _)| position + 1));
    messages.reverse();
    for message in &messages {
        match message.role {
            "assistant" => printer.whole_reply(&shorten(&message.content, MAX_REPLY_BYTES)),
            "tool" => printer.add(Kind::Activity, Vec::from_iter(call_line(message, &messages, printer.width()))),
            _ if is_typed(message) => printer.message(&message.content),
            _ => {}
        }
    }
    if !messages.is_empty() {
        let key = creel_core::text::shell_word(key);
        let when =
            format!("Last active {} UTC; all of it: creel sessions show {key}", clock(&session.last_activity_time));
        printer.add(Kind::Other, vec![Line::new(&when, DIM)]);
    }
    Ok(())
}

fn is_typed(message: &ExportedMessage) -> bool {
    message.role == "user" && !NOT_TYPED.iter().any(|start| message.content.starts_with(start))
}

fn call_line(result: &ExportedMessage, messages: &[ExportedMessage], width: usize) -> Option<Line> {
    let mut calls = messages.iter().flat_map(|message| &message.tool_calls);
    let call = calls.find(|call| Some(&call.id) == result.tool_call_id.as_ref())?;
    let finished = FinishedCall {
        tool: &call.name,
        arguments: &call.arguments,
        result: &result.content,
        is_error: result.is_error,
        was_refused: creel_admin::Refusal::find_in(&result.content).is_some(),
    };
    finished.lines("", width).into_iter().next()
}
