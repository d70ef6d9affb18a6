//! What the operator approved of a plugin: `plugins/<name>/plugin.json`, beside `<digest>.wasm`.

use std::path::Path;

use creel_core::Manifest;
use creel_sandbox::Digest;
use serde::{Deserialize, Serialize};

pub(crate) const FILE_NAME: &str = "plugin.json";
pub(crate) const BUILT_IN_SOURCE: &str = "built in";
const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    /// The version of this format.
    pub v: u32,
    pub digest: Digest,
    pub source: String,
    pub kind: Kind,
    pub manifest: Manifest,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Tool,
    Agent,
    /// Not written for creel.
    Foreign,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApprovalError {
    #[error("its {FILE_NAME} cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("its {FILE_NAME} is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("its {FILE_NAME} is for another plugin, or from a later creel")]
    NotOurs,
    #[error("{0}")]
    Manifest(String),
}

impl Approval {
    pub(crate) fn new(digest: Digest, source: String, kind: Kind, manifest: Manifest) -> Self {
        Self { v: VERSION, digest, source, kind, manifest }
    }

    /// Reads the approval of the plugin `name` from its folder.
    pub(crate) fn read(folder: &Path, name: &str) -> Result<Self, ApprovalError> {
        let approval: Self = serde_json::from_slice(&std::fs::read(folder.join(FILE_NAME))?)?;
        if approval.v != VERSION || approval.manifest.name != name {
            return Err(ApprovalError::NotOurs);
        }
        approval.manifest.validate().map_err(ApprovalError::Manifest)?;
        Ok(approval)
    }

    pub fn is_built_in(&self) -> bool {
        self.source == BUILT_IN_SOURCE
    }

    /// The plugin's own name and its tools'. They share one namespace, because a tool policy can name either.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let tools = self.manifest.tools.iter().map(|tool| tool.name.as_str());
        [self.manifest.name.as_str()].into_iter().chain(tools)
    }
}
