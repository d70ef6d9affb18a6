//! One process's handle on the database. It hands each operation to a thread, since a connection blocks.

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use creel_core::{Clock, Home, Ids};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::address::Address;
use super::lease::{Lease, STOPPING};
use super::listener::{Listener, RemoteListener};
use super::notices::Notice;
use super::pool::Pool;
use super::transactions::Shared;
use crate::commits::Commits;
use crate::tables::{Db, Tx};
use crate::workers::Workers;
use crate::{Error, Membership, Result, Role, SessionId, Standing};

const READING_THREADS: usize = 4;

pub(crate) struct Database {
    writer: Workers,
    readers: Workers,
    /// Wakes the thread that sends broadcasts. Dropping it ends that thread.
    has_broadcasts: mpsc::Sender<()>,
    /// Dropping it ends the thread that renews the lease.
    _keeps_lease: mpsc::Sender<()>,
    shared: Arc<Shared>,
}

impl Database {
    /// `None` if a process that only looks finds no store.
    pub fn open(
        home: &Home,
        membership: &Membership,
        role: Role,
        clock: Arc<dyn Clock>,
        ids: Arc<dyn Ids>,
    ) -> Result<Option<Self>> {
        let address = Address::parse(&membership.url)?;
        let node = uuid::Uuid::new_v4().to_string();
        let shared = Arc::new(Shared {
            pool: Pool::new(address.clone(), &node, membership.lease),
            role,
            lease: Lease::new(node, home, membership),
            commits: Commits::new(clock, ids),
            listener: Listener::default(),
            held: Mutex::default(),
            broadcasts: Mutex::default(),
            has_company: false.into(),
            has_left: false.into(),
            version: 0.into(),
        });
        let (writer, readers) = (Workers::start("creel-write", 1)?, Workers::start("creel-read", READING_THREADS)?);
        let starting = shared.clone();
        if !readers.wait_for(move || starting.start(&address))? {
            return Ok(None);
        }
        let ((has_broadcasts, wakes), (keeps_lease, ending)) = (mpsc::channel(), mpsc::channel());
        if role == Role::Drive {
            spawn("creel-lease", &shared, move |shared| shared.keep_lease(&ending))?;
            spawn("creel-notify", &shared, move |shared| shared.send_broadcasts(&wakes))?;
            spawn("creel-listen", &shared, |shared| {
                shared.listener.run(&shared.pool, &shared.lease.node, || shared.poll())
            })?;
        }
        Ok(Some(Self { writer, readers, has_broadcasts, _keeps_lease: keeps_lease, shared }))
    }

    pub fn commits(&self) -> &Commits {
        &self.shared.commits
    }

    pub fn lease(&self) -> &Lease {
        &self.shared.lease
    }

    pub fn on_remote_changes(&self, listener: RemoteListener) {
        self.shared.listener.listeners.write().push(listener);
    }

    /// Each statement of `query` sees the newest commit. That spares two round trips.
    pub fn lookup<T, F>(&self, query: F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    {
        let shared = self.shared.clone();
        Box::pin(self.readers.run(move || shared.lookup(query)))
    }

    /// It waits for a database that is away, so that a restart refuses no running tool its files.
    pub fn lookup_blocking<T: Send + 'static>(
        &self,
        query: impl Fn(&Db<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.shared.patiently(Instant::now(), || {
            let (shared, query) = (self.shared.clone(), query.clone());
            self.readers.wait_for(move || shared.lookup(query))
        })
    }

    pub fn scan<T, F>(&self, query: F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    {
        let shared = self.shared.clone();
        Box::pin(self.readers.run(move || {
            let transaction = shared.pool.begin_reading()?;
            let result = shared.read(&transaction.connection, query);
            transaction.end(result)
        }))
    }

    /// `is_for_a_cache` lets even a process that only looks make the change.
    pub fn write<T, F>(&self, is_for_a_cache: bool, change: F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    {
        let (shared, asked_at) = (self.shared.clone(), Instant::now());
        Box::pin(self.writer.run(move || {
            if shared.role == Role::Look && !is_for_a_cache {
                return Err(Error::Database("this command only looks, and may change nothing".into()));
            }
            shared.commit(shared.begin_patiently(asked_at)?, change)
        }))
    }

    pub async fn flush(&self) -> Result {
        self.writer.run(|| Ok(())).await
    }

    pub fn version(&self) -> i64 {
        self.shared.version.load(Ordering::SeqCst)
    }

    pub async fn claim(&self, session: SessionId) -> Result<bool> {
        let (shared, node) = (self.shared.clone(), self.shared.lease.node.clone());
        if !matches!(shared.lease.standing(), Standing::Leads | Standing::Works) {
            return Ok(false);
        }
        // It is noted first, since a claim whose answer is lost may have been made.
        shared.held.lock().insert(session);
        self.lookup(move |db| db.claim(session, &node)).await
    }

    pub async fn release(&self, session: SessionId) -> Result {
        let node = self.shared.lease.node.clone();
        if self.shared.held.lock().contains(&session) {
            self.lookup(move |db| db.release(session, &node)).await?;
            self.shared.held.lock().remove(&session);
        }
        Ok(())
    }

    pub fn held(&self) -> Vec<SessionId> {
        self.shared.held.lock().iter().copied().collect()
    }

    pub fn has_company(&self) -> bool {
        self.shared.has_company.load(Ordering::Relaxed)
    }

    pub fn broadcast(&self, message: String) {
        let mut waiting = self.shared.broadcasts.lock();
        waiting.push(message);
        if waiting.len() == 1 {
            let _ = self.has_broadcasts.send(());
        }
    }

    /// Waits until the listeners have had the notice of each earlier commit, unless that is lost.
    pub async fn hear_all(&self) -> Result {
        let (marker, arrived) = self.shared.listener.expect_marker();
        let notice = Notice { from: self.shared.lease.node.clone(), marker: Some(marker), ..Notice::default() };
        self.lookup(move |db| notice.send(db.connection)).await?;
        let _ = arrived.await;
        Ok(())
    }

    pub async fn stop_taking_work(&self) -> Result {
        let shared = self.shared.clone();
        shared.lease.stop_taking_work();
        self.readers
            .run(move || {
                let _no_beat = shared.has_left.lock();
                shared.lookup(|db| db.set_standby(&shared.lease.node, Some(STOPPING)))
            })
            .await
    }

    /// Frees all that this node holds, after the writes that are queued. It blocks.
    pub fn leave(&self) -> Result {
        let shared = self.shared.clone();
        self.writer.wait_for(move || shared.leave())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The drop of the workers waits for this. If it fails, the lease runs out by itself.
        let shared = self.shared.clone();
        drop(self.writer.run(move || shared.leave()));
    }
}

fn spawn(name: &str, shared: &Arc<Shared>, run: impl FnOnce(&Shared) + Send + 'static) -> Result {
    let shared = shared.clone();
    let thread = std::thread::Builder::new().name(name.into()).spawn(move || run(&shared));
    thread.map(drop).map_err(|error| Error::Database(format!("cannot start a thread: {error}")))
}
