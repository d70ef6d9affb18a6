//! A span while it is being filled in.

use std::time::{SystemTime, UNIX_EPOCH};

use creel_core::Millis;
use prost::Message;

use crate::otlp::{self, AnyValue, ArrayValue, KeyValue};
use crate::{SpanId, TraceId};

/// The numbers are OTLP's.
#[derive(Clone, Copy)]
pub enum SpanKind {
    Internal = 1,
    Client = 3,
}

pub struct Span(Box<otlp::Span>);

/// How many attributes a span may have, and how many characters each of their texts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AttributeLimits {
    pub count: usize,
    pub length: usize,
}

fn now_in_nanoseconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}

impl Span {
    /// It begins now.
    pub fn new(name: String, kind: SpanKind, trace: TraceId, id: SpanId, parent: Option<SpanId>) -> Self {
        Self(Box::new(otlp::Span {
            trace_id: trace.0.to_be_bytes().into(),
            span_id: id.0.to_be_bytes().into(),
            parent_span_id: parent.map(|parent| parent.0.to_be_bytes().into()).unwrap_or_default(),
            name,
            kind: kind as i32,
            start_time_unix_nano: now_in_nanoseconds(),
            ..otlp::Span::default()
        }))
    }

    pub fn set_start(&mut self, time: Millis) {
        self.0.start_time_unix_nano = time.unsigned_abs().saturating_mul(1_000_000);
    }

    /// Only the first call counts. Without one, the span ends when it is recorded.
    pub fn stop_clock(&mut self) {
        if self.0.end_time_unix_nano == 0 {
            self.0.end_time_unix_nano = now_in_nanoseconds().max(self.0.start_time_unix_nano);
        }
    }

    pub fn set_text(&mut self, key: &str, text: impl Into<String>) {
        self.set(key, AnyValue::of_text(text));
    }

    pub fn set_texts(&mut self, key: &str, texts: &[&str]) {
        let values = texts.iter().copied().map(AnyValue::of_text).collect();
        self.set(key, AnyValue { list: Some(ArrayValue { values }), ..AnyValue::default() });
    }

    pub fn set_count(&mut self, key: &str, count: u64) {
        self.set(key, AnyValue { integer: Some(count.try_into().unwrap_or(i64::MAX)), ..AnyValue::default() });
    }

    pub fn set_real(&mut self, key: &str, real: f64) {
        self.set(key, AnyValue { real: Some(real), ..AnyValue::default() });
    }

    /// `kind` is one of a few fixed words.
    pub fn fail(&mut self, kind: &str, message: Option<String>) {
        self.set_text("error.type", kind);
        self.0.status = Some(otlp::Status { message: message.unwrap_or_default(), code: otlp::STATUS_ERROR });
    }

    fn set(&mut self, key: &str, value: AnyValue) {
        self.0.attributes.push(KeyValue { key: key.into(), value: Some(value) });
    }

    pub(crate) fn encode(mut self, limits: AttributeLimits) -> Vec<u8> {
        self.stop_clock();
        let attributes = &mut self.0.attributes;
        let dropped = attributes.len().saturating_sub(limits.count);
        attributes.truncate(limits.count);
        for value in attributes.iter_mut().filter_map(|attribute| attribute.value.as_mut()) {
            shorten(value, limits.length);
        }
        self.0.dropped_attributes_count = dropped as u32;
        self.0.encode_to_vec()
    }
}

fn shorten(value: &mut AnyValue, characters: usize) {
    if let Some(text) = &mut value.text
        && text.len() > characters
        && let Some((end, _)) = text.char_indices().nth(characters)
    {
        text.truncate(end);
    }
    for item in value.list.iter_mut().flat_map(|list| &mut list.values) {
        shorten(item, characters);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_are_held_to_their_limits() {
        let mut span = Span::new("name".into(), SpanKind::Internal, TraceId(1), SpanId(1), None);
        span.set_text("cut", "héllo");
        span.set_text("dropped", "");
        let sent = otlp::Span::decode(&span.encode(AttributeLimits { count: 1, length: 2 })[..]).unwrap();
        let texts: Vec<_> = sent.attributes.into_iter().map(|kept| kept.value.unwrap().text.unwrap()).collect();
        assert_eq!((texts, sent.dropped_attributes_count), (vec!["hé".to_string()], 1));
    }
}
