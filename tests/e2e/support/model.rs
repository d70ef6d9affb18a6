//! A scripted provider that speaks all three APIs, and is as strict about transcripts as the real ones.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::server::{Request, Response, Server, Watched};
use super::wire::{self, Format};

#[derive(Debug, Clone, Default)]
pub struct Said {
    pub role: String,
    pub text: String,
    calls: Vec<String>,
    answers: Option<String>,
}

/// A request, whichever API it came by.
#[derive(Debug, Clone)]
pub struct Seen {
    pub model: String,
    pub system: String,
    pub messages: Vec<Said>,
    pub tools: Vec<String>,
    pub body: Value,
    pub format: Format,
}

impl Seen {
    /// The first user message.
    pub fn task(&self) -> &str {
        &self.messages[0].text
    }

    pub fn last(&self) -> &str {
        &self.messages.last().unwrap().text
    }

    /// The messages, as the JSON that was sent.
    pub fn conversation(&self) -> String {
        self.body.get("input").unwrap_or(&self.body["messages"]).to_string()
    }

    /// How many replies the model has given.
    pub fn step(&self) -> usize {
        self.messages.iter().filter(|said| said.role == "assistant").count()
    }

    pub fn after_tool(&self) -> bool {
        self.messages.last().unwrap().role == "tool"
    }

    pub fn texts(&self, role: &str) -> Vec<&str> {
        self.messages.iter().filter(|said| said.role == role).map(|said| said.text.as_str()).collect()
    }

    /// The fenced reply of each announce, sorted.
    pub fn results(&self) -> Vec<&str> {
        let announces = self.texts("user").into_iter().filter(|text| text.starts_with("[Subagent result]"));
        let mut results: Vec<_> = announces.map(|text| text.split("```").nth(1).unwrap().trim()).collect();
        results.sort();
        results
    }
}

pub enum Answer {
    Reply(String, Vec<(String, Value)>),
    /// Streams this text, and then only keep-alives.
    Stall(String),
    Raw(Response),
}

pub fn say(text: impl Into<String>) -> Answer {
    Answer::Reply(text.into(), Vec::new())
}

pub fn call(tool: &str, arguments: Value) -> Answer {
    calls([(tool, arguments)])
}

pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Answer {
    Answer::Reply(String::new(), calls.into_iter().map(|(tool, arguments)| (tool.into(), arguments)).collect())
}

pub fn spawn(children: impl IntoIterator<Item = Value>) -> Answer {
    calls(children.into_iter().map(|arguments| ("sessions_spawn", arguments)))
}

pub fn stall() -> Answer {
    Answer::Stall(String::new())
}

/// Obeys a message that is a JSON list of `[tool, arguments]`, then repeats what it has heard since.
pub fn obedient(seen: &Seen) -> Answer {
    let order = |text: &str| serde_json::from_str::<Vec<(String, Value)>>(text.lines().last()?).ok();
    match order(seen.last()).filter(|_| !seen.after_tool()) {
        Some(calls) => Answer::Reply(String::new(), calls),
        None => {
            let since = seen
                .messages
                .iter()
                .rposition(|said| said.role == "user" && order(&said.text).is_some())
                .map_or(0, |at| at + 1);
            let heard = seen.messages[since..].iter().filter(|said| said.role != "assistant");
            say(heard.map(|said| format!("{}\n", said.text)).collect::<String>() + "(end)")
        }
    }
}

pub struct Model {
    pub server: Server,
    pub seen: Watched<Vec<Seen>>,
    rejected: Watched<Vec<String>>,
}

impl Model {
    pub fn start(script: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        Self::with_routes(|_| Response::new(404, "text/plain", "no such route"), script)
    }

    /// Gives these answers first, and is obedient after them.
    pub fn after(first: impl IntoIterator<Item = Response>) -> Self {
        let (first, count) = (first.into_iter().collect::<Vec<_>>(), AtomicUsize::new(0));
        Self::start(move |seen| {
            first
                .get(count.fetch_add(1, Ordering::SeqCst))
                .map_or_else(|| obedient(seen), |raw| Answer::Raw(raw.clone()))
        })
    }

    /// `routes` answers whatever does not ask for a reply, such as a list of models.
    pub fn with_routes(
        routes: impl Fn(&Request) -> Response + Send + Sync + 'static,
        script: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let (seen, rejected) = (Watched::<Vec<Seen>>::default(), Watched::<Vec<String>>::default());
        let (all, complaints) = (seen.clone(), rejected.clone());
        let server = Server::start(move |request| {
            let Some(format) = Format::at(&request.path) else { return routes(request) };
            let seen = parse(request, format);
            if let Err(why) = check(&seen) {
                complaints.with(|all| all.push(format!("{why}: {}", request.body)));
                return Response::new(400, "application/json", json!({ "error": { "message": why } }).to_string());
            }
            all.with(|all| all.push(seen.clone()));
            let response = match script(&seen) {
                Answer::Raw(response) => response,
                Answer::Stall(text) => Response { endless: true, ..format.beginning(&text) },
                Answer::Reply(text, calls) => format.reply(&text, &calls, wire::Ending::Whole),
            };
            wire::record(format, request, &response);
            response
        });
        Self { server, seen, rejected }
    }

    pub fn all(&self) -> Vec<Seen> {
        self.seen.with(|all| all.clone())
    }

    /// The requests of the session whose first message is `task`.
    pub fn of(&self, task: &str) -> Vec<Seen> {
        self.all().into_iter().filter(|seen| seen.task() == task).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, task: &str, step: usize) {
        self.seen.wait(|all| all.iter().any(|seen| seen.task() == task && seen.step() == step));
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let rejected = self.rejected.with(std::mem::take);
        assert!(rejected.is_empty() || std::thread::panicking(), "a strict provider would reject: {rejected:#?}");
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(
        || list(value).filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n"),
        String::from,
    )
}

fn parse(request: &Request, format: Format) -> Seen {
    let body: Value = serde_json::from_str(&request.body).unwrap();
    let (mut system, mut messages) = (text_of(&body["system"]), Vec::new());
    for message in list(&body["messages"]) {
        let (role, content) = (text_of(&message["role"]), &message["content"]);
        let calls = list(&message["tool_calls"]).chain(list(content).filter(|block| block["type"] == "tool_use"));
        let calls = calls.map(|call| text_of(&call["id"])).collect();
        let block = |block: &Value| match block["tool_use_id"].as_str() {
            Some(id) => Said {
                role: "tool".into(),
                text: text_of(&block["content"]),
                answers: Some(id.into()),
                ..Said::default()
            },
            None => Said { role: "user".into(), text: text_of(&block["text"]), ..Said::default() },
        };
        match role.as_str() {
            "system" => system = text_of(content),
            "user" if content.is_array() => messages.extend(list(content).map(block)),
            _ => messages.push(Said {
                role,
                text: text_of(content),
                calls,
                answers: message["tool_call_id"].as_str().map(Into::into),
            }),
        }
    }
    for item in list(&body["input"]) {
        let said = |role: &str, text: &Value| Said { role: role.into(), text: text_of(text), ..Said::default() };
        let id = text_of(&item["call_id"]);
        let role = item["role"].as_str().unwrap_or(item["type"].as_str().unwrap_or_default());
        // One reply is several items.
        if matches!(role, "assistant" | "function_call")
            && messages.last().is_none_or(|last: &Said| last.role != "assistant")
        {
            messages.push(said("assistant", &Value::Null));
        }
        match role {
            "system" => system = text_of(&item["content"]),
            "user" => messages.push(said("user", &item["content"])),
            "assistant" => messages.last_mut().unwrap().text += &text_of(&item["content"]),
            "function_call" => messages.last_mut().unwrap().calls.push(id),
            "function_call_output" => messages.push(Said { answers: Some(id), ..said("tool", &item["output"]) }),
            _ => {}
        }
    }
    let tools =
        list(&body["tools"]).map(|tool| text_of(tool.get("name").unwrap_or(&tool["function"]["name"]))).collect();
    Seen { model: text_of(&body["model"]), system, messages, tools, body, format }
}

/// Each call has a unique id and is answered at once, and the conversation begins and ends with the other side.
fn check(seen: &Seen) -> Result<(), &'static str> {
    let (mut open, mut ids) = (HashSet::new(), HashSet::new());
    for said in &seen.messages {
        match &said.answers {
            Some(id) if !open.remove(id) => return Err("a result without a call"),
            None if !open.is_empty() => return Err("a call without a result"),
            None if said.role == "assistant" && said.text.is_empty() && said.calls.is_empty() => {
                return Err("an empty reply");
            }
            _ if !said.calls.iter().all(|id| ids.insert(id)) => return Err("a repeated call id"),
            _ => open.extend(&said.calls),
        }
    }
    let roles: Vec<_> = list(&seen.body["messages"]).map(|message| &message["role"]).collect();
    let ends_well = seen.messages.first().is_some_and(|said| said.role == "user")
        && seen.messages.last().unwrap().role != "assistant";
    if ends_well && !(seen.format == Format::Anthropic && roles.windows(2).any(|pair| pair[0] == pair[1])) {
        Ok(())
    } else {
        Err("roles out of order")
    }
}
