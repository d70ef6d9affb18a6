//! Jobs, as the operator sees and changes them.

use creel_core::schedule::{Delivery, Destination, JobSpec, When};
use creel_core::{AgentId, Status, now, rfc3339, text};
use creel_store::{DamagedJob, Db, Job, Maker, unless_damaged};
use schemars::JsonSchema;
use serde::Serialize;

use super::Operator;
use crate::{Error, Ticket, jobs};

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobInfo {
    pub agent_id: String,
    pub name: String,
    pub schedule: String,
    pub message: String,
    /// `config`, `operator` or `session`; `unknown` if the job is damaged.
    pub made_by: &'static str,
    pub next_run: Option<String>,
    pub last_run: Option<String>,
    pub last_status: Option<Status>,
    pub error: Option<String>,
}

impl JobInfo {
    pub(crate) fn new(db: &Db<'_>, job: Job) -> Self {
        let last = job.last_request.and_then(|request| db.request(request).ok());
        Self {
            agent_id: job.spec.agent.to_string(),
            name: job.name,
            schedule: job.spec.schedule.to_string(),
            message: text::shorten(&job.spec.message, 2000).into(),
            made_by: match job.maker {
                Maker::Config => "config",
                Maker::Operator => "operator",
                Maker::Session(_) => "session",
            },
            next_run: job.next_at.map(rfc3339),
            last_run: job.last_at.map(rfc3339),
            last_status: last.as_ref().map(|last| if last.settled { last.status } else { Status::Running }),
            error: job.error.or(last.and_then(|last| last.error)),
        }
    }

    fn damaged(DamagedJob { agent, name, cause }: DamagedJob) -> Self {
        Self {
            agent_id: agent,
            name,
            schedule: String::new(),
            message: String::new(),
            made_by: "unknown",
            next_run: None,
            last_run: None,
            last_status: None,
            error: Some(format!("{}. Remove the job", creel_store::Error::Damaged(cause))),
        }
    }
}

pub struct NewJob {
    pub name: String,
    pub when: When,
    pub message: String,
    pub model: Option<String>,
    pub delivery: Option<Destination>,
}

impl Operator {
    pub fn jobs(&self) -> Result<Vec<JobInfo>, Error> {
        let mut jobs = self.0.store.read(|db| {
            let mut jobs: Vec<_> = self.0.planned_jobs(db)?.into_iter().map(|job| JobInfo::new(db, job)).collect();
            jobs.extend(db.damaged_jobs()?.into_iter().map(JobInfo::damaged));
            Ok(jobs)
        })?;
        jobs.sort_by(|a, b| (&a.agent_id, &a.name).cmp(&(&b.agent_id, &b.name)));
        Ok(jobs)
    }

    pub fn add_job(&self, agent: Option<&str>, new: NewJob) -> Result<JobInfo, Error> {
        let config = &self.0.config;
        let chat = new.delivery.map(|to| config.channels.find(&to)).transpose().map_err(Error::Usage)?;
        let spec = JobSpec {
            agent: self.0.agent(agent)?.id.clone(),
            schedule: new.when.resolve(config.defaults.user_timezone.as_deref(), Some(now())).map_err(Error::Usage)?,
            message: self.0.mask.masked(new.message),
            model: new.model,
            delivery: chat.map_or(Delivery::None, Delivery::Chat),
            active_hours: None,
        };
        self.0.write(|tx| jobs::add(&self.0, tx, new.name, spec, Maker::Operator).map(|job| JobInfo::new(tx, job)))
    }

    pub fn remove_job(&self, agent: Option<&str>, name: &str) -> Result<(), Error> {
        let agent = self.job_agent(agent)?;
        let is_configured = self.0.config.jobs.contains_key(&(agent.clone(), name.into()));
        self.0.write(|tx| match tx.job(&agent, name) {
            Ok(None | Some(Job { maker: Maker::Config, .. })) if is_configured => {
                Err(Error::Usage(format!("the config defines the job {name:?}; remove it there")))
            }
            Ok(None) => Err(unknown(&agent, name)),
            Ok(Some(_)) | Err(creel_store::Error::Damaged(_)) => Ok(tx.remove_job_named(&agent, name)?),
            Err(error) => Err(error.into()),
        })
    }

    /// Starts a run now, beside those of its schedule.
    pub fn run_job(&self, agent: Option<&str>, name: &str) -> Result<Ticket, Error> {
        let agent = self.job_agent(agent)?;
        self.0.write(|tx| {
            let earlier = unless_damaged(tx.job(&agent, name))?.filter(|job| job.maker == Maker::Config);
            let mut job = match self.0.config.jobs.get(&(agent.clone(), name.into())) {
                Some(spec) => jobs::save_configured(tx, name, spec)?,
                None => {
                    tx.job(&agent, name)?.filter(|job| !self.0.is_stray(job)).ok_or_else(|| unknown(&agent, name))?
                }
            };
            let request = jobs::start(&self.0, tx, &mut job, None)?;
            let request = request.ok_or_else(|| Error::Busy(format!("the job {name:?} is running already")))?;
            // A gateway with another config may be running the job, and goes on with what it stored.
            if let Some(earlier) = earlier {
                tx.save_job(&Job { spec: earlier.spec, next_at: earlier.next_at, ..job.clone() })?;
            }
            Ok(Ticket::new(request, &jobs::session_key(&job)?))
        })
    }

    /// The agent may be gone from the config.
    fn job_agent(&self, agent: Option<&str>) -> Result<AgentId, Error> {
        Ok(agent.map_or(Ok(self.0.config.default_agent().id.clone()), str::parse)?)
    }

    /// Brings the config's jobs into the store.
    pub fn sync_jobs(&self) -> Result<(), Error> {
        self.0.sync_jobs()
    }

    pub fn run_due_jobs(&self) -> Result<(), Error> {
        self.0.run_due_jobs(now())
    }
}

fn unknown(agent: &AgentId, name: &str) -> Error {
    Error::Unknown(format!("agent {agent} has no job {name:?}; `creel cron list` shows them"))
}
