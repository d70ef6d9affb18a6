//! Scheduled jobs. An operation that takes the job as it was `found` fails with `Error::Conflict` if it has changed.

use creel_core::{AgentId, Millis, SessionKey};

use super::Store;
use crate::{CallResult, ConfigJob, DamagedJob, Job, JobRun, NewRequest, NotAdded, RequestId, Result};

impl Store {
    /// One agent's or everyone's, by agent and name, without the damaged ones.
    pub async fn jobs(&self, agent: Option<AgentId>) -> Result<Vec<Job>> {
        self.database.scan(move |db| db.jobs(agent.as_ref())).await
    }

    pub async fn damaged_jobs(&self) -> Result<Vec<DamagedJob>> {
        self.database.scan(|db| db.damaged_jobs()).await
    }

    pub async fn job(&self, agent: &AgentId, name: &str) -> Result<Option<Job>> {
        self.database.lookup(|db| db.job(agent, name))
    }

    /// Soonest first, without the damaged ones.
    pub async fn due_jobs(&self, now: Millis) -> Result<Vec<Job>> {
        self.database.lookup(|db| db.due_jobs(now))
    }

    /// Newest first. They are forgotten with the job.
    pub async fn job_runs(
        &self,
        agent: AgentId,
        name: String,
        before: Option<RequestId>,
        limit: usize,
    ) -> Result<Vec<JobRun>> {
        self.database.scan(move |db| db.job_runs(&agent, &name, before, limit)).await
    }

    /// Adds a job, and archives any earlier session that has the key of its `session`. `max_jobs` is for its agent, and
    /// does not count those of the config.
    pub async fn add_job(
        &self,
        job: Job,
        session: SessionKey,
        max_jobs: usize,
        result: Option<CallResult>,
    ) -> Result<std::result::Result<(), NotAdded>> {
        self.database.write(move |tx| tx.add_job(&job, &session, max_jobs, result)).await
    }

    /// Returns `false`, and changes nothing, if the earlier session still has work.
    pub async fn put_config_job(&self, job: ConfigJob) -> Result<bool> {
        self.database.write(move |tx| tx.put_config_job(job)).await
    }

    /// Replaces a job, or with `None` removes it.
    pub async fn update_job(&self, found: Job, updated: Option<Job>) -> Result {
        self.database.write(move |tx| tx.update_job(&found, updated.as_ref())).await
    }

    /// As [`Self::update_job`], and posts `request` as the job's latest run.
    pub async fn run_job(
        &self,
        found: Job,
        updated: Option<Job>,
        request: NewRequest,
        result: Option<CallResult>,
    ) -> Result<RequestId> {
        self.database.write(move |tx| tx.run_job(&found, updated, request, result)).await
    }

    /// Removes a job for a session's call.
    pub async fn remove_found_job(&self, found: Job, result: CallResult) -> Result {
        let removed = self.database.write(move |tx| {
            tx.update_job(&found, None)?;
            tx.record_result(result)
        });
        removed.await
    }

    /// Removes whatever job has this name, even a damaged one.
    pub async fn remove_job(&self, agent: AgentId, name: String) -> Result {
        self.database.write(move |tx| tx.remove_job(&agent, &name)).await
    }
}
