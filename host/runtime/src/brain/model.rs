//! A model as a brain: what a turn does about each way in which a reply can end or fail.

use creel_core::{Mask, Message, Part, Reply, Thinking, text};
use creel_models::{Completion, Error, ErrorKind, Model, Offer, Request, StopReason};
use creel_store::Note;
use serde::{Deserialize, Serialize};

use super::call::{self, Audience, ModelCalls};
use super::context::{self, BYTES_PER_TOKEN};
use super::conversation::{Conversation, Room};
use super::notices::{Clock, Snapshot};
use crate::prompt::{self, Prompt};
use crate::turn::{Halt, Scene};

/// The fewest bytes of messages that a request is cut to.
const MIN_ROOM: usize = 2000;
/// The prompt and the tools are English, which takes fewer tokens than [`BYTES_PER_TOKEN`] allows for.
const PROMPT_BYTES_PER_TOKEN: usize = 4;

/// What a session's model was last given, for `sessions export`.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Context {
    pub system_prompt: String,
    pub workspace: String,
    pub tools: Vec<String>,
}

impl Note for Context {
    const NAME: &str = "context";
}

pub(crate) struct ModelBrain<'a> {
    /// The model in use, and then its fallbacks.
    names: &'a [String],
    /// The first of `names`, once its window has been asked for.
    model: Option<Model<'a>>,
    system: String,
    system_end: String,
    tools: Vec<&'a Offer>,
    has_history_tool: bool,
    thinking: Option<Thinking>,
    conversation: Conversation,
}

/// How one request ended, when it gave no whole reply.
enum Setback {
    /// Another model may do better.
    Error(Error),
    /// The model began a reply, and it did not finish.
    Unfinished(Box<Reply>, StopReason),
}

impl<'a> ModelBrain<'a> {
    pub fn new(scene: &Scene<'a>, names: &'a [String]) -> Result<Self, Halt> {
        let Scene { host, spec, gate, .. } = *scene;
        let (tools, tool_names): (Vec<_>, Vec<_>) =
            gate.offered().map(|tool| (tool.offer(), tool.spec.name.clone())).unzip();
        let (prompt, clock) = (prompt::build(scene), Clock::new(&host.config));
        let snapshot = snapshot_for_turn(scene, &prompt, &clock, &tool_names)?;
        Ok(Self {
            names,
            model: None,
            system: prompt.with_memory(&snapshot.memory),
            system_end: system_end(&prompt, &clock, &snapshot),
            tools,
            has_history_tool: tool_names.iter().any(|name| name == "sessions_history"),
            thinking: spec.map_or(host.config.defaults.thinking_default, |spec| spec.thinking),
            conversation: Conversation::open(scene, clock, snapshot)?,
        })
    }

    /// The next whole reply.
    pub async fn step(&mut self, scene: &Scene<'a>) -> Result<Reply, Halt> {
        let mut failures = Vec::new();
        // A model that has failed stays out for the rest of the turn, so its waits are paid once.
        while let Some((name, fallbacks)) = self.names.split_first() {
            let asked = match self.model(scene, name).await {
                Ok(model) => {
                    self.ask(&ModelCalls { scene, model: &model, has_fallback: !fallbacks.is_empty() }).await?
                }
                Err(error) => {
                    let error = error.tidied(&scene.host.mask);
                    call::report(scene, name, &error);
                    Err(Setback::Error(error))
                }
            };
            match asked {
                Ok(reply) => return Ok(reply),
                Err(Setback::Unfinished(reply, stop)) => return Err(unfinished(*reply, &stop, &scene.host.mask)),
                Err(Setback::Error(error)) => failures.push(format!("{name}: {error}")),
            }
            self.model = None;
            self.names = fallbacks;
        }
        Err(failures.join("; then ").into())
    }

    async fn model(&mut self, scene: &Scene<'a>, name: &'a str) -> Result<Model<'a>, Error> {
        if let Some(model) = &self.model {
            return Ok(model.clone());
        }
        let host = scene.host;
        let mut model = Model::find(&host.config, name).map_err(|known| Error::new(ErrorKind::UnknownModel, known))?;
        Box::pin(host.models.learn_window(&mut model)).await?;
        let needed = self.fixed_bytes() / PROMPT_BYTES_PER_TOKEN + MIN_ROOM / BYTES_PER_TOKEN;
        if let Some(window) = model.window().filter(|window| model.cuts_prompts() && needed > *window as usize) {
            let advice = format!(
                "the prompt and the tools need about {needed} tokens, and Ollama would cut them to its window of {window}; \
                 start Ollama with OLLAMA_CONTEXT_LENGTH=65536, or give the agent fewer tools"
            );
            return Err(Error::new(ErrorKind::TooLong, advice));
        }
        Ok(self.model.insert(model).clone())
    }

    /// The bytes of the prompt and the tools.
    fn fixed_bytes(&self) -> usize {
        self.system.len() + self.system_end.len() + self.tools.iter().map(|tool| tool.size()).sum::<usize>()
    }

    /// Asks one model, and asks again for as long as a smaller or cleaner request may help.
    async fn ask(&mut self, calls: &ModelCalls<'_>) -> Result<Result<Reply, Setback>, Halt> {
        let scene = calls.scene;
        let limit = calls.model.input_limit() as usize * BYTES_PER_TOKEN;
        let mut room = Room { bytes: limit.saturating_sub(self.fixed_bytes()).max(MIN_ROOM), is_guess: false };
        loop {
            let (sent_bytes, result) = self.request(calls, room).await?;
            let kind = match &result {
                Err(Setback::Error(error)) => error.kind,
                Err(Setback::Unfinished(_, StopReason::WindowFull(_))) => ErrorKind::TooLong,
                Err(Setback::Unfinished(_, StopReason::Refused(_))) => ErrorKind::Refused,
                // The provider took the request, whatever came of the reply.
                Ok(_) | Err(Setback::Unfinished(..)) => {
                    self.conversation.keep_trial(scene)?;
                    return Ok(result);
                }
            };
            let too_many = sent_bytes.min(room.bytes);
            if kind == ErrorKind::TooLong && too_many > MIN_ROOM {
                room = Room { bytes: (too_many / 2).max(MIN_ROOM), is_guess: true };
            } else if !self.conversation.leave_out_more(kind, scene.turn.after) {
                Box::pin(self.conversation.drop_trial(scene, kind)).await?;
                return Ok(result);
            }
            if let Err(Setback::Unfinished(_, stop)) = &result {
                call::report(scene, calls.model.name, &Error::new(kind, stop.to_string()).tidied(&scene.host.mask));
            }
        }
    }

    /// Compacts the conversation to `room` and sends it. Also returns the bytes of the messages.
    async fn request(&mut self, calls: &ModelCalls<'_>, room: Room) -> Result<(usize, Result<Reply, Setback>), Halt> {
        self.conversation.catch_up(calls.scene).await?;
        // Boxed, since it is rare and thousands of turns may be waiting on their models.
        if let Err(error) = Box::pin(self.conversation.compact(calls, room)).await? {
            return Ok((room.bytes, Err(Setback::Error(error))));
        }
        let messages = self.conversation.messages(calls.scene, room.bytes, self.has_history_tool)?;
        let messages: Vec<&Message> = messages.iter().map(AsRef::as_ref).collect();
        let request = Request {
            system: &self.system,
            system_end: &self.system_end,
            messages: &messages,
            tools: &self.tools,
            // Without its reasoning, a tool round that is under way is accepted only with thinking off.
            thinking: self.thinking.filter(|_| !self.conversation.tries_without_reasoning()),
            idle_timeout: calls.idle_timeout(),
        };
        let result = match calls.call(&request, Audience::User).await? {
            Err(error) => Err(Setback::Error(error)),
            Ok(Completion { reply, stop: StopReason::Finished })
                if is_empty(&reply) && self.conversation.awaits_answer() =>
            {
                calls.pay(reply.usage)?;
                let what = if reply.parts.iter().any(|part| matches!(part, Part::Opaque(_))) {
                    "only reasoning"
                } else {
                    "nothing"
                };
                let error = Error::new(ErrorKind::Unreadable, format!("the model answered with {what}"));
                call::report(calls.scene, calls.model.name, &error);
                Err(Setback::Error(error))
            }
            Ok(Completion { reply, stop: StopReason::Finished }) => Ok(reply),
            Ok(Completion { reply, stop }) => {
                calls.pay(reply.usage)?;
                Err(Setback::Unfinished(Box::new(reply), stop))
            }
        };
        Ok((messages.iter().map(|message| context::size(message)).sum(), result))
    }
}

fn system_end(prompt: &Prompt, clock: &Clock, snapshot: &Snapshot) -> String {
    clock.prompt_line(snapshot.time) + &prompt.attachments
}

/// The session's snapshot, brought up to date and stored. If anything else in the prompt has changed, there is no cache
/// to keep, and a new one is taken.
fn snapshot_for_turn(scene: &Scene<'_>, prompt: &Prompt, clock: &Clock, tools: &[String]) -> Result<Snapshot, Halt> {
    let Scene { host, session, gate, turn, .. } = scene;
    let context_with = |snapshot: &Snapshot| Context {
        system_prompt: prompt.with_memory(&snapshot.memory) + &system_end(prompt, clock, snapshot),
        workspace: gate.authority.workspace().display().to_string(),
        tools: tools.to_vec(),
    };
    let (stored_context, stored) =
        host.store.read(|db| Ok((db.note::<Context>(session.id)?, db.note::<Snapshot>(session.id)?)))?;
    let updated = match stored.clone() {
        Some(old) if stored_context == Some(context_with(&old)) && !old.holds_secret(&host.mask) => {
            old.updated(&prompt.memory, turn.after)
        }
        _ => None,
    };
    let snapshot = updated.unwrap_or_else(|| Snapshot::new(creel_core::now(), &prompt.memory));
    if stored.as_ref() != Some(&snapshot) {
        host.write(|tx| {
            tx.set_note(session.id, &context_with(&snapshot))?;
            tx.set_note(session.id, &snapshot)
        })?;
    }
    Ok(snapshot)
}

fn is_empty(reply: &Reply) -> bool {
    reply.calls().next().is_none() && reply.text().trim().is_empty()
}

/// Ends the turn with the reply's text. Its calls may be incomplete or unwanted, so none runs.
fn unfinished(reply: Reply, stop: &StopReason, mask: &Mask) -> Halt {
    let mut cause = format!("{}: {}", reply.model, text::shorten(&mask.masked(stop.to_string()), 1000));
    if reply.calls().next().is_some() {
        cause += "; its tool calls were not run";
    }
    let text = reply.text();
    // Text that was cut off stays, so that the model can go on from it. Refused text would only be refused again.
    let is_kept = !matches!(stop, StopReason::Refused(_)) && !text.trim().is_empty();
    let kept = is_kept
        .then(|| Box::new(Reply { model: reply.model, parts: vec![Part::Text(text.clone())], ..Reply::default() }));
    Halt::Unfinished { cause, text, kept }
}
