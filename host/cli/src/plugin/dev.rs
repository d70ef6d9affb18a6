//! `creel plugin dev`: builds and installs a project each time that it is saved.

use std::path::Path;
use std::time::Duration;

use creel_admin::{Admin, Digest};
use creel_core::AgentId;
use creel_runtime::Options;

use super::consent::install;
use super::fetch::{Flags, examine};
use super::project;
use super::sources::Sources;
use crate::outcome::Result;
use crate::output::{note, say};

/// Looking is cheap for a project's few files, and works on every file system.
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub struct Dev<'a> {
    pub admin: &'a Admin,
    pub options: &'a Options,
    pub folder: &'a Path,
    pub flags: Flags,
    pub yes: bool,
    /// Who is still to be granted the plugin.
    pub agent: Option<AgentId>,
}

impl Dev<'_> {
    /// Goes on until Ctrl-C. A build that fails, or is not consented to, leaves the last one installed.
    pub async fn watch(mut self) -> Result {
        project::check_is_project(self.folder)?;
        let mut installed = None;
        loop {
            // Taken before the build, so that a save during it is not missed.
            let built = Sources::of(self.folder).fingerprint();
            match self.build_and_install(installed.as_ref()).await {
                Ok(digest) => installed = Some(digest),
                Err(error) => note(format_args!("error: {error}")),
            }
            note(format_args!("Watching {} for changes. Ctrl-C stops.", self.folder.display()));
            wait_for_change(self.folder, built).await;
        }
    }

    async fn build_and_install(&mut self, installed: Option<&Digest>) -> Result<Digest> {
        project::build(self.folder)?;
        self.admin.refresh();
        // As a whole path, so that a folder named `python` is not taken for creel's own tool.
        let source = creel_admin::absolute(self.folder)?.display().to_string();
        let candidate = examine(self.admin, &source, self.flags.clone()).await?;
        let (plugins, approval) = (self.admin.plugins(), &candidate.approval);
        if installed.is_none() || candidate.needs_consent() {
            install(&plugins, self.options, &candidate, self.yes, self.agent.clone())?;
            self.agent = None;
        } else if installed != Some(&approval.digest) {
            plugins.install(&candidate, || Ok(false))?;
            say(format_args!("Installed {} at {}", approval.manifest.name, approval.digest));
        }
        Ok(approval.digest.clone())
    }
}

/// Returns once the sources are at rest, since one save may write several files, and no longer have the fingerprint
/// `built`. Their times alone would not do: a build may write a file, such as a lock file, anew each time.
async fn wait_for_change(folder: &Path, built: u64) {
    let (mut last, mut is_compared) = (Sources::of(folder), false);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let now = Sources::of(folder);
        if now != last {
            (last, is_compared) = (now, false);
        } else if !is_compared {
            if now.fingerprint() != built {
                return;
            }
            is_compared = true;
        }
    }
}
