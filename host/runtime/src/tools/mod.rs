//! The session tools, `message` and `cron`. They run in the host, because they are its control surface, and still pass the gate.

mod attachments;
mod cron;
mod inspect;
mod message;
mod send;
mod spawn;
mod subagents;
mod visibility;

use std::sync::Arc;
use std::time::Duration;

use creel_core::config::Config;
use creel_core::{Message, ToolCall, ToolOutput, ToolSpec};
use creel_grants::Refusal;
use creel_store::{Db, EntryId, Session, SessionId, Turn, Tx};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use self::attachments::Attached;
pub(crate) use self::inspect::status_card;
pub(crate) use self::message::MAX_WAITING;
use crate::Host;
use crate::gate::Gate;
use crate::scheduler::Slot;

/// What the turn does after this round of calls.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) enum Then {
    GoOn,
    /// The brain waited for children, so their results join this turn.
    TakeAnnounces,
    Yield,
}

/// One call of a session.
pub(crate) struct Acting<'a> {
    pub host: &'a Arc<Host>,
    pub session: &'a Session,
    pub turn: &'a Turn,
    pub gate: &'a Gate,
    /// The caller's model and fallbacks.
    pub models: &'a [String],
    /// The reply that holds the call.
    pub batch: EntryId,
    pub call: &'a ToolCall,
    pub slot: Option<&'a mut Slot>,
    pub then: Then,
    /// Whether the result is in the transcript already.
    pub stored: bool,
}

/// Why a session tool did nothing. The first two are results, so that the caller can adapt.
enum Fault {
    Forbidden(Box<Refusal>),
    Error(String),
    Store(creel_store::Error),
}

type Result<T = ToolOutput> = std::result::Result<T, Fault>;

impl From<creel_store::Error> for Fault {
    fn from(error: creel_store::Error) -> Self {
        match error {
            // The row may well be another session's.
            creel_store::Error::Damaged(_) => Self::Error(error.to_string()),
            error => Self::Store(error),
        }
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Forbidden(Box::new(refusal))
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Error(cause)
    }
}

impl From<&str> for Fault {
    fn from(cause: &str) -> Self {
        Self::Error(cause.into())
    }
}

impl From<crate::Error> for Fault {
    fn from(error: crate::Error) -> Self {
        Self::Error(error.to_string())
    }
}

pub(crate) fn forbidden(refusal: &Refusal) -> ToolOutput {
    unsuccessful("forbidden", refusal.to_string())
}

pub(crate) fn failed(cause: String) -> ToolOutput {
    unsuccessful("error", cause)
}

fn unsuccessful(status: &str, error: String) -> ToolOutput {
    let mut output = ToolOutput::json(json!({ "status": status, "error": error }));
    output.is_error = true;
    output
}

/// A parameter that has no use under `config` is left out, since every model request carries these.
pub(crate) fn specs(config: &Config) -> impl Iterator<Item = ToolSpec> {
    let (mut spawn, mut cron) = (spec::<spawn::Arguments>("sessions_spawn"), spec::<cron::Arguments>("cron"));
    let leave_out = |spec: &mut ToolSpec, at: &str, names: &[&str]| {
        let properties = spec.input_schema.pointer_mut(at).and_then(Value::as_object_mut);
        properties.into_iter().for_each(|properties| properties.retain(|name, _| !names.contains(&name.as_str())));
    };
    if config.acp.allowed_agents.is_empty() {
        leave_out(&mut spawn, "/properties", &["runtime", "acpAgentId", "cwd", "env"]);
    }
    if config.agents.len() == 1 {
        leave_out(&mut spawn, "/properties", &["agentId"]);
    }
    if config.channels.0.is_empty() {
        leave_out(&mut spawn, "/properties", &["thread"]);
        leave_out(&mut cron, "/properties/job/properties", &["delivery"]);
    }
    [
        spawn,
        spec::<subagents::Arguments>("subagents"),
        spec::<subagents::Yield>("sessions_yield"),
        spec::<send::Arguments>("sessions_send"),
        spec::<inspect::List>("sessions_list"),
        spec::<inspect::History>("sessions_history"),
        spec::<inspect::Card>("session_status"),
        spec::<inspect::Agents>("agents_list"),
        spec::<message::Arguments>("message"),
        cron,
    ]
    .into_iter()
}

/// The type's doc comment is the tool's description.
fn spec<T: JsonSchema>(name: &str) -> ToolSpec {
    // Every model request carries these schemas, so they hold only what tells a model something.
    let trim = |schema: &mut schemars::Schema| {
        schema.ensure_object().retain(|key, value| {
            !matches!(key.as_str(), "title" | "format" | "default" | "additionalProperties" | "minimum") && value != ""
        });
        if let Some(Value::Array(choices)) = schema.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
        if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
            schema.insert("type".into(), kind);
        }
    };
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.with_transform(RecursiveTransform(trim)).into_generator().into_root_schema_for::<T>();
    let description =
        schema.remove("description").and_then(|text| Some(text.as_str()?.replace('\n', " "))).unwrap_or_default();
    schema.ensure_object().entry("properties").or_insert(json!({}));
    ToolSpec::new(name, description, schema.into())
}

/// Whether a call that a crash cut off can simply run again: it has no effect, or its effect commits with its result.
pub(crate) fn is_safe_to_repeat(tool: &str) -> bool {
    matches!(tool, "message" | "cron") || (tool != "sessions_send" && creel_core::rules::SESSION_TOOLS.contains(&tool))
}

/// The session key of a child of `parent`, by label, number, run id or key.
pub(crate) fn find_child(db: &Db<'_>, parent: SessionId, name: &str) -> std::result::Result<String, String> {
    subagents::find(db, parent, name).map(|run| run.report.session_key.to_string()).map_err(|fault| match fault {
        Fault::Forbidden(refusal) => refusal.to_string(),
        Fault::Error(cause) => cause,
        Fault::Store(error) => error.to_string(),
    })
}

/// Takes a call of any tool through the gate, under the config as it is now.
pub(crate) async fn dispatch(acting: &mut Acting<'_>) -> creel_store::Result<ToolOutput> {
    let (gate, call) = (acting.gate, acting.call);
    if let Some(model) = acting.models.first() {
        gate.set_model(model);
    }
    let successor = match gate.successor(&call.name) {
        Ok(successor) => successor,
        Err(refusal) => return Ok(gate.refuse(&call.name, &call.arguments, refusal)),
    };
    let gate = successor.as_deref().unwrap_or(gate);
    let mut current = Acting { host: &gate.host, gate, slot: acting.slot.as_deref_mut(), ..*acting };
    let output = admit_and_run(&mut current).await;
    acting.then = current.then;
    acting.stored = current.stored;
    output
}

async fn admit_and_run(acting: &mut Acting<'_>) -> creel_store::Result<ToolOutput> {
    let (gate, call) = (acting.gate, acting.call);
    let mut recording = gate.record(&call.name, &call.arguments);
    let output = match gate.admit(&call.name, &call.arguments, &mut recording) {
        Err(refused) => refused,
        Ok((tool, arguments)) => match &tool.plugin {
            Some(plugin) => gate.run(plugin, tool, &arguments, &recording).await,
            None => match run(acting, &tool.spec.name, arguments).await {
                Ok(output) => output,
                Err(Fault::Error(cause)) => failed(cause),
                Err(Fault::Forbidden(refusal)) => recording.refuse(Some(*refusal.clone()), forbidden(&refusal)),
                Err(Fault::Store(error)) => return Err(error),
            },
        },
    };
    Ok(recording.finish(output))
}

async fn run(acting: &mut Acting<'_>, tool: &str, mut arguments: Value) -> Result {
    fn typed<T: DeserializeOwned>(arguments: Value) -> Result<T> {
        serde_path_to_error::deserialize(arguments).map_err(|error| {
            format!("invalid arguments: {}", creel_core::text::shorten(&error.to_string(), 800)).into()
        })
    }
    // JSON escapes can spell a secret in a way that the mask on the raw text did not see.
    acting.host.mask.json(&mut arguments);
    match tool {
        "sessions_spawn" => spawn::run(acting, spawn::work(acting, &arguments), typed(arguments)?),
        "sessions_send" => send::run(acting, typed(arguments)?).await,
        "subagents" => subagents::run(acting, typed(arguments)?).await,
        "sessions_yield" => subagents::end_turn(acting, typed(arguments)?),
        "sessions_list" => inspect::list(acting, typed(arguments)?),
        "sessions_history" => inspect::history(acting, typed(arguments)?),
        "session_status" => inspect::card(acting, typed(arguments)?),
        "message" => message::run(acting, typed(arguments)?),
        "cron" => cron::run(acting, typed(arguments)?),
        _ => inspect::agents(acting, typed(arguments)?),
    }
}

impl Acting<'_> {
    /// Commits an effect together with the call's result, so that a crash leaves both or neither.
    fn commit(&mut self, effect: impl FnOnce(&mut Tx<'_>) -> Result<Value>) -> Result {
        let output = self.host.write(|tx| {
            let output = ToolOutput::json(effect(tx)?);
            if !self.turn.is_detached() {
                tx.append(
                    self.turn,
                    Message::Tool {
                        call_id: self.call.id.clone(),
                        name: self.call.name.clone(),
                        output: output.clone(),
                    },
                )?;
            }
            Ok::<_, Fault>(output)
        })?;
        self.stored = true;
        Ok(output)
    }

    /// Waits until `done`, or for `seconds`, holding no slot. The turn must have been paused.
    async fn wait(&mut self, seconds: u32, done: impl Fn(&Db<'_>) -> creel_store::Result<bool>) -> Result<()> {
        self.slot.iter_mut().for_each(|slot| slot.release());
        let waited = tokio::time::timeout(
            Duration::from_secs(seconds.into()),
            self.host.until(|db| Ok(done(db)?.then_some(()))),
        )
        .await;
        if let Some(slot) = &mut self.slot {
            slot.take().await;
        }
        self.host.write(|tx| tx.unpause(self.turn))?;
        Ok(waited.unwrap_or(Ok(()))?)
    }

    /// A copy to look through while `self` commits.
    fn view(&self) -> Self {
        Self { slot: None, ..*self }
    }

    fn id(&self) -> SessionId {
        self.session.id
    }
}
