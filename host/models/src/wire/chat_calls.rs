//! Joins the streamed pieces of a chat completion's tool calls.
//!
//! Servers leave out `index` or `id`, or give every call the same one, so neither alone tells calls apart.

use creel_core::ToolCall;
use serde_json::Value;

use super::reading::{arguments_text, check_room};
use crate::reply::Sink;
use crate::{Delta, Error};

#[derive(Default)]
pub struct Calls(Vec<OpenCall>);

#[derive(Default)]
struct OpenCall {
    /// The index that the server gave the call.
    index: Option<u64>,
    call: ToolCall,
    braces: Braces,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finish(self) -> impl Iterator<Item = ToolCall> {
        self.0.into_iter().map(|open| open.call)
    }

    pub fn add(&mut self, piece: &Value, sink: Sink<'_>) -> Result<(), Error> {
        let function = &piece["function"];
        let index = piece["index"].as_u64();
        let id = piece["id"].as_str().unwrap_or_default();
        let name = function["name"].as_str().unwrap_or_default();
        let arguments = arguments_text(&function["arguments"]);
        let position = match self.continued_by(index, id, name, &arguments) {
            Some(position) => position,
            None => {
                check_room(self.0.len())?;
                self.0.push(OpenCall { index, ..OpenCall::default() });
                self.0.len() - 1
            }
        };
        let OpenCall { call, braces, .. } = &mut self.0[position];
        if call.id.is_empty() {
            call.id = id.into();
        }
        if call.name.is_empty() {
            call.name = name.into();
        }
        call.arguments += &arguments;
        braces.read(&arguments);
        sink(Delta::Arguments(&arguments));
        if !piece["extra_content"].is_null() {
            call.opaque = Some(piece["extra_content"].clone());
        }
        Ok(())
    }

    /// The position of the call that a piece continues, or `None` if it starts a new one.
    fn continued_by(&self, index: Option<u64>, id: &str, name: &str, arguments: &str) -> Option<usize> {
        let has_index = |open: &OpenCall| index.is_none() || open.index.is_none() || open.index == index;
        let by_id = self.0.iter().rposition(|open| !id.is_empty() && open.call.id == id && has_index(open));
        let position = by_id.or_else(|| self.0.iter().rposition(has_index))?;
        let OpenCall { call, braces, .. } = &self.0[position];
        if name.is_empty() || call.name.is_empty() {
            return Some(position);
        }
        // A name starts a new call, unless the server only repeats it beside each piece of the arguments.
        let has_other_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
        if has_other_id || call.name != name {
            return None;
        }
        let is_empty_repeat = by_id.is_some() && arguments.is_empty();
        (!braces.have_closed || is_empty_repeat).then_some(position)
    }
}

/// Tells when a JSON object that arrives in pieces has ended. Parsing it again for each piece would take quadratic time.
#[derive(Default)]
struct Braces {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    have_closed: bool,
}

impl Braces {
    fn read(&mut self, piece: &str) {
        for byte in piece.bytes() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => {
                    self.depth = self.depth.saturating_sub(1);
                    self.have_closed = self.depth == 0;
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn calls(pieces: &[Value]) -> Vec<String> {
        let mut calls = Calls::default();
        pieces.iter().for_each(|piece| calls.add(piece, &mut |_| {}).unwrap());
        calls.finish().map(|call| call.to_string()).collect()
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

    #[test]
    fn a_brace_inside_a_string_does_not_end_a_call() {
        let pieces = [r#"{"a":"\"}"#, r#"}","b":{}"#, "}"].map(|text| piece(None, "", "write", text));
        assert_eq!(calls(&pieces), [r#"write {"a":"\"}}","b":{}}"#]);
    }
}
