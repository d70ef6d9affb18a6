//! The routes for questions to an owner. Whoever has the token is one.

use axum::Json;
use axum::extract::{Path, State as Extract};
use creel_admin::{Answer, ApprovalInfo, Decision};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::state::Shared;

pub async fn list(Extract(state): Shared) -> Result<Json<Vec<ApprovalInfo>>> {
    Ok(Json(state.admin.approvals().list().await?))
}

#[derive(Deserialize, JsonSchema)]
pub struct ApprovalId {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAnswer {
    decision: Decision,
    /// What the model is told with a `deny`.
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Answered {
    message: String,
}

pub async fn answer(
    Extract(state): Shared,
    Path(ApprovalId { id }): Path<ApprovalId>,
    Json(NewAnswer { decision, reason }): Json<NewAnswer>,
) -> Result<Json<Answered>> {
    let message = state.admin.approvals().answer(&id, Answer::new(decision, "gateway", reason)).await?;
    Ok(Json(Answered { message }))
}
