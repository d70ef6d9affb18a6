//! `cron` and `heartbeat`: the jobs that the config defines.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::channels::Channels;
use super::error::Result;
use super::location::Location;
use super::models::{COMPONENT_PREFIX, Choices};
use crate::key::HEARTBEAT;
use crate::schedule::span::Span;
use crate::schedule::{Delivery, Destination, Hours, JobSpec, When, interval_schedule, time_zone};
use crate::{AgentId, text};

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
    /// This heartbeat, with `shared` for what it leaves out.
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
}

/// An agent's own `heartbeat`, and where it is written.
pub(super) struct AgentHeartbeat<'a> {
    pub agent: AgentId,
    pub heartbeat: Heartbeat,
    pub at: Location<'a>,
}

/// The parts of the config that a job is checked against, or takes defaults from.
pub(super) struct JobResolver<'a> {
    pub choices: Choices<'a>,
    pub channels: &'a Channels,
    /// Never empty. The default agent comes first.
    pub agents: &'a [AgentId],
    pub default_zone: Option<&'a str>,
    pub default_heartbeat: Option<&'a Heartbeat>,
}

impl JobResolver<'_> {
    /// Every heartbeat and cron job, by agent and name.
    pub fn resolve<'a>(
        &self,
        cron: &Cron,
        mut heartbeats: Vec<AgentHeartbeat<'a>>,
        root: &Location<'a>,
    ) -> Result<BTreeMap<(AgentId, String), JobSpec>> {
        if self.default_zone.is_some() {
            root.keys("agents.defaults.userTimezone").check(time_zone(self.default_zone))?;
        }
        root.within("cron.maxConcurrentRuns", cron.max_concurrent_runs, 1..=100_000)?;

        // If any agent has a heartbeat of its own, only those agents have one. Otherwise only the default agent does.
        if heartbeats.is_empty() && self.default_heartbeat.is_some() {
            let at = root.keys("agents.defaults.heartbeat");
            heartbeats.push(AgentHeartbeat { agent: self.agents[0].clone(), heartbeat: Heartbeat::default(), at });
        }
        let mut jobs = BTreeMap::new();
        for AgentHeartbeat { agent, heartbeat, at } in heartbeats {
            let heartbeat = heartbeat.or(self.default_heartbeat.cloned().unwrap_or_default());
            if let Some(spec) = self.heartbeat(heartbeat, agent.clone(), &at)? {
                jobs.insert((agent, HEARTBEAT.into()), spec);
            }
        }
        for (index, entry) in cron.jobs.iter().enumerate() {
            let at = root.keys("cron.jobs").key(index);
            let spec = self.cron_job(entry.clone(), &at)?;
            let replaced = jobs.insert((spec.agent.clone(), entry.name.clone()), spec);
            at.key("name").require(replaced.is_none(), "the agent already has a job of this name")?;
        }
        Ok(jobs)
    }

    /// The job of a heartbeat, or `None` if the heartbeat is switched off.
    fn heartbeat(&self, heartbeat: Heartbeat, agent: AgentId, at: &Location<'_>) -> Result<Option<JobSpec>> {
        let Heartbeat { every, target, to, account_id, prompt, model, mut active_hours } = heartbeat;
        let every = every.unwrap_or_else(|| "30m".into());
        if every.trim_end_matches(char::is_alphabetic) == "0" {
            return Ok(None);
        }
        let Span(interval) = at.key("every").check(Span::try_from(every))?;
        let schedule = at.key("every").check(interval_schedule(interval))?;
        let delivery = match (target.as_deref(), to) {
            (None | Some("none"), None) => Delivery::None,
            (Some("last"), None) => Delivery::Last,
            (None | Some("none" | "last"), Some(_)) => return Err(at.key("to").error("target must name a channel")),
            (Some(channel), to) => {
                let channel = at.key("target").check(channel.parse())?;
                let chat = self.channels.find(&Destination { channel: Some(channel), to, account_id });
                Delivery::Chat(at.key("target").check(chat)?)
            }
        };
        if let Some(hours) = &mut active_hours {
            if hours.timezone.is_none() {
                hours.timezone = self.default_zone.map(String::from);
            }
            at.keys("activeHours.timezone").check(time_zone(hours.timezone.as_deref()))?;
            at.key("activeHours")
                .require(hours.start != hours.end, "start and end are equal, so it would never run")?;
        }
        let message = prompt.unwrap_or_else(|| HEARTBEAT_PROMPT.into());
        let spec = JobSpec { agent, schedule, message, model, delivery, active_hours };
        self.check_message_and_model(&spec, at)?;
        Ok(Some(spec))
    }

    fn cron_job(&self, entry: JobEntry, at: &Location<'_>) -> Result<JobSpec> {
        let JobEntry { name, agent_id, schedule, message, model, delivery } = entry;
        let agent = agent_id.unwrap_or_else(|| self.agents[0].clone());
        at.key("agentId").require(self.agents.contains(&agent), format_args!("there is no agent `{agent}`"))?;
        at.key("name").check(check_job_name(&name))?;
        let schedule = at.key("schedule").check(schedule.resolve(self.default_zone, None))?;
        let delivery = match delivery {
            Some(destination) => Delivery::Chat(at.key("delivery").check(self.channels.find(&destination))?),
            None => Delivery::None,
        };
        let spec = JobSpec { agent, schedule, message, model, delivery, active_hours: None };
        self.check_message_and_model(&spec, at)?;
        Ok(spec)
    }

    fn check_message_and_model(&self, spec: &JobSpec, at: &Location<'_>) -> Result {
        at.require(!spec.message.trim().is_empty(), "its message must hold some text")?;
        if let Some(model) = &spec.model
            && !model.starts_with(COMPONENT_PREFIX)
        {
            at.key("model").check(self.choices.check(model))?;
        }
        Ok(())
    }
}

/// Fails unless `name` can be part of a session key, as a job's name must.
pub fn check_job_name(name: &str) -> Result<(), String> {
    let fits_in_key = !name.is_empty()
        && name == name.trim()
        && name.len() <= 128
        && !name.contains(|c: char| c.is_control() || c == ':');
    if fits_in_key && name != HEARTBEAT {
        return Ok(());
    }
    let name = text::head(name, 80);
    Err(format!("{name:?} cannot name a job: use up to 128 bytes, no `:` or outer spaces, and not `heartbeat`"))
}
