//! Whose changes they are.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use creel_grants::Chain;
use parking_lot::Mutex;

use super::draft::Draft;
use super::keeper::{ChangeGuard, Extent, Keeper};
use super::log::{Log, Record};

static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// One caller, as the logs of drafts and undo know it. Its chain goes into each log once, so that an operator's merge
/// can be judged by it.
pub struct Author {
    chain: Chain,
    /// With the most bytes that it may keep. `None` if the caller's changes cannot be undone.
    keeper: Mutex<Option<(Arc<Keeper>, u64)>>,
    /// Tells it from the other authors of this process.
    id: u64,
    is_in_draft_log: Mutex<bool>,
}

impl Author {
    pub fn new(chain: Chain, keeper: Option<(Arc<Keeper>, u64)>) -> Self {
        let keeper = Mutex::new(keeper);
        Self { chain, keeper, id: LAST_ID.fetch_add(1, Relaxed), is_in_draft_log: Mutex::new(false) }
    }

    /// From now on its changes are undone with `other`'s. An MCP server works for one request after another.
    pub fn share_undo_with(&self, other: &Self) {
        let keeper = other.keeper.lock().clone();
        *self.keeper.lock() = keeper;
    }

    pub(crate) fn keeper(&self) -> Option<Arc<Keeper>> {
        self.keeper.lock().as_ref().map(|(keeper, _)| keeper.clone())
    }

    /// Keeps what a change to the disk at `host` is about to lose.
    pub(crate) fn keep(&self, host: &Path, extent: Extent) -> io::Result<Option<ChangeGuard>> {
        let keeper = self.keeper.lock().clone();
        keeper.map(|(keeper, max_bytes)| keeper.begin(host, extent, max_bytes, self.id, || self.record())).transpose()
    }

    /// The folder of the log that its next change to the disk goes into.
    pub(crate) fn undo_log(&self) -> io::Result<Option<PathBuf>> {
        self.keeper().map(|keeper| keeper.log_folder()).transpose()
    }

    /// The caller holds the draft's lock.
    pub(crate) fn add_to_log_of(&self, draft: &Draft<'_>) -> io::Result<()> {
        let mut is_in_log = self.is_in_draft_log.lock();
        if !*is_in_log {
            Log::open(draft.folder)?.add(self.record().as_slice())?;
            *is_in_log = true;
        }
        Ok(())
    }

    /// JSON cannot hold the chain of a direct caller in a folder whose name is not UTF-8.
    fn record(&self) -> Option<Record> {
        serde_json::to_vec(&self.chain).is_ok().then(|| Record::Author(Box::new(self.chain.clone())))
    }
}
