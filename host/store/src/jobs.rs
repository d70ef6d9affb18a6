//! Scheduled jobs. A run's mail and the job's next time commit together, so a crash neither drops nor repeats a run.

use creel_core::schedule::JobSpec;
use creel_core::{AgentId, Millis};
use creel_grants::Chain;
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use crate::damage;
use crate::db::{Json, json};
use crate::{BudgetId, Db, Result, Tx};

/// Who made a job, which decides its authority.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Maker {
    Config,
    Operator,
    Session(Box<Chain>),
}

#[derive(Debug, Clone)]
pub struct Job {
    pub name: String,
    pub spec: JobSpec,
    pub maker: Maker,
    /// `None` once a job of the config has had its only run.
    pub next_at: Option<Millis>,
    pub last_at: Option<Millis>,
    pub last_request: Option<BudgetId>,
    /// Why the last run could not start.
    pub error: Option<String>,
}

/// A job whose row cannot be read. It does not run.
#[derive(Debug)]
pub struct DamagedJob {
    pub agent: String,
    pub name: String,
    pub cause: String,
}

fn job(row: &Row<'_>) -> rusqlite::Result<Job> {
    Ok(Job {
        name: row.get("name")?,
        spec: json(row, "spec")?,
        maker: json(row, "maker")?,
        next_at: row.get("next_at")?,
        last_at: row.get("last_at")?,
        last_request: row.get("last_request")?,
        error: row.get("error")?,
    })
}

impl Db<'_> {
    /// Without the damaged ones.
    pub fn jobs(&self, agent: Option<&AgentId>) -> Result<Vec<Job>> {
        self.all_sound(
            "SELECT * FROM jobs WHERE ?1 IS NULL OR agent = ?1 ORDER BY agent, name",
            [agent.map(AgentId::as_str)],
            job,
        )
    }

    pub fn damaged_jobs(&self) -> Result<Vec<DamagedJob>> {
        let jobs = self.all_sound("SELECT * FROM jobs ORDER BY agent, name", (), |row| {
            let Some(cause) = job(row).err().as_ref().and_then(damage::cause) else { return Ok(None) };
            Ok(Some(DamagedJob { agent: row.get("agent")?, name: row.get("name")?, cause }))
        })?;
        Ok(jobs.into_iter().flatten().collect())
    }

    pub fn job(&self, agent: &AgentId, name: &str) -> Result<Option<Job>> {
        self.maybe("SELECT * FROM jobs WHERE agent = ? AND name = ?", (agent.as_str(), name), job)
    }

    pub fn due_jobs(&self, now: Millis) -> Result<Vec<Job>> {
        self.all_sound("SELECT * FROM jobs WHERE next_at <= ? ORDER BY next_at", [now], job)
    }
}

impl Tx<'_> {
    pub fn save_job(&mut self, Job { name, spec, maker, next_at, last_at, last_request, error }: &Job) -> Result {
        let row = (spec.agent.as_str(), name, Json(spec), Json(maker), next_at, last_at, last_request, error);
        self.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    pub fn remove_job(&mut self, job: &Job) -> Result {
        self.remove_job_named(&job.spec.agent, &job.name)
    }

    pub fn remove_job_named(&mut self, agent: &AgentId, name: &str) -> Result {
        self.execute("DELETE FROM jobs WHERE agent = ? AND name = ?", (agent.as_str(), name)).map(drop)
    }
}
