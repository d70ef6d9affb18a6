//! Reads and commits, and the notice that goes out with each commit.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::connection::Postgres;
use super::lease::Lease;
use super::listener::Listener;
use super::notices::Notice;
use super::pool::{Pool, Transaction};
use crate::commits::Commits;
use crate::tables::{Db, GATEWAYS, Member, Process, Tx};
use crate::{Changes, Error, RemoteChanges, Result, Role, SessionId, Standing};

/// How long broadcasts are gathered.
const BROADCAST_DELAY: Duration = Duration::from_millis(25);
const PAUSE_WHILE_AWAY: Duration = Duration::from_millis(50);

/// What the threads of one process share.
pub struct Shared {
    pub pool: Pool,
    pub role: Role,
    pub lease: Lease,
    pub commits: Commits,
    pub listener: Listener,
    /// The sessions that this node may hold.
    pub held: Mutex<HashSet<SessionId>>,
    /// What is to go out with the next commit.
    pub broadcasts: Mutex<Vec<String>>,
    pub has_company: AtomicBool,
    /// Held for each beat, and true once the node has left.
    pub has_left: Mutex<bool>,
    pub version: AtomicI64,
}

impl Shared {
    fn member(&self) -> Member<'_> {
        let owner = if self.lease.serves { GATEWAYS } else { &self.lease.node };
        let standing = self.lease.standing();
        Member { owner: (self.role == Role::Drive).then_some(owner), config: self.lease.config(), standing }
    }

    pub fn read<T>(&self, connection: &Postgres, query: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        self.commits.read(connection, Process::Node(&self.member()), query)
    }

    pub fn lookup<T>(&self, query: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        self.pool.with(|connection| self.read(connection, query))
    }

    /// While the lease lasts, a write waits for a database that is away. A tool's result is then not lost to a restart.
    pub fn begin_patiently(&self, asked_at: Instant) -> Result<Transaction<'_>> {
        self.patiently(asked_at, || self.pool.begin_writing())
    }

    /// Repeats `attempt` while the database is away and the lease lasts.
    pub fn patiently<T>(&self, asked_at: Instant, attempt: impl Fn() -> Result<T>) -> Result<T> {
        loop {
            let has_time = self.lease.standing() != Standing::CutOff && asked_at.elapsed() < self.lease.length;
            match attempt() {
                Err(Error::Unavailable(_)) if has_time => std::thread::sleep(PAUSE_WHILE_AWAY),
                result => return result,
            }
        }
    }

    pub fn commit<T>(&self, transaction: Transaction<'_>, change: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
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
        let remote = RemoteChanges {
            woken: [changes.woken.as_slice(), &changes.freed].concat(),
            stopped: changes.stopped.clone(),
            requests: changes.requests.clone(),
            has_new_status: !changes.statuses.is_empty(),
            logged: changes.logged,
            broadcasts: std::mem::take(&mut self.broadcasts.lock()),
        };
        if remote == RemoteChanges::default() {
            return Ok(());
        }
        Notice { from: self.lease.node.clone(), remote, marker: None }.send(connection)
    }

    pub fn send_broadcasts(&self, wakes: &mpsc::Receiver<()>) {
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

    /// Makes whoever watches `version` look at the store again.
    pub fn poll(&self) {
        self.version.fetch_add(1, Ordering::SeqCst);
    }
}
