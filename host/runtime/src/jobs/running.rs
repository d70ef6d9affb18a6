//! What one run of a job is: its session, its authority, and whether there is anything to do.

use creel_core::config::{Config, HEARTBEAT};
use creel_core::schedule::{Delivery, JobSpec};
use creel_core::{AgentId, Ids, Message, Millis, SessionKey};
use creel_grants::Chain;
use creel_grants::budget::Ceiling;
use creel_sandbox::fs::Files;
use creel_store::{Job, Maker, NewRequest, SessionRef, Store, TurnScope, unless_damaged};
use creel_tools::Setup;

use crate::workspace_text::read_any_case;
use crate::{Error, names};

const MAX_CHECKLIST_CHARS: usize = 20_000;

pub(super) fn session_key(job: &Job) -> Result<SessionKey, Error> {
    let name = if job.name == HEARTBEAT { HEARTBEAT.into() } else { format!("cron:{}", job.name) };
    Ok(SessionKey::relative_to(&job.spec.agent, &name)?)
}

/// The name of the stored value that holds the direct chat in which an owner last wrote to `agent`.
pub fn last_chat(agent: &AgentId) -> String {
    format!("last chat of {agent}")
}

/// `cron.enabled` does not switch heartbeats off.
pub(super) fn is_enabled(config: &Config, job: &Job) -> bool {
    config.cron.enabled || job.name == HEARTBEAT
}

/// Whether the job's last run is still going.
pub(super) async fn is_running(store: &Store, job: &Job) -> bool {
    let Some(request) = job.last_request else { return false };
    store.request(request).await.is_ok_and(|state| !state.is_finished)
}

/// A job rests outside its hours, and a heartbeat also while `HEARTBEAT.md` holds only headings.
pub(super) fn has_work(setup: &Setup, Job { name, spec, .. }: &Job, now: Millis) -> bool {
    if spec.active_hours.as_ref().is_some_and(|hours| !hours.contains(now)) {
        return false;
    }
    let is_blank = |text: String| text.lines().all(|line| line.trim().is_empty() || line.starts_with('#'));
    name != HEARTBEAT || !checklist(setup, spec).is_some_and(is_blank)
}

fn checklist(setup: &Setup, spec: &JobSpec) -> Option<String> {
    let authority = setup.authority(&setup.root_chain(&spec.agent, None, HEARTBEAT)).ok()?;
    read_any_case(&Files::for_host(authority.host_permit()), "HEARTBEAT.md", MAX_CHECKLIST_CHARS)
}

/// The request for one run. It has the authority of the job's maker. A session that is the `asker` of this run binds it
/// with its own authority and budgets too.
pub(super) async fn request_for(
    setup: &Setup,
    store: &Store,
    ids: &dyn Ids,
    job: &Job,
    asker: Option<&TurnScope>,
) -> Result<NewRequest, Error> {
    let agent = names::agent(&setup.config, Some(job.spec.agent.as_str()))?;
    let key = session_key(job)?;
    let session = match store.current_session(&key).await? {
        Some(session) => session.reference(),
        None => SessionRef { key, uuid: ids.uuid().to_string() },
    };
    let mut chain = setup.root_chain(&agent.id, None, &session.uuid);
    if let Maker::Session(maker) = &job.maker {
        chain = Chain { tmp: chain.tmp, ..(**maker).clone() };
    }
    let mut budgets = Vec::new();
    if let Some(asker) = asker {
        chain.check_drafts_of(&asker.chain).map_err(|refusal| Error::Usage(refusal.to_string()))?;
        chain = chain.under(&asker.chain, agent);
        budgets.extend(asker.all_budgets());
    }
    let chat = match &job.spec.delivery {
        Delivery::None => None,
        Delivery::Last => unless_damaged(store.value(&last_chat(&agent.id)).await)?,
        Delivery::Chat(chat) => Some(chat.clone()),
    };
    let message = Message::user(setup.mask.masked(&job.spec.message));
    let request = NewRequest::new(session, message, Ceiling::for_request(agent.budget), chain);
    Ok(NewRequest { budgets, model: job.spec.model.clone(), chat, ..request })
}
