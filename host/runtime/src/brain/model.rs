//! A model as a brain: what a turn does about each way in which a reply can end or fail.

use creel_core::{Mask, Message, Part, Reply, Thinking, text};
use creel_models::{Completion, Error, ErrorKind, Offer, Request, StopReason};
use creel_store::{Note, NoteValue};
use serde::{Deserialize, Serialize};

use super::call::{self, Audience, ModelCalls};
use super::chosen::Chosen;
use super::conversation::{Conversation, Room};
use super::notices::{Snapshot, UserTime};
use super::offer::ToolOffer;
use super::prompt::Prompt;
use super::window::{self, BYTES_PER_TOKEN};
use crate::turn::{Halt, TurnContext};

/// The fewest bytes of messages that a request is cut to.
const MIN_ROOM: usize = 2000;
/// The prompt and the tools are English, which takes fewer tokens than [`BYTES_PER_TOKEN`] allows for.
const PROMPT_BYTES_PER_TOKEN: usize = 4;

/// What a session's model was last given, for `sessions export`.
#[doc(hidden)]
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastContext {
    pub system_prompt: String,
    pub workspace: String,
    pub tools: Vec<String>,
}

impl Note for LastContext {
    const NAME: &str = "context";
}

pub(crate) struct ModelBrain<'a> {
    context: TurnContext<'a>,
    /// The model in use, and then its fallbacks.
    names: &'a [String],
    /// The first of `names`, once its window has been asked for.
    model: Option<Chosen<'a>>,
    system: String,
    system_end: String,
    offer: ToolOffer<'a>,
    /// Those of the step that is under way.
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
    pub async fn new(context: TurnContext<'a>, names: &'a [String]) -> Result<Self, Halt> {
        let offer = ToolOffer::new(context);
        let tool_names: Vec<String> = offer.fixed.iter().map(|tool| tool.spec.name.clone()).collect();
        let prompt = Prompt::build(context, &offer.prompt_line());
        let user_time = UserTime::new(context.config());
        let snapshot = snapshot_for_turn(context, &prompt, &user_time, &tool_names).await?;
        Ok(Self {
            context,
            names,
            model: None,
            system: prompt.with_memory(&snapshot.memory),
            system_end: system_end(&prompt, &user_time, &snapshot),
            offer,
            tools: Vec::new(),
            has_history_tool: tool_names.iter().any(|name| name == "sessions_history"),
            thinking: context.spec.map_or(context.config().defaults.thinking_default, |spec| spec.thinking),
            conversation: Conversation::open(context, user_time, snapshot).await?,
        })
    }

    /// The next whole reply.
    pub async fn step(&mut self) -> Result<Reply, Halt> {
        let context = self.context;
        self.tools = self.offer.current(context).await?;
        let mut failures = Vec::new();
        // A model that has failed stays out for the rest of the turn, so its waits are paid once.
        while let Some((name, fallbacks)) = self.names.split_first() {
            let asked = match self.model(name).await {
                Ok(model) => self.ask(&ModelCalls { context, model, has_fallback: !fallbacks.is_empty() }).await?,
                Err(error) => {
                    let error = error.tidied(context.mask());
                    call::report(context, name, &error);
                    Err(Setback::Error(error))
                }
            };
            match asked {
                Ok(reply) => return Ok(reply),
                Err(Setback::Unfinished(reply, stop)) => return Err(unfinished(*reply, &stop, context.mask())),
                Err(Setback::Error(error)) => {
                    if !fallbacks.is_empty() {
                        call::note_setback(context, name, &error);
                    }
                    failures.push(format!("{name}: {error}"));
                }
            }
            self.model = None;
            self.names = fallbacks;
        }
        Err(Halt::Failed(failures.join("; then ")))
    }

    async fn model(&mut self, name: &'a str) -> Result<Chosen<'a>, Error> {
        if let Some(model) = &self.model {
            return Ok(model.clone());
        }
        let model = Chosen::find(self.context, name).await?;
        let needed = self.fixed_bytes() / PROMPT_BYTES_PER_TOKEN + MIN_ROOM / BYTES_PER_TOKEN;
        if let Some(window) = model.cuts_prompts_at()
            && needed > window as usize
        {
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
        let context = self.context;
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
                    self.conversation.keep_trial(context).await?;
                    return Ok(result);
                }
            };
            let too_many = sent_bytes.min(room.bytes);
            if kind == ErrorKind::TooLong && too_many > MIN_ROOM {
                room = Room { bytes: (too_many / 2).max(MIN_ROOM), is_guess: true };
            } else if !self.conversation.leave_out_more(kind, context.turn.after) {
                Box::pin(self.conversation.drop_trial(context, kind)).await?;
                return Ok(result);
            }
            if let Err(Setback::Unfinished(_, stop)) = &result {
                call::report(context, calls.model.name(), &Error::new(kind, stop.to_string()).tidied(context.mask()));
            }
        }
    }

    /// Compacts the conversation to `room` and sends it. Also returns the bytes of the messages.
    async fn request(&mut self, calls: &ModelCalls<'_>, room: Room) -> Result<(usize, Result<Reply, Setback>), Halt> {
        self.conversation.catch_up(self.context).await?;
        // Boxed, since it is rare and thousands of turns may be waiting on their models.
        if let Err(error) = Box::pin(self.conversation.compact(calls, room)).await? {
            return Ok((room.bytes, Err(Setback::Error(error))));
        }
        let messages = self.conversation.messages(self.context, room.bytes, self.has_history_tool).await?;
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
                calls.pay(reply.usage).await?;
                let what = if reply.parts.iter().any(|part| matches!(part, Part::Opaque(_))) {
                    "only reasoning"
                } else {
                    "nothing"
                };
                let error = Error::new(ErrorKind::Unreadable, format!("the model answered with {what}"));
                call::report(self.context, calls.model.name(), &error);
                Err(Setback::Error(error))
            }
            Ok(Completion { reply, stop: StopReason::Finished }) => Ok(reply),
            Ok(Completion { reply, stop }) => {
                calls.pay(reply.usage).await?;
                Err(Setback::Unfinished(Box::new(reply), stop))
            }
        };
        Ok((messages.iter().map(|message| window::size(message)).sum(), result))
    }
}

fn system_end(prompt: &Prompt, user_time: &UserTime, snapshot: &Snapshot) -> String {
    user_time.prompt_line(snapshot.time) + &prompt.attachments
}

/// The session's snapshot, brought up to date and stored. If anything else in the prompt has changed, there is no cache
/// to keep, and a new one is taken.
async fn snapshot_for_turn(
    context: TurnContext<'_>,
    prompt: &Prompt,
    user_time: &UserTime,
    tools: &[String],
) -> Result<Snapshot, Halt> {
    let TurnContext { store, session, gate, turn, clock, .. } = context;
    let context_with = |snapshot: &Snapshot| LastContext {
        system_prompt: prompt.with_memory(&snapshot.memory) + &system_end(prompt, user_time, snapshot),
        workspace: gate.access.authority.workspace().display().to_string(),
        tools: tools.to_vec(),
    };
    let stored_context = store.note::<LastContext>(session.id).await?;
    let stored = store.note::<Snapshot>(session.id).await?;
    let updated = match stored.clone() {
        Some(old) if stored_context == Some(context_with(&old)) && !old.holds_secret(context.mask()) => {
            old.updated(&prompt.memory, turn.after)
        }
        _ => None,
    };
    let snapshot = updated.unwrap_or_else(|| Snapshot::new(clock.now(), &prompt.memory));
    if stored.as_ref() != Some(&snapshot) {
        store.save_notes(turn, vec![NoteValue::of(&context_with(&snapshot))?, NoteValue::of(&snapshot)?]).await?;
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
