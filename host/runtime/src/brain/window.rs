//! Keeps a conversation inside a model's window. Pure: the stored transcript is never shortened.

use std::borrow::Cow;

use creel_core::{Content, Message, Part, Sender, text};
use creel_store::{Entry, EntryId, Note};
use serde::{Deserialize, Serialize};

/// Low for English, and about right for code and Chinese, so the estimate errs towards fitting.
pub const BYTES_PER_TOKEN: usize = 3;
const OVERHEAD: usize = 60;
const IMAGE: usize = 1600 * BYTES_PER_TOKEN;
/// Room for the note that stands in place of what was cut.
const NOTE: usize = 200;

/// Stands in for the entries up to `upto`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    pub upto: EntryId,
    pub summary: String,
    /// The first request and the latest one, word for word: a summary must not be trusted with the task.
    pub requests: Vec<String>,
}

impl Note for Compaction {
    const NAME: &str = "compaction";
}

impl Compaction {
    /// Takes `head` in, for a conversation of `room` bytes.
    pub fn absorb(&mut self, head: &[Entry], summary: String, room: usize) {
        let asked = head.iter().filter(|entry| matches!(entry.message, Message::User { .. }));
        self.requests.extend(asked.map(|entry| text::shorten(&entry.message.text(), share(room)).into_owned()));
        if self.requests.len() > 2 {
            self.requests.drain(1..self.requests.len() - 1);
        }
        self.upto = head.last().map_or(self.upto, |entry| entry.id);
        self.summary = summary;
    }

    /// What is left of `room` beside the message that opens the conversation.
    pub fn room_left(&self, room: usize) -> usize {
        room.saturating_sub(self.notice(&[], room).as_ref().map_or(0, size))
    }

    /// The message that opens a compacted conversation of `room` bytes. It may have been compacted for a larger one.
    pub fn notice(&self, live_children: &[String], room: usize) -> Option<Message> {
        if self.upto == EntryId(0) {
            return None;
        }
        let fit = |part: &str| text::shorten(part, share(room) + NOTE).into_owned();
        let mut text = format!("The earlier conversation was compacted.\n\n## Summary\n{}\n", fit(&self.summary));
        for (title, request) in ["First request", "Latest request"].iter().zip(&self.requests) {
            text += &format!("\n## {title}\n{}\n", fit(request));
        }
        if !live_children.is_empty() {
            text += &format!(
                "\n## Your subagents that are still running\nTheir results will come; do not spawn them again.\n{}\n",
                fit(&live_children.join("\n"))
            );
        }
        Some(Message::from(Sender::Host, text))
    }
}

/// How many of a conversation's `room` bytes its summary may take, and each of the requests that are kept.
pub fn share(room: usize) -> usize {
    room / 6
}

pub fn size(message: &Message) -> usize {
    let part = |part: &Part| match part {
        Part::Text(text) => text.len(),
        Part::Call(call) => OVERHEAD + call.name.len() + call.arguments.len(),
        Part::Opaque(value) => value.to_string().len(),
    };
    OVERHEAD
        + match message {
            Message::Assistant(reply) => reply.parts.iter().map(part).sum(),
            Message::Tool { output, .. } => output
                .content
                .iter()
                .map(|block| if let Content::Text { text } = block { text.len() } else { IMAGE })
                .sum(),
            _ => message.text().len() + message.images().len() * IMAGE,
        }
}

/// How many of the oldest entries to compact; 0 if that would not help. A call stays with its results, and what the
/// model has not answered yet always stays.
pub fn cut(entries: &[Entry], room: usize) -> usize {
    let is_reply = |entry: &Entry| matches!(entry.message, Message::Assistant(_));
    let Some(last_reply) = entries.iter().rposition(is_reply) else { return 0 };
    let answered = matches!(entries.get(last_reply + 1), Some(Entry { message: Message::Tool { .. }, .. }));
    let (mut cut, mut tail) = (if answered { last_reply } else { last_reply + 1 }, 0);
    for (index, entry) in entries.iter().enumerate().rev() {
        tail += size(&entry.message);
        if tail > room / 2 {
            break;
        }
        if !matches!(entry.message, Message::Tool { .. }) {
            cut = cut.min(index);
        }
    }
    let freed: usize = entries[..cut].iter().map(|entry| size(&entry.message)).sum();
    if entries[..cut].iter().any(is_reply) && freed > room / 8 { cut } else { 0 }
}

/// How many of `entries` one request for a summary can take: at least one, and a call together with its results.
pub fn piece(entries: &[Entry], room: usize) -> usize {
    let mut taken = 0;
    let mut count = 0;
    for round in entries.chunk_by(|_, next| matches!(next.message, Message::Tool { .. })) {
        taken += round.iter().map(|entry| size(&entry.message)).sum::<usize>();
        if count > 0 && taken > room {
            break;
        }
        count += round.len();
    }
    count
}

/// The entries with the largest ones cut to one common size, so that together they fit `room`.
/// What someone asked for is cut only if nothing else can make room. `hint` says how to get the rest.
pub fn clip<'a>(entries: &'a [Entry], room: usize, hint: impl Fn(EntryId, usize) -> String) -> Vec<Cow<'a, Message>> {
    let is_request = |entry: &Entry| matches!(entry.message, Message::User { .. });
    let sizes: Vec<usize> = entries.iter().map(|entry| size(&entry.message)).collect();
    let requests: usize = entries.iter().zip(&sizes).filter(|(entry, _)| is_request(entry)).map(|(_, size)| size).sum();
    let spared = |entry: &Entry| is_request(entry) && requests <= room / 4 * 3;
    let mut others: Vec<usize> =
        entries.iter().zip(&sizes).filter(|(entry, _)| !spared(entry)).map(|(_, size)| *size).collect();
    others.sort_unstable();
    let (mut left, mut cap) = (room - if others.len() < sizes.len() { requests } else { 0 }, usize::MAX);
    for (index, size) in others.iter().enumerate() {
        let share = left / (others.len() - index);
        if *size > share {
            cap = share.max(OVERHEAD + NOTE);
            break;
        }
        left -= size;
    }
    let fit = |(entry, size): (&'a Entry, &usize)| {
        if *size <= cap || spared(entry) {
            Cow::Borrowed(&entry.message)
        } else {
            Cow::Owned(shortened(entry, cap - OVERHEAD - NOTE, &hint))
        }
    };
    entries.iter().zip(&sizes).map(fit).collect()
}

fn shortened(entry: &Entry, keep: usize, hint: &impl Fn(EntryId, usize) -> String) -> Message {
    let cut = |whole: &str, keep: usize| {
        let kept = text::head(whole, keep);
        if kept.len() == whole.len() {
            whole.into()
        } else {
            format!("{kept}\n[Cut to fit the context window. {}]", hint(entry.id, kept.len()))
        }
    };
    let mut message = entry.message.clone();
    match &mut message {
        Message::User { text, images, .. } => {
            *text = cut(text, keep);
            images.clear();
        }
        Message::Announce(announce) => {
            let frame = entry.message.text().len() - announce.reply.len();
            announce.reply = cut(&announce.reply, keep.saturating_sub(frame));
        }
        Message::Tool { output, .. } => output.content = vec![Content::Text { text: cut(&output.to_text(), keep) }],
        Message::Assistant(reply) => {
            let share = keep / reply.parts.len().max(1);
            for part in &mut reply.parts {
                match part {
                    Part::Text(text) => *text = cut(text, share),
                    Part::Call(call) if call.arguments.len() > share.max(NOTE) => {
                        call.arguments =
                            serde_json::json!({ "cutToFit": text::head(&call.arguments, share / 2) }).to_string();
                    }
                    _ => {}
                }
            }
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use creel_core::{Reply, ToolCall, ToolOutput};

    use super::*;

    /// The task, then rounds of one call with a result of each size.
    fn rounds(sizes: &[usize]) -> Vec<Entry> {
        let call = || Message::Assistant(Reply { parts: vec![Part::Call(ToolCall::default())], ..Reply::default() });
        let result = |size: usize| Message::Tool {
            call_id: String::new(),
            name: String::new(),
            output: ToolOutput::text("é".repeat(size / 2)),
        };
        let messages = [Message::user("task ".repeat(400))]
            .into_iter()
            .chain(sizes.iter().flat_map(|size| [call(), result(*size)]));
        messages.zip(1..).map(|(message, id)| Entry { id: EntryId(id), at: 0, message }).collect()
    }

    #[test]
    fn a_cut_never_parts_a_call_from_its_result() {
        for room in (3000..30_000).step_by(500) {
            let entries = rounds(&[5000, 100, 5000, 3000, 9000]);
            let cut = cut(&entries, room);
            assert!(cut > 0 && matches!(entries[cut].message, Message::Assistant(_)), "room {room}, cut {cut}");
        }
    }

    #[test]
    fn clipping_fits_the_room_and_spares_the_task_and_small_results() {
        let entries = rounds(&[60_000, 100, 60_000]);
        let clipped = clip(&entries, 5000, |id, offset| format!("see {} from {offset}", id.0));
        assert!(clipped.iter().map(|message| size(message)).sum::<usize>() <= 5000);
        assert!(
            *clipped[0] == entries[0].message
                && *clipped[4] == entries[4].message
                && clipped[2].text().contains("see 3 from")
        );
    }
}
