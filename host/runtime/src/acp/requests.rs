//! What an outside agent says and asks for. Each request is judged and audited as the built-in tool that does the same.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{
    ContentBlock, PermissionOptionKind, ReadTextFileRequest, ReadTextFileResponse, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, SessionUpdate, ToolCallContent,
    ToolCallUpdate, ToolCallUpdateFields, ToolKind, WriteTextFileRequest, WriteTextFileResponse,
};
use agent_client_protocol::{Error, V1};
use creel_core::config::AcpAgent;
use creel_core::path::GuestPath;
use creel_core::{Message, Part, Reply, ToolCall, ToolOutput, text};
use creel_grants::{FileOp, Refusal};
use creel_sandbox::fs::{self, Files, trail};
use creel_store::AcpSpec;
use serde_json::{Value, json};

use super::{Remote, permit};
use crate::Event;
use crate::turn::{Halt, Scene};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_REPLY_BYTES: usize = 8 << 20;
/// Tool calls in one turn, and paths in one call.
const MAX_CALLS: usize = 10_000;
const MAX_PATHS: usize = 256;
/// The protocol's codes for "resource not found" and "internal error".
const NOT_FOUND: i32 = -32002;
const FAILED: i32 = -32603;

type Responder<T> = agent_client_protocol::Responder<T, V1>;

#[allow(clippy::large_enum_variant, reason = "few are held at once")]
pub(super) enum Inbound {
    /// The prompt is about to be sent, in the conversation with this id. Earlier updates only replay history.
    Begun(String),
    Update(SessionUpdate),
    Read(ReadTextFileRequest, Responder<ReadTextFileResponse>),
    Write(WriteTextFileRequest, Responder<WriteTextFileResponse>),
    Permission(RequestPermissionRequest, Responder<RequestPermissionResponse>),
}

/// What a tool call would do.
#[derive(Clone, Default)]
struct Intent {
    kind: Option<ToolKind>,
    paths: Vec<PathBuf>,
    url: Option<String>,
}

impl Intent {
    fn update(&mut self, fields: &ToolCallUpdateFields) {
        let diffs = fields.content.iter().flatten().filter_map(|content| match content {
            ToolCallContent::Diff(diff) => Some(&diff.path),
            _ => None,
        });
        for path in fields.locations.iter().flatten().map(|location| &location.path).chain(diffs) {
            if self.paths.len() <= MAX_PATHS && !self.paths.contains(path) {
                self.paths.push(path.clone());
            }
        }
        self.kind = fields.kind.or(self.kind);
        self.url =
            fields.raw_input.as_ref().and_then(|input| input["url"].as_str()).map(Into::into).or(self.url.take());
    }
}

pub(super) struct Desk<'a> {
    scene: &'a Scene<'a>,
    agent: &'a AcpAgent,
    spec: &'a AcpSpec,
    begun: bool,
    intents: HashMap<String, Intent>,
    calls: usize,
    /// The last thing that it said before a tool call.
    said: String,
    /// The end of its streamed text, while that may be the start of a secret.
    held_text: String,
}

impl<'a> Desk<'a> {
    pub fn new(scene: &'a Scene<'a>, agent: &'a AcpAgent, spec: &'a AcpSpec) -> Self {
        Self {
            scene,
            agent,
            spec,
            begun: false,
            intents: HashMap::new(),
            calls: 0,
            said: String::new(),
            held_text: String::new(),
        }
    }

    /// A response that cannot be sent means that the connection has ended, which the caller learns by itself.
    pub async fn handle(&mut self, inbound: Inbound) -> Result<(), Halt> {
        let Scene { host, session, .. } = *self.scene;
        match inbound {
            Inbound::Begun(id) => {
                self.begun = true;
                host.write(|tx| tx.set_note(session.id, &Remote(id)))?;
            }
            Inbound::Update(update) if self.begun => self.follow(update)?,
            Inbound::Update(_) => {}
            Inbound::Read(ReadTextFileRequest { path, line, limit, .. }, responder) => {
                let read = self.on_file("read", &path, |files, path| {
                    let bytes = files.read(path, MAX_FILE_BYTES + 1)?;
                    let text = Some(bytes)
                        .filter(|bytes| bytes.len() as u64 <= MAX_FILE_BYTES)
                        .and_then(|bytes| String::from_utf8(bytes).ok());
                    let text = text.ok_or_else(|| std::io::Error::other("it is not UTF-8 text of at most 16 MiB"))?;
                    let lines = text.split_inclusive('\n').skip(line.unwrap_or(1).saturating_sub(1) as usize);
                    Ok(lines.take(limit.map_or(usize::MAX, |limit| limit as usize)).collect())
                })?;
                let _ = responder.respond_with_result(read.map(ReadTextFileResponse::new));
            }
            Inbound::Write(WriteTextFileRequest { path, content, .. }, responder) => {
                let written = self.on_file("write", &path, |files, path| {
                    files.write(path, content.as_bytes()).map(|()| String::new())
                })?;
                let _ = responder.respond_with_result(written.map(|_| WriteTextFileResponse::new()));
            }
            Inbound::Permission(RequestPermissionRequest { tool_call, options, .. }, responder) => {
                // "Always" would let later calls go unjudged.
                let kind = if self.approve(tool_call).await? {
                    PermissionOptionKind::AllowOnce
                } else {
                    PermissionOptionKind::RejectOnce
                };
                let chosen = options.into_iter().find(|option| option.kind == kind);
                let chosen = chosen
                    .map(|option| RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id)));
                let _ = responder
                    .respond(RequestPermissionResponse::new(chosen.unwrap_or(RequestPermissionOutcome::Cancelled)));
            }
        }
        Ok(())
    }

    fn follow(&mut self, update: SessionUpdate) -> Result<(), Halt> {
        let Scene { host, progress, .. } = *self.scene;
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                let ContentBlock::Text(piece) = chunk.content else { return Ok(()) };
                if progress.streamed.lock().len() + piece.text.len() > MAX_REPLY_BYTES {
                    return Err(Halt::Failed("the outside agent's reply passed the limit of 8 MiB".into()));
                }
                progress.streamed.lock().push_str(&piece.text);
                let safe = host.mask.stream(&mut self.held_text, &piece.text);
                self.show(safe);
            }
            SessionUpdate::ToolCall(call) => {
                let arguments = json!({ "kind": call.kind, "title": text::shorten(&call.title, 500) });
                let ToolCallUpdate { tool_call_id, fields, .. } = call.into();
                self.intents.entry(tool_call_id.to_string()).or_default().update(&fields);
                self.record("acp", arguments, ToolOutput::text("The outside agent runs this itself."))?;
            }
            SessionUpdate::ToolCallUpdate(ToolCallUpdate { tool_call_id, fields, .. }) => {
                self.intents.get_mut(&tool_call_id.to_string()).into_iter().for_each(|intent| intent.update(&fields));
            }
            _ => {}
        }
        Ok(())
    }

    async fn approve(&mut self, ToolCallUpdate { tool_call_id, fields, .. }: ToolCallUpdate) -> Result<bool, Halt> {
        let mut intent = self.intents.get(&tool_call_id.to_string()).cloned().unwrap_or_default();
        intent.update(&fields);
        let title = text::shorten(fields.title.as_deref().unwrap_or("its request"), 500).into_owned();
        let names_paths = (1..=MAX_PATHS).contains(&intent.paths.len());
        let any = |is: fn(&Path) -> bool| intent.paths.iter().any(|path| is(&self.spec.cwd.join(path)));
        let (tool, write) = match intent.kind {
            Some(ToolKind::Think) if intent.paths.is_empty() && intent.url.is_none() => return Ok(true),
            // A verdict on a link's target is none on its name, and nothing says where a folder's files would land.
            Some(ToolKind::Delete | ToolKind::Move) if any(Path::is_symlink) => ("exec", false),
            Some(ToolKind::Move) if any(Path::is_dir) => ("exec", false),
            Some(ToolKind::Read | ToolKind::Search) if names_paths => ("read", false),
            Some(ToolKind::Edit | ToolKind::Delete | ToolKind::Move) if names_paths => ("write", true),
            Some(ToolKind::Fetch) => ("web_fetch", false),
            _ => ("exec", false),
        };
        if matches!(tool, "read" | "write") {
            for path in &intent.paths {
                if self
                    .on_file(tool, path, |files, path| files.check_tree(path, write).map(|()| String::new()))?
                    .is_err()
                {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        let (gate, arguments) = (self.scene.gate, json!({ "title": title, "url": intent.url }));
        let unjudged = |reason: &str, fix| Err(Refusal::new(&title, "global policy", reason, fix));
        let mut recording = gate.record(tool, &arguments.to_string());
        let output = match gate.admit_sandboxed(tool, &mut recording) {
            Err(refused) => refused,
            Ok(call) => match match (intent.kind, intent.url.and_then(|url| url.parse().ok())) {
                (Some(ToolKind::Fetch), Some(url)) => gate.host.network().check(&call, "GET", &url).await,
                (Some(ToolKind::Execute), _) if permit::is_narrowed(&gate.chain) => unjudged(
                    "its spawn was narrowed, and a command outside the sandbox could not be held to that",
                    None,
                ),
                (Some(ToolKind::Execute), _) if self.agent.allow_exec => Ok(()),
                (Some(ToolKind::Execute), _) => unjudged(
                    "an outside agent's commands are not sandboxed",
                    Some(format!("set acp.agents.{}.allowExec", self.spec.agent)),
                ),
                _ => unjudged("it does not say which files or URL it would touch", None),
            } {
                Ok(()) => ToolOutput::text("Approved."),
                Err(refusal) => recording.refuse(Some(refusal.clone()), ToolOutput::error(refusal.to_string())),
            },
        };
        let output = recording.finish(output);
        let approved = !output.is_error;
        self.record(tool, arguments, output).map(|()| approved)
    }

    /// Does something to the file at a host path, under `tool`'s permit.
    fn on_file(
        &mut self,
        tool: &str,
        path: &Path,
        act: impl FnOnce(&Files, &GuestPath) -> fs::Result<String>,
    ) -> Result<Result<String, Error>, Halt> {
        let (gate, arguments) = (self.scene.gate, json!({ "path": text::shorten(&path.to_string_lossy(), 4096) }));
        let (mut recording, mut code) = (gate.record(tool, &arguments.to_string()), FAILED);
        let output = match gate.admit_sandboxed(tool, &mut recording) {
            Ok(creel_sandbox::Call { permit: Some(permit), claims, footprint, .. }) => {
                // The agent means the host's `/tmp`, not a guest's, so the path is never read as a guest's.
                let real = trail(&self.spec.cwd.join(path)).real;
                let guest = GuestPath::new(permit.mounts().guest_path(&real));
                if permit.mounts().locate(&guest).is_some_and(|(_, host)| host == real) {
                    act(&Files::new(permit, claims, footprint), &guest).map_or_else(
                        |error| {
                            code = if error.is_missing() { NOT_FOUND } else { FAILED };
                            ToolOutput::error(if let fs::Error::Refused(_) = error {
                                "Refused.".into()
                            } else {
                                error.to_string()
                            })
                        },
                        ToolOutput::text,
                    )
                } else {
                    let op = if tool == "write" { FileOp::Write } else { FileOp::Read };
                    let refusal = permit.outside(op, &GuestPath::new(&real), &real);
                    recording.refuse(Some(refusal.clone()), ToolOutput::error(refusal.to_string()))
                }
            }
            other => other.err().unwrap_or_else(|| ToolOutput::error("there are no files here")),
        };
        let output = recording.finish(output);
        let said = output.to_text().into_owned();
        let answer = if output.is_error { Err(Error::new(code, said)) } else { Ok(said) };
        self.record(tool, arguments, if output.is_error { output } else { ToolOutput::text("Allowed.") })?;
        Ok(answer)
    }

    /// Adds a call and its result to the transcript, after what the agent said before it.
    fn record(&mut self, tool: &str, arguments: Value, output: ToolOutput) -> Result<(), Halt> {
        let Scene { host, session, turn, .. } = *self.scene;
        self.calls += 1;
        if self.calls > MAX_CALLS {
            return Err(Halt::Failed(format!(
                "the outside agent passed the limit of {MAX_CALLS} tool calls in a turn"
            )));
        }
        let (id, arguments) = (format!("acp_{}_{}", turn.id, self.calls), host.mask.masked(arguments.to_string()));
        let mut reply = self.take_reply();
        host.emit_in(turn, || Event::ToolCall {
            session_key: session.key.to_string(),
            tool: tool.into(),
            arguments: arguments.clone(),
        });
        reply.parts.push(Part::Call(ToolCall { id: id.clone(), name: tool.into(), arguments, opaque: None }));
        let result = Message::Tool { call_id: id, name: tool.into(), output };
        Ok(host
            .write(|tx| tx.append(turn, Message::Assistant(reply)).and_then(|_| tx.append(turn, result)).map(drop))?)
    }

    fn show(&self, text: String) {
        let Scene { host, session, turn, .. } = *self.scene;
        if !text.is_empty() {
            host.emit_in(turn, || Event::Text { session_key: session.key.to_string(), text });
        }
    }

    fn take_reply(&mut self) -> Reply {
        let rest = std::mem::take(&mut self.held_text);
        self.show(self.scene.host.mask.masked(rest));
        let text = self.scene.host.mask.masked(std::mem::take(&mut *self.scene.progress.streamed.lock()));
        let mut reply = Reply { model: format!("acp/{}", self.spec.agent), ..Reply::default() };
        if !text.trim().is_empty() {
            self.said.clone_from(&text);
            reply.parts.push(Part::Text(text));
        }
        reply
    }

    /// Stores what is left of the reply, and returns the last thing that the agent said.
    pub fn finish(mut self) -> Result<String, Halt> {
        let reply = self.take_reply();
        if !reply.parts.is_empty() {
            self.scene.host.write(|tx| tx.append(self.scene.turn, Message::Assistant(reply)))?;
        }
        Ok(self.said)
    }
}
