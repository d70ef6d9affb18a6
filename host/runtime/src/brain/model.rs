//! A model as a brain: its context, retries and fallbacks.

use std::borrow::Cow;
use std::time::Duration;

use creel_core::{Message, Reply, Thinking, text};
use creel_models::{Delta, ErrorKind, Model, Offer, Request};
use creel_store::{Call, Entry, EntryId, Note};
use serde::{Deserialize, Serialize};

use super::context::{self, BYTES_PER_TOKEN, Compaction};
use crate::turn::{Halt, Scene};
use crate::{Event, prompt};

const RETRIES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(400);
/// A provider that asks for a longer wait gives way to a fallback, or fails the turn at once.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// How often the context is halved when a provider finds it too long.
const SHRINKS: u32 = 3;
const MIN_ROOM: usize = 2000;
const LISTED_CHILDREN: usize = 50;

const SUMMARISE: &str = "Summarise this conversation for the agent that will continue it. Keep decisions, facts found, \
                         file names, subagents' results and what is left to do. Write only the summary.";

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
    models: &'a [String],
    system: String,
    tools: Vec<&'a Offer>,
    has_history_tool: bool,
    /// The bytes of the prompt and the tools.
    fixed: usize,
    thinking: Option<Thinking>,
    compaction: Compaction,
    /// The entries after the compaction.
    history: Vec<Entry>,
}

impl<'a> ModelBrain<'a> {
    pub fn new(scene: &Scene<'a>, models: &'a [String]) -> Result<Self, Halt> {
        let Scene { host, session, spec, gate, .. } = *scene;
        let (tools, names): (Vec<_>, Vec<_>) =
            gate.offered().map(|tool| (tool.offer(), tool.spec.name.clone())).unzip();
        let context = Context {
            system_prompt: prompt::build(scene),
            workspace: gate.authority.workspace().display().to_string(),
            tools: names,
        };
        let (known, compaction) = host.store.read(|db| Ok((db.note::<Context>(session.id)?, db.note(session.id)?)))?;
        if known.as_ref() != Some(&context) {
            host.write(|tx| tx.set_note(session.id, &context))?;
        }
        Ok(Self {
            models,
            fixed: context.system_prompt.len() + tools.iter().map(|tool| tool.size()).sum::<usize>(),
            has_history_tool: context.tools.iter().any(|name| name == "sessions_history"),
            system: context.system_prompt,
            tools,
            thinking: spec.map_or(host.config.defaults.thinking_default, |spec| spec.thinking),
            compaction: compaction.unwrap_or_default(),
            history: Vec::new(),
        })
    }

    pub async fn step(&mut self, scene: &Scene<'_>) -> Result<Reply, Halt> {
        let mut failures = Vec::new();
        // A model that has failed stays out for the rest of the turn, so its waits are paid once.
        while let Some((name, rest)) = self.models.split_first() {
            match Model::find(&scene.host.config, name) {
                Ok(model) => match self.ask(scene, &model).await? {
                    Ok(reply) => return Ok(reply),
                    Err(error) => failures.push(format!("{name}: {error}")),
                },
                Err(unknown) => failures.push(unknown),
            }
            self.models = rest;
        }
        Err(failures.join("; then ").into())
    }

    /// The inner error lets a fallback try.
    async fn ask(&mut self, scene: &Scene<'_>, model: &Model<'_>) -> Result<Result<Reply, creel_models::Error>, Halt> {
        let Scene { host, session, .. } = scene;
        let window = model.context_window().saturating_sub(model.max_tokens().min(model.context_window() / 2));
        let mut room = (window as usize * BYTES_PER_TOKEN).saturating_sub(self.fixed).max(MIN_ROOM);
        let (mut retries, mut shrinks, mut repaired) = (0, 0, false);
        loop {
            let known = self.history.last().map_or(self.compaction.upto, |entry| entry.id);
            self.history.extend(host.store.read(|db| db.entries(session.id, known))?);
            self.compact(scene, model, room).await?;
            let view = self.view(scene, room)?;
            let messages: Vec<&Message> = view.iter().map(AsRef::as_ref).collect();
            // Without its reasoning, a tool round that is under way is accepted only with thinking off.
            let request = Request {
                system: &self.system,
                messages: &messages,
                tools: &self.tools,
                thinking: self.thinking.filter(|_| !repaired),
            };
            let mut error = match attempt(scene, model, &request, true).await? {
                Ok(reply) => return Ok(Ok(reply)),
                Err(error) => error,
            };
            host.emit_in(scene.turn, || Event::Retry {
                session_key: session.key.to_string(),
                cause: format!("{}: {error}", model.name),
            });
            match error.kind {
                ErrorKind::Passing { retry_after: Some(wait) } if wait > LONGEST_WAIT => {
                    error.message += &format!(" (it asks to wait {} s)", wait.as_secs());
                    return Ok(Err(error));
                }
                ErrorKind::Passing { retry_after } if retries < RETRIES => {
                    let backoff = (FIRST_BACKOFF * 2u32.pow(retries)).mul_f64(0.75 + fastrand::f64() / 2.0);
                    tokio::time::sleep(retry_after.unwrap_or(backoff)).await;
                    retries += 1;
                }
                ErrorKind::TooLong if shrinks < SHRINKS => {
                    (room, shrinks) = (
                        (messages.iter().map(|message| context::size(message)).sum::<usize>() / 2).max(MIN_ROOM),
                        shrinks + 1,
                    );
                }
                ErrorKind::StaleReasoning if !repaired => {
                    host.write(|tx| tx.strip_reasoning(session.id))?;
                    (self.history, repaired) = (Vec::new(), true);
                }
                _ => return Ok(Err(error)),
            }
        }
    }

    /// The messages to send, clipped as far as `room` demands.
    fn view(&self, Scene { host, session, .. }: &Scene<'_>, room: usize) -> Result<Vec<Cow<'_, Message>>, Halt> {
        let compacted = self.compaction.upto > EntryId(0);
        let children = if compacted {
            host.store.read(|db| db.oldest_live_runs_of(session.id, LISTED_CHILDREN))?
        } else {
            Vec::new()
        };
        let line = |run: &creel_store::Run| {
            let label = run.report.label.as_deref().unwrap_or("(no label)");
            text::one_line(&format!("- {label}, {}: {}", run.report.session_key, text::shorten(&run.task, 200)))
                .into_owned()
        };
        let notice = self.compaction.notice(&children.iter().map(line).collect::<Vec<_>>());
        let hint = |id: EntryId, offset: usize| {
            if self.has_history_tool {
                format!("sessions_history with messageId={} and offset={offset} has the rest.", id.0)
            } else {
                "Ask again for a smaller part.".into()
            }
        };
        let room = room.saturating_sub(notice.as_ref().map_or(0, context::size));
        Ok(notice.map(Cow::Owned).into_iter().chain(context::clip(&self.history, room, hint)).collect())
    }

    /// Replaces the older history with a summary, if it no longer fits `room`.
    async fn compact(&mut self, scene: &Scene<'_>, model: &Model<'_>, room: usize) -> Result<(), Halt> {
        let earlier = self.compaction.notice(&[]);
        let used: usize = self.history.iter().map(|entry| &entry.message).chain(&earlier).map(context::size).sum();
        let cut = if used > room { context::cut(&self.history, room) } else { 0 };
        if cut == 0 {
            return Ok(());
        }
        let head: Vec<Entry> = self.history.drain(..cut).collect();
        let clipped = context::clip(&head, room / 4 * 3, |_, _| String::new());
        let line = |message: &Message| {
            let calls = if let Message::Assistant(reply) = message {
                reply.calls().map(|call| format!("\n[called {call}]")).collect()
            } else {
                String::new()
            };
            format!("{}: {}{calls}\n\n", message.role(), message.text())
        };
        let transcript: String = earlier.iter().chain(clipped.iter().map(AsRef::as_ref)).map(line).collect();
        let request = Request {
            system: SUMMARISE,
            messages: &[&Message::user(text::head(&transcript, room))],
            tools: &[],
            thinking: None,
        };
        let (summary, usage) = match attempt(scene, model, &request, false).await? {
            Ok(reply) => (scene.host.mask.masked(reply.text()), reply.usage),
            Err(error) => {
                tracing::warn!("{} was compacted without a new summary: {error}", scene.session.key);
                (format!("{}\n(Later messages could not be summarised.)", self.compaction.summary), Default::default())
            }
        };
        self.compaction.absorb(&head, text::shorten(&summary, room / 6).into_owned(), room / 3);
        Ok(scene.host.write(|tx| {
            tx.add_usage(scene.turn, usage).and_then(|()| tx.set_note(scene.session.id, &self.compaction))
        })?)
    }
}

/// One request, charged to the budgets before it starts.
async fn attempt(
    scene: &Scene<'_>,
    model: &Model<'_>,
    request: &Request<'_>,
    shown: bool,
) -> Result<Result<Reply, creel_models::Error>, Halt> {
    let Scene { host, session, turn, progress, .. } = scene;
    if let Some(spent) = host.write(|tx| tx.charge(turn, Call::Model { priced: model.is_priced() }))? {
        return Err(spent.into());
    }
    progress.streamed.lock().clear();
    let mut sink = |delta: Delta<'_>| match delta {
        Delta::Text(text) if shown && !text.is_empty() => {
            progress.streamed.lock().push_str(text);
            host.emit_in(turn, || Event::Text { session_key: session.key.to_string(), text: host.mask.masked(text) });
        }
        Delta::Thinking(text) if request.thinking == Some(Thinking::Stream) && !text.is_empty() => {
            host.emit(|| Event::Thinking { session_key: session.key.to_string(), text: host.mask.masked(text) });
        }
        _ => {}
    };
    let reply = host.models.complete(model, request, &mut sink).await;
    host.tally.lock().count_model_call(reply.as_ref().ok().map(|reply| reply.usage));
    Ok(reply.map_err(|error| error.tidied(&host.mask)))
}
