//! Clears up after sessions: it ends their programs, and then removes their scratch files. Both take a while, so no
//! commit waits for them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::Home;
use creel_sandbox::changes::has_draft;
use creel_sandbox::remove_tree;
use creel_store::{Cutoff, Session, Store};
use creel_tools::{AbandonedScratch, Supervisor};
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use crate::identity::cause_of;

#[doc(hidden)]
pub struct ScratchCleaner {
    home: Home,
    programs: Arc<Supervisor>,
    tokio: Handle,
    removals: TaskTracker,
}

impl ScratchCleaner {
    pub(crate) fn new(home: Home, programs: Arc<Supervisor>, tokio: Handle) -> Self {
        let removals = TaskTracker::new();
        // A closed tracker still takes tasks. Closing only lets `wait` return whenever none is left.
        removals.close();
        Self { home, programs, tokio, removals }
    }

    /// Returns once no program of this process is left whose session has been stopped.
    pub async fn end_stopped_programs(&self) {
        if self.programs.has_programs() {
            let programs = self.programs.clone();
            let _ = self.tokio.spawn_blocking(move || programs.end_stopped()).await;
        }
    }

    /// Ends this process's programs that belong to these sessions or work in their drafts, so that the drafts stop changing.
    pub async fn end_programs_in_draft(&self, sessions: Vec<Session>) {
        let programs = self.programs.clone();
        let end = move || {
            for session in sessions {
                let cause = "the program was stopped, because its draft was reviewed, merged or discarded";
                programs.end_for(&session.uuid, cause);
                programs.end_in_draft_of(&session.uuid, cause);
            }
        };
        let _ = self.tokio.spawn_blocking(end).await;
    }

    pub(crate) fn clear_archived(&self, session_uuids: &[String]) {
        self.clear(session_uuids, Cutoff::Archived, |home, uuid| {
            // Programs leave folders in a draft that they only read.
            if !has_draft(&home.draft(uuid)) {
                remove(&home.draft(uuid));
            }
            let folder = &home.scratch(uuid);
            remove(&folder.join("tmp"));
            remove(&Home::program_files(folder));
            // This fails if it holds an isolated workspace, whose results stay until the session is deleted.
            let _ = std::fs::remove_dir(folder);
        });
    }

    pub fn clear_deleted(&self, session_uuids: &[String]) {
        self.clear(session_uuids, Cutoff::Deleted, |home, uuid| {
            for folder in folders_of(home, uuid) {
                remove(&folder);
            }
        });
    }

    /// Clears up after the sessions that have run programs here, and that another process has archived or deleted. That
    /// one could not wait for the programs, which may have made files since.
    pub(crate) async fn catch_up(&self, store: &Store) -> creel_store::Result {
        let (mut archived, mut deleted) = (Vec::new(), Vec::new());
        for uuid in self.programs.sessions() {
            match store.find_session(&uuid).await? {
                Some(session) if session.archived => archived.push(uuid),
                Some(_) => {}
                None => deleted.push(uuid),
            }
        }
        self.clear_archived(&archived);
        self.clear_deleted(&deleted);
        Ok(())
    }

    /// Removes what direct callers of a process that has died left behind.
    pub(crate) fn clear_abandoned(&self) {
        for scratch in AbandonedScratch::find_all(&self.home) {
            self.removals.spawn_blocking_on(move || scratch.remove(), &self.tokio);
        }
    }

    /// Waits for the removals that are under way.
    pub async fn finish(&self) {
        self.removals.wait().await;
    }

    fn clear(&self, session_uuids: &[String], cutoff: Cutoff, remove_files: fn(&Home, &str)) {
        let has_left_something = |uuid: &&String| {
            self.programs.has_used(uuid) || folders_of(&self.home, uuid).iter().any(|folder| folder.exists())
        };
        let uuids: Vec<String> = session_uuids.iter().filter(has_left_something).cloned().collect();
        if uuids.is_empty() {
            return;
        }
        let (home, programs) = (self.home.clone(), self.programs.clone());
        let clear = move || {
            // All programs end first, since a subagent's work in its root's `/tmp`.
            for uuid in &uuids {
                programs.end_for(uuid, cause_of(cutoff));
            }
            for uuid in &uuids {
                remove_files(&home, uuid);
            }
        };
        self.removals.spawn_blocking_on(clear, &self.tokio);
    }
}

fn folders_of(home: &Home, session_uuid: &str) -> [PathBuf; 3] {
    [home.scratch(session_uuid), home.draft(session_uuid), home.history(session_uuid)]
}

fn remove(folder: &Path) {
    if let Err(error) = remove_tree(folder) {
        tracing::warn!("cannot remove {}: {error}", folder.display());
    }
}
