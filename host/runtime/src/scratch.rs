//! Removes the `/tmp` of sessions that have been archived. It may be large, so no commit waits for that.

use std::path::PathBuf;

use creel_core::Home;
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

#[doc(hidden)]
pub struct ScratchCleaner {
    home: Home,
    tokio: Handle,
    removals: TaskTracker,
}

impl ScratchCleaner {
    pub(crate) fn new(home: Home, tokio: Handle) -> Self {
        let removals = TaskTracker::new();
        // A closed tracker still takes tasks. Closing only lets `wait` return whenever none is left.
        removals.close();
        Self { home, tokio, removals }
    }

    pub(crate) fn remove_tmp_of(&self, session_uuids: &[String]) {
        let folders: Vec<PathBuf> =
            session_uuids.iter().map(|uuid| self.home.scratch(uuid)).filter(|folder| folder.exists()).collect();
        if folders.is_empty() {
            return;
        }
        let remove = move || {
            for folder in folders {
                let _ = std::fs::remove_dir_all(folder.join("tmp"));
                // This fails if it holds an isolated workspace, whose results stay until the session is deleted.
                let _ = std::fs::remove_dir(folder);
            }
        };
        self.removals.spawn_blocking_on(remove, &self.tokio);
    }

    /// Waits for the removals that are under way.
    pub async fn finish(&self) {
        self.removals.wait().await;
    }
}
