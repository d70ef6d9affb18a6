//! `cron`. A job keeps the authority of the session that made it, and a session sees only jobs that sessions made.

use creel_core::config::Config;
use creel_core::rules::ToolName;
use creel_core::schedule::{Delivery, Destination, JobSpec, Schedule, When};
use creel_core::{Millis, ToolOutput, text};
use creel_grants::chat;
use creel_store::{Job, Maker, TurnScope};
use creel_tools::Traits;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::call::{Result, ToolContext, failed};
use super::definition::{REPEATABLE, SessionTool};
use super::message::ChatSend;
use crate::jobs::JobInfo;

/// Each run has a new budget, so a model must not be able to make them follow one another without pause.
const SHORTEST_GAP: Millis = 60_000;

/// Schedule a message to yourself, in a session of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Cron {
    action: Action,
    job: Option<NewJob>,
    /// Its name.
    #[serde(alias = "id")]
    job_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Add,
    List,
    Remove,
    Run,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewJob {
    name: String,
    schedule: When,
    message: Option<String>,
    /// Where its reply goes, in place of this chat.
    delivery: Option<Destination>,
    #[schemars(skip)]
    payload: Option<Payload>,
}

/// Where OpenClaw has the message.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Payload {
    #[serde(rename = "kind")]
    _kind: Option<String>,
    #[serde(alias = "text")]
    message: String,
}

impl SessionTool for Cron {
    const NAME: &str = "cron";
    const TRAITS: Traits = Traits { is_offered: |authority| authority.config().cron.enabled, ..REPEATABLE };

    fn unused_parameters(config: &Config) -> Vec<&'static str> {
        if config.channels.0.is_empty() { vec!["/properties/job/properties/delivery"] } else { Vec::new() }
    }

    async fn run(self, context: ToolContext<'_>) -> Result {
        let ToolContext { store, access, services, .. } = context;
        match self.action {
            Action::List => {
                let mut jobs = Vec::new();
                for job in own_jobs(context).await? {
                    jobs.push(JobInfo::new(&access.setup, store, job).await);
                }
                Ok(ToolOutput::json(json!({ "jobs": jobs })))
            }
            Action::Add => {
                let new = self.job.ok_or_else(|| failed("add needs a job: {name, schedule, message}"))?;
                let (name, spec) = new.resolve(context)?;
                let job =
                    services.jobs.prepare(&access.setup, name, spec, Maker::Session(Box::new(access.chain.clone())))?;
                let added = json!({ "status": "ok", "job": JobInfo::new(&access.setup, store, job.clone()).await });
                services.jobs.add(job, Some(context.result(&added))).await?;
                context.committed(added)
            }
            Action::Remove => {
                let job = find(context, self.job_id.as_deref()).await?;
                let removed = json!({ "status": "ok" });
                store.remove_found_job(job, context.result(&removed)).await?;
                context.committed(removed)
            }
            Action::Run => {
                let job = find(context, self.job_id.as_deref()).await?;
                let asker = TurnScope { chain: access.chain.clone(), ..TurnScope::clone(&context.turn.scope) };
                let accepted = json!({ "status": "accepted" });
                let result = Some(context.result(&accepted));
                let started = services.jobs.start(&access.setup, job.clone(), &job, Some(&asker), result).await?;
                started.ok_or_else(|| failed("the job is running already"))?;
                context.committed(accepted)
            }
        }
    }
}

async fn own_jobs(context: ToolContext<'_>) -> Result<Vec<Job>> {
    let mut jobs = context.store.jobs(Some(context.access.chain.agent.clone())).await?;
    jobs.retain(|job| matches!(job.maker, Maker::Session(_)));
    Ok(jobs)
}

async fn find(context: ToolContext<'_>, name: Option<&str>) -> Result<Job> {
    let name = name.ok_or_else(|| failed("give the job's name as jobId"))?;
    let jobs = own_jobs(context).await?;
    match jobs.iter().find(|job| job.name == name) {
        Some(job) => Ok(job.clone()),
        None => {
            Err(failed(format!("there is no such job; yours are {}", text::listed(jobs.iter().map(|job| &job.name)))))
        }
    }
}

impl NewJob {
    fn resolve(self, context: ToolContext<'_>) -> Result<(String, JobSpec)> {
        let ToolContext { access, config, .. } = context;
        let origin = context.turn.scope.chat.as_ref();
        let chat = match self.delivery {
            Some(to) if to.channel.is_some() || to.to.is_some() => {
                access.authority.check_tool(ToolName::built_in(ChatSend::NAME))?;
                Some(chat::reachable(config, &access.chain, origin, &to)?)
            }
            _ => origin.cloned(),
        };
        let now = context.services.clock.now();
        let schedule = self.schedule.resolve(config.defaults.user_timezone.as_deref(), Some(now)).map_err(failed)?;
        if is_too_frequent(&schedule, now, context.session.key.kind() == "cron") {
            return Err(failed("a session's jobs must run at least a minute apart"));
        }
        let spec = JobSpec {
            agent: access.chain.agent.clone(),
            schedule,
            message: self.message.or(self.payload.map(|payload| payload.message)).unwrap_or_default(),
            model: None,
            delivery: chat.map_or(Delivery::None, Delivery::Chat),
            active_hours: None,
        };
        Ok((self.name, spec))
    }
}

/// Judged by the first three runs. If a job makes the new one, its own run counts too, or jobs that each make the next
/// could follow one another at once.
fn is_too_frequent(schedule: &Schedule, now: Millis, is_made_by_job: bool) -> bool {
    let mut times = if is_made_by_job { vec![now] } else { Vec::new() };
    times.extend(std::iter::successors(schedule.first(now), |due| schedule.next(*due, *due)).take(3));
    times.windows(2).any(|pair| pair[1] - pair[0] < SHORTEST_GAP)
}
