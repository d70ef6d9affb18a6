//! Several processes, on any machines, that share one PostgreSQL store. Each that drives is a node.

use std::path::PathBuf;
use std::time::Duration;

use creel_core::Millis;
use serde::{Deserialize, Serialize};

use super::{RequestId, SessionId, TurnId};

/// How a process joins a cluster.
#[derive(Clone)]
pub struct Membership {
    pub url: String,
    pub lease: Duration,
    /// Whether it shares its work with the other gateways. Any other process keeps its trees to itself.
    pub serves: bool,
    pub setting: Setting,
}

/// What all gateways of a cluster must have alike.
#[derive(Debug, Clone, Default)]
pub struct Setting {
    /// A digest of the config.
    pub config: String,
    /// The folders beside the home that they must all see.
    pub workspaces: Vec<PathBuf>,
}

/// What a process may do at present.
#[derive(Debug, Clone, PartialEq)]
pub enum Standing {
    /// It takes work, and does what only one may: schedules and chat connections. On SQLite this is always so.
    Leads,
    Works,
    /// It takes no new work, for this reason.
    StandsBy(String),
    /// Its lease has run out, so another node may have its sessions.
    CutOff,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub id: String,
    pub host: String,
    pub pid: u32,
    pub version: String,
    pub serves: bool,
    pub leads: bool,
    /// Why it takes no work.
    pub standby: Option<String>,
    /// How many sessions it holds.
    pub sessions: u64,
    pub joined_at: Millis,
    /// By the database's clock. It is negative once the lease has run out.
    pub lease_left_ms: Millis,
}

/// What another node has committed or said.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RemoteChanges {
    /// Sessions with work to take.
    pub woken: Vec<SessionId>,
    /// Turns that were ended from outside.
    pub stopped: Vec<(SessionId, TurnId)>,
    /// Requests that may have finished.
    pub requests: Vec<RequestId>,
    pub has_new_status: bool,
    pub logged: bool,
    /// What it passed to `Store::broadcast`, in order, before that commit.
    pub broadcasts: Vec<String>,
}
