//! Cron jobs and heartbeats: each run is mail to the job's own session.

use std::sync::Arc;

use creel_core::config::{HEARTBEAT, check_job_name};
use creel_core::schedule::{Delivery, JobSpec};
use creel_core::{AgentId, Message, Millis, SessionKey, now};
use creel_grants::Chain;
use creel_sandbox::fs::Files;
use creel_store::{BudgetId, Db, Job, Maker, Stack, Tx, unless_damaged};

use crate::request::MAX_MESSAGE_BYTES;
use crate::{Error, Host, brain, prompt};

/// For each agent, beside those of the config.
const MAX_JOBS: usize = 100;
const SWITCHED_OFF: &str = "cron.enabled is false in the config, so no job runs";

pub(crate) fn session_key(job: &Job) -> Result<SessionKey, Error> {
    let name = if job.name == HEARTBEAT { HEARTBEAT.into() } else { format!("cron:{}", job.name) };
    Ok(SessionKey::relative_to(&job.spec.agent, &name)?)
}

/// The mark that holds the direct chat in which an owner last wrote to `agent`.
pub(crate) fn last_chat(agent: &AgentId) -> String {
    format!("last chat of {agent}")
}

fn new_job(name: String, spec: JobSpec, maker: Maker) -> Job {
    Job { name, next_at: spec.schedule.first(now()), spec, maker, last_at: None, last_request: None, error: None }
}

pub(crate) fn add(host: &Host, tx: &mut Tx<'_>, name: String, spec: JobSpec, maker: Maker) -> Result<Job, Error> {
    check_job_name(&name).map_err(Error::Usage)?;
    spec.model.iter().try_for_each(|model| brain::check(host, model)).map_err(Error::Usage)?;
    let (job, agent) = (new_job(name, spec, maker), |job: &Job| job.spec.agent.clone());
    let complaint = if !host.config.cron.enabled {
        SWITCHED_OFF.into()
    } else if job.spec.message.trim().is_empty() || job.spec.message.len() > MAX_MESSAGE_BYTES {
        "a job's message must hold some text, and at most 1 MiB".into()
    } else if tx.job(&job.spec.agent, &job.name)?.is_some()
        || host.config.jobs.contains_key(&(agent(&job), job.name.clone()))
    {
        format!("there is already a job {:?}; remove it first, or choose another name", job.name)
    } else if tx.jobs(Some(&job.spec.agent))?.iter().filter(|job| job.maker != Maker::Config).count() >= MAX_JOBS {
        format!("an agent may have at most {MAX_JOBS} jobs; remove one first")
    } else if !start_afresh(tx, &job)? {
        format!("an earlier job {:?} is still running; choose another name", job.name)
    } else {
        return Ok(tx.save_job(&job).map(|()| job)?);
    };
    Err(Error::Usage(complaint))
}

/// An earlier job of the same name may have had more authority, so its history is not handed on.
fn start_afresh(tx: &mut Tx<'_>, job: &Job) -> Result<bool, Error> {
    Ok(tx.find(&session_key(job)?.to_string())?.map_or(Ok(true), |earlier| tx.archive(earlier.id))?)
}

/// Frees a name for a job of the config. A job that held it goes on under another.
fn make_way(tx: &mut Tx<'_>, job: &Job, holder: Option<Job>) -> Result<(), Error> {
    if job.name != HEARTBEAT && !start_afresh(tx, job)? {
        return Err(Error::Busy(format!(
            "the config's job {:?} waits for an earlier one of that name to end",
            job.name
        )));
    }
    let Some(holder) = holder else { return Ok(()) };
    let name = format!("{}-{}", holder.name, now());
    tracing::warn!("the config now defines the job {:?}, so the one that had its name is now {name:?}", job.name);
    Ok(tx.save_job(&Job { name, ..holder })?)
}

/// Starts a run, unless the last one has not settled. `asker` binds the run with its own authority and budgets too.
pub(crate) fn start(
    host: &Host,
    tx: &mut Tx<'_>,
    job: &mut Job,
    asker: Option<&Stack>,
) -> Result<Option<BudgetId>, Error> {
    if !host.config.cron.enabled && job.name != HEARTBEAT {
        return Err(Error::Usage(SWITCHED_OFF.into()));
    }
    if job.last_request.is_some_and(|request| tx.request(request).is_ok_and(|state| !state.settled)) {
        return Ok(None);
    }
    let (agent, spec) = (host.agent(Some(job.spec.agent.as_str()))?, &job.spec);
    let session = tx.open_session(&session_key(job)?)?;
    let own = host.root_chain(&agent.id, None, &session.uuid);
    let chain = if let Maker::Session(maker) = &job.maker { Chain { tmp: own.tmp, ..*maker.clone() } } else { own };
    let chat = match &spec.delivery {
        Delivery::None => None,
        Delivery::Last => unless_damaged(tx.mark(&last_chat(&agent.id)))?,
        Delivery::Chat(chat) => Some(chat.clone()),
    };
    let request = tx.new_request(session.id, agent.budget)?;
    let chain = asker.map(|asker| chain.under(&asker.chain, agent)).unwrap_or(chain);
    let budgets = asker.into_iter().flat_map(Stack::all_budgets).collect();
    let stack = Stack { chain, request, budgets, hops: 0, model: spec.model.clone(), chat };
    tx.post(&session, &stack, Message::user(host.mask.masked(&spec.message)), false)?;
    (job.last_at, job.last_request, job.error) = (Some(now()), Some(request), None);
    tx.save_job(job)?;
    Ok(Some(request))
}

/// The config's job as it is to be stored. One whose schedule is unchanged keeps its next time.
fn configured(name: &str, spec: &JobSpec, stored: Option<&Job>) -> Job {
    let mut job = new_job(name.into(), spec.clone(), Maker::Config);
    if let Some(known) = stored.filter(|known| known.maker == Maker::Config) {
        job.last_at = known.last_at;
        job.last_request = known.last_request;
        if known.spec == *spec {
            job.error.clone_from(&known.error);
        }
        if known.spec.schedule == spec.schedule {
            job.next_at = known.next_at;
        }
    }
    job
}

/// Stores one job of the config. Any other job that had its name makes way.
pub(crate) fn save_configured(tx: &mut Tx<'_>, name: &str, spec: &JobSpec) -> Result<Job, Error> {
    let stored = unless_damaged(tx.job(&spec.agent, name))?;
    let job = Job { error: None, ..configured(name, spec, stored.as_ref()) };
    if stored.as_ref().is_none_or(|stored| stored.maker != Maker::Config) {
        make_way(tx, &job, stored)?;
    }
    tx.save_job(&job)?;
    Ok(job)
}

impl Host {
    /// Whether the job came from a config, and this one does not define it.
    pub(crate) fn is_stray(&self, job: &Job) -> bool {
        job.maker == Maker::Config && !self.config.jobs.contains_key(&(job.spec.agent.clone(), job.name.clone()))
    }

    /// The jobs that a gateway with this config would run.
    pub(crate) fn planned_jobs(&self, db: &Db<'_>) -> creel_store::Result<Vec<Job>> {
        let mut jobs = db.jobs(None)?;
        jobs.retain(|job| job.maker != Maker::Config);
        for ((agent, name), spec) in &self.config.jobs {
            jobs.push(configured(name, spec, unless_damaged(db.job(agent, name))?.as_ref()));
        }
        Ok(jobs)
    }

    /// Makes the store's jobs agree with the config's. Only the gateway does, since another process may have been
    /// given another config.
    pub(crate) fn sync_jobs(self: &Arc<Self>) -> Result<(), Error> {
        self.write(|tx| {
            for job in tx.jobs(None)?.iter().filter(|job| self.is_stray(job)) {
                tx.remove_job(job)?;
            }
            for ((_, name), spec) in &self.config.jobs {
                save_configured(tx, name, spec)?;
            }
            Ok(())
        })
    }

    pub(crate) fn run_due_jobs(self: &Arc<Self>, now: Millis) -> Result<(), Error> {
        let seen_at = *self.jobs_seen_at.lock();
        if seen_at.is_none_or(|seen_at| now < seen_at) {
            self.follow_clock_back(now)?;
        }
        *self.jobs_seen_at.lock() = Some(now);
        let mut result = Ok(());
        for job in self.store.read(|db| db.due_jobs(now))? {
            if (self.config.cron.enabled || job.name == HEARTBEAT) && !self.is_stray(&job) {
                // One job's failure does not hold up the others.
                result = result.and(self.run_due_job(&job, now));
            }
        }
        result
    }

    /// Brings forward the runs that were planned while the clock was ahead.
    fn follow_clock_back(self: &Arc<Self>, now: Millis) -> Result<(), Error> {
        self.write(|tx| {
            for job in tx.jobs(None)? {
                if let Some(sooner) = job.next_at.and_then(|planned| job.spec.schedule.sooner_than(planned, now)) {
                    tx.save_job(&Job { next_at: Some(sooner), ..job })?;
                }
            }
            Ok(())
        })
    }

    fn run_due_job(self: &Arc<Self>, listed: &Job, now: Millis) -> Result<(), Error> {
        let has_work = self.has_work(listed, now);
        self.write(|tx| {
            let found = tx.job(&listed.spec.agent, &listed.name)?.filter(|job| job.next_at == listed.next_at);
            let Some(mut job) = found else { return Ok(()) };
            job.next_at = job.next_at.and_then(|due| job.spec.schedule.next(due, now));
            match has_work.then(|| start(self, tx, &mut job, None)) {
                Some(Err(error @ Error::Failed(_))) => return Err(error),
                Some(Err(error)) => {
                    tracing::warn!("the job {:?} could not start: {error}", job.name);
                    job.error = Some(error.to_string());
                }
                // Its only run waits for the one that was started by hand.
                Some(Ok(None)) if job.next_at.is_none() => return Ok(()),
                _ => {}
            }
            let is_done = job.next_at.is_none() && job.maker != Maker::Config && job.error.is_none();
            Ok(if is_done { tx.remove_job(&job) } else { tx.save_job(&job) }?)
        })
    }

    /// A heartbeat rests outside its hours, and while `HEARTBEAT.md` holds only headings.
    fn has_work(&self, Job { name, spec, .. }: &Job, now: Millis) -> bool {
        let checklist = || {
            let authority = self.authority(&self.root_chain(&spec.agent, None, HEARTBEAT)).ok()?;
            prompt::read_any_case(&Files::for_host(authority.host_permit()), "", "HEARTBEAT.md", 20_000)
        };
        let is_blank = |text: String| text.lines().all(|line| line.trim().is_empty() || line.starts_with('#'));
        spec.active_hours.as_ref().is_none_or(|hours| hours.contains(now))
            && !(name == HEARTBEAT && checklist().is_some_and(is_blank))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    #[tokio::test]
    async fn an_interval_goes_on_when_the_clock_is_set_forward_and_back() {
        let home = tempfile::tempdir().unwrap();
        let config = "{ cron: { jobs: [{ name: 'tick', schedule: { every: '1s' }, message: 'tick' }] } }";
        std::fs::write(home.path().join("creel.json5"), config).unwrap();
        let host = Host::open(&Options::default().home(home.path()).editing()).unwrap();
        host.sync_jobs().unwrap();
        let start = now();
        for time in [start, start + 3_600_000, start + 2000] {
            host.run_due_jobs(time).unwrap();
            let next = host.store.read(|db| db.jobs(None)).unwrap()[0].next_at.unwrap();
            assert!((time + 1..=time + 1000).contains(&next), "{} ms to the next run", next - time);
        }
    }
}
