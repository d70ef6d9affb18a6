//! The routes for drafts and undo.

use std::path::PathBuf;

use axum::Json;
use axum::extract::{Path, Query, State as Extract};
use creel_admin::{ChangeReport, FileDiffs, ListedSession, PatchFor, SessionReview, on_a_thread};
use creel_core::FileChange;
use creel_runtime::Error;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::parameters::{Key, Listing, Paging, size};
use crate::error::Result;
use crate::state::Shared;

const MAX_DIFF_BYTES: usize = 16 << 20;

#[derive(Serialize, JsonSchema)]
pub struct ChangeList {
    /// Whether these are an unmerged draft's changes. Otherwise they are those of the last request that made any.
    draft: bool,
    files: Vec<FileChange>,
    /// For `git apply`, with secrets masked. `null` if it is over 16 MiB.
    diff: Option<String>,
}

pub async fn list(Extract(state): Shared, Path(Key { key }): Path<Key>) -> Result<Json<ChangeList>> {
    let SessionReview { review, is_draft } = state.admin.changes().review(&key).await?;
    let files = review.list().collect();
    let write = move || {
        let mut buffer = std::io::Cursor::new(vec![0; MAX_DIFF_BYTES].into_boxed_slice());
        match review.write_patch(PatchFor::GitApply, &mut buffer) {
            Ok(_) => Ok(Some(String::from_utf8_lossy(&buffer.get_ref()[..buffer.position() as usize]).into_owned())),
            Err(full) if full.kind() == std::io::ErrorKind::WriteZero => Ok(None),
            Err(error) => Err(Error::Failed(format!("the changes cannot be read: {error}"))),
        }
    };
    let diff = on_a_thread(write).await??.map(|diff| state.admin.masked(diff));
    Ok(Json(ChangeList { draft: is_draft, files, diff }))
}

pub async fn diffs(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Query(paging): Query<Paging>,
) -> Result<Json<FileDiffs>> {
    Ok(Json(state.admin.changes().diffs(&key, paging.cursor, size(paging.limit)?).await?))
}

pub async fn drafts(Extract(state): Shared, Query(paging): Query<Paging>) -> Listing<ListedSession> {
    paging.slice(state.admin.browser().drafts().await?)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MergeOptions {
    /// Only these files and folders, from the workspace.
    paths: Vec<PathBuf>,
}

pub async fn merge(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Json(options): Json<MergeOptions>,
) -> Result<Json<ChangeReport>> {
    Ok(Json(state.admin.changes().merge(&key, &options.paths).await?))
}

pub async fn discard(Extract(state): Shared, Path(Key { key }): Path<Key>) -> Result<Json<ChangeReport>> {
    Ok(Json(state.admin.changes().discard(&key).await?))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct UndoOptions {
    /// How many of the last requests that changed anything; 1 unless given.
    requests: Option<usize>,
    /// Files and folders to leave as they are, from the workspace.
    except: Vec<PathBuf>,
}

pub async fn undo(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Json(options): Json<UndoOptions>,
) -> Result<Json<ChangeReport>> {
    Ok(Json(state.admin.changes().undo(&key, options.requests.unwrap_or(1), &options.except).await?))
}
