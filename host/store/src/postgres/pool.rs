//! The connections of one process. There are as many as it has threads that use them at once.

use std::time::Duration;

use parking_lot::Mutex;

use super::address::Address;
use super::connection::Postgres;
use super::schema::BEGIN_WRITING;
use crate::Result;

/// The longest that the write lock is left with a process that has stopped in mid-transaction.
const LONGEST_STALL: Duration = Duration::from_secs(5);

pub struct Pool {
    address: Address,
    /// What each new connection runs first.
    setup: String,
    idle: Mutex<Vec<Postgres>>,
}

impl Pool {
    /// `node` is this process's id, which has only letters, digits and `-`.
    pub fn new(address: Address, node: &str, lease: Duration) -> Self {
        let stall = LONGEST_STALL.min(lease / 2).as_millis();
        let setup = format!(
            "SET creel.node = '{node}'; SET idle_in_transaction_session_timeout = {stall}; SET lock_timeout = {}",
            LONGEST_STALL.as_millis() * 4
        );
        Self { address, setup, idle: Mutex::default() }
    }

    pub fn connect(&self) -> Result<Postgres> {
        let connection = Postgres::connect(&self.address)?;
        connection.run(&self.setup)?;
        Ok(connection)
    }

    /// Each statement of `work` commits by itself.
    pub fn with<T>(&self, work: impl FnOnce(&Postgres) -> Result<T>) -> Result<T> {
        let connection = self.take()?;
        let result = work(&connection);
        self.idle.lock().push(connection);
        result
    }

    /// All of `work` sees the store as it was at one moment.
    pub fn begin_reading(&self) -> Result<Transaction<'_>> {
        // It holds no lock that others wait for, and a copy pauses between its reads.
        self.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0")
    }

    pub fn begin_writing(&self) -> Result<Transaction<'_>> {
        self.begin(BEGIN_WRITING)
    }

    fn begin(&self, sql: &str) -> Result<Transaction<'_>> {
        let connection = self.take()?;
        connection.run(sql)?;
        Ok(Transaction { pool: self, connection })
    }

    fn take(&self) -> Result<Postgres> {
        loop {
            let Some(idle) = self.idle.lock().pop() else { return self.connect() };
            if idle.is_sound() {
                return Ok(idle);
            }
        }
    }
}

/// Dropping it closes its connection, which undoes it.
pub struct Transaction<'a> {
    pool: &'a Pool,
    pub connection: Postgres,
}

impl Transaction<'_> {
    /// Commits if `result` is a success, and otherwise rolls back.
    pub fn end<T>(self, result: Result<T>) -> Result<T> {
        let ended = self.connection.run(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
        if ended.is_ok() {
            self.pool.idle.lock().push(self.connection);
        }
        let value = result?;
        ended.map(|()| value)
    }
}
