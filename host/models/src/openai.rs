//! OpenAI's chat completions, as OpenAI and the many compatible servers speak them.

use creel_core::{Content, Message, Part, Reply, ToolCall};
use serde_json::{Value, json};

use crate::model::{effort, replayed_arguments, replayed_name};
use crate::stream::{Assembled, MAX_PARTS, Sink, Tokens, count};
use crate::{Delta, Error, Model, Request};

const REASONING: &str = "reasoning_content";

pub fn body(model: &Model<'_>, request: &Request<'_>) -> Value {
    let mut messages = vec![json!({ "role": "system", "content": request.system })];
    // A tool message holds only text, so pictures follow the last result of a round.
    let (mut images, sees) = (Vec::new(), model.entry.sees_images());
    for (index, message) in request.messages.iter().enumerate() {
        messages.push(match message {
            Message::Assistant(reply) if reply.calls().next().is_none() && reply.text().is_empty() => continue,
            Message::Assistant(reply) => assistant(reply, model.wrote(reply)),
            Message::Tool { call_id, output, .. } => {
                images.extend(output.content.iter().filter(|_| sees).filter_map(image));
                json!({ "role": "tool", "tool_call_id": call_id, "content": output.to_text() })
            }
            _ if sees && !message.images().is_empty() => {
                let text = json!({ "type": "text", "text": message.text() });
                let content: Value = [text].into_iter().chain(message.images().iter().filter_map(image)).collect();
                json!({ "role": "user", "content": content })
            }
            _ => json!({ "role": "user", "content": message.text() }),
        });
        if !images.is_empty() && !matches!(request.messages.get(index + 1), Some(Message::Tool { .. })) {
            messages.push(json!({ "role": "user", "content": std::mem::take(&mut images) }));
        }
    }
    let mut body = json!({ "model": model.entry.id, "stream": true, "stream_options": { "include_usage": true } });
    body["messages"] = messages.into();
    // OpenAI's newer models reject `max_tokens`, and many other servers know nothing else.
    let is_openai = model.provider.base_url.host_str() == Some("api.openai.com");
    if let Some(most) = model.entry.max_tokens {
        body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] = most.into();
    }
    if let Some(thinking) = request.thinking {
        body["reasoning_effort"] = effort(thinking).unwrap_or("none").into();
    }
    body
}

fn image(block: &Content) -> Option<Value> {
    let Content::Image { data, mime_type } = block else { return None };
    Some(json!({ "type": "image_url", "image_url": { "url": format!("data:{mime_type};base64,{data}") } }))
}

fn assistant(reply: &Reply, ours: bool) -> Value {
    let text = reply.text();
    let mut message = json!({ "role": "assistant", "content": (!text.is_empty()).then_some(text) });
    let call = |call: &ToolCall| {
        let function = json!({ "name": replayed_name(call), "arguments": replayed_arguments(call).to_string() });
        let mut replayed = json!({ "id": call.id, "type": "function", "function": function });
        if let Some(extra) = call.opaque.as_ref().filter(|_| ours) {
            replayed["extra_content"] = extra.clone();
        }
        replayed
    };
    if reply.calls().next().is_some() {
        message["tool_calls"] = reply.calls().map(call).collect();
    }
    for part in reply.parts.iter().filter(|_| ours) {
        if let Part::Opaque(Value::Object(fields)) = part {
            fields.get(REASONING).iter().for_each(|reasoning| message[REASONING] = (*reasoning).clone());
        }
    }
    message
}

#[derive(Default)]
pub struct Assembly {
    text: String,
    reasoning: Option<String>,
    /// With the index that the server gave each.
    calls: Vec<(Option<u64>, ToolCall)>,
    tokens: Option<Tokens>,
    pub finished: bool,
}

impl Assembly {
    pub fn push(&mut self, chunk: &Value, sink: Sink<'_>) -> Result<(), Error> {
        let (choice, usage) = (&chunk["choices"][0], &chunk["usage"]);
        let delta = &choice["delta"];
        if let Some(text) = delta["content"].as_str().filter(|text| !text.is_empty()).or(delta["refusal"].as_str()) {
            self.text += text;
            sink(Delta::Text(text));
        }
        if let Some(text) = delta[REASONING].as_str() {
            *self.reasoning.get_or_insert_default() += text;
            sink(Delta::Thinking(text));
        }
        delta["tool_calls"].as_array().into_iter().flatten().try_for_each(|piece| self.push_call(piece))?;
        // Some servers finish tool calls with `stop`, so the reason only marks the end.
        match choice["finish_reason"].as_str() {
            Some("error") => return Err(Error::passing("the stream finished with the reason \"error\"")),
            reason => self.finished |= reason.is_some_and(|reason| !reason.is_empty()),
        }
        if let (Some(input), Some(output)) = (count(&usage["prompt_tokens"]), count(&usage["completion_tokens"])) {
            let cache_read = count(&usage["prompt_tokens_details"]["cached_tokens"]).unwrap_or(0).min(input);
            self.tokens = Some(Tokens { fresh: input - cache_read, cache_read, cache_write: 0, output })
                .filter(|_| input + output > 0);
        }
        Ok(())
    }

    /// Servers leave out `index` or `id`, or give every call the same one, so neither alone tells calls apart.
    fn push_call(&mut self, piece: &Value) -> Result<(), Error> {
        let (index, function) = (piece["index"].as_u64(), &piece["function"]);
        let [id, name] = [&piece["id"], &function["name"]].map(|field| field.as_str().unwrap_or_default());
        let arguments = match &function["arguments"] {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            object => object.to_string(),
        };
        let same_index = |(own, _): &(Option<u64>, ToolCall)| index.is_none() || own.is_none() || *own == index;
        let by_id = self.calls.iter().rposition(|entry| !id.is_empty() && entry.1.id == id && same_index(entry));
        let open = by_id.or_else(|| self.calls.iter().rposition(same_index)).filter(|at| {
            let call = &self.calls[*at].1;
            let other_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
            // A name starts a new call, unless the server only repeats it beside each piece of the arguments.
            let repeated = || {
                let whole = call.arguments.trim_end().ends_with('}')
                    && serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
                call.name == name && (!whole || (by_id.is_some() && arguments.is_empty()))
            };
            if name.is_empty() || call.name.is_empty() { true } else { !other_id && repeated() }
        });
        let at = match open {
            Some(at) => at,
            None if self.calls.len() == MAX_PARTS => {
                return Err(Error::lasting(format!("the reply has more than {MAX_PARTS} tool calls")));
            }
            None => {
                self.calls.push((index, ToolCall::default()));
                self.calls.len() - 1
            }
        };
        let call = &mut self.calls[at].1;
        for (field, given) in
            [(&mut call.id, id), (&mut call.name, name)].into_iter().filter(|(field, _)| field.is_empty())
        {
            *field = given.into();
        }
        call.arguments += &arguments;
        call.opaque = piece.get("extra_content").filter(|extra| !extra.is_null()).cloned().or(call.opaque.take());
        Ok(())
    }

    pub fn finish(self) -> Option<Assembled> {
        let reasoning = self.reasoning.map(|text| Part::Opaque(json!({ REASONING: text })));
        let text = Some(self.text).filter(|text| !text.is_empty()).map(Part::Text);
        let parts =
            reasoning.into_iter().chain(text).chain(self.calls.into_iter().map(|(_, call)| Part::Call(call))).collect();
        self.finished.then_some(Assembled { parts, tokens: self.tokens })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(pieces: &[Value]) -> Vec<String> {
        let mut assembly = Assembly::default();
        pieces.iter().for_each(|piece| assembly.push_call(piece).unwrap());
        assembly.calls.iter().map(|(_, call)| call.to_string()).collect()
    }

    fn piece(index: Option<u64>, id: &str, name: &str, arguments: &str) -> Value {
        json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } })
    }

    #[test]
    fn three_calls_stay_three_however_they_are_numbered() {
        let indexes: [fn(u64) -> Option<u64>; 3] = [|_| None, |_| Some(0), Some];
        let ids: [fn(u64) -> String; 3] = [|_| String::new(), |_| "same".into(), |n| format!("c{n}")];
        for (index, id) in indexes.into_iter().flat_map(|index| ids.map(|id| (index, id))) {
            let pieces = (0..3)
                .flat_map(|n| [piece(index(n), &id(n), "read", "{\"n\":"), piece(index(n), "", "", &format!("{n}}}"))]);
            assert_eq!(calls(&pieces.collect::<Vec<_>>()), [r#"read {"n":0}"#, r#"read {"n":1}"#, r#"read {"n":2}"#]);
        }
    }

    #[test]
    fn interleaved_calls_and_repeated_names_are_joined() {
        let (a, b) = (|text| piece(Some(0), "a", "read", text), |text| piece(Some(1), "b", "ls", text));
        assert_eq!(calls(&[a("{\"x\""), b("{"), a(":1}"), b("}"), a("")]), [r#"read {"x":1}"#, "ls {}"]);
    }
}
