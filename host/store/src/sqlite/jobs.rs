//! Scheduled jobs. A run's mail and the job's next time commit together, so a crash neither drops nor repeats a run.

use creel_core::{AgentId, Millis, SessionKey};

use super::columns::{Json, damage};
use super::rows;
use super::transaction::{Db, Tx};
use crate::{
    CallResult, ConfigJob, DamagedJob, Error, Job, JobRun, Maker, NewRequest, NotAdded, Posted, RequestId, Result,
    unless_damaged,
};

impl Db<'_> {
    pub fn jobs(&self, agent: Option<&AgentId>) -> Result<Vec<Job>> {
        let sql = "SELECT * FROM jobs WHERE ?1 IS NULL OR agent = ?1 ORDER BY agent, name";
        self.all_sound(sql, [agent.map(AgentId::as_str)], rows::job)
    }

    pub fn damaged_jobs(&self) -> Result<Vec<DamagedJob>> {
        let jobs = self.all_sound("SELECT * FROM jobs ORDER BY agent, name", (), |row| {
            let Some(cause) = rows::job(row).err().as_ref().and_then(damage) else { return Ok(None) };
            Ok(Some(DamagedJob { agent: row.get("agent")?, name: row.get("name")?, cause }))
        })?;
        Ok(jobs.into_iter().flatten().collect())
    }

    pub fn job(&self, agent: &AgentId, name: &str) -> Result<Option<Job>> {
        self.maybe("SELECT * FROM jobs WHERE agent = ? AND name = ?", (agent.as_str(), name), rows::job)
    }

    pub fn due_jobs(&self, now: Millis) -> Result<Vec<Job>> {
        self.all_sound("SELECT * FROM jobs WHERE next_at <= ? ORDER BY next_at", [now], rows::job)
    }

    pub fn job_runs(
        &self,
        agent: &AgentId,
        name: &str,
        before: Option<RequestId>,
        limit: usize,
    ) -> Result<Vec<JobRun>> {
        let sql = "SELECT r.request, r.at, (SELECT min(opening) FROM endings WHERE request = r.request) FROM job_runs r
                   WHERE agent = ? AND name = ? AND r.request < ? ORDER BY r.request DESC LIMIT ?";
        self.all(sql, (agent.as_str(), name, before.unwrap_or(RequestId(i64::MAX)), limit), |row| {
            Ok(JobRun { request: row.get(0)?, at: row.get(1)?, opening: row.get(2)? })
        })
    }

    /// Fails unless what has `job`'s name is still what the caller `found` there.
    fn check_unchanged(&self, job: &Job, found: Option<&Job>) -> Result {
        let stored = unless_damaged(self.job(&job.spec.agent, &job.name))?;
        if stored.as_ref() == found { Ok(()) } else { Err(Error::Conflict) }
    }
}

impl Tx<'_> {
    pub fn add_job(
        &mut self,
        job: &Job,
        session: &SessionKey,
        max_jobs: usize,
        result: Option<CallResult>,
    ) -> Result<std::result::Result<(), NotAdded>> {
        if self.job(&job.spec.agent, &job.name)?.is_some() {
            return Ok(Err(NotAdded::NameTaken));
        }
        if self.jobs(Some(&job.spec.agent))?.iter().filter(|job| job.maker != Maker::Config).count() >= max_jobs {
            return Ok(Err(NotAdded::TooMany));
        }
        if !self.archive_key(session)? {
            return Ok(Err(NotAdded::EarlierIsRunning));
        }
        self.save_job(job)?;
        self.record_result_if_any(result).map(Ok)
    }

    pub fn put_config_job(&mut self, put: ConfigJob) -> Result<bool> {
        self.check_unchanged(&put.job, put.found.as_ref())?;
        if let Some(key) = &put.earlier_session
            && !self.archive_key(key)?
        {
            return Ok(false);
        }
        if let (Some(found), Some(name)) = (put.found, put.new_name_for_found) {
            let sql = "UPDATE job_runs SET name = ? WHERE agent = ? AND name = ?";
            self.execute(sql, (&name, found.spec.agent.as_str(), &found.name))?;
            self.save_job(&Job { name, ..found })?;
        }
        self.save_job(&put.job)?;
        Ok(true)
    }

    pub fn update_job(&mut self, found: &Job, updated: Option<&Job>) -> Result {
        self.check_unchanged(found, Some(found))?;
        match updated {
            Some(job) => self.save_job(job),
            None => self.remove_job(&found.spec.agent, &found.name),
        }
    }

    pub fn run_job(
        &mut self,
        found: &Job,
        updated: Option<Job>,
        request: NewRequest,
        result: Option<CallResult>,
    ) -> Result<RequestId> {
        let Posted::New { request, .. } = self.post_request(request)? else { return Err(Error::Conflict) };
        let run = (request, found.spec.agent.as_str(), &found.name, self.now);
        self.execute("INSERT INTO job_runs VALUES (?, ?, ?, ?)", run)?;
        let updated =
            updated.map(|job| Job { last_at: Some(self.now), last_request: Some(request), error: None, ..job });
        self.update_job(found, updated.as_ref())?;
        self.record_result_if_any(result)?;
        Ok(request)
    }

    pub fn remove_job(&mut self, agent: &AgentId, name: &str) -> Result {
        self.execute("DELETE FROM jobs WHERE agent = ? AND name = ?", (agent.as_str(), name))?;
        self.execute("DELETE FROM job_runs WHERE agent = ? AND name = ?", (agent.as_str(), name))?;
        Ok(())
    }

    fn save_job(&mut self, Job { name, spec, maker, next_at, last_at, last_request, error }: &Job) -> Result {
        let row = (spec.agent.as_str(), name, Json(spec), Json(maker), next_at, last_at, last_request, error);
        self.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)?;
        Ok(())
    }

    /// Returns whether the key is now free.
    fn archive_key(&mut self, key: &SessionKey) -> Result<bool> {
        match self.current(key)? {
            Some(session) => self.archive(session.id),
            None => Ok(true),
        }
    }
}
