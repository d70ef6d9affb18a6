//! Finds the other sessions that a session tool names, as far as its caller may see them.

use creel_core::SessionKey;
use creel_grants::Refusal;
use creel_grants::sessions::{self, Kinship};
use creel_store::Session;

use super::call::{Result, ToolContext, failed};

pub(super) fn key_for(context: ToolContext<'_>, name: &str) -> Result<SessionKey> {
    SessionKey::relative_to(context.session.key.agent(), name).map_err(failed)
}

/// The session that `name` means: a key, `main`, a session id, or a child's label or run id.
pub(super) async fn find(context: ToolContext<'_>, name: &str) -> Result<Session> {
    let (store, key) = (context.store, key_for(context, name)?);
    let mut found = store.find_session(&key.to_string()).await?;
    if found.is_none() {
        found = store.find_session(name).await?;
    }
    if found.is_none()
        && let Some(run) = store.find_run(context.session.id, name).await?
    {
        found = Some(store.session(run.session).await?);
    }
    if let Some(session) = found {
        check(context, &session.key, kinship(context, &session).await?)?;
        return Ok(session);
    }
    // Whether an agent's main session has been used is no business of a caller that could not see it.
    if key.kind() == "main" {
        check(context, &key, Kinship::Unrelated)?;
    }
    Err(failed(format!("there is no session {key}; sessions_list shows those that you can reach")))
}

/// As [`find`]. No name, or an empty one, means the caller's own session as it stands now.
pub(super) async fn find_or_own(context: ToolContext<'_>, name: Option<&str>) -> Result<Session> {
    match name {
        Some(name) if !name.is_empty() => find(context, name).await,
        _ => Ok(context.store.session(context.session.id).await?),
    }
}

pub(super) async fn kinship(context: ToolContext<'_>, other: &Session) -> Result<Kinship> {
    let own = context.session;
    Ok(if other.id == own.id {
        Kinship::Itself
    } else if other.tree == own.tree && context.store.lineage(other.id).await?.contains(&own.id) {
        Kinship::Descendant
    } else {
        Kinship::Unrelated
    })
}

pub(super) async fn is_visible(context: ToolContext<'_>, other: &Session) -> Result<bool> {
    Ok(check(context, &other.key, kinship(context, other).await?).is_ok())
}

pub(super) fn check(
    context: ToolContext<'_>,
    other: &SessionKey,
    kinship: Kinship,
) -> std::result::Result<(), Refusal> {
    sessions::check_visible(context.config, &context.access.chain, other, kinship)
}
