//! What every part of the runtime shares.

use std::collections::HashMap;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use creel_core::config::{Agent, Config};
use creel_core::{AgentId, Home, Mask, Millis, SessionKey, text};
use creel_grants::{Authority, Chain, Refusal};
use creel_sandbox::fs::{DISK, trail};
use creel_sandbox::{Network, Sandbox};
use creel_store::{AuditLog, BudgetId, Changes, Role, Session, SessionId, Stop, Store, Turn, Tx};
use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{broadcast, mpsc, watch};

use crate::plugins::Registry;
use crate::reload::{Fingerprint, Reloader};
use crate::scheduler::Scheduler;
use crate::tally::Tally;
use crate::{Error, Event};

/// Where creel's files are.
#[derive(Debug, Clone, Default)]
pub struct Options {
    home: Option<PathBuf>,
    config: Option<PathBuf>,
    role: Role,
}

impl Options {
    /// In place of `$CREEL_HOME`, whose default is `~/.creel`.
    #[must_use]
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// In place of `creel.json5` in the home.
    #[must_use]
    pub fn config(self, file: impl Into<PathBuf>) -> Self {
        Self { config: Some(file.into()), ..self }
    }

    /// Runs no turns, and leaves any work that it causes to another process.
    #[doc(hidden)]
    #[must_use]
    pub fn editing(self) -> Self {
        Self { role: Role::Edit, ..self }
    }

    /// For a command that only checks, lists, shows or explains. It makes no home, and the store refuses its writes.
    #[doc(hidden)]
    #[must_use]
    pub fn looking(self) -> Self {
        Self { role: Role::Look, ..self }
    }

    /// The home and the config file, which need not exist.
    pub(crate) fn places(&self) -> Result<(Home, PathBuf), Error> {
        let from_environment = || std::env::var_os("CREEL_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = self.home.clone().or_else(from_environment).or_else(|| Some(std::env::home_dir()?.join(".creel")));
        let spelt = absolute(&home.ok_or_else(|| Error::Config("there is no home folder; set CREEL_HOME".into()))?)?;
        let home = Home::new(trail(&spelt).real, spelt);
        let file = self.config.as_deref().map_or_else(|| Ok(home.config()), absolute)?;
        Ok((home, file))
    }

    /// As [`Self::places`], and makes the home if it is missing.
    pub(crate) fn locate(&self) -> Result<(Home, PathBuf), Error> {
        let (home, file) = self.places()?;
        make_home(&home)?;
        Ok((home, file))
    }
}

fn make_home(home: &Home) -> Result<(), Error> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(home.spelt()).map_err(|error| {
        Error::Failed(format!("cannot make creel's home at {}: {error}; set CREEL_HOME", home.spelt().display()))
    })
}

pub(crate) fn absolute(path: &Path) -> Result<PathBuf, Error> {
    let absolute =
        std::path::absolute(path).map_err(|error| Error::Usage(format!("cannot use the path {path:?}: {error}")))?;
    // Only the disk knows where `..` leads after a link.
    Ok(if absolute.iter().any(|part| part == "..") { trail(&absolute).real } else { absolute.components().collect() })
}

/// One config and what follows from it. A reload makes a new one over the same [`Shared`].
pub(crate) struct Host {
    pub config: Arc<Config>,
    pub mask: Arc<Mask>,
    pub plugins: Registry,
    pub shared: Arc<Shared>,
    /// How many reloads came before it.
    pub generation: u64,
    pub read_from: Fingerprint,
    sandbox: OnceLock<Result<Sandbox, String>>,
}

/// What lasts as long as the process.
pub(crate) struct Shared {
    pub store: Store,
    pub audit: AuditLog,
    pub models: creel_models::Client,
    pub scheduler: Scheduler,
    pub events: broadcast::Sender<Event>,
    /// For each request that someone follows: its session, and where that session's events go.
    pub taps: Mutex<HashMap<BudgetId, (SessionId, mpsc::UnboundedSender<Event>)>>,
    pub news: watch::Sender<()>,
    pub tally: Mutex<Tally>,
    pub reloader: Mutex<Weak<Reloader>>,
    /// The wall clock when jobs were last looked at.
    pub jobs_seen_at: Mutex<Option<Millis>>,
    is_gateway: AtomicBool,
}

impl Shared {
    pub fn is_gateway(&self) -> bool {
        self.is_gateway.load(Ordering::Relaxed)
    }

    pub fn become_gateway(&self) {
        self.is_gateway.store(true, Ordering::Relaxed);
        self.store.sleep_with(sleep_aside);
    }
}

/// Sleeps without holding up other tasks. A few writes that wait for another process would take every worker thread.
fn sleep_aside(pause: Duration) {
    if Handle::try_current().is_ok_and(|tokio| tokio.runtime_flavor() == RuntimeFlavor::MultiThread) {
        tokio::task::block_in_place(|| std::thread::sleep(pause));
    } else {
        std::thread::sleep(pause);
    }
}

impl std::ops::Deref for Host {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Host {
    pub fn open(options: &Options) -> Result<Arc<Self>, Error> {
        let (home, file) = if options.role == Role::Look { options.places() } else { options.locate() }?;
        let read_from = Fingerprint::take(&home, &file);
        let config = Config::load(home.clone(), &file)?;
        let shared = Shared {
            store: Store::open(&home, options.role)?,
            audit: AuditLog::new(&home),
            scheduler: Scheduler::new(options.role != Role::Drive)?,
            events: broadcast::Sender::new(1024),
            models: Default::default(),
            taps: Default::default(),
            news: Default::default(),
            tally: Default::default(),
            reloader: Default::default(),
            jobs_seen_at: Default::default(),
            is_gateway: Default::default(),
        };
        let host = Self::load(Arc::new(shared), Arc::new(config), read_from, 0)?;
        if options.role == Role::Drive {
            host.archive_expired();
            host.start_clock();
        }
        Ok(host)
    }

    /// The host that new turns are to start on.
    pub fn load(
        shared: Arc<Shared>,
        config: Arc<Config>,
        read_from: Fingerprint,
        generation: u64,
    ) -> Result<Arc<Self>, Error> {
        let (mask, plugins) = (Arc::new(config.mask()), Registry::load(&config)?);
        shared.scheduler.set_widths(&config);
        Ok(Arc::new(Self { config, mask, plugins, shared, generation, read_from, sandbox: OnceLock::new() }))
    }

    /// Started on first use, so that listing sessions needs no engine.
    pub fn sandbox(&self) -> Result<&Sandbox, String> {
        let start = || {
            // The home is made first, for its owner alone. The compile cache would make it readable by all.
            let _ = make_home(&self.config.home);
            Sandbox::new(self.config.home.cache(), self.network()).map_err(|error| error.to_string())
        };
        self.sandbox.get_or_init(start).as_ref().map_err(Clone::clone)
    }

    pub fn network(&self) -> Network {
        Network::new(&self.config.network, self.mask.clone())
    }

    pub fn authority(&self, chain: &Chain) -> Result<Authority, Refusal> {
        Authority::resolve(&self.config, chain, DISK)
    }

    /// The chain of a request that comes from the operator.
    pub fn root_chain(&self, agent: &AgentId, workspace: Option<PathBuf>, session_id: &str) -> Chain {
        Chain::root(agent.clone(), workspace, self.config.home.scratch(session_id).join("tmp"))
    }

    /// How long one turn of a session that is not a subagent may take.
    pub fn turn_timeout(&self) -> Millis {
        Millis::from(self.config.defaults.timeout_seconds) * 1000
    }

    /// `None` is the default agent.
    pub fn agent(&self, id: Option<&str>) -> Result<&Agent, Error> {
        let Some(id) = id else { return Ok(self.config.default_agent()) };
        self.config.agents.iter().find(|agent| agent.id.as_str().eq_ignore_ascii_case(id)).ok_or_else(|| {
            let known = text::listed(self.config.agents.iter().map(|agent| &agent.id));
            Error::Unknown(format!("unknown agent `{}`; the known ones are {known}", text::shorten(id, 80)))
        })
    }

    /// By key, by a name under the default agent, or by session id.
    pub fn find_session(&self, name: &str) -> Result<Session, Error> {
        let key = SessionKey::relative_to(&self.config.default_agent().id, name)?;
        let found = self
            .store
            .read(|db| db.find(&key.to_string()).transpose().or_else(|| db.find(name).transpose()).transpose())?;
        found.ok_or_else(|| {
            Error::Unknown(format!("there is no session {key}; `creel sessions list --archived` shows them all"))
        })
    }

    /// Cancels the work of a session and its descendants. Returns how many had any.
    pub fn stop(self: &Arc<Self>, key: &str) -> Result<usize, Error> {
        let session = self.find_session(key)?;
        Ok(self.write(|tx| tx.stop(session.id, &Stop::by_user()))?)
    }

    /// Commits a change, and acts on what follows from it.
    pub fn write<T, E: From<creel_store::Error>>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Tx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (value, changes) = self.store.write(change)?;
        self.apply(changes);
        Ok(value)
    }

    fn apply(self: &Arc<Self>, Changes { woken, halted, statuses, delivered, archived, logged }: Changes) {
        if logged {
            self.news.send_replace(());
        }
        halted.into_iter().for_each(|session| self.halt(session));
        let any_status = !statuses.is_empty();
        for Session { key, parent, label, depth, status, .. } in statuses {
            self.emit(|| Event::Status {
                session_key: key.to_string(),
                parent: parent.map(|parent| parent.1.to_string()),
                label,
                depth,
                status,
            });
        }
        for run in delivered {
            self.emit(|| Event::Delivered(crate::SubagentResult::new(run, true)));
        }
        for session_id in archived {
            let scratch = self.config.home.scratch(&session_id);
            // An isolated workspace may hold results, so it stays until the session is deleted.
            let _ = std::fs::remove_dir_all(scratch.join("tmp")).and_then(|()| std::fs::remove_dir(scratch));
        }
        if any_status || !woken.is_empty() {
            self.scheduler.notify();
        }
        woken.into_iter().for_each(|session| self.wake(session));
    }

    /// As [`Self::emit`], and to whoever follows the turn's request.
    pub fn emit_in(&self, turn: &Turn, event: impl FnOnce() -> Event) {
        let tap = self.taps.lock().get(&turn.stack.request).filter(|(session, _)| *session == turn.session).cloned();
        let Some((_, tap)) = tap else { return self.emit(event) };
        let event = event();
        self.emit(|| event.clone());
        let _ = tap.send(event);
    }

    pub fn emit(&self, event: impl FnOnce() -> Event) {
        if self.events.receiver_count() > 0 {
            let _ = self.events.send(event());
        }
    }
}
