//! A job, as the operator and the `cron` tool are shown it.

use creel_core::{Status, rfc3339, text};
use creel_store::{DamagedJob, Job, Maker, Store};
use creel_tools::Setup;
use schemars::JsonSchema;
use serde::Serialize;

use super::running::is_enabled;

#[doc(hidden)]
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobInfo {
    pub agent_id: String,
    pub name: String,
    pub schedule: String,
    pub message: String,
    /// `config`, `operator` or `session`; `unknown` if the job is damaged.
    pub made_by: &'static str,
    /// `false` while `cron.enabled` keeps it from running. It then has no next run.
    pub enabled: bool,
    pub next_run: Option<String>,
    pub last_run: Option<String>,
    pub last_status: Option<Status>,
    pub error: Option<String>,
}

impl JobInfo {
    pub async fn new(setup: &Setup, store: &Store, job: Job) -> Self {
        let enabled = is_enabled(&setup.config, &job);
        let last = match job.last_request {
            Some(request) => store.request(request).await.ok(),
            None => None,
        };
        Self {
            agent_id: job.spec.agent.to_string(),
            name: job.name,
            schedule: job.spec.schedule.to_string(),
            message: text::shorten(&setup.mask.masked(job.spec.message.as_str()), 2000).into(),
            made_by: match job.maker {
                Maker::Config => "config",
                Maker::Operator => "operator",
                Maker::Session(_) => "session",
            },
            enabled,
            next_run: job.next_at.filter(|_| enabled).map(rfc3339),
            last_run: job.last_at.map(rfc3339),
            last_status: last.as_ref().map(|last| if last.is_finished { last.status } else { Status::Running }),
            error: job.error.or(last.and_then(|last| last.error)),
        }
    }

    pub fn damaged(DamagedJob { agent, name, cause }: DamagedJob) -> Self {
        Self {
            agent_id: agent,
            name,
            schedule: String::new(),
            message: String::new(),
            made_by: "unknown",
            enabled: false,
            next_run: None,
            last_run: None,
            last_status: None,
            error: Some(format!("{}. Remove the job", creel_store::Error::Damaged(cause))),
        }
    }
}
