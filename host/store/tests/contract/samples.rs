//! Plain values to pass to the store. A test changes the fields that matter to it.

use creel_core::routing::AnnounceTo;
use creel_core::schedule::{Delivery, JobSpec, Schedule};
use creel_core::{AgentId, Channel, Chat, Message, Millis, Outcome, Part, Reply, SessionKey, ToolCall, ToolOutput};
use creel_grants::Chain;
use creel_grants::budget::Ceiling;
use creel_grants::spawning::ChildLimit;
use creel_store::{
    CallResult, ChatMessage, ChildSpec, EntryId, Job, Maker, NewChild, NewReply, NewRequest, NewSend, Search,
    SessionId, SessionRef, Turn, TurnEnd, TurnScope,
};

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;

pub fn key(name: &str) -> SessionKey {
    format!("agent:main:{name}").parse().unwrap()
}

pub fn session(name: &str) -> SessionRef {
    SessionRef { key: key(name), uuid: format!("uuid-{name}") }
}

pub fn other_agent() -> AgentId {
    "other".parse().unwrap()
}

pub fn other_agents_session() -> SessionRef {
    SessionRef { key: SessionKey::main(&other_agent()), uuid: "uuid-other".into() }
}

pub fn chain() -> Chain {
    Chain::root(AgentId::main(), None, "/tmp".into())
}

pub fn request(to: &str, text: &str) -> NewRequest {
    NewRequest::new(session(to), Message::user(text), Ceiling::default(), chain())
}

pub fn call(id: &str) -> ToolCall {
    ToolCall { id: id.into(), name: "tool".into(), arguments: id.into(), opaque: None }
}

pub fn reply(text: &str, calls: &[&str]) -> NewReply {
    let mut parts = vec![Part::Text(text.into())];
    parts.extend(calls.iter().map(|id| Part::Call(call(id))));
    NewReply { reply: Reply { parts, ..Reply::default() }, ..NewReply::default() }
}

pub fn result_of(turn: &Turn, call_id: &str) -> CallResult {
    CallResult::new(turn, &call(call_id), ToolOutput::text("result"))
}

pub fn result(turn: &Turn) -> CallResult {
    result_of(turn, "call")
}

pub fn answer(text: &str) -> TurnEnd {
    TurnEnd { outcome: Outcome { reply: text.into(), ..Outcome::default() }, chat_text: Some(text.into()) }
}

pub fn failure(cause: &str) -> TurnEnd {
    TurnEnd { outcome: Outcome::failed(cause), chat_text: None }
}

pub fn spec() -> ChildSpec {
    ChildSpec {
        chain: chain().child(&AgentId::main()),
        budgets: Vec::new(),
        models: Vec::new(),
        thinking: None,
        skills: None,
        attachments: Vec::new(),
        timeout: None,
        stays: false,
        archive_when_done: false,
        announce: AnnounceTo::Parent,
        acp: None,
        span: None,
    }
}

/// `name` is its label and its task, and the end of its key.
pub fn child(name: &str) -> NewChild {
    NewChild {
        session: session(name),
        run_id: format!("run-{name}"),
        label: Some(name.into()),
        task: name.into(),
        spec: spec(),
        ceiling: None,
        agent_ceiling: Ceiling::default(),
        claims: Vec::new(),
        after: Vec::new(),
        asked_in: EntryId(1),
        work_hash: 0,
        limit: ChildLimit(10),
        thread: None,
    }
}

pub fn scope(turn: &Turn) -> TurnScope {
    TurnScope::clone(&turn.scope)
}

pub fn question(from: &Turn, target: SessionId) -> NewSend {
    NewSend { target, scope: scope(from), text: "question".into(), max_replies: 0, limit: ChildLimit(10) }
}

pub fn chat(id: &str) -> Chat {
    let account = "bot".into();
    Chat { channel: Channel::Discord, account, id: id.into(), thread: None, is_group: false, has_threads: false }
}

pub fn chat_message(to: &str, text: &str) -> ChatMessage {
    ChatMessage { chat: chat(to), text: text.into(), max_waiting: 10 }
}

pub fn job(name: &str) -> Job {
    let spec = JobSpec {
        agent: AgentId::main(),
        schedule: Schedule::Every(HOUR),
        message: "work".into(),
        model: None,
        delivery: Delivery::None,
        active_hours: None,
    };
    let maker = Maker::Operator;
    Job { name: name.into(), spec, maker, next_at: Some(HOUR), last_at: None, last_request: None, error: None }
}

pub fn words(query: &str, limit: usize) -> Search {
    Search { query: query.into(), limit, ..Search::default() }
}
