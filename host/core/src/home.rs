//! Where things lie inside `$CREEL_HOME`.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::AgentId;

/// The folder that holds the config, the store, plugins, the compile cache and default workspaces.
#[derive(Debug, Clone)]
pub struct Home {
    root: PathBuf,
    spelt: PathBuf,
}

impl Home {
    /// `root` is `spelt` with its links followed: file rules compare paths by prefix.
    pub fn new(root: PathBuf, spelt: PathBuf) -> Self {
        Self { root, spelt }
    }

    /// Makes the folder, for its owner alone, unless it exists.
    pub fn create(&self) -> std::io::Result<()> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.spelt)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The path as the operator gave it.
    pub fn spelt(&self) -> &Path {
        &self.spelt
    }

    /// Whether `path` holds the host's own state, and so can never be a workspace.
    pub fn is_reserved(&self, path: &Path) -> bool {
        let reserved = [
            self.audit(),
            self.cache(),
            self.owners(),
            self.plugins(),
            self.root.join("data"),
            self.draft(""),
            self.undo(),
        ];
        path == self.root || path == self.scratch("") || reserved.iter().any(|folder| path.starts_with(folder))
    }

    /// Everything that creel keeps here. The operator may have linked any of it to another disk.
    pub fn contents(&self) -> impl Iterator<Item = PathBuf> {
        let folders = ["audit", "cache", "data", "drafts", "owners", "plugins", "scratch", "undo", "workspaces"];
        let files = [".env", "chat-history.jsonl", "creel.json5", "creel.sqlite", "gateway-token"];
        folders.into_iter().chain(files).map(|name| self.root.join(name))
    }

    pub fn config(&self) -> PathBuf {
        self.root.join("creel.json5")
    }

    pub fn env_file(&self) -> PathBuf {
        self.root.join(".env")
    }

    pub fn store(&self) -> PathBuf {
        self.root.join("creel.sqlite")
    }

    /// Exists while the store is a file that was restored from a cluster's backup, and the config may still name that cluster.
    pub fn restored_mark(&self) -> PathBuf {
        self.root.join("restored-from-cluster")
    }

    pub fn gateway_token(&self) -> PathBuf {
        self.root.join("gateway-token")
    }

    /// What was typed in `creel chat`.
    pub fn chat_history(&self) -> PathBuf {
        self.root.join("chat-history.jsonl")
    }

    pub fn audit(&self) -> PathBuf {
        self.root.join("audit")
    }

    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn owners(&self) -> PathBuf {
        self.root.join("owners")
    }

    /// A regular file that serves as a lock. Network disks lock files among machines, and folders only within one.
    pub fn lock_file(&self, name: &str) -> PathBuf {
        self.owners().join("locks").join(name)
    }

    pub fn plugins(&self) -> PathBuf {
        self.root.join("plugins")
    }

    /// What Python sees at [`PYTHON_LIBRARY`](crate::path::PYTHON_LIBRARY).
    pub fn python_library(&self) -> PathBuf {
        self.plugins().join("python/library")
    }

    pub fn workspace(&self, agent: &AgentId) -> PathBuf {
        self.root.join("workspaces").join(agent.as_str())
    }

    /// One plugin's `/data` for one agent.
    pub fn data(&self, agent: &AgentId, plugin: &str) -> PathBuf {
        self.plugin_data(plugin).join(agent.as_str())
    }

    /// One plugin's `/data` for every agent.
    pub fn plugin_data(&self, plugin: &str) -> PathBuf {
        self.root.join("data").join(plugin)
    }

    /// The folder inside an isolated session's `scratch` that holds each plugin's `/data`.
    pub fn isolated_data(scratch: &Path) -> PathBuf {
        scratch.join("data")
    }

    /// The folder inside a session's `scratch` that holds the `HOME` and the output of its programs.
    pub fn program_files(scratch: &Path) -> PathBuf {
        scratch.join("programs")
    }

    /// A session's own draft.
    pub fn draft(&self, session_id: &str) -> PathBuf {
        self.root.join("drafts").join(session_id)
    }

    /// The folder of every history, and of the plan of a merge or undo that is under way.
    pub fn undo(&self) -> PathBuf {
        self.root.join("undo")
    }

    /// What the requests to one session have overwritten.
    pub fn history(&self, session_id: &str) -> PathBuf {
        self.undo().join(session_id)
    }

    /// What direct calls under one agent's grants have overwritten.
    pub fn history_of_calls(&self, agent: &AgentId) -> PathBuf {
        self.undo().join(format!("calls-{agent}"))
    }

    /// The folder for what one session keeps on disk: a tree's `/tmp`, an isolated workspace and its `/data`.
    pub fn scratch(&self, session_id: &str) -> PathBuf {
        self.root.join("scratch").join(session_id)
    }
}
