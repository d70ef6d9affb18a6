//! Builds a reply from a stream's events, and decides whether it is whole. It does no I/O.

use creel_core::Part;
use creel_core::config::Api;
use serde_json::Value;

use crate::large::run_aside_if_large;
use crate::reply::Sink;
use crate::tokens::{self, Tokens};
use crate::wire::{self, EventKind, Reader};
use crate::{Delta, Error, StopReason};

pub struct Assembler {
    reader: Box<dyn Reader>,
    /// Whether a stream that ends without saying why was cut, even if it has its end marker.
    needs_stop_reason: bool,
    has_ended: bool,
    received_bytes: usize,
}

impl Assembler {
    pub fn new(api: Api, needs_stop_reason: bool) -> Self {
        Self { reader: wire::of(api).reader(), needs_stop_reason, has_ended: false, received_bytes: 0 }
    }

    /// Takes one event's data. Returns whether it was more than a keep-alive.
    pub fn push(&mut self, data: &str, sink: Sink<'_>) -> Result<bool, Error> {
        run_aside_if_large(data.len(), || self.read_event(data, sink))
    }

    fn read_event(&mut self, data: &str, sink: Sink<'_>) -> Result<bool, Error> {
        let event: Value = match data.trim() {
            "" => return Ok(false),
            "[DONE]" => {
                self.has_ended = true;
                self.reader.read_done_marker();
                return Ok(true);
            }
            data => serde_json::from_str(data)
                .map_err(|error| Error::unavailable(format!("the stream held an event that is not JSON: {error}")))?,
        };
        if !creel_core::is_shallow(&event) {
            return Err(Error::unreadable("the stream held an event that nests more than 64 deep"));
        }
        if !event["error"].is_null() {
            return Err(Error::from_event(&event["error"]));
        }
        if event["type"] == "error" {
            return Err(Error::from_event(&event));
        }
        let received_before = self.received_bytes;
        let kind = self.reader.read(&event, &mut |delta| {
            let (Delta::Text(piece) | Delta::Thinking(piece) | Delta::Arguments(piece)) = delta;
            self.received_bytes += piece.len();
            if !piece.is_empty() {
                sink(delta);
            }
        })?;
        self.has_ended |= kind == EventKind::Last;
        Ok(kind != EventKind::DeltasOnly || self.received_bytes > received_before)
    }

    /// Whether the stream's last event has come.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// What the provider has reported so far, with estimates for what it has not. `sent` is the estimated input.
    pub(crate) fn tokens(&self, sent: u64) -> Tokens {
        let mut tokens = self.reader.tokens();
        if tokens.input() == 0 {
            tokens.fresh = sent;
        }
        // Some providers report the output at the start, and then not again until the end.
        if tokens.output == 0 || !self.has_ended {
            tokens.output = tokens.output.max(tokens::estimate(self.received_bytes));
        }
        tokens
    }

    /// Fails if the stream was cut, or if it claims a whole reply that creel could not read.
    pub fn finish(self) -> Result<(Vec<Part>, StopReason), Error> {
        let raw = self.reader.finish();
        let has_calls = raw.parts.iter().any(|part| matches!(part, Part::Call(_)));
        let has_text = raw.parts.iter().any(|part| matches!(part, Part::Text(text) if !text.trim().is_empty()));
        let is_empty = !has_calls && !has_text;
        let has_content = !is_empty || raw.skipped.is_some();
        let stop = match raw.stop {
            Some(StopReason::Finished) => StopReason::Finished,
            Some(unfinished) => return Ok((raw.parts, unfinished)),
            // Some servers give no reason. Their end marker is trusted, if there is a reply before it.
            None if raw.has_end_marker && !self.needs_stop_reason && has_content => StopReason::Finished,
            None => return Err(Error::unavailable("the stream ended before the reply was complete")),
        };
        if raw.promises_calls && !has_calls {
            return Err(Error::unreadable(
                "the provider says that the model called a tool, but the reply holds no call",
            ));
        }
        match raw.skipped {
            Some(skipped) if is_empty => Err(wire::unknown_shape(&skipped)),
            _ => Ok((raw.parts, stop)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_end_marker_stands_in_for_a_reason_only_at_a_server_that_may_give_none() {
        let stop = |needs_stop_reason| {
            let mut assembler = Assembler::new(Api::Chat, needs_stop_reason);
            for data in [r#"{"choices": [{"delta": {"content": "half"}}]}"#, "[DONE]"] {
                assembler.push(data, &mut |_| {}).unwrap();
            }
            assembler.finish().ok().map(|(_, stop)| stop)
        };
        assert_eq!([stop(false), stop(true)], [Some(StopReason::Finished), None]);
    }
}
