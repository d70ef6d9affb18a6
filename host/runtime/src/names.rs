//! The agents and sessions that people and models mean by a name.

use creel_core::config::{Agent, Config};
use creel_core::{SessionKey, text};
use creel_store::{Session, Store};

use crate::Error;

/// `None` is the default agent.
pub fn agent<'a>(config: &'a Config, id: Option<&str>) -> Result<&'a Agent, Error> {
    let Some(id) = id else { return Ok(config.default_agent()) };
    config.agents.iter().find(|agent| agent.id.as_str().eq_ignore_ascii_case(id)).ok_or_else(|| {
        let known = text::listed(config.agents.iter().map(|agent| &agent.id));
        Error::Unknown(format!("unknown agent `{}`; the known ones are {known}", text::shorten(id, 80)))
    })
}

/// A stored session: by key, by a name under the default agent, or by session id.
pub async fn find_session(config: &Config, store: &Store, name: &str) -> Result<Session, Error> {
    let key = SessionKey::relative_to(&config.default_agent().id, name)?;
    if let Some(session) = store.find_session(&key.to_string()).await? {
        return Ok(session);
    }
    store.find_session(name).await?.ok_or_else(|| {
        Error::Unknown(format!("there is no session {key}; `creel sessions list --archived` shows them all"))
    })
}

/// The key that an agent's id and a session's name mean together. The session need not exist.
pub async fn session_key(
    config: &Config,
    store: &Store,
    agent_id: Option<&str>,
    session: Option<&str>,
) -> Result<SessionKey, Error> {
    let named = &agent(config, agent_id)?.id;
    let mut key = SessionKey::relative_to(named, session.unwrap_or("main"))?;
    if let Some(id) = session
        && text::is_name(id)
        && let Some(found) = store.find_session(id).await?
        // An imported session's id may be any word, and a current session of that name comes first.
        && (uuid::Uuid::try_parse(id).is_ok() || store.current_session(&key).await?.is_none())
    {
        if found.archived {
            return Err(Error::Usage(archived_message(id)));
        }
        key = found.key;
    }
    if agent_id.is_some() && key.agent() != named {
        return Err(Error::Usage(format!("the session {key} does not belong to agent {named}")));
    }
    agent(config, Some(key.agent().as_str()))?;
    Ok(key)
}

/// Tells how to go on with the archived session that has this id.
pub fn archived_message(session_id: &str) -> String {
    format!("that session has been archived; to go on with it, run: creel sessions restore {session_id}")
}
