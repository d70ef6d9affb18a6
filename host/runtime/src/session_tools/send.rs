//! `sessions_send`.

use creel_core::{Message, Sender, SessionKey, Status, ToolOutput, text};
use creel_grants::budget::Ceiling;
use creel_grants::outside;
use creel_grants::sessions::{self, Kinship};
use creel_grants::spawning::ChildLimit;
use creel_store::{
    ChildSpec, NewRequest, NewSend, NotSent, Posted, Session, SessionFilter, SessionRef, TurnScope, unless_conflict,
};
use creel_tools::Traits;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Result, ToolContext, ToolError, failed};
use super::definition::{REPEATABLE, SessionTool};
use super::visibility;
use crate::request::MAX_MESSAGE_BYTES;

const DEFAULT_WAIT_SECONDS: u32 = 30;

/// Send a message to another session, by key or label, and wait for its reply. A late reply comes as a message.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SendMessage {
    message: String,
    session_key: Option<String>,
    label: Option<String>,
    #[schemars(skip)]
    agent_id: Option<String>,
    /// Default 30; 0: don't wait.
    timeout_seconds: Option<u32>,
}

/// How a send that waits has ended.
enum Waited {
    Reply(String),
    Failure(String),
    Timeout,
}

impl SessionTool for SendMessage {
    const NAME: &str = "sessions_send";
    /// A send that waits has its effect long before its result.
    const TRAITS: Traits = Traits { is_safe_to_repeat: false, ..REPEATABLE };

    async fn run(self, context: ToolContext<'_>) -> Result {
        check_message(&self.message)?;
        let seconds = self.timeout_seconds.unwrap_or(DEFAULT_WAIT_SECONDS);
        let target = self.target(context).await?;
        if target.archived {
            return Err(not_sent(&target.key, NotSent::Archived));
        }
        if context.turn.is_detached() && seconds > 0 {
            return ask_as_request(context, &target, self.message, seconds).await;
        }
        let send = NewSend {
            target: target.id,
            scope: scope_for(context, &target).await?,
            text: self.message,
            max_replies: context.config.session.agent_to_agent.max_ping_pong_turns,
            limit: ChildLimit::of(context.config),
        };
        if seconds > 0 {
            return send_and_wait(context, &target.key, send, seconds).await;
        }
        let accepted = json!({ "status": "accepted", "sessionKey": target.key });
        context.store.send(send, context.result(&accepted)).await?.map_err(|why| not_sent(&target.key, why))?;
        context.committed(accepted)
    }
}

impl SendMessage {
    async fn target(&self, context: ToolContext<'_>) -> Result<Session> {
        fn given(field: &Option<String>) -> Option<&str> {
            field.as_deref().filter(|text| !text.is_empty())
        }
        match (given(&self.session_key), given(&self.label), given(&self.agent_id)) {
            (Some(name), None, None) => {
                open_if_main(context, visibility::key_for(context, name)?).await?;
                visibility::find(context, name).await
            }
            (None, Some(label), agent) => by_label(context, label, agent).await,
            _ => Err(failed("give either sessionKey, or label with an optional agentId")),
        }
    }
}

/// An agent's main session can always be addressed, even before its first message.
async fn open_if_main(context: ToolContext<'_>, key: SessionKey) -> Result<()> {
    if key.kind() != "main" || context.store.current_session(&key).await?.is_some() {
        return Ok(());
    }
    context.agent(key.agent().as_str())?;
    visibility::check(context, &key, Kinship::Unrelated)?;
    let uuid = context.services.ids.uuid().to_string();
    // A conflict means that someone else has just made it.
    unless_conflict(context.store.open_session(SessionRef { key, uuid }).await)?;
    Ok(())
}

/// The caller's own newest child goes before any other session with that label.
async fn by_label(context: ToolContext<'_>, label: &str, agent: Option<&str>) -> Result<Session> {
    let agent = agent.map(|id| context.agent(id)).transpose()?.map(|agent| agent.id.clone());
    let filter = SessionFilter { agent, label: Some(label.into()), archived_too: false };
    let mut labelled = context.store.sessions(filter).await?;
    labelled.sort_by_key(|session| session.id);
    if let Some(child) = labelled.iter().rfind(|session| session.is_child_of(context.session.id)) {
        visibility::check(context, &child.key, Kinship::Descendant)?;
        return Ok(child.clone());
    }
    let mut visible = Vec::new();
    for session in labelled {
        if visibility::is_visible(context, &session).await? {
            visible.push(session);
        }
    }
    match &visible[..] {
        [only] => Ok(only.clone()),
        [] => Err(failed(format!("no session that you can reach has the label {label:?}; it may have been archived"))),
        all => {
            let keys = text::listed(all.iter().map(|session| &session.key));
            Err(failed(format!("the label {label:?} is ambiguous; use one of {keys}")))
        }
    }
}

async fn send_and_wait(context: ToolContext<'_>, target: &SessionKey, send: NewSend, seconds: u32) -> Result {
    let (store, sender) = (context.store, context.session.id);
    let pending = store.send_and_pause(context.turn, send).await?.map_err(|why| not_sent(target, why))?;
    context.wait(seconds, || async { Ok(store.answer(sender, pending).await?.is_some()) }).await?;
    let Some(answer) = store.answer(sender, pending).await? else {
        return Ok(ToolOutput::json(Waited::Timeout.to_json(target, seconds)));
    };
    let waited = match answer.message {
        Message::Announce(run) if run.status == Status::Completed => Waited::Reply(run.reply),
        Message::User { text, sender: Sender::Host, .. } => Waited::Failure(text),
        Message::User { text, .. } => Waited::Reply(text),
        other => Waited::Failure(other.text().into_owned()),
    };
    let result = waited.to_json(target, seconds);
    store.take_answer(answer.mail, context.result(&result)).await?;
    context.committed(result)
}

/// A direct caller has no turn that could take a reply, so its message is a request of its own.
async fn ask_as_request(context: ToolContext<'_>, target: &Session, text: String, seconds: u32) -> Result {
    let store = context.store;
    let TurnScope { chain, budgets, hops, .. } = scope_for(context, target).await?;
    let message = Message::from(Sender::Session(context.session.key.clone()), text);
    let ceiling = Ceiling::for_request(context.own_agent()?.budget);
    let request = NewRequest { budgets, hops, ..NewRequest::new(target.reference(), message, ceiling, chain) };
    let Posted::New { request, .. } = store.post_request(request).await? else {
        return Err(creel_store::Error::Conflict.into());
    };
    context.wait(seconds, || async { Ok(store.request(request).await?.is_finished) }).await?;
    let state = store.request(request).await?;
    let waited = match state.error {
        _ if !state.is_finished => Waited::Timeout,
        Some(error) => Waited::Failure(error),
        None => Waited::Reply(state.reply),
    };
    Ok(ToolOutput::json(waited.to_json(&target.key, seconds)))
}

impl Waited {
    fn to_json(&self, target: &SessionKey, seconds: u32) -> Value {
        match self {
            Self::Reply(reply) => json!({ "status": "ok", "reply": reply, "sessionKey": target }),
            Self::Failure(error) => json!({ "status": "error", "error": error, "sessionKey": target }),
            Self::Timeout => {
                let error =
                    format!("no reply within {seconds} s; the session goes on, and its reply will come as a message");
                json!({ "status": "timeout", "error": error, "sessionKey": target })
            }
        }
    }
}

fn not_sent(target: &SessionKey, why: NotSent) -> ToolError {
    match why {
        NotSent::Archived => failed(format!("{target} has been archived; spawn a new subagent")),
        NotSent::Cycle => failed(format!(
            "cycle: {target} is this session, or is waiting for it, so it could never answer; reply to it instead"
        )),
        NotSent::Refused(refusal) => ToolError::Refused(refusal),
    }
}

pub(super) fn check_message(message: &str) -> Result<()> {
    if message.trim().is_empty() || message.len() > MAX_MESSAGE_BYTES {
        return Err(failed("message must hold some text, and at most 1 MiB"));
    }
    Ok(())
}

/// What the target's turn runs under: its own authority and budgets, and the sender's as well.
pub(super) async fn scope_for(context: ToolContext<'_>, target: &Session) -> Result<TurnScope> {
    let (store, sender) = (context.store, &context.turn.scope);
    sessions::check_hops(sender.hops, &target.key)?;
    let agent = context.agent(target.key.agent().as_str())?;
    let spec = store.note::<ChildSpec>(target.id).await?;
    let (own_chain, mut budgets) = match &spec {
        Some(spec) => (spec.chain.clone(), spec.budgets.clone()),
        None => (context.access.setup.root_chain(&agent.id, None, &target.uuid), Vec::new()),
    };
    own_chain.check_drafts_of(&context.access.chain)?;
    let chain = own_chain.under(&context.access.chain, context.own_agent()?);
    if let Some(acp) = spec.as_ref().and_then(|spec| spec.acp.as_ref()) {
        outside::check_sender(context.config, &acp.agent, &own_chain, &chain)?;
        let authority = context.access.setup.authority(&chain)?;
        outside::check_tool_policy(&authority, &acp.agent)?;
        outside::check_needs_no_approval(&authority, &acp.agent)?;
    }
    budgets.extend(store.agent_budget(sender.request, agent.id.clone(), Ceiling::for_request(agent.budget)).await?);
    budgets.extend(&sender.budgets);
    budgets.sort();
    budgets.dedup();
    Ok(TurnScope {
        chain,
        request: sender.request,
        budgets,
        hops: sender.hops + 1,
        model: None,
        chat: sender.chat.clone(),
        trace: sender.trace.clone(),
    })
}
