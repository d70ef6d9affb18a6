//! Which models can be used on this machine, and whether one of them works.

use std::collections::HashSet;
use std::time::Duration;

use creel_core::config::models::COMPONENT_PREFIX;
use creel_core::config::{Config, Provider};
use creel_core::{Message, Reply, ToolOutput, ToolSpec, Usage, text};
use creel_models::{Client, Completion, Error, ErrorKind, Listed, Model, Offer, Request, StopReason};
use serde::Serialize;
use serde_json::json;

use crate::TokenUsage;

/// A turn outlasts one dropped connection, so a test must not fail on it.
const TEST_ATTEMPTS: u32 = 2;
const TEST_IDLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelInfo {
    /// `provider/id`.
    pub model: String,
    pub context_window: Option<u32>,
    pub cost: Option<creel_core::Price>,
}

/// The models that can be used, and for each provider that cannot, why not.
#[derive(Default)]
pub struct Usable {
    pub models: Vec<ModelInfo>,
    pub unusable: Vec<(String, String)>,
}

pub async fn usable_models(config: &Config) -> Usable {
    let (client, mask) = (Client::default(), config.mask());
    let asked = config.providers.iter().map(|(name, provider)| models_of(&client, config, name, provider));
    let mut usable = Usable::default();
    for (name, found) in config.providers.keys().zip(futures::future::join_all(asked).await) {
        match found {
            Ok(models) => usable.models.extend(models),
            Err(error) => usable.unusable.push((name.clone(), error.tidied(&mask).message)),
        }
    }
    usable
}

/// Those that the config or the catalog names. A server that the catalog does not cover is asked for its own.
async fn models_of(client: &Client, config: &Config, name: &str, provider: &Provider) -> Result<Vec<ModelInfo>, Error> {
    if let Some(Err(why)) = provider.api_key.as_ref().map(|key| key.reveal()) {
        return Err(Error::new(ErrorKind::Authentication, why));
    }
    let catalog = provider.preset.map_or(&[][..], |preset| preset.models);
    let listed = if catalog.is_empty() { listed_by_server(client, name, provider).await? } else { Vec::new() };
    let chosen = config.chosen_models().filter_map(|model| model.strip_prefix(name)?.strip_prefix('/'));
    let ids = provider.models.iter().map(|entry| entry.id.as_str()).chain(catalog.iter().map(|known| known.id));

    let (mut models, mut seen) = (Vec::new(), HashSet::new());
    for id in ids.chain(chosen).chain(listed.iter().map(|listed| listed.id.as_str())).filter(|id| seen.insert(*id)) {
        let full_name = format!("{name}/{id}");
        let Ok(model) = Model::find(config, &full_name) else { continue };
        let mut context_window = model.window().or_else(|| Listed::window_of(&listed, id));
        if model.cuts_prompts()
            && let Some(real) = client.ollama_window_now(name, provider, id).await
        {
            context_window = Some(real.min(context_window.unwrap_or(real)));
        }
        models.push(ModelInfo { context_window, cost: model.price(), model: full_name });
    }
    Ok(models)
}

async fn listed_by_server(client: &Client, name: &str, provider: &Provider) -> Result<Vec<Listed>, Error> {
    match client.list(name, provider).await {
        Err(error) if matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Authentication) => Err(error),
        // Not every server has a list.
        listed => Ok(listed.unwrap_or_default()),
    }
}

/// What came of a small turn with a tool call.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelTest {
    pub model: String,
    pub context_window: Option<u32>,
    pub token_usage: TokenUsage,
    /// `None` if it works.
    pub problem: Option<Problem>,
}

#[derive(Serialize)]
pub struct Problem {
    pub with: Culprit,
    pub cause: String,
    pub fix: String,
}

/// What a problem is with.
#[derive(Clone, Copy, Serialize)]
#[serde(into = "&str")]
pub enum Culprit {
    Key,
    Address,
    Model,
    Tools,
    Account,
    Provider,
    Reply,
}

impl From<Culprit> for &str {
    fn from(culprit: Culprit) -> Self {
        match culprit {
            Culprit::Key => "key",
            Culprit::Address => "address",
            Culprit::Model => "model",
            Culprit::Tools => "tools",
            Culprit::Account => "account",
            Culprit::Provider => "provider",
            Culprit::Reply => "reply",
        }
    }
}

/// `named`, or else the default agent's model. A component cannot be tested, since it has no provider.
pub fn model_to_test(config: &Config, named: Option<String>) -> Result<String, creel_runtime::Error> {
    let default_model = || config.default_agent().model.as_ref()?.0.first().cloned();
    let advice = match named.or_else(default_model) {
        None => "no model is chosen; name one that `creel models list` shows".into(),
        Some(model) if model.starts_with(COMPONENT_PREFIX) => {
            format!("{model} is a component; try it with `creel run --model {model}`")
        }
        Some(model) => return Ok(model),
    };
    Err(creel_runtime::Error::Usage(advice))
}

/// Has the model call a tool, and answer from its result. The tool is imaginary, and nothing is stored.
pub async fn test_model(config: &Config, name: &str) -> Result<ModelTest, creel_runtime::Error> {
    let (client, mut usage) = (Client::default(), Usage::default());
    let mut model = Model::find(config, name).map_err(creel_runtime::Error::Usage)?;
    let problem = match converse(&client, config, &mut model, &mut usage).await {
        Ok(()) => None,
        Err(error) => {
            let (with, fix) = diagnose(&client, &model, error.kind).await;
            let mask = config.mask();
            Some(Problem { with, cause: error.tidied(&mask).message, fix: mask.masked(fix) })
        }
    };
    Ok(ModelTest { model: name.into(), context_window: model.window(), token_usage: usage.into(), problem })
}

async fn converse(client: &Client, config: &Config, model: &mut Model<'_>, usage: &mut Usage) -> Result<(), Error> {
    client.learn_window(model).await?;
    let schema = json!({ "type": "object", "properties": { "path": { "type": "string" } }, "required": ["path"] });
    let tool = Offer::new(&ToolSpec::new("read", "Read a file.", schema));
    let idle_timeout =
        model.provider().idle_timeout_seconds.map_or(TEST_IDLE_TIMEOUT, |seconds| Duration::from_secs(seconds.into()));
    let mut ask = async |messages: &[Message]| -> Result<Reply, Error> {
        let request = Request {
            system: "You are being tested. Do as you are asked, and be brief.",
            system_end: "",
            messages: &messages.iter().collect::<Vec<_>>(),
            tools: &[&tool],
            thinking: config.defaults.thinking_default,
            idle_timeout,
        };
        let mut attempts = 0;
        loop {
            let mut used = Usage::default();
            let completed = client.complete(model, &request, &mut |_| {}, &mut used).await;
            *usage += used;
            attempts += 1;
            match completed {
                Ok(Completion { reply, stop: StopReason::Finished }) => return Ok(reply),
                Ok(Completion { stop, .. }) => return Err(Error::new(ErrorKind::Unreadable, stop.to_string())),
                Err(error) if error.kind == ErrorKind::Unavailable && attempts < TEST_ATTEMPTS => {}
                Err(error) => return Err(error),
            }
        }
    };

    let mut messages = vec![Message::user("Call the read tool on the file notes.txt")];
    let reply = ask(&messages).await?;
    if !reply.calls().any(|call| call.name == "read") {
        let said = config.mask().masked(reply.text());
        return Err(Error::new(
            ErrorKind::NoTools,
            format!("it answered {:?}, and did not call the tool", text::shorten(&said, 200)),
        ));
    }
    let result = |call: &creel_core::ToolCall| Message::Tool {
        call_id: call.id.clone(),
        name: call.name.clone(),
        output: ToolOutput::text("The test is over."),
    };
    let results: Vec<Message> = reply.calls().map(result).collect();
    messages.push(Message::Assistant(reply));
    messages.extend(results);
    ask(&messages).await.map(drop)
}

/// What is wrong, and how to put it right.
async fn diagnose(client: &Client, model: &Model<'_>, kind: ErrorKind) -> (Culprit, String) {
    let (name, provider) = (model.provider_name(), model.provider());
    match kind {
        ErrorKind::Authentication => {
            let variable = provider.preset.filter(|_| !provider.configured).and_then(|preset| preset.key_variable());
            let place = variable.map_or_else(|| format!("models.providers.{name}.apiKey"), String::from);
            (Culprit::Key, format!("put a valid key in {place}"))
        }
        ErrorKind::Unreachable | ErrorKind::WrongAddress => {
            let url = &provider.base_url;
            (Culprit::Address, format!("check that a server runs at {url}, and that models.providers.{name}.baseUrl and .api describe it"))
        }
        ErrorKind::UnknownModel => {
            let listed = client.list(name, provider).await.unwrap_or_default();
            let fix = match text::nearest(&model.name[name.len() + 1..], listed.iter().map(|listed| listed.id.as_str())) {
                Some(nearest) => format!("check the model's name; the nearest that the server has is {name}/{nearest}"),
                None => "check the model's name, and that the server or the account has it".into(),
            };
            (Culprit::Model, fix)
        }
        ErrorKind::NoTools => (Culprit::Tools, "choose a model that calls tools, or switch tools on in its server; OpenAI's need the api \"openai-responses\"".into()),
        ErrorKind::Quota | ErrorKind::RateLimited => (Culprit::Account, "check the account's credit and limits".into()),
        ErrorKind::Unavailable | ErrorKind::Silent => (Culprit::Provider, "try again later".into()),
        ErrorKind::TooLong | ErrorKind::Refused | ErrorKind::BadEntry(_) | ErrorKind::Unreadable => {
            (Culprit::Reply, format!("check models.providers.{name}.api, and the model's entry there"))
        }
    }
}
