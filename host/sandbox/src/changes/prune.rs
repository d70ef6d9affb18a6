//! Holds the undo data of a home to `undo.keep` and `undo.maxMb`.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use creel_core::config::Config;

use super::history::{by_request, is_older, parts_in};
use crate::layers::log::{CONTENT, RECORDS};
use crate::removal::remove_tree;

/// Pruning looks at every request, so it is done at most this often, unless much has been added.
const INTERVAL: Duration = Duration::from_secs(60);
/// Its time is that of the last pruning, by any process.
const MARK: &str = "pruned";

/// Removes the requests that are too old, and then the content of the oldest until the rest fit. `added_bytes` is what
/// the caller has just kept.
pub fn prune(config: &Config, added_bytes: u64) -> io::Result<()> {
    let (folder, keep, max_bytes) = (config.home.undo(), config.undo.keep(), config.undo.max_bytes());
    let since_last =
        fs::metadata(folder.join(MARK)).and_then(|mark| mark.modified()).ok().and_then(|time| time.elapsed().ok());
    if added_bytes < max_bytes / 64 && since_last.is_some_and(|time| time < INTERVAL.min(keep)) {
        return Ok(());
    }
    let histories = match fs::read_dir(&folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        histories => histories?,
    };
    fs::File::create(folder.join(MARK))?.set_modified(std::time::SystemTime::now())?;
    let mut requests = Vec::new();
    for history in histories {
        requests.extend(by_request(parts_in(&history?.path())?));
    }
    requests.sort_by_key(|parts| std::cmp::Reverse(parts[0].name));

    let size = |path: &Path| fs::metadata(path).map_or(0, |found| found.len());
    let (mut content_bytes, mut log_bytes) = (0, 0);
    for (position, parts) in requests.iter().enumerate() {
        log_bytes += parts.iter().map(|part| size(&part.folder.join(RECORDS))).sum::<u64>();
        let is_removed = is_older(parts, keep) || (position > 0 && log_bytes > max_bytes);
        for part in parts {
            let content = part.folder.join(CONTENT);
            content_bytes += size(&content);
            if is_removed {
                remove_tree(&part.folder)?;
                // This fails unless it was the session's last.
                let _ = fs::remove_dir(part.folder.parent().unwrap_or(&part.folder));
            } else if content_bytes > max_bytes && size(&content) > 0 {
                // Its log stays, so that an undo can name what is gone.
                fs::remove_file(content)?;
            }
        }
    }
    Ok(())
}
