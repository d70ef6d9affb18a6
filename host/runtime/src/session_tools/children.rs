//! Finds a session's children by name.

use creel_core::text;
use creel_store::{Run, SessionId, Store};

use super::call::{ToolError, failed};

/// How many of a session's latest runs are listed to it.
pub(super) const RECENT_RUNS: usize = 20;

/// The newest run of the child of `parent` that `name` means: a label, a run id, a session key, or a number in the list
/// of its runs.
pub async fn find_child(store: &Store, parent: SessionId, name: &str) -> Result<Run, ToolError> {
    if let Some(run) = store.find_run(parent, name).await? {
        return Ok(run);
    }
    let mut runs = store.runs_of(parent).await?;
    match name.trim_start_matches('#').parse::<usize>() {
        Ok(number) if (1..=runs.len()).contains(&number) => Ok(runs.swap_remove(number - 1)),
        _ => {
            let known = text::listed(runs.iter().rev().take(RECENT_RUNS).map(Run::name));
            Err(failed(format!("you have no subagent {:?}; yours are: {known}", text::shorten(name, 100))))
        }
    }
}
