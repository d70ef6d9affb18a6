//! What a parent does with a child's draft: `diff`, `merge` and `discard` of `subagents`.

use std::path::PathBuf;
use std::sync::Arc;

use creel_core::{ChangeSummary, ToolOutput};
use creel_sandbox::changes::{self, Merge, Review, discard_draft, draft_changes};
use creel_sandbox::fs::{self, Files};
use creel_store::{ChildSpec, SessionId};
use serde_json::json;

use super::call::{Result, ToolContext, ToolError, failed};
use super::changes::{Paths, show};
use super::children::find_child;
use crate::blocking::on_a_thread;

struct ChildDraft {
    session: SessionId,
    folder: PathBuf,
    /// The draft, after those below it.
    stack: Vec<PathBuf>,
    /// Whether an owner's request spawned the child.
    is_an_owners: bool,
}

pub(super) async fn diff(context: ToolContext<'_>, target: &str, paths: &Paths) -> Result {
    let ChildDraft { session, stack, .. } = find(context, target).await?;
    // What a finished child has left running could change the draft between this review and the merge.
    end_programs_if_finished(context, session).await?;
    show(context, paths, move || draft_changes(&stack)).await
}

/// The changes become the caller's own writes: in its draft if it has one, and undone with its request if not.
pub(super) async fn merge(context: ToolContext<'_>, target: &str, paths: &Paths) -> Result {
    let access = context.access;
    let only = paths.on_host(&access.authority)?;
    let ChildDraft { stack, .. } = take(context, target).await?;
    let (home, author, destination) =
        (context.config.home.clone(), access.author().clone(), access.chain.drafts.clone());
    let permit = Arc::new(access.authority.file_tools_permit().for_merging());
    let judges = [Files::new(permit, access.identity.claims.clone(), context.footprint.clone())];
    let merge = move || {
        Merge { source: &stack, destination: &destination, only: &only, judges: &judges, author: Some(&author) }
            .run(&home)
    };
    let merged = on_a_thread(merge).await?.map_err(|error| explain(context, "merged", error))?;
    let ChangeSummary { files, more } = Review::of(merged, access.authority.workspace()).list().collect();
    Ok(ToolOutput::json(json!({ "status": "ok", "merged": files.len() + more, "files": files })))
}

pub(super) async fn discard(context: ToolContext<'_>, target: &str, paths: &Paths) -> Result {
    if !paths.on_host(&context.access.authority)?.is_empty() {
        return Err(failed("discard takes no paths; first merge those that you want to keep"));
    }
    let (ChildDraft { folder, .. }, home) = (take(context, target).await?, context.config.home.clone());
    on_a_thread(move || discard_draft(&home, &folder)).await?.map_err(|error| explain(context, "discarded", error))?;
    Ok(ToolOutput::json(json!({ "status": "ok", "discarded": target })))
}

async fn find(context: ToolContext<'_>, target: &str) -> Result<ChildDraft> {
    let store = context.store;
    let child = store.session(find_child(store, context.session.id, target).await?.session).await?;
    let folder = context.config.home.draft(&child.uuid);
    match store.note::<ChildSpec>(child.id).await?.map(|spec| spec.chain) {
        Some(chain) if chain.drafts.last() == Some(&folder) => {
            Ok(ChildDraft { session: child.id, folder, is_an_owners: !chain.is_from_non_owner(), stack: chain.drafts })
        }
        _ => Err(failed("it has no draft of its own; spawn with workspace \"draft\" for that")),
    }
}

/// As [`find`], for a draft that is about to end. Nothing may be working in it.
async fn take(context: ToolContext<'_>, target: &str) -> Result<ChildDraft> {
    let draft = find(context, target).await?;
    // A child that could have its parent merge would need no review.
    if context.access.chain.drafts.contains(&draft.folder) {
        return Err(failed("this turn answers a message from that draft, and so works in it; do it in a later turn"));
    }
    context.access.authority.check_may_settle(&context.access.chain, draft.is_an_owners)?;
    if !end_programs_if_finished(context, draft.session).await? {
        return Err(failed("it is still working; wait for it, or kill it"));
    }
    Ok(draft)
}

/// Returns whether `child` and all below it have finished.
async fn end_programs_if_finished(context: ToolContext<'_>, child: SessionId) -> Result<bool> {
    let sessions = context.store.subtree(child).await?;
    if sessions.iter().any(|session| session.status.is_live()) {
        return Ok(false);
    }
    context.services.scratch.end_programs_in_draft(sessions).await;
    Ok(true)
}

fn explain(context: ToolContext<'_>, verb: &str, error: changes::Error) -> ToolError {
    match error {
        changes::Error::Files(fs::Error::Refused(refusal)) => ToolError::Refused(refusal),
        error => failed(format!("nothing was {verb}: {}", error.explain(context.access.authority.workspace()))),
    }
}
