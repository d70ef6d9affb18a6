//! What happens around every change, on either database.

use std::sync::Arc;

use creel_core::{Clock, Ids};
use parking_lot::{Mutex, RwLock};

use crate::sql::Connection;
use crate::tables::{Db, Moment, Process, Tx};
use crate::{Changes, Result};

pub type CommitListener = Box<dyn Fn(Changes) + Send + Sync>;

pub(crate) struct Commits {
    clock: Arc<dyn Clock>,
    ids: Arc<dyn Ids>,
    /// The reading of the wall clock that this process's deadlines agree with.
    agreed_time: Mutex<Moment>,
    listeners: RwLock<Vec<CommitListener>>,
}

/// A change that has been made, and is yet to be committed.
pub(crate) struct Changed<T> {
    value: T,
    pub changes: Changes,
    /// Set if it moved the deadlines to agree with this reading.
    moved_deadlines_to: Option<Moment>,
}

impl Commits {
    pub fn new(clock: Arc<dyn Clock>, ids: Arc<dyn Ids>) -> Self {
        Self { agreed_time: Mutex::new(Moment::on(&*clock)), clock, ids, listeners: RwLock::default() }
    }

    pub fn listen(&self, listener: CommitListener) {
        self.listeners.write().push(listener);
    }

    /// Whether the wall clock has been moved since the last write. The next one moves the deadlines to match.
    pub fn clock_has_jumped(&self) -> bool {
        Moment::on(&*self.clock).jump_since(*self.agreed_time.lock()).is_some()
    }

    pub fn read<T>(
        &self,
        connection: &dyn Connection,
        process: Process<'_>,
        query: impl FnOnce(&Db<'_>) -> Result<T>,
    ) -> Result<T> {
        query(&Db { connection, process, now: self.clock.now() })
    }

    /// Makes `change` and all that follows from it. The caller has begun a transaction with the write lock.
    pub fn change<T>(
        &self,
        connection: &dyn Connection,
        process: Process<'_>,
        change: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<Changed<T>> {
        let now = Moment::on(&*self.clock);
        let db = Db { connection, process, now: now.wall };
        let mut tx = Tx { db, ids: &*self.ids, touched: Vec::new(), changes: Changes::default() };
        let jump = now.jump_since(*self.agreed_time.lock());
        if let Some(jump) = jump {
            tx.move_deadlines(jump)?;
        }
        let value = change(&mut tx)?;
        tx.derive_statuses()?;
        Ok(Changed { value, changes: tx.changes, moved_deadlines_to: jump.map(|_| now) })
    }

    /// Tells the listeners.
    pub fn committed<T>(&self, Changed { value, changes, moved_deadlines_to }: Changed<T>) -> T {
        if let Some(now) = moved_deadlines_to {
            *self.agreed_time.lock() = now;
        }
        if let Some((last, others)) = self.listeners.read().split_last() {
            for listener in others {
                listener(changes.clone());
            }
            last(changes);
        }
        value
    }
}
