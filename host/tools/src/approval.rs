//! What the operator approved of a plugin: `plugins/<name>/plugin.json`, beside a component's `<digest>.wasm`.

use std::path::Path;

use creel_core::Manifest;
use creel_sandbox::Digest;
use serde::{Deserialize, Serialize};

use crate::servers::Server;

pub(crate) const FILE_NAME: &str = "plugin.json";
pub(crate) const BUILT_IN_SOURCE: &str = "built in";
/// A component keeps the first version, so that an older creel can still load it.
const COMPONENT_VERSION: u32 = 1;
const SERVER_VERSION: u32 = 2;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    /// The version of this format.
    pub v: u32,
    pub digest: Digest,
    pub source: String,
    pub kind: Kind,
    pub manifest: Manifest,
    /// Set for [`Kind::Mcp`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<Box<Server>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Tool,
    Agent,
    /// Not written for creel.
    Foreign,
    /// An MCP server.
    Mcp,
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
        Self { v: COMPONENT_VERSION, digest, source, kind, manifest, server: None }
    }

    /// A server's digest covers all that was approved, since creel holds no one file of its code.
    pub(crate) fn of_server(manifest: Manifest, server: Server) -> Self {
        let digest = Digest::of(&serde_json::to_vec(&(&manifest, &server)).unwrap_or_default());
        let source = server.endpoint.to_string();
        Self { v: SERVER_VERSION, digest, source, kind: Kind::Mcp, manifest, server: Some(Box::new(server)) }
    }

    /// Reads the approval of the plugin `name` from its folder.
    pub(crate) fn read(folder: &Path, name: &str) -> Result<Self, ApprovalError> {
        let approval: Self = serde_json::from_slice(&std::fs::read(folder.join(FILE_NAME))?)?;
        let is_server = approval.kind == Kind::Mcp;
        let version = if is_server { SERVER_VERSION } else { COMPONENT_VERSION };
        if approval.v != version || approval.server.is_some() != is_server || approval.manifest.name != name {
            return Err(ApprovalError::NotOurs);
        }
        approval.manifest.validate().map_err(ApprovalError::Manifest)?;
        Ok(approval)
    }

    pub fn is_built_in(&self) -> bool {
        self.source == BUILT_IN_SOURCE && self.server.is_none()
    }

    /// The plugin's own name and its tools'. They share one namespace, because a tool policy can name either.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let tools = self.manifest.tools.iter().map(|tool| tool.name.as_str());
        [self.manifest.name.as_str()].into_iter().chain(tools)
    }
}
