//! Scheduled jobs.

use creel_core::schedule::JobSpec;
use creel_core::{Millis, SessionKey};
use creel_grants::Chain;
use serde::{Deserialize, Serialize};

use super::{EntryId, RequestId};

/// Who made a job, which decides its authority.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Maker {
    Config,
    Operator,
    Session(Box<Chain>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Job {
    pub name: String,
    pub spec: JobSpec,
    pub maker: Maker,
    /// `None` once a job of the config has had its only run.
    pub next_at: Option<Millis>,
    pub last_at: Option<Millis>,
    pub last_request: Option<RequestId>,
    /// Why the last run could not start.
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct JobRun {
    pub request: RequestId,
    pub at: Millis,
    /// Its message in the transcript, once its first turn has ended.
    pub opening: Option<EntryId>,
}

/// A job whose row cannot be read. It does not run.
#[derive(Debug)]
pub struct DamagedJob {
    pub agent: String,
    pub name: String,
    pub cause: String,
}

/// Why a job was not added.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NotAdded {
    NameTaken,
    TooMany,
    /// The session of an earlier job of that name still has work, and so cannot be archived.
    EarlierIsRunning,
}

/// A job of the config, to be stored in place of whatever has its name.
pub struct ConfigJob {
    pub job: Job,
    /// The job that the caller found under that name.
    pub found: Option<Job>,
    /// A name under which that job goes on.
    pub new_name_for_found: Option<String>,
    /// A session to archive first.
    pub earlier_session: Option<SessionKey>,
}
