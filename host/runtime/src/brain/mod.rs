//! What decides a session's next message: a model, or a component.

mod call;
mod component;
mod context;
mod conversation;
mod model;
mod notices;
mod summary;
mod withheld;

use creel_core::Reply;
use creel_core::config::models::COMPONENT_PREFIX;
use creel_core::rules::{ToolPattern, ToolPolicy};
use creel_grants::{Chain, Narrower, Narrowing, Step};
use creel_models::Model;
use creel_store::{ChildSpec, Session};

pub(crate) use self::component::State;
pub(crate) use self::model::Context;
use crate::Host;
use crate::turn::{Halt, Scene};

pub(crate) enum Brain<'a> {
    Model(Box<model::ModelBrain<'a>>),
    Component(&'a str),
}

impl<'a> Brain<'a> {
    pub fn new(scene: &Scene<'a>, models: &'a [String]) -> Result<Self, Halt> {
        match models[0].strip_prefix(COMPONENT_PREFIX) {
            Some(plugin) => Ok(Self::Component(plugin)),
            None => Ok(Self::Model(Box::new(model::ModelBrain::new(scene, models)?))),
        }
    }

    /// The next message, and a component's state to commit with it.
    pub async fn step(&mut self, scene: &Scene<'a>) -> Result<(Reply, Option<State>), Halt> {
        match self {
            Self::Model(brain) => Ok((brain.step(scene).await?, None)),
            Self::Component(plugin) => {
                Box::pin(component::step(scene, plugin)).await.map(|(reply, state)| (reply, Some(state)))
            }
        }
    }
}

/// A turn's model, then its fallbacks. Never empty. `asked` is the request's choice.
pub(crate) fn models_for(
    host: &Host,
    session: &Session,
    spec: Option<&ChildSpec>,
    asked: Option<&String>,
) -> Result<Vec<String>, String> {
    let chosen = asked.or(session.model.as_ref()).map(|model| vec![model.clone()]);
    let configured = || Some(host.config.agent(session.key.agent())?.model.clone()?.0);
    chosen.or_else(|| Some(spec?.models.clone())).or_else(configured).ok_or_else(|| {
        "no model is chosen: run `creel init`, pass --model, or set agents.defaults.model. `creel models list` shows \
         those that are usable here; wasm/survey needs no key"
            .into()
    })
}

/// Fails, with a list of the known models, unless `model` is one of them.
pub(crate) fn check(host: &Host, model: &str) -> Result<(), String> {
    if model.strip_prefix(COMPONENT_PREFIX).is_some_and(|name| host.plugins.brain(name).is_some()) {
        return Ok(());
    }
    let brains = host
        .plugins
        .all()
        .filter(|plugin| plugin.is_agent())
        .map(|plugin| format!(", {COMPONENT_PREFIX}{}", plugin.manifest.name));
    Model::find(&host.config, model).map(drop).map_err(|known| known + &brains.collect::<String>())
}

/// `chain`, and for a component brain what it declared, which then binds its whole subtree.
pub(crate) fn bind(host: &Host, chain: &Chain, model: &str) -> Result<Chain, String> {
    check(host, model)?;
    let Some(plugin) = model.strip_prefix(COMPONENT_PREFIX).and_then(|name| host.plugins.brain(name)) else {
        return Ok(chain.clone());
    };
    let (name, needs, third_party) = (&plugin.manifest.name, &plugin.manifest.needs, plugin.approved_needs().is_some());
    let authority = host.authority(chain).map_err(|refusal| refusal.to_string())?;
    if third_party {
        authority.check_brain(name).map_err(|refusal| refusal.to_string())?;
    }
    let (read, write) = authority.bind_lists(Some(&needs.read), Some(&needs.write));
    let mut steps = vec![Narrowing {
        by: Narrower::Brain { plugin: name.clone(), third_party },
        tools: only_tools(
            Some(needs.tools.iter().cloned().map(ToolPattern::try_from).collect::<Result<_, _>>()?),
            Vec::new(),
        ),
        read,
        write,
        net: Some(needs.net.clone()),
        secrets: Some(needs.secrets.clone()),
    }];
    let grants = host.config.agent(&chain.agent).into_iter().flat_map(|agent| &agent.grants.plugins);
    for (_, only) in grants.filter(|(key, _)| key.eq_ignore_ascii_case(name)) {
        let (read, write) = authority.bind_lists(only.read.as_deref(), only.write.as_deref());
        steps.push(Narrowing {
            tools: ToolPolicy::default(),
            read,
            write,
            net: only.net.clone(),
            secrets: only.secrets.clone(),
            ..steps[0].clone()
        });
    }
    let mut bound = chain.clone();
    bound.steps.extend(steps.into_iter().map(Box::new).map(Step::Narrow).filter(|step| !chain.steps.contains(step)));
    Ok(bound)
}

/// A policy in which an allow list that is given means "only these", even when it is empty.
pub(crate) fn only_tools(allow: Option<Vec<ToolPattern>>, mut deny: Vec<ToolPattern>) -> ToolPolicy {
    if allow.as_ref().is_some_and(Vec::is_empty) {
        deny.extend(ToolPattern::try_from("*".to_string()));
    }
    ToolPolicy { allow: allow.unwrap_or_default(), deny, ..ToolPolicy::default() }
}
