//! Values in columns, and what becomes of one that cannot be read.

use creel_core::{SessionKey, Status, Usage};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{ErrorCode, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{BudgetId, EndingId, EntryId, Error, ExchangeId, MailId, RequestId, RunId, SessionId, TurnId};

macro_rules! integer_column {
    ($($id:ident),*) => {$(
        impl ToSql for $id {
            fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
                self.0.to_sql(slot)
            }
        }

        impl FromSql for $id {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    )*};
}

integer_column!(BudgetId, EndingId, EntryId, ExchangeId, MailId, RequestId, RunId, SessionId, TurnId);

/// A value in a JSON column.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.to_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

/// A value in a text column, by its `FromStr`.
pub struct Parsed<T>(pub T);

impl<T: std::str::FromStr<Err: std::error::Error + Send + Sync + 'static>> FromSql for Parsed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map(Self).map_err(FromSqlError::other)
    }
}

pub fn json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    get::<Json<T>>(row, column).map(|json| json.0)
}

pub fn status(row: &Row<'_>, column: &str) -> rusqlite::Result<Status> {
    get::<Parsed<Status>>(row, column).map(|parsed| parsed.0)
}

pub fn usage(row: &Row<'_>) -> rusqlite::Result<Usage> {
    Ok(Usage { input: row.get("input")?, output: row.get("output")?, usd: row.get("usd")? })
}

/// Which value could not be read, and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unreadable(String);

/// As `row.get`, with an error that names the column and the row.
fn get<T: FromSql>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    row.get(column).map_err(|error| {
        let Some(cause) = damage(&error) else { return error };
        let place = row.get::<_, i64>("id").map(|id| format!(" of row {id}")).unwrap_or_default();
        let cause = creel_core::text::shorten(&cause, 200);
        let unreadable = Unreadable(format!("`{column}`{place} cannot be read: {cause}"));
        rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, unreadable.into())
    })
}

/// The cause, if `error` is about one row's content and not about the store as a whole.
pub fn damage(error: &rusqlite::Error) -> Option<String> {
    use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType, Utf8Error};
    match error {
        FromSqlConversionFailure(_, _, cause) => Some(cause.to_string()),
        IntegralValueOutOfRange(..) | InvalidColumnType(..) | Utf8Error(..) => Some(error.to_string()),
        _ => None,
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        if let Some(cause) = damage(&error) {
            return Self::Damaged(cause);
        }
        let advice = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                "; another program has kept it locked for 5 s, so close that program"
            }
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => "; check that its disk has free space",
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                "; restore creel.sqlite from a backup, or move it away"
            }
            _ => "",
        };
        Self::Database(format!("{error}{advice}"))
    }
}

/// Reads what can be read of a row, and keeps the cause of the first damage.
pub struct Salvage<'a> {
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
            let cause = damage(&error).ok_or(error)?;
            self.damage.get_or_insert(cause);
            Ok(None)
        })
    }

    pub fn json<T: DeserializeOwned>(&mut self, column: &str) -> rusqlite::Result<Option<T>> {
        Ok(self.get::<Json<T>>(column)?.map(|json| json.0))
    }

    pub fn status(&mut self, column: &str) -> rusqlite::Result<Status> {
        Ok(self.get::<Parsed<Status>>(column)?.map_or(Status::Failed, |status| status.0))
    }

    pub fn key(&mut self, column: &str) -> rusqlite::Result<SessionKey> {
        match self.get::<Parsed<_>>(column)? {
            Some(key) => Ok(key.0),
            None => "agent:unknown:damaged".parse().map_err(|_| rusqlite::Error::InvalidColumnName(column.into())),
        }
    }

    pub fn usage(&mut self) -> rusqlite::Result<Usage> {
        Ok(Usage {
            input: self.get("input")?.unwrap_or_default(),
            output: self.get("output")?.unwrap_or_default(),
            usd: self.get("usd")?.unwrap_or_default(),
        })
    }
}
