//! Where a change lands: in a draft, on the disk where it can be undone, or in scratch space.

use std::path::{Path, PathBuf};

use crate::layer::Source;
use crate::permit::Holder;
use crate::{Chain, MountKind, Permit, Refusal};

/// The most drafts that a session can work in at once. Each costs every lookup a system call.
const MAX_NESTED_DRAFTS: usize = 16;

impl Chain {
    /// Has the session work in a new draft, which keeps its changes in `folder`.
    pub fn enter_draft(&mut self, folder: PathBuf) -> Result<(), Refusal> {
        let reason = if self.is_isolated_from_drafts {
            // Its merge would have two destinations: the draft below, and the isolated workspace.
            "an isolated session that is in a draft cannot make one; its children can share its workspace".into()
        } else if self.drafts.len() >= MAX_NESTED_DRAFTS {
            format!("drafts nest at most {MAX_NESTED_DRAFTS} deep")
        } else {
            self.drafts.push(folder);
            return Ok(());
        };
        Err(Refusal::new("make a draft", Source::Host, reason, None))
    }
}

impl Permit {
    /// The folders of the drafts that its holder works in, lowest first.
    pub fn drafts(&self) -> &[PathBuf] {
        &self.drafts.folders
    }

    /// Those of them that cover `host`: all, or none.
    pub fn drafts_over(&self, host: &Path) -> &[PathBuf] {
        let is_covered = !self.drafts().is_empty() && self.is_in_a_grant(host, self.drafts.covers_workspace);
        if is_covered { self.drafts() } else { &[] }
    }

    /// Whether a change to `host` is one to the operator's own files.
    pub fn is_undoable(&self, host: &Path) -> bool {
        self.drafts_over(host).is_empty() && self.is_in_a_grant(host, !self.drafts.is_workspace_isolated)
    }

    /// For judging a merge. A draft holds the work of programs too, such as a commit or a link to a folder.
    #[must_use]
    pub fn for_merging(self) -> Self {
        Self { holder: Holder::Programs, ..self }
    }

    fn is_in_a_grant(&self, host: &Path, workspace_counts: bool) -> bool {
        self.mounts.holding(host).is_some_and(|mount| match mount.kind {
            MountKind::Workspace => workspace_counts,
            kind => kind == MountKind::Granted,
        })
    }
}
