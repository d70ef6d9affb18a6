//! Scheduled jobs, as the operator sees and changes them.

use std::sync::Arc;

use creel_core::schedule::{Delivery, Destination, JobSpec, When};
use creel_core::{AgentId, Clock, Status, rfc3339, text};
use creel_runtime::internal::{self, JobInfo};
use creel_runtime::{Error, Ticket};
use creel_store::{Job, JobRun, Maker, RequestId, Store};
use creel_tools::Setup;
use schemars::JsonSchema;
use serde::Serialize;

use crate::TokenUsage;
use crate::page::{Page, parse_cursor};

/// One run of a job.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobRunInfo {
    pub request_id: i64,
    pub time: String,
    /// `running` until its whole tree has settled.
    pub status: Status,
    /// The start of the reply.
    pub reply: String,
    pub error: Option<String>,
    pub token_usage: TokenUsage,
    pub session_id: String,
    /// Its message in that session, once its first turn has ended.
    pub message_id: Option<i64>,
}

pub struct NewJob {
    pub name: String,
    pub when: When,
    pub message: String,
    pub model: Option<String>,
    pub delivery: Option<Destination>,
}

pub struct Jobs<'a> {
    pub(crate) setup: Arc<Setup>,
    pub(crate) store: &'a Store,
    pub(crate) jobs: &'a internal::Jobs,
    pub(crate) clock: &'a dyn Clock,
}

impl Jobs<'_> {
    /// By agent and name.
    pub async fn list(&self) -> Result<Vec<JobInfo>, Error> {
        let mut jobs = Vec::new();
        for job in self.jobs.planned(&self.setup.config).await? {
            jobs.push(JobInfo::new(&self.setup, self.store, job).await);
        }
        jobs.extend(self.store.damaged_jobs().await?.into_iter().map(JobInfo::damaged));
        jobs.sort_by(|a, b| (&a.agent_id, &a.name).cmp(&(&b.agent_id, &b.name)));
        Ok(jobs)
    }

    pub async fn add(&self, agent: Option<&str>, new: NewJob) -> Result<JobInfo, Error> {
        let config = &self.setup.config;
        let delivery = match &new.delivery {
            Some(destination) => Delivery::Chat(config.channels.find(destination).map_err(Error::Usage)?),
            None => Delivery::None,
        };
        let time_zone = config.defaults.user_timezone.as_deref();
        let spec = JobSpec {
            agent: internal::agent(config, agent)?.id.clone(),
            schedule: new.when.resolve(time_zone, Some(self.clock.now())).map_err(Error::Usage)?,
            message: self.setup.mask.masked(new.message),
            model: new.model,
            delivery,
            active_hours: None,
        };
        let job = self.jobs.prepare(&self.setup, new.name, spec, Maker::Operator)?;
        self.jobs.add(job.clone(), None).await?;
        Ok(JobInfo::new(&self.setup, self.store, job).await)
    }

    pub async fn remove(&self, agent: Option<&str>, name: &str) -> Result<(), Error> {
        let agent = self.agent_id(agent)?;
        let is_configured = internal::Jobs::spec_in(&self.setup.config, &agent, name).is_some();
        match self.store.job(&agent, name).await {
            Ok(None | Some(Job { maker: Maker::Config, .. })) if is_configured => {
                Err(Error::Usage(format!("the config defines the job {name:?}; remove it there")))
            }
            Ok(None) => Err(unknown(&agent, name)),
            Ok(Some(_)) | Err(creel_store::Error::Damaged(_)) => Ok(self.store.remove_job(agent, name.into()).await?),
            Err(error) => Err(error.into()),
        }
    }

    /// Starts a run now, beside those of its schedule.
    pub async fn run(&self, agent: Option<&str>, name: &str) -> Result<Ticket, Error> {
        let agent = self.agent_id(agent)?;
        self.jobs.run_by_name(&self.setup, &agent, name).await?.ok_or_else(|| unknown(&agent, name))
    }

    /// Newest first.
    pub async fn runs(
        &self,
        agent: &str,
        name: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<JobRunInfo>, Error> {
        let before = parse_cursor(cursor)?.map(|[id]| RequestId(id));
        let found = self.store.job_runs(agent.parse()?, name.into(), before, limit + 1).await?;
        let page = Page::of(found, limit, |last| last.request.0.to_string());
        page.try_map(|run| self.run_info(run)).await
    }

    async fn run_info(&self, JobRun { request, at, opening }: JobRun) -> Result<JobRunInfo, Error> {
        let state = self.store.request(request).await?;
        Ok(JobRunInfo {
            request_id: request.0,
            time: rfc3339(at),
            status: if state.is_finished { state.status } else { Status::Running },
            reply: text::shorten(&state.reply, 500).into(),
            error: state.error,
            token_usage: state.usage.into(),
            session_id: self.store.session(state.session).await?.uuid,
            message_id: opening.map(|entry| entry.0),
        })
    }

    /// Brings the config's jobs into the store.
    pub(crate) async fn sync(&self) -> Result<(), Error> {
        self.jobs.sync(&self.setup.config).await
    }

    pub(crate) async fn run_due(&self) -> Result<(), Error> {
        self.jobs.run_due(&self.setup).await
    }

    /// The agent need not be in the config any more.
    fn agent_id(&self, agent: Option<&str>) -> Result<AgentId, Error> {
        match agent {
            Some(id) => Ok(id.parse()?),
            None => Ok(self.setup.config.default_agent().id.clone()),
        }
    }
}

fn unknown(agent: &AgentId, name: &str) -> Error {
    Error::Unknown(format!("agent {agent} has no job {name:?}; `creel cron list` shows them"))
}
