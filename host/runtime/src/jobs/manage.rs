//! Adds jobs, keeps those of the config in step with it, and starts their runs.

use std::sync::Arc;

use creel_core::config::{Config, HEARTBEAT, check_job_name};
use creel_core::schedule::JobSpec;
use creel_core::{AgentId, Clock, Ids, Millis};
use creel_store::{CallResult, ConfigJob, Job, Maker, NotAdded, Store, TurnScope, unless_conflict, unless_damaged};
use creel_tools::Setup;
use parking_lot::Mutex;

use super::running::{self, session_key};
use crate::models::Models;
use crate::request::MAX_MESSAGE_BYTES;
use crate::{Error, Ticket};

/// For each agent, beside those of the config.
const MAX_JOBS: usize = 100;
const SWITCHED_OFF: &str = "cron.enabled is false in the config, so no job runs";

#[doc(hidden)]
pub struct Jobs {
    store: Store,
    models: Arc<Models>,
    clock: Arc<dyn Clock>,
    ids: Arc<dyn Ids>,
    /// The wall clock when due jobs were last looked for.
    looked_at: Mutex<Option<Millis>>,
}

impl Jobs {
    pub(crate) fn new(store: Store, models: Arc<Models>, clock: Arc<dyn Clock>, ids: Arc<dyn Ids>) -> Self {
        Self { store, models, clock, ids, looked_at: Mutex::default() }
    }

    /// A job that has never run, checked. It is not stored yet.
    pub fn prepare(&self, setup: &Setup, name: String, spec: JobSpec, maker: Maker) -> Result<Job, Error> {
        check_job_name(&name).map_err(Error::Usage)?;
        if let Some(model) = &spec.model {
            self.models.check(setup, model)?;
        }
        if !setup.config.cron.enabled {
            return Err(Error::Usage(SWITCHED_OFF.into()));
        }
        if spec.message.trim().is_empty() || spec.message.len() > MAX_MESSAGE_BYTES {
            return Err(Error::Usage("a job's message must hold some text, and at most 1 MiB".into()));
        }
        if Self::spec_in(&setup.config, &spec.agent, &name).is_some() {
            return Err(not_added(&name, NotAdded::NameTaken));
        }
        Ok(self.fresh(name, spec, maker))
    }

    /// An earlier job of the same name may have had more authority, so its session is archived, not handed on.
    pub async fn add(&self, job: Job, result: Option<CallResult>) -> Result<(), Error> {
        let (name, session) = (job.name.clone(), session_key(&job)?);
        self.store.add_job(job, session, MAX_JOBS, result).await?.map_err(|why| not_added(&name, why))
    }

    /// What `config` says of the job with this name, if it defines one.
    pub fn spec_in<'a>(config: &'a Config, agent: &AgentId, name: &str) -> Option<&'a JobSpec> {
        config.jobs.get(&(agent.clone(), name.into()))
    }

    /// The jobs that a gateway with this config would run.
    pub async fn planned(&self, config: &Config) -> Result<Vec<Job>, Error> {
        let mut jobs = self.store.jobs(None).await?;
        jobs.retain(|job| job.maker != Maker::Config);
        for ((agent, name), spec) in &config.jobs {
            let stored = unless_damaged(self.store.job(agent, name).await)?;
            jobs.push(self.configured(name, spec, stored.as_ref()));
        }
        Ok(jobs)
    }

    /// Makes the store's jobs agree with the config's. Only the gateway does, since another process may have been
    /// given another config.
    pub async fn sync(&self, config: &Config) -> Result<(), Error> {
        for job in self.store.jobs(None).await? {
            if is_stray(config, &job) {
                unless_conflict(self.store.update_job(job, None).await)?;
            }
        }
        let mut result = Ok(());
        for ((_, name), spec) in &config.jobs {
            // One job's failure does not hold up the others.
            result = result.and(self.store_configured(name, spec).await.map(drop));
        }
        result
    }

    /// Starts a run now, beside those of the job's schedule. `None` if there is no such job.
    pub async fn run_by_name(&self, setup: &Setup, agent: &AgentId, name: &str) -> Result<Option<Ticket>, Error> {
        let (found, job) = match Self::spec_in(&setup.config, agent, name) {
            Some(spec) => match unless_damaged(self.store.job(agent, name).await)? {
                // A gateway with another config may be running the job, and goes on with what it stored.
                Some(stored) if stored.maker == Maker::Config => (stored.clone(), Job { spec: spec.clone(), ..stored }),
                _ => self.store_configured(name, spec).await.map(|stored| (stored.clone(), stored))?,
            },
            None => match self.store.job(agent, name).await? {
                Some(stored) if !is_stray(&setup.config, &stored) => (stored.clone(), stored),
                _ => return Ok(None),
            },
        };
        let ticket = self.start(setup, found, &job, None, None).await?;
        ticket.map(Some).ok_or_else(|| Error::Busy(format!("the job {name:?} is running already")))
    }

    /// Starts a run of `job`, which is stored as `found`. `None` if its last run is still going, or another has just begun.
    pub(crate) async fn start(
        &self,
        setup: &Setup,
        found: Job,
        job: &Job,
        asker: Option<&TurnScope>,
        result: Option<CallResult>,
    ) -> Result<Option<Ticket>, Error> {
        if !running::is_enabled(&setup.config, job) {
            return Err(Error::Usage(SWITCHED_OFF.into()));
        }
        if running::is_running(&self.store, job).await {
            return Ok(None);
        }
        let request = running::request_for(setup, &self.store, &*self.ids, job, asker).await?;
        let key = request.session.key.clone();
        let started = unless_conflict(self.store.run_job(found.clone(), Some(found), request, result).await)?;
        Ok(started.map(|request| Ticket::new(request, &key)))
    }

    pub async fn run_due(&self, setup: &Setup) -> Result<(), Error> {
        let now = self.clock.now();
        let looked_at = *self.looked_at.lock();
        if looked_at.is_none_or(|looked_at| now < looked_at) {
            self.follow_clock_back(now).await?;
        }
        *self.looked_at.lock() = Some(now);
        let mut result = Ok(());
        for job in self.store.due_jobs(now).await? {
            if running::is_enabled(&setup.config, &job) && !is_stray(&setup.config, &job) {
                // One job's failure does not hold up the others.
                result = result.and(self.run_due_job(setup, job, now).await);
            }
        }
        result
    }

    /// If someone else changes the job meanwhile, nothing is done, and the next look finds it as it is then.
    async fn run_due_job(&self, setup: &Setup, found: Job, now: Millis) -> Result<(), Error> {
        let next_at = found.next_at.and_then(|due| found.spec.schedule.next(due, now));
        let mut job = Job { next_at, ..found.clone() };
        let is_last_run = next_at.is_none();
        let has_work = running::has_work(setup, &job, now);
        if has_work && !running::is_running(&self.store, &job).await {
            match running::request_for(setup, &self.store, &*self.ids, &job, None).await {
                Ok(request) => {
                    let stays = !is_last_run || job.maker == Maker::Config;
                    unless_conflict(self.store.run_job(found, stays.then_some(job), request, None).await)?;
                    return Ok(());
                }
                Err(error @ (Error::Failed(_) | Error::Unavailable(_))) => return Err(error),
                Err(error) => {
                    tracing::warn!("the job {:?} could not start: {error}", job.name);
                    job.error = Some(error.to_string());
                }
            }
        } else if has_work && is_last_run {
            // Its only run waits for the one that was started by hand.
            return Ok(());
        }
        let stays = !is_last_run || job.maker == Maker::Config || job.error.is_some();
        unless_conflict(self.store.update_job(found, stays.then_some(job)).await)?;
        Ok(())
    }

    /// Brings forward the runs that were planned while the clock was ahead.
    async fn follow_clock_back(&self, now: Millis) -> Result<(), Error> {
        for found in self.store.jobs(None).await? {
            if let Some(sooner) = found.next_at.and_then(|planned| found.spec.schedule.sooner_than(planned, now)) {
                let job = Job { next_at: Some(sooner), ..found.clone() };
                self.store.update_job(found, Some(job)).await?;
            }
        }
        Ok(())
    }

    /// Stores one job of the config. Any other job that had its name goes on under a new one.
    async fn store_configured(&self, name: &str, spec: &JobSpec) -> Result<Job, Error> {
        loop {
            let found = unless_damaged(self.store.job(&spec.agent, name).await)?;
            let job = Job { error: None, ..self.configured(name, spec, found.as_ref()) };
            if found.as_ref() == Some(&job) {
                return Ok(job);
            }
            let is_new = found.as_ref().is_none_or(|found| found.maker != Maker::Config);
            let new_name = (is_new && found.is_some()).then(|| format!("{name}-{}", self.clock.now()));
            let earlier_session = if is_new && name != HEARTBEAT { Some(session_key(&job)?) } else { None };
            let put = ConfigJob { job: job.clone(), found, new_name_for_found: new_name.clone(), earlier_session };
            let Some(is_stored) = unless_conflict(self.store.put_config_job(put).await)? else { continue };
            if !is_stored {
                return Err(Error::Busy(format!(
                    "the config's job {name:?} waits for an earlier one of that name to end"
                )));
            }
            if let Some(new_name) = new_name {
                tracing::warn!(
                    "the config now defines the job {name:?}, so the one that had its name is now {new_name:?}"
                );
            }
            return Ok(job);
        }
    }

    /// The config's job as it is to be stored. One whose schedule is unchanged keeps its next time.
    fn configured(&self, name: &str, spec: &JobSpec, stored: Option<&Job>) -> Job {
        let mut job = self.fresh(name.into(), spec.clone(), Maker::Config);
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

    fn fresh(&self, name: String, spec: JobSpec, maker: Maker) -> Job {
        let next_at = spec.schedule.first(self.clock.now());
        Job { name, spec, maker, next_at, last_at: None, last_request: None, error: None }
    }
}

/// Whether the job came from a config, and this one does not define it.
fn is_stray(config: &Config, job: &Job) -> bool {
    job.maker == Maker::Config && Jobs::spec_in(config, &job.spec.agent, &job.name).is_none()
}

fn not_added(name: &str, why: NotAdded) -> Error {
    Error::Usage(match why {
        NotAdded::NameTaken => format!("there is already a job {name:?}; remove it first, or choose another name"),
        NotAdded::TooMany => format!("an agent may have at most {MAX_JOBS} jobs; remove one first"),
        NotAdded::EarlierIsRunning => format!("an earlier job {name:?} is still running; choose another name"),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicI64, Ordering};

    use creel_core::RandomIds;
    use creel_store::MemoryDatabase;

    use super::*;
    use crate::Options;

    struct SetClock(AtomicI64);

    impl Clock for SetClock {
        fn now(&self) -> Millis {
            self.0.load(Ordering::SeqCst)
        }

        fn steady(&self) -> std::time::Instant {
            std::time::Instant::now()
        }
    }

    #[tokio::test]
    async fn an_interval_goes_on_when_the_clock_is_set_forward_and_back() {
        let home = tempfile::tempdir().unwrap();
        let tick = serde_json::json!({ "name": "tick", "schedule": { "every": "1s" }, "message": "tick" });
        let options =
            Options::default().home(home.path()).config_value(serde_json::json!({ "cron": { "jobs": [tick] } }));
        let setup = options.open_toolbox().unwrap().setup();
        let start = 1_800_000_000_000;
        let (clock, ids) = (Arc::new(SetClock(start.into())), Arc::new(RandomIds));
        let store = Store::in_memory(&MemoryDatabase::new().unwrap(), clock.clone(), ids.clone());
        let jobs = Jobs::new(store.clone(), Arc::new(options.open_models().unwrap()), clock.clone(), ids);
        jobs.sync(&setup.config).await.unwrap();
        for time in [start, start + 3_600_000, start + 2000] {
            clock.0.store(time, Ordering::SeqCst);
            jobs.run_due(&setup).await.unwrap();
            let next = store.jobs(None).await.unwrap()[0].next_at.unwrap();
            assert!((time + 1..=time + 1000).contains(&next), "{} ms to the next run", next - time);
        }
    }
}
