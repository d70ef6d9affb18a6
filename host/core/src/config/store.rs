//! `store`: a PostgreSQL database in place of the home's SQLite file.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::agent::Agent;
use super::env::Credential;
use super::error::Result;
use super::location::Location;
use crate::Home;

const DEFAULT_LEASE_SECONDS: u32 = 15;

/// The section as it is written.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct StoreEntry {
    url: Option<Credential>,
    lease_seconds: Option<u32>,
}

/// Several machines that share one database.
#[derive(Debug, Clone)]
pub struct Cluster {
    pub url: Credential,
    pub lease: Duration,
    /// Differs for two configs that differ in more than `gateway`, `store`, comments and the order of keys.
    pub config_digest: String,
    /// The workspaces that are not in the home.
    pub workspaces: Vec<PathBuf>,
}

impl StoreEntry {
    /// `whole` gives the whole config, and is called only for a cluster.
    pub fn resolve(
        self,
        whole: impl FnOnce() -> Result<Value>,
        home: &Home,
        agents: &[Agent],
        at: &Location<'_>,
    ) -> Result<Option<Cluster>> {
        at.within("leaseSeconds", self.lease_seconds, 2..=600)?;
        let Some(url) = self.url else {
            at.key("leaseSeconds").require(self.lease_seconds.is_none(), "only a store with a url has leases")?;
            return Ok(None);
        };
        let mut shared = whole()?;
        if let Some(sections) = shared.as_object_mut() {
            sections.retain(|name, _| name != "gateway" && name != "store");
        }
        shared.sort_all_objects();
        let mut digest = Sha256::new_with_prefix(shared.to_string());
        // A relative path means another place to a config in another folder.
        let granted = agents.iter().flat_map(|agent| agent.grants.fs.iter().map(|grant| grant.host.as_path()));
        let workspaces = agents.iter().map(|agent| agent.workspace.as_path());
        for path in workspaces.clone().chain(granted).chain([home.root()]) {
            digest.update(format!("{path:?}"));
        }
        Ok(Some(Cluster {
            url,
            lease: Duration::from_secs(self.lease_seconds.unwrap_or(DEFAULT_LEASE_SECONDS).into()),
            config_digest: format!("{:x}", digest.finalize()),
            workspaces: workspaces.filter(|folder| !folder.starts_with(home.root())).map(PathBuf::from).collect(),
        }))
    }
}

impl Cluster {
    /// The URL's password, as it is written and as it is meant.
    pub(super) fn passwords(&self) -> Vec<String> {
        let url = self.url.reveal().unwrap_or_default();
        let login = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        let before_host = login.and_then(|(login, _)| login.split_once(':')).map(|(_, password)| password);
        let as_option = url.split(['?', '&']).find_map(|option| option.strip_prefix("password="));
        let decoded = |written: &str| percent_encoding::percent_decode_str(written).decode_utf8_lossy().into_owned();
        before_host.into_iter().chain(as_option).flat_map(|written| [written.into(), decoded(written)]).collect()
    }
}
