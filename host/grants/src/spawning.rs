//! What a spawn may ask for: another agent, a model, one more child.

use creel_core::config::models::{Preset, provider_of};
use creel_core::config::{Agent, Config};
use creel_core::rules::wildcard;
use creel_core::{AgentId, text};

use crate::layer::Source;
use crate::{Chain, Refusal};

/// Whether a session with `chain` may spawn a child as `target`. The right to delegate is authority, and mail lends
/// none, so each agent whose message led here needs it too.
pub fn check_delegation(config: &Config, chain: &Chain, target: &AgentId) -> Result<(), Refusal> {
    if *target == chain.agent {
        return Ok(());
    }
    for id in [&chain.agent].into_iter().chain(chain.senders()) {
        if !config.agent(id).is_some_and(|agent| agent.may_delegate_to(target)) {
            let fix = format!("add \"{target}\" to subagents.allowAgents of agent {id}");
            let tried = format_args!("spawn agent {target}");
            return Err(Refusal::new(tried, Source::Agent(id.clone()), "it is not in allowAgents", Some(fix)));
        }
    }
    Ok(())
}

/// Whether a session that uses the models `in_use` may pick `model`'s provider. A key that happens to be in the
/// environment is no consent to send a conversation there.
pub fn check_provider<'a>(
    config: &Config,
    mut in_use: impl Iterator<Item = &'a String>,
    model: &str,
) -> Result<(), Refusal> {
    let name = provider_of(model);
    let needs_naming = Preset::named(name).is_some_and(|preset| preset.opt_in);
    if !needs_naming || config.names_provider(name) || in_use.any(|used| provider_of(used) == name) {
        return Ok(());
    }
    let reason = format!("neither the config nor the request names the provider {name}");
    let fix = format!("add {name}: {{}} to models.providers");
    Err(Refusal::new(format_args!("use the model {model}"), Source::Host, reason, Some(fix)))
}

/// Whether the operator lets a session of `agent` pick `model`.
pub fn check_model(agent: &Agent, model: &str) -> Result<(), Refusal> {
    let Some(allowed) = &agent.subagents.models else { return Ok(()) };
    if allowed.iter().any(|pattern| wildcard(pattern, model)) {
        return Ok(());
    }
    let reason = format!("it may pick only: {}", text::listed(allowed));
    let fix = format!("add it to subagents.models of agent {}", agent.id);
    Err(Refusal::new(format_args!("use the model {model}"), Source::Agent(agent.id.clone()), reason, Some(fix)))
}

/// How many live children one session may have.
#[derive(Debug, Clone, Copy)]
pub struct ChildLimit(pub u32);

impl ChildLimit {
    pub fn of(config: &Config) -> Self {
        Self(config.defaults.subagents.max_children_per_agent)
    }

    /// Whether a session with so many live children may start another.
    pub fn check(self, live: u32) -> Result<(), Refusal> {
        let Self(most) = self;
        if live < most {
            return Ok(());
        }
        let reason =
            format!("this session has {most} live children, the most that it may have; try again when one has ended");
        let fix = "raise agents.defaults.subagents.maxChildrenPerAgent";
        Err(Refusal::new("spawn", Source::Subagent, reason, Some(fix.into())))
    }
}
