//! Messages in the JSON of the GenAI conventions. All text passes the mask, and pictures and reasoning are left out.

use creel_core::{Mask, Message, Part, Reply, text};
use creel_models::Request;
use serde_json::{Value, json};

const TEXT_BYTES: usize = 16 << 10;
/// Older messages are left out once a request's list has this size.
const INPUT_BYTES: usize = 128 << 10;
const MAX_PARTS: usize = 64;

pub(super) struct Content<'a>(pub &'a Mask);

impl Content<'_> {
    pub fn text(&self, text: &str) -> String {
        // Masked first, so that the cut cannot leave half a secret.
        text::shorten(&self.0.masked(text), TEXT_BYTES).into_owned()
    }

    pub fn instructions(&self, request: &Request<'_>) -> String {
        json!([self.text_part(&[request.system, request.system_end].concat())]).to_string()
    }

    pub fn input(&self, messages: &[&Message]) -> String {
        let (mut newest, mut bytes) = (Vec::new(), 0);
        for message in messages.iter().rev() {
            let message = json!({ "role": message.role(), "parts": self.parts(message) }).to_string();
            bytes += message.len();
            newest.push(message);
            if bytes >= INPUT_BYTES {
                break;
            }
        }
        newest.reverse();
        format!("[{}]", newest.join(","))
    }

    pub fn output(&self, reply: &Reply, finish_reason: &str) -> String {
        json!([{ "role": "assistant", "parts": self.reply_parts(reply), "finish_reason": finish_reason }]).to_string()
    }

    fn parts(&self, message: &Message) -> Vec<Value> {
        match message {
            Message::Assistant(reply) => self.reply_parts(reply),
            Message::Tool { call_id, output, .. } => {
                let (id, response) = (self.text(call_id), self.text(&output.to_text()));
                vec![json!({ "type": "tool_call_response", "id": id, "response": response })]
            }
            Message::User { .. } | Message::Announce(_) => vec![self.text_part(&message.text())],
        }
    }

    fn reply_parts(&self, reply: &Reply) -> Vec<Value> {
        let part = |part: &Part| match part {
            Part::Text(text) => Some(self.text_part(text)),
            Part::Call(call) => {
                let [id, name, arguments] = [&call.id, &call.name, &call.arguments].map(|text| self.text(text));
                let mut arguments = arguments.parse().unwrap_or(Value::String(arguments));
                // An escape may have hidden a secret from the mask until now.
                self.0.json(&mut arguments);
                Some(json!({ "type": "tool_call", "id": id, "name": name, "arguments": arguments }))
            }
            Part::Opaque(_) => None,
        };
        reply.parts.iter().filter_map(part).take(MAX_PARTS).collect()
    }

    fn text_part(&self, text: &str) -> Value {
        json!({ "type": "text", "content": self.text(text) })
    }
}
