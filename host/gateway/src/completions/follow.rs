//! Follows a request for a stream: all that its session says until its tree has settled, with a blank line between replies.

use creel_core::NO_REPLY;
use creel_runtime::{Event, Response, Ticket};
use tokio::sync::mpsc::UnboundedReceiver;

use super::deliveries;
use crate::error::{Failure, Result};
use crate::state::State;

/// Writes text in one API's events.
pub trait TextStream: Send {
    fn write(&mut self, piece: String) -> impl Future<Output = ()> + Send;
}

/// Writes the request's text to `stream` as it comes, and returns what came of the request.
pub async fn follow(
    state: &State,
    ticket: &Ticket,
    events: UnboundedReceiver<Event>,
    stream: &mut impl TextStream,
) -> Result<Response> {
    let mut follower = Follower { stream, reply: String::new(), sent: 0, last_reply: None, has_spoken: false };
    let followed = state.stopping.run_until_cancelled(follower.follow(state, ticket, events)).await;
    followed.unwrap_or_else(|| Err(Failure::stopping()))
}

struct Follower<'a, S> {
    stream: &'a mut S,
    /// The current reply, and how much of it has been sent.
    reply: String,
    sent: usize,
    /// The last reply that was sent whole.
    last_reply: Option<String>,
    has_spoken: bool,
}

impl<S: TextStream> Follower<'_, S> {
    async fn follow(
        &mut self,
        state: &State,
        ticket: &Ticket,
        mut events: UnboundedReceiver<Event>,
    ) -> Result<Response> {
        let mut settled = std::pin::pin!(state.admin.runtime().wait(ticket));
        let response = loop {
            tokio::select! {
                biased;
                Some(event) = events.recv() => self.take(event).await,
                response = &mut settled => break response?,
            }
        };
        while let Ok(event) = events.try_recv() {
            self.take(event).await;
        }
        self.end_reply_with(&response.reply).await;
        for delivery in deliveries(&response) {
            self.reply = delivery.into();
            self.end_reply().await;
        }
        Ok(response)
    }

    async fn take(&mut self, event: Event) {
        match event {
            Event::Text { text, .. } => {
                self.reply += &text;
                if self.sent > 0 || !NO_REPLY.starts_with(self.reply.trim()) {
                    self.flush().await;
                }
            }
            Event::Reply { text, .. } => self.end_reply_with(&text).await,
            Event::ToolCall { .. } | Event::Retry { .. } => self.end_reply().await,
            _ => {}
        }
    }

    /// Sends `whole` if none of it was streamed, as when a component or another process wrote it.
    async fn end_reply_with(&mut self, whole: &str) {
        if self.reply.is_empty() && self.last_reply.as_deref() != Some(whole) {
            self.reply = whole.into();
        }
        self.end_reply().await;
    }

    async fn end_reply(&mut self) {
        if !matches!(self.reply.trim(), "" | NO_REPLY) {
            self.flush().await;
            self.last_reply = Some(self.reply.clone());
        }
        self.reply.clear();
        self.sent = 0;
    }

    async fn flush(&mut self) {
        let gap = if self.sent == 0 && self.has_spoken { "\n\n" } else { "" };
        let piece = format!("{gap}{}", &self.reply[self.sent..]);
        self.sent = self.reply.len();
        self.has_spoken = true;
        if !piece.is_empty() {
            self.stream.write(piece).await;
        }
    }
}
