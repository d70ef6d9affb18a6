//! Outside coding agents, driven over the Agent Client Protocol.
//!
//! Each turn has a process of its own, so an idle session holds none, and none outlives its run.

mod asking;
mod calls;
mod confined;
mod permission;
mod pipes;
mod process;
mod requests;
mod sign_in;
mod unconfined;
mod view;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ClientCapabilities, ContentBlock, FileSystemCapabilities, InitializeRequest, LoadSessionRequest, NewSessionRequest,
    PromptRequest, ReadTextFileRequest, RequestPermissionRequest, SessionId, SessionNotification, StopReason,
    TextContent, WriteTextFileRequest,
};
use agent_client_protocol::{Agent, Client, on_receive_notification, on_receive_request};
use creel_core::{Message, Outcome, text};
use creel_grants::budget::Charge;
use creel_store::{AcpSpec, Entry, EntryId};
use tokio::sync::mpsc;

pub(crate) use self::permission::{Wanted, for_spawn};
use self::pipes::Backlog;
use self::process::Process;
use self::requests::{Inbound, RemoteSession, RequestHandler};
use self::sign_in::SignIn;
use self::view::View;
use crate::turn::{Halt, TurnContext};

/// How much of an earlier conversation is repeated to an agent that cannot load it.
const MAX_RECAP_BYTES: usize = 200_000;

/// What one turn tells the agent.
struct Brief {
    /// The agent's name in the config, and its `authMethod`.
    name: String,
    auth_method: Option<String>,
    cwd: std::path::PathBuf,
    remote: Option<RemoteSession>,
    /// The conversation so far, for an agent that cannot load it.
    recap: String,
    prompt: String,
}

pub(crate) async fn converse(context: TurnContext<'_>, spec: &AcpSpec, is_resumed: bool) -> Result<Outcome, Halt> {
    let TurnContext { store, session, turn, gate, .. } = context;
    if is_resumed {
        let cause =
            "the host stopped while the outside agent worked; it was not started again, so check what it has changed";
        return Err(Halt::Failed(cause.into()));
    }
    let agent = permission::for_turn(context, spec)?;
    context.charge(Charge::ModelCall { is_priced: false }).await?;
    let entries = store.entries_after(session.id, EntryId(0)).await?;
    let (earlier, asked) = entries.split_at(entries.partition_point(|entry| entry.id <= turn.after));
    let prompt = asked.iter().map(|entry| entry.message.text()).collect::<Vec<_>>().join("\n\n");
    let view = View::new(agent, spec, gate.access.authority.mounts());
    let brief = Brief {
        name: spec.agent.clone(),
        auth_method: agent.auth_method.clone(),
        cwd: view.cwd.clone(),
        remote: store.note(session.id).await?,
        recap: recap(earlier),
        prompt,
    };

    let (mut process, pipes) = Process::start(gate, agent, spec, &view).await.map_err(Halt::failed)?;
    let backlog = Backlog::default();
    let (transport, last_words) = pipes.into_transport(backlog.clone(), view.is_confined);
    // The handlers only pass things on, so that everything is dealt with here, in order.
    let (sender, mut inbound) = mpsc::channel(16);
    macro_rules! pass_on {
        ($request:ty, $variant:path) => {{
            let sender = sender.clone();
            async move |request: $request, responder, _| Ok(_ = sender.send($variant(request, responder)).await)
        }};
    }
    let updates = sender.clone();
    let talk = Client
        .v1()
        .on_receive_notification(
            async move |note: SessionNotification, _| Ok(_ = updates.send(Inbound::Update(note.update)).await),
            on_receive_notification!(),
        )
        .on_receive_request(pass_on!(ReadTextFileRequest, Inbound::Read), on_receive_request!())
        .on_receive_request(pass_on!(WriteTextFileRequest, Inbound::Write), on_receive_request!())
        .on_receive_request(pass_on!(RequestPermissionRequest, Inbound::Permission), on_receive_request!())
        .connect_with(transport, |connection| ask(connection, brief, sender));
    let mut handler = RequestHandler::new(context, &view, backlog, process.control());
    let mut talk = Box::pin(talk);
    let mut gone = Box::pin(process.gone());
    let ended = loop {
        tokio::select! {
            biased;
            Some(next) = inbound.recv() => handler.handle(next).await?,
            ended = &mut talk => break ended.map_err(|error| error.to_string()),
            () = &mut gone => break Err("it exited before it had answered".into()),
        }
    };
    drop((talk, gone));
    while let Ok(next) = inbound.try_recv() {
        handler.handle(next).await?;
    }
    let failure = match ended {
        Ok(StopReason::EndTurn) => None,
        Ok(reason) => Some(format!("the outside agent {} stopped early: {reason:?}", spec.agent)),
        Err(error) => {
            // A key that is cut in two would no longer be recognised.
            let error = context.mask().masked(error);
            Some(format!("the outside agent {} failed: {}", spec.agent, text::shorten(&error, 1000)))
        }
    };
    let error = process.end(last_words, failure).await;
    let reply = handler.finish().await?;
    let outcome = Outcome { reply, data: None, error: error.map(|error| context.mask().masked(error)) };
    context.note_draft().await?;
    store.end_turn(turn, context.ending(outcome.clone())).await?;
    Ok(outcome)
}

async fn ask(
    agent: ConnectionTo<Agent>,
    brief: Brief,
    handler: mpsc::Sender<Inbound>,
) -> agent_client_protocol::Result<StopReason> {
    let files = FileSystemCapabilities::new().read_text_file(true).write_text_file(true);
    let hello = InitializeRequest::new(ProtocolVersion::V1).client_capabilities(ClientCapabilities::new().fs(files));
    let about = agent.send_request(hello).block_task().await?;
    let mut sign_in = SignIn::new(&agent, &brief.name, about.auth_methods);
    if let Some(method) = &brief.auth_method {
        sign_in.with(method).await?;
    }
    let mut loaded = None;
    if let Some(RemoteSession(id)) = brief.remote.filter(|_| about.agent_capabilities.load_session) {
        let request = LoadSessionRequest::new(SessionId::new(id.clone()), &brief.cwd);
        let answer = sign_in.if_asked(|| agent.send_request(request.clone()).block_task()).await?;
        loaded = answer.ok().map(|_| SessionId::new(id));
    }
    let (id, text) = match loaded {
        Some(id) => (id, brief.prompt),
        None => {
            let request = NewSessionRequest::new(brief.cwd);
            let opened = sign_in.if_asked(|| agent.send_request(request.clone()).block_task()).await??;
            (opened.session_id, brief.recap + &brief.prompt)
        }
    };
    let _ = handler.send(Inbound::Begun(RemoteSession(id.to_string()))).await;
    let prompt = PromptRequest::new(id, vec![ContentBlock::Text(TextContent::new(text))]);
    // A prompt is never sent twice: the agent may have done part of the work.
    let answer = agent.send_request(prompt).block_task().await.map_err(|error| sign_in.explain(error))?;
    Ok(answer.stop_reason)
}

fn recap(earlier: &[Entry]) -> String {
    let spoken = earlier.iter().map(|entry| &entry.message).filter(|message| !matches!(message, Message::Tool { .. }));
    let all: String = spoken
        .filter(|message| !message.text().is_empty())
        .map(|message| format!("{}: {}\n\n", message.role(), message.text()))
        .collect();
    let latest = &all[all.ceil_char_boundary(all.len().saturating_sub(MAX_RECAP_BYTES))..];
    if latest.is_empty() {
        String::new()
    } else {
        format!("The conversation so far:\n{}\n\n", text::fenced(latest.trim_end()))
    }
}
