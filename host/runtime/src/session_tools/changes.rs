//! `session_changes`, and how any diff is shown to a session.

use std::io;
use std::path::PathBuf;

use creel_core::path::GuestPath;
use creel_core::{ChangeSummary, ToolOutput, text};
use creel_grants::{Authority, FileOp};
use creel_sandbox::changes::{Changes, History, Review, draft_changes};
use creel_tools::Traits;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::call::{Result, ToolContext, failed};
use super::definition::{READ_ONLY, SessionTool};
use crate::blocking::on_a_thread;

/// As much as `read` gives at once.
const MAX_DIFF_BYTES: usize = 50 << 10;
const MAX_PATHS: usize = 256;

/// Diff your draft, or this request's changes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SessionChanges {
    #[serde(default)]
    paths: Paths,
}

// The files and folders that a call is limited to. With none, it covers all.
#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Paths(#[schemars(with = "Vec<String>")] Vec<GuestPath>);

impl Paths {
    pub fn on_host(&self, authority: &Authority) -> Result<Vec<PathBuf>> {
        if self.0.len() > MAX_PATHS {
            return Err(failed(format!("paths may have at most {MAX_PATHS} entries; name their folders instead")));
        }
        let permit = authority.file_tools_permit();
        let locate = |path: &GuestPath| match authority.mounts().locate(path) {
            // Even "no changes" would tell something of a hidden file.
            Some((mount, host)) => Ok(permit.check_file(FileOp::Stat, mount, &host, path).map(|()| host)?),
            None => Err(failed(format!("{path} is outside the mounts"))),
        };
        self.0.iter().map(locate).collect()
    }
}

impl SessionTool for SessionChanges {
    const NAME: &str = "session_changes";
    const TRAITS: Traits = Traits { is_offered: Authority::may_write, ..READ_ONLY };

    async fn run(self, context: ToolContext<'_>) -> Result {
        let ToolContext { store, config, turn, access, .. } = context;
        let drafts = access.chain.drafts.clone();
        if !drafts.is_empty() {
            return show(context, &self.paths, move || draft_changes(&drafts)).await;
        }
        if !config.undo.enabled {
            return Err(failed("outside a draft no changes are recorded, because undo.enabled is false"));
        }
        let request = turn.scope.request;
        let owner = store.session(store.request(request).await?.session).await?;
        // Earlier requests may be none of a subagent's, a sender's or a stranger's business.
        let may_look_back = owner.id == context.session.id && access.chain.steps.is_empty() && turn.scope.hops == 0;
        let (folder, keep) = (config.home.history(&owner.uuid), config.undo.keep());
        let read = move || {
            let history = History::of(&[folder], keep)?;
            let changes = history.changes_of(request.0)?;
            if changes.is_empty() && may_look_back { history.last_changes() } else { Ok(changes) }
        };
        show(context, &self.paths, read).await
    }
}

/// A list and a diff of the changes that `read` gives, as far as the caller may read their files.
pub(super) async fn show(
    context: ToolContext<'_>,
    paths: &Paths,
    read: impl FnOnce() -> io::Result<Changes> + Send + 'static,
) -> Result {
    let authority = context.access.authority.clone();
    let only = paths.on_host(&authority)?;
    let describe = move || {
        let mut review = Review::of(read()?, authority.workspace());
        if !only.is_empty() {
            review.keep_within(&only);
        }
        review.keep_readable(&authority.file_tools_permit());
        io::Result::Ok((review.patch_for_reading(MAX_DIFF_BYTES)?, review))
    };
    let (patch, review) =
        on_a_thread(describe).await?.map_err(|error| failed(format!("the changes cannot be read: {error}")))?;
    let summary: ChangeSummary = review.list().collect();
    let mut said = if summary.files.is_empty() { "No changed files.\n".into() } else { summary.to_string() };
    if review.has_git_changes {
        said += "A .git has changed too.\n";
    }
    if review.unreadable > 0 && paths.0.is_empty() {
        said += &format!("Left out: {} that you may not read.\n", text::counted(review.unreadable, "file"));
    }
    // A secret that is cut in two would no longer be recognised.
    let patch = context.access.setup.mask.masked(patch);
    said += &format!("\n{}", text::head(&patch, MAX_DIFF_BYTES));
    if patch.len() > MAX_DIFF_BYTES {
        said += "\n[The diff is cut here. Give paths to see the rest.]";
    }
    let mut output = ToolOutput::text(said);
    output.structured_content = Some(json!({ "status": "ok", "files": summary.files, "more": summary.more }));
    Ok(output)
}
