//! Runs transactions on threads of their own, and keeps this node's lease.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use creel_core::{Clock, Home, Ids};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::address::Address;
use super::connection::Postgres;
use super::lease::{Lease, STOPPING};
use super::listener::{Listener, NewsListener};
use super::notices::Notice;
use super::pool::{Pool, Transaction};
use super::schema;
use crate::commits::Commits;
use crate::tables::{Db, GATEWAYS, Member, Process, Tx};
use crate::workers::Workers;
use crate::{Changes, Error, Membership, News, Result, Role, SessionId, Standing};

const READING_THREADS: usize = 4;
/// Between two renewals of the lease, each of which is also the poll for work that no notice told of.
const LONGEST_BEAT: Duration = Duration::from_secs(1);
/// How long broadcasts are gathered.
const BROADCAST_DELAY: Duration = Duration::from_millis(25);
const PAUSE_WHILE_AWAY: Duration = Duration::from_millis(50);

pub(crate) struct Database {
    writer: Workers,
    readers: Workers,
    /// Wakes the thread that sends broadcasts. Dropping it ends that thread.
    has_broadcasts: mpsc::Sender<()>,
    /// Dropping it ends the thread that renews the lease.
    _keeps_lease: mpsc::Sender<()>,
    shared: Arc<Shared>,
}

struct Shared {
    pool: Pool,
    role: Role,
    lease: Lease,
    commits: Commits,
    listener: Listener,
    /// The sessions that this node may hold.
    held: Mutex<HashSet<SessionId>>,
    /// What is to go out with the next commit.
    broadcasts: Mutex<Vec<String>>,
    has_company: AtomicBool,
    /// Held for each beat, and true once the node has left.
    has_left: Mutex<bool>,
    version: AtomicI64,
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

    pub fn on_news(&self, listener: NewsListener) {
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

    pub fn lookup_blocking<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        self.readers.wait_for(move || shared.lookup(query))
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

    /// Waits until the listeners have had all news that was committed before now, or until that is lost.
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

impl Shared {
    /// Returns whether there is a store.
    fn start(&self, address: &Address) -> Result<bool> {
        let found = self.pool.with(schema::known_format)?;
        match (self.role, found) {
            (_, Some(schema::FORMAT)) => {}
            (Role::Look, None) => return Ok(false),
            (Role::Look, Some(_)) => {
                return Err(Error::Database("it has an older format; `creel resume` upgrades it".into()));
            }
            _ => drop(schema::migrate(address)?),
        }
        if self.role == Role::Drive {
            self.beat()?;
        }
        Ok(true)
    }

    fn member(&self) -> Member<'_> {
        let owner = if self.lease.serves { GATEWAYS } else { &self.lease.node };
        let standing = self.lease.standing();
        Member { owner: (self.role == Role::Drive).then_some(owner), config: self.lease.config(), standing }
    }

    fn read<T>(&self, connection: &Postgres, query: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        self.commits.read(connection, Process::Node(&self.member()), query)
    }

    fn lookup<T>(&self, query: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        self.pool.with(|connection| self.read(connection, query))
    }

    /// While the lease lasts, a write waits for a database that is away. A tool's result is then not lost to a restart.
    fn begin_patiently(&self, asked_at: Instant) -> Result<Transaction<'_>> {
        loop {
            let has_time = self.lease.standing() != Standing::CutOff && asked_at.elapsed() < self.lease.length;
            match self.pool.begin_writing() {
                Err(Error::Unavailable(_)) if has_time => std::thread::sleep(PAUSE_WHILE_AWAY),
                begun => return begun,
            }
        }
    }

    fn commit<T>(&self, transaction: Transaction<'_>, change: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        let changed = self.commits.change(&transaction.connection, Process::Node(&self.member()), change);
        let told =
            changed.and_then(|changed| self.tell_others(&transaction.connection, &changed.changes).map(|()| changed));
        // A commit whose answer is lost may have happened, and then no listener hears of it.
        let changed = transaction.end(told).inspect_err(|error| {
            if matches!(error, Error::Unavailable(_)) {
                self.poll();
            }
        })?;
        Ok(self.commits.committed(changed))
    }

    /// The caller holds the write lock, which keeps broadcasts in order.
    fn tell_others(&self, connection: &Postgres, changes: &Changes) -> Result {
        let news = News {
            woken: changes.woken.clone(),
            stopped: changes.stopped.clone(),
            requests: changes.requests.clone(),
            has_new_status: !changes.statuses.is_empty(),
            logged: changes.logged,
            broadcasts: std::mem::take(&mut self.broadcasts.lock()),
        };
        if news == News::default() {
            return Ok(());
        }
        Notice { from: self.lease.node.clone(), news, marker: None }.send(connection)
    }

    fn send_broadcasts(&self, wakes: &mpsc::Receiver<()>) {
        while wakes.recv().is_ok() {
            std::thread::sleep(BROADCAST_DELAY);
            if self.broadcasts.lock().is_empty() {
                continue;
            }
            let sent = self.pool.begin_writing().and_then(|transaction| {
                let told = self.tell_others(&transaction.connection, &Changes::default());
                transaction.end(told)
            });
            // They are only for display, and must not pile up.
            if sent.is_err() {
                self.broadcasts.lock().clear();
            }
        }
    }

    /// Makes whoever watches [`Database::version`] look at the store again.
    fn poll(&self) {
        self.version.fetch_add(1, Ordering::SeqCst);
    }

    fn keep_lease(&self, ending: &mpsc::Receiver<()>) {
        let mut was_failing = false;
        while ending.recv_timeout(LONGEST_BEAT.min(self.lease.length / 4)) == Err(mpsc::RecvTimeoutError::Timeout) {
            let beaten = self.beat();
            match &beaten {
                Err(error) if !was_failing => tracing::warn!("{error}"),
                Ok(()) if was_failing => tracing::warn!("the database is back"),
                _ => {}
            }
            was_failing = beaten.is_err();
            self.poll();
        }
    }

    /// Renews the lease, or takes a new one; removes dead nodes; and works out this node's standing.
    fn beat(&self) -> Result {
        let has_left = self.has_left.lock();
        if *has_left {
            return Ok(());
        }
        let (lease, own, asked_at) = (&self.lease, self.lease.profile(), Instant::now());
        let mut was_removed = false;
        let mut renewal = loop {
            if let Some(renewal) = self.lookup(|db| db.renew(&own, lease.length))? {
                break renewal;
            }
            was_removed = true;
            lease.lose();
            // A newer creel may have upgraded the store while this one was gone.
            self.pool.with(schema::known_format)?;
            lease.leave_marker()?;
            self.commit(self.pool.begin_writing()?, |tx| tx.join(&own, lease.serves, lease.length))?;
        };
        self.has_company.store(renewal.has_company, Ordering::Relaxed);
        let dead: Vec<String> = renewal.neighbours.iter().filter(|node| lease.has_died(node)).cloned().collect();
        if renewal.has_expired_nodes || !dead.is_empty() || (lease.serves && renewal.leader.is_none()) {
            let is_stopping = lease.standing() == Standing::StandsBy(STOPPING.into());
            let (removed, leader) = self.commit(self.pool.begin_writing()?, |tx| {
                dead.iter().try_for_each(|node| tx.remove_node(node))?;
                let mut removed = if renewal.has_expired_nodes { tx.remove_expired_nodes()? } else { Vec::new() };
                removed.extend(dead);
                // Under the write lock, so that two nodes cannot both take the lead.
                if lease.serves && !is_stopping && tx.leader()?.is_none() {
                    tx.set_standby(&own.id, None)?;
                }
                Ok((removed, tx.leader()?))
            })?;
            for node in removed {
                tracing::info!("node {node} has died or lost its lease, and its sessions are free");
                lease.remove_marker(&node);
            }
            renewal.leader = leader;
        }
        let standing = match renewal.leader.filter(|_| lease.serves) {
            None => Standing::Works,
            Some(leader) => match lease.reason_to_stand_by(&own, &leader) {
                Some(reason) => Standing::StandsBy(reason),
                None if leader.id == own.id => Standing::Leads,
                None => Standing::Works,
            },
        };
        if lease.serves && (was_removed || standing != lease.standing()) {
            let reason = if let Standing::StandsBy(reason) = &standing { Some(reason.as_str()) } else { None };
            self.lookup(|db| db.set_standby(&own.id, reason))?;
            if let Some(reason) = reason {
                tracing::warn!("this node takes no work: {reason}");
            }
        }
        lease.renewed(asked_at, standing);
        Ok(())
    }

    fn leave(&self) -> Result {
        self.listener.end();
        let mut has_left = self.has_left.lock();
        if self.role != Role::Drive || std::mem::replace(&mut *has_left, true) {
            return Ok(());
        }
        self.lease.lose();
        self.commit(self.pool.begin_writing()?, |tx| tx.remove_node(&self.lease.node))?;
        self.lease.remove_marker(&self.lease.node);
        Ok(())
    }
}
