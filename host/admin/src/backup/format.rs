//! A backup is a tar archive in gzip, whose checksum covers all of it.
//!
//! Its first entry is the [`Manifest`]. The rest lie below `home/`, each folder followed by what it holds. They are files,
//! folders, links, and the FIFOs with which a draft marks what it has removed. `home/creel.sqlite` is a snapshot.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(super) const VERSION: u32 = 1;
pub(super) const MANIFEST: &str = "creel-backup.json";
pub(super) const HOME: &str = "home";
pub(super) const STORE: &str = "creel.sqlite";
/// Linux takes no path of 4096 bytes.
pub(super) const MAX_PATH_BYTES: usize = 4000;
/// What a home may hold that is nobody's data. `lost+found` is there if the home is a disk of its own.
pub(super) const DISPOSABLE: [&str; 3] = ["cache", "owners", "lost+found"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Manifest {
    pub format: u32,
    /// The version that wrote it.
    pub creel: String,
    pub time: String,
    /// With its links followed, as the store names it.
    pub home: PathBuf,
    /// As the operator gave it.
    pub home_spelt: PathBuf,
    pub not_saved: Vec<String>,
    /// Whether the store was in PostgreSQL.
    #[serde(default)]
    pub clustered: bool,
}

/// What came of a backup, or of restoring one.
pub struct Report {
    /// When the backup was taken.
    pub time: String,
    /// What the config uses outside the home.
    pub not_saved: Vec<String>,
    pub warnings: Vec<String>,
}

/// Whether no backup holds this path of a home.
pub(super) fn is_left_out(path: &Path, is_folder: bool) -> bool {
    let is_stores_log =
        path.to_string_lossy().strip_prefix(STORE).is_some_and(|end| matches!(end, "-wal" | "-shm" | "-journal"));
    // With the plan of a merge that was under way, a restored home would take back one that has long been finished.
    let is_plan = !is_folder && path.parent() == Some("undo".as_ref());
    DISPOSABLE.iter().any(|name| path.starts_with(name)) || is_stores_log || is_plan
}
