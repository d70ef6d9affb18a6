//! One connection. Its calls block, so it is used only on the store's own threads.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::future::poll_fn;
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Statement};

use super::address::Address;
use super::translate;
use crate::sql::{Columns, Connection, Dialect, Param, Row, Value};
use crate::{Error, Result};

/// How long the server may be silent before it counts as away.
const PATIENCE: Duration = Duration::from_secs(30);
/// A connection that has rested this long may have been closed meanwhile.
const REST: Duration = Duration::from_millis(50);
/// Every statement here is meant to use an index. A plan that was made while a table was small would not.
const SETTINGS: &str = "SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan; SET jit = off; \
                        SET default_transaction_isolation = 'read committed'";

pub struct Postgres {
    client: Client,
    /// Reads and writes the socket, while a call waits on it. It is `None` only during the drop.
    runtime: Option<Runtime>,
    statements: RefCell<HashMap<String, Statement>>,
    notices: RefCell<mpsc::UnboundedReceiver<String>>,
    name: String,
    patience: Cell<Duration>,
    is_broken: Cell<bool>,
    last_used: Cell<Instant>,
}

impl Postgres {
    pub fn connect(address: &Address) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Unavailable(format!("cannot connect: {error}")))?;
        // The client's own limit covers the socket of one host, and not the greeting after it.
        let limit = address.config.get_connect_timeout().map_or(PATIENCE, |each| *each * 2);
        let limit = limit * u32::try_from(address.config.get_hosts().len()).unwrap_or(1);
        let connected =
            runtime.block_on(async { tokio::time::timeout(limit, address.config.connect(address.tls.clone())).await });
        let (client, mut socket) =
            connected.map_err(|_| silence(&address.name))?.map_err(|error| explain(&address.name, &error))?;
        let (notify, notices) = mpsc::unbounded_channel();
        runtime.spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notice) = message {
                    let _ = notify.send(notice.payload().into());
                }
            }
        });
        let connection = Self {
            client,
            runtime: Some(runtime),
            statements: RefCell::default(),
            notices: RefCell::new(notices),
            name: address.name.clone(),
            patience: PATIENCE.into(),
            is_broken: false.into(),
            last_used: Instant::now().into(),
        };
        connection.run(SETTINGS)?;
        Ok(connection)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn set_patience(&self, patience: Duration) {
        self.patience.set(patience);
    }

    /// Runs statements that have no parameters, in one round trip.
    pub fn run(&self, sql: &str) -> Result {
        self.wait(self.client.batch_execute(sql))
    }

    /// Whether it is worth using again.
    pub fn is_sound(&self) -> bool {
        if self.last_used.get().elapsed() > REST {
            // One turn polls the socket, and the next lets its task see that the server has closed it.
            let _ = self.wait(async {
                tokio::task::yield_now().await;
                tokio::task::yield_now().await;
                Ok(())
            });
        }
        !self.is_broken.get() && !self.client.is_closed()
    }

    /// The payload of the next notification, unless none comes within `time`.
    pub fn next_notice(&self, time: Duration) -> Result<Option<String>> {
        let notices = &mut *self.notices.borrow_mut();
        match self.wait(async { Ok(tokio::time::timeout(time, notices.recv()).await) })? {
            Ok(None) => Err(Error::Unavailable(format!("{} has closed the connection", self.name))),
            Ok(notice) => Ok(notice),
            Err(_) => Ok(None),
        }
    }

    fn wait<T>(&self, call: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>) -> Result<T> {
        let runtime = self.runtime.as_ref().filter(|_| !self.is_broken.get()).ok_or_else(|| silence(&self.name))?;
        let answer = runtime.block_on(async { tokio::time::timeout(self.patience.get(), call).await });
        self.last_used.set(Instant::now());
        let result =
            answer.map_err(|_| silence(&self.name)).and_then(|it| it.map_err(|error| explain(&self.name, &error)));
        self.is_broken.set(matches!(result, Err(Error::Unavailable(_))));
        result
    }

    fn prepared(&self, sql: &str, params: &[Param<'_>]) -> Result<Statement> {
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let types: Vec<Type> = params.iter().map(type_of).collect();
        let statement = self.wait(self.client.prepare_typed(&translate::statement(sql), &types))?;
        self.statements.borrow_mut().insert(sql.into(), statement.clone());
        Ok(statement)
    }
}

impl Connection for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn query(&self, sql: &str, params: &[Param<'_>], visit: &mut dyn FnMut(&Row<'_>) -> Result<bool>) -> Result {
        /// Rows are visited between waits, so that `visit` may use another connection.
        const ROWS_PER_WAIT: usize = 64;
        let statement = self.prepared(sql, params)?;
        let mut rows = pin!(self.wait(self.client.query_raw(&statement, params.iter().map(bound)))?);
        let mut is_wanted = true;
        // They are read to their end even if nobody wants them, since an error may follow them.
        loop {
            let some: Vec<_> = self.wait(rows.as_mut().take(ROWS_PER_WAIT).try_collect())?;
            for row in &some {
                is_wanted = is_wanted && visit(&Row(row))?;
            }
            if some.len() < ROWS_PER_WAIT {
                return Ok(());
            }
        }
    }

    fn execute(&self, sql: &str, params: &[Param<'_>]) -> Result<usize> {
        let statement = self.prepared(sql, params)?;
        Ok(self.wait(self.client.execute_raw(&statement, params.iter().map(bound)))? as usize)
    }

    fn insert(&self, sql: &str, params: &[Param<'_>]) -> Result<i64> {
        let mut id = None;
        self.query(&format!("{sql} RETURNING id"), params, &mut |row| {
            id = Some(row.get(0)?);
            Ok(false)
        })?;
        id.ok_or_else(|| Error::Database("no row was added".into()))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // A plain drop would panic on one of Tokio's own threads.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn type_of(param: &Param<'_>) -> Type {
    match param {
        Param::Flag(_) => Type::BOOL,
        Param::Integer(_) => Type::INT8,
        Param::Real(_) => Type::FLOAT8,
        Param::Text(_) => Type::TEXT,
    }
}

fn bound<'a>(param: &'a Param<'_>) -> Box<dyn ToSql + Sync + 'a> {
    match param {
        Param::Flag(flag) => Box::new(flag),
        Param::Integer(integer) => Box::new(integer),
        Param::Real(real) => Box::new(real),
        Param::Text(text) => Box::new(text.as_deref().map(translate::escape)),
    }
}

impl Columns for tokio_postgres::Row {
    fn position(&self, name: &str) -> Option<usize> {
        self.columns().iter().position(|column| column.name() == name)
    }

    fn value(&self, position: usize) -> Result<Value<'_>> {
        let value = match self.columns().get(position).map(|column| column.type_()) {
            Some(&Type::BOOL) => self.try_get(position).map(|it: Option<bool>| it.map(|it| Value::Integer(it.into()))),
            Some(&Type::INT4) => self.try_get(position).map(|it: Option<i32>| it.map(|it| Value::Integer(it.into()))),
            Some(&Type::INT8) => self.try_get(position).map(|it: Option<i64>| it.map(Value::Integer)),
            Some(&Type::FLOAT8) => self.try_get(position).map(|it: Option<f64>| it.map(Value::Real)),
            _ => self.try_get(position).map(|it: Option<&str>| it.map(|it| Value::Text(translate::unescape(it)))),
        };
        Ok(value.map_err(|error| Error::Database(creel_core::text::causes(&error)))?.unwrap_or(Value::Null))
    }
}

fn silence(name: &str) -> Error {
    Error::Unavailable(format!("{name} does not answer"))
}

fn explain(name: &str, error: &tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let cause = creel_core::text::causes(error);
        // The client gives no other sign of these.
        if cause.contains("TLS") || cause.contains("invalid configuration") {
            return Error::Database(format!("{name}: {cause}; check the URL's password, sslmode and sslrootcert"));
        }
        return Error::Unavailable(format!("{name}: {cause}"));
    };
    // Only the message: the details quote rows.
    let cause = format!("{name}: {}", refusal.message());
    let passing =
        [SqlState::TOO_MANY_CONNECTIONS, SqlState::LOCK_NOT_AVAILABLE, SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT];
    // The first two characters are the class: 08 is a lost connection, and 57 a shutdown or a start.
    match refusal.code() {
        code if passing.contains(code) || ["08", "57"].iter().any(|class| code.code().starts_with(class)) => {
            Error::Unavailable(cause)
        }
        &SqlState::INVALID_CATALOG_NAME => Error::Database(format!("{cause}; make it with `createdb`")),
        &SqlState::INVALID_PASSWORD => Error::Database(format!("{cause}; check the URL's user and password")),
        _ => Error::Database(cause),
    }
}
