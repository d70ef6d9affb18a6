//! Joining a cluster, and passing the events of a turn on to its other nodes.

use std::sync::Arc;

use creel_core::config::{Cluster, Config};
use creel_core::{Clock, Ids};
use creel_store::{Membership, RequestId, Role, SessionId, Setting, Store};
use serde::{Deserialize, Serialize};

use crate::{Error, Event};

/// The store that the config names.
pub(crate) fn open_store(
    config: &Config,
    role: Role,
    serves: bool,
    clock: Arc<dyn Clock>,
    ids: Arc<dyn Ids>,
) -> Result<Store, Error> {
    let Some(cluster) = &config.cluster else { return Ok(Store::open(&config.home, role, clock, ids)?) };
    let mark = config.home.restored_mark();
    if mark.symlink_metadata().is_ok() {
        return Err(Error::Config(format!(
            "this home was restored from a backup, and store.url may name the database that is still in use. Take `store` \
             out of the config, and run `creel store copy URL` with an empty database. To keep that database, remove {}",
            mark.display()
        )));
    }
    let url = cluster.url.reveal().map_err(|why| Error::Config(format!("store.url: {why}")))?;
    let membership = Membership { url, lease: cluster.lease, serves, setting: setting_of(cluster) };
    Ok(Store::join(&config.home, &membership, role, clock, ids)?)
}

pub(crate) fn setting_of(cluster: &Cluster) -> Setting {
    Setting { config: cluster.config_digest.clone(), workspaces: cluster.workspaces.clone() }
}

/// An event of a turn, as it travels to other nodes. They read the rest from the store.
#[derive(Serialize, Deserialize)]
pub(crate) struct Relayed {
    pub request: RequestId,
    pub from: SessionId,
    session_key: String,
    what: What,
}

#[derive(Serialize, Deserialize)]
enum What {
    Text(String),
    Thinking(String),
    Output(String),
    Retry(String),
    /// Without its arguments, which may be large.
    ToolCall(String),
    Reply(String, Option<String>),
}

impl Relayed {
    pub fn of(request: RequestId, from: SessionId, event: Event) -> Option<Self> {
        let (session_key, what) = match event {
            Event::Text { session_key, text } => (session_key, What::Text(text)),
            Event::Thinking { session_key, text } => (session_key, What::Thinking(text)),
            Event::Output { session_key, text } => (session_key, What::Output(text)),
            Event::Retry { session_key, cause } => (session_key, What::Retry(cause)),
            Event::ToolCall { session_key, tool, .. } => (session_key, What::ToolCall(tool)),
            Event::Reply { session_key, text, error } => (session_key, What::Reply(text, error)),
            _ => return None,
        };
        Some(Self { request, from, session_key, what })
    }

    pub fn into_event(self) -> Event {
        let session_key = self.session_key;
        match self.what {
            What::Text(text) => Event::Text { session_key, text },
            What::Thinking(text) => Event::Thinking { session_key, text },
            What::Output(text) => Event::Output { session_key, text },
            What::Retry(cause) => Event::Retry { session_key, cause },
            What::ToolCall(tool) => Event::ToolCall { session_key, tool, arguments: String::new() },
            What::Reply(text, error) => Event::Reply { session_key, text, error },
        }
    }
}
