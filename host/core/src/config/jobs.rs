//! `cron` and `heartbeat`: the jobs that the config defines.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::validate::{At, Result};
use super::{Config, Provider, Span};
use crate::schedule::{Delivery, Destination, Hours, JobSpec, When, every_so_often, zone};
use crate::{AgentId, text};

/// The name of a heartbeat among its agent's jobs.
pub const HEARTBEAT: &str = "heartbeat";
const HEARTBEAT_PROMPT: &str = "This is a heartbeat. Do what HEARTBEAT.md says, and nothing left over from earlier \
                                turns. If nothing needs attention, reply HEARTBEAT_OK.";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Cron {
    pub enabled: bool,
    pub max_concurrent_runs: u32,
    jobs: Vec<JobEntry>,
}

impl Default for Cron {
    fn default() -> Self {
        Self { enabled: true, max_concurrent_runs: 1, jobs: Vec::new() }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct JobEntry {
    name: String,
    agent_id: Option<AgentId>,
    schedule: When,
    message: String,
    model: Option<String>,
    delivery: Option<Destination>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Heartbeat {
    every: Option<String>,
    /// `none`, `last` or a channel.
    target: Option<String>,
    to: Option<String>,
    account_id: Option<String>,
    prompt: Option<String>,
    model: Option<String>,
    active_hours: Option<Hours>,
}

impl Heartbeat {
    fn or(mut self, mut shared: Self) -> Self {
        if let (Some(own), Some(shared)) = (&mut self.active_hours, &mut shared.active_hours) {
            own.timezone = own.timezone.take().or(shared.timezone.take());
        }
        // These targets have no recipient, so the default one is not for them.
        if matches!(self.target.as_deref(), Some("none" | "last")) {
            shared.to = None;
        }
        Self {
            every: self.every.or(shared.every),
            target: self.target.or(shared.target),
            to: self.to.or(shared.to),
            account_id: self.account_id.or(shared.account_id),
            prompt: self.prompt.or(shared.prompt),
            model: self.model.or(shared.model),
            active_hours: self.active_hours.or(shared.active_hours),
        }
    }

    /// `None` if it is switched off.
    fn resolve(self, config: &Config, agent: AgentId, at: &At<'_>) -> Result<Option<JobSpec>> {
        let every = self.every.unwrap_or_else(|| "30m".into());
        if every.trim_end_matches(char::is_alphabetic) == "0" {
            return Ok(None);
        }
        let schedule = at.key("every").check(Span::try_from(every).and_then(|span| every_so_often(span.0)))?;
        let delivery = match (self.target.as_deref(), self.to) {
            (None | Some("none"), None) => Delivery::None,
            (Some("last"), None) => Delivery::Last,
            (None | Some("none" | "last"), Some(_)) => return Err(at.key("to").error("target must name a channel")),
            (Some(channel), to) => {
                let channel = Some(at.key("target").check(channel.parse())?);
                let chat = config.channels.find(&Destination { channel, to, account_id: self.account_id });
                Delivery::Chat(at.key("target").check(chat)?)
            }
        };
        let mut active_hours = self.active_hours;
        if let Some(hours) = &mut active_hours {
            hours.timezone = hours.timezone.take().or(config.defaults.user_timezone.clone());
            at.keys("activeHours.timezone").check(zone(hours.timezone.as_deref()))?;
            at.key("activeHours")
                .require(hours.start != hours.end, "start and end are equal, so it would never run")?;
        }
        let (message, model) = (self.prompt.unwrap_or_else(|| HEARTBEAT_PROMPT.into()), self.model);
        checked(config, JobSpec { agent, schedule, message, model, delivery, active_hours }, at).map(Some)
    }
}

/// Each job, by its agent and name. `own` holds the agents that have a heartbeat of their own; if there are any, only
/// they have one, and otherwise only the default agent does.
pub(super) fn resolve(
    config: &Config,
    mut own: Vec<(AgentId, Heartbeat, At<'_>)>,
    root: &At<'_>,
) -> Result<BTreeMap<(AgentId, String), JobSpec>> {
    let (mut jobs, tz) = (BTreeMap::new(), config.defaults.user_timezone.as_deref());
    root.keys("agents.defaults.userTimezone").check(tz.map(|name| zone(Some(name))).transpose())?;
    root.within("cron.maxConcurrentRuns", config.cron.max_concurrent_runs, 1..=100_000)?;
    let shared = config.defaults.heartbeat.clone();
    if own.is_empty() && shared.is_some() {
        let at = root.keys("agents.defaults.heartbeat");
        return resolve(config, vec![(config.default_agent().id.clone(), Heartbeat::default(), at)], root);
    }
    for (agent, heartbeat, at) in own.drain(..) {
        let spec = heartbeat.or(shared.clone().unwrap_or_default()).resolve(config, agent.clone(), &at)?;
        jobs.extend(spec.map(|spec| ((agent, HEARTBEAT.into()), spec)));
    }
    for (index, entry) in config.cron.jobs.iter().cloned().enumerate() {
        let at = root.keys("cron.jobs").key(index);
        let JobEntry { name, agent_id, schedule, message, model, delivery } = entry;
        let agent = agent_id.unwrap_or_else(|| config.default_agent().id.clone());
        at.key("agentId").require(config.agent(&agent).is_some(), format_args!("there is no agent `{agent}`"))?;
        at.key("name").check(check_job_name(&name))?;
        let schedule = at.key("schedule").check(schedule.resolve(tz, None))?;
        let chat = at.key("delivery").check(delivery.map(|to| config.channels.find(&to)).transpose())?;
        let delivery = chat.map_or(Delivery::None, Delivery::Chat);
        let spec = JobSpec { agent: agent.clone(), schedule, message, model, delivery, active_hours: None };
        let is_new = jobs.insert((agent, name), checked(config, spec, &at)?).is_none();
        at.key("name").require(is_new, "the agent already has a job of this name")?;
    }
    Ok(jobs)
}

/// A job's name becomes part of its session's key.
pub fn check_job_name(name: &str) -> std::result::Result<(), String> {
    let fits = !name.is_empty()
        && name == name.trim()
        && name.len() <= 128
        && !name.contains(|c: char| c.is_control() || c == ':');
    let complaint = || {
        format!(
            "{:?} cannot name a job: use up to 128 bytes, no `:` or outer spaces, and not `heartbeat`",
            text::head(name, 80)
        )
    };
    (fits && name != HEARTBEAT).then_some(()).ok_or_else(complaint)
}

fn checked(config: &Config, spec: JobSpec, at: &At<'_>) -> Result<JobSpec> {
    at.require(!spec.message.trim().is_empty(), "its message must hold some text")?;
    let model = spec.model.as_ref().filter(|model| !model.starts_with("wasm/"));
    at.key("model").check(model.map(|model| Provider::find(&config.providers, model)).transpose())?;
    Ok(spec)
}
