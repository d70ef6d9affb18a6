//! Rows that cannot be read. A session that needs one fails; whoever only lists it, or is ending its work, goes on.

use creel_core::Status;
use rusqlite::Row;
use rusqlite::types::FromSql;

use crate::db::{Json, Parsed, json};
use crate::{BudgetId, Error, Outcome, Result, SessionId, Stack, Tx};

/// Which value could not be read, and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unreadable(String);

/// The cause, if `error` is about one row's content and not about the store as a whole.
pub(crate) fn cause(error: &rusqlite::Error) -> Option<String> {
    use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType, Utf8Error};
    match error {
        FromSqlConversionFailure(_, _, cause) => Some(cause.to_string()),
        IntegralValueOutOfRange(..) | InvalidColumnType(..) | Utf8Error(..) => Some(error.to_string()),
        _ => None,
    }
}

/// As `row.get`, with an error that names the column and the row.
pub(crate) fn get<T: FromSql>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    row.get(column).map_err(|error| {
        let Some(cause) = cause(&error) else { return error };
        let place = row.get::<_, i64>("id").map(|id| format!(" of row {id}")).unwrap_or_default();
        let cause = creel_core::text::shorten(&cause, 200);
        let unreadable = Unreadable(format!("`{column}`{place} cannot be read: {cause}"));
        rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, unreadable.into())
    })
}

/// Takes a damaged row for a missing one.
pub fn unless_damaged<T>(found: Result<Option<T>>) -> Result<Option<T>> {
    match found {
        Err(Error::Damaged(_)) => Ok(None),
        found => found,
    }
}

/// Reads what can be read of a row, and keeps the cause of the first damage.
pub(crate) struct Salvage<'a> {
    row: &'a Row<'a>,
    pub damage: Option<String>,
}

impl<'a> Salvage<'a> {
    pub fn new(row: &'a Row<'a>) -> Self {
        Self { row, damage: None }
    }

    /// `None` if the value is null or damaged.
    pub fn get<T: FromSql>(&mut self, column: &str) -> rusqlite::Result<Option<T>> {
        get(self.row, column).or_else(|error| {
            let cause = cause(&error).ok_or(error)?;
            self.damage.get_or_insert(cause);
            Ok(None)
        })
    }

    pub fn json<T: serde::de::DeserializeOwned>(&mut self, column: &str) -> rusqlite::Result<Option<T>> {
        Ok(self.get::<Json<T>>(column)?.map(|json| json.0))
    }

    pub fn status(&mut self, column: &str) -> rusqlite::Result<Status> {
        Ok(self.get::<Parsed<Status>>(column)?.map_or(Status::Failed, |status| status.0))
    }

    pub fn key(&mut self, column: &str) -> rusqlite::Result<creel_core::SessionKey> {
        match self.get::<Parsed<_>>(column)? {
            Some(key) => Ok(key.0),
            None => "agent:unknown:damaged".parse().map_err(|_| rusqlite::Error::InvalidColumnName(column.into())),
        }
    }

    pub fn usage(&mut self) -> rusqlite::Result<creel_core::Usage> {
        Ok(creel_core::Usage {
            input: self.get("input")?.unwrap_or_default(),
            output: self.get("output")?.unwrap_or_default(),
            usd: self.get("usd")?.unwrap_or_default(),
        })
    }
}

impl Tx<'_> {
    /// Fails the session's turn, or its waiting mail if no turn can be read, whichever of its rows are damaged. Its
    /// children go on.
    pub fn fail(&mut self, session: SessionId, cause: &str) -> Result {
        if let Some(turn) = unless_damaged(self.open_turn(session))? {
            return self.end_turn(&turn, &Outcome::failed(cause));
        }
        let sql = "SELECT DISTINCT stack FROM mail WHERE session = ?";
        let stacks: Vec<Stack> = self.all_sound(sql, [session], |row| json(row, "stack"))?;
        self.execute("UPDATE runs SET error = ? WHERE session = ? AND ended_at IS NULL", (cause, session))?;
        let requests = self.clear(&[session], Status::Failed, cause)?;
        for stack in stacks.iter().filter(|stack| requests.contains(&stack.request)) {
            if let Some(chat) = &stack.chat {
                self.enqueue(chat, None, &stack.apology(cause))?;
            }
        }
        Ok(())
    }

    /// Fails a request for which an answer cannot be delivered, whatever its session says later.
    pub(crate) fn fail_request(&mut self, request: BudgetId, cause: &str) -> Result {
        let cause = format!("an answer between sessions could not be delivered: {}", Error::Damaged(cause.into()));
        self.execute("UPDATE budgets SET refusal = ? WHERE id = ?", (cause, request)).map(drop)
    }
}
