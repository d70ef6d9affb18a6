//! creel's values in columns, and what becomes of one that cannot be read.

use creel_core::{SessionKey, Status, Usage};
use serde::de::DeserializeOwned;

use crate::sql::{FromSql, Json, Param, Parsed, Row, ToSql, Value};
use crate::{BudgetId, EndingId, EntryId, Error, ExchangeId, MailId, RequestId, Result, RunId, SessionId, TurnId};

macro_rules! integer_column {
    ($($id:ident),*) => {$(
        impl ToSql for $id {
            const NULL: Param<'static> = i64::NULL;

            fn to_sql(&self) -> Result<Param<'_>> {
                self.0.to_sql()
            }
        }

        impl FromSql for $id {
            fn from_sql(value: Value<'_>) -> std::result::Result<Self, String> {
                i64::from_sql(value).map(Self)
            }
        }
    )*};
}

integer_column!(BudgetId, EndingId, EntryId, ExchangeId, MailId, RequestId, RunId, SessionId, TurnId);

pub fn json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> Result<T> {
    row.get::<Json<T>>(column).map(|json| json.0)
}

pub fn status(row: &Row<'_>, column: &str) -> Result<Status> {
    row.get::<Parsed<Status>>(column).map(|parsed| parsed.0)
}

pub fn usage(row: &Row<'_>) -> Result<Usage> {
    Ok(Usage { input: row.get("input")?, output: row.get("output")?, usd: row.get("usd")? })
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
    pub fn get<T: FromSql>(&mut self, column: &str) -> Result<Option<T>> {
        match self.row.get(column) {
            Err(Error::Damaged(cause)) => {
                self.damage.get_or_insert(cause);
                Ok(None)
            }
            value => value,
        }
    }

    pub fn json<T: DeserializeOwned>(&mut self, column: &str) -> Result<Option<T>> {
        Ok(self.get::<Json<T>>(column)?.map(|json| json.0))
    }

    pub fn status(&mut self, column: &str) -> Result<Status> {
        Ok(self.get::<Parsed<Status>>(column)?.map_or(Status::Failed, |status| status.0))
    }

    pub fn key(&mut self, column: &str) -> Result<SessionKey> {
        match self.get::<Parsed<_>>(column)? {
            Some(key) => Ok(key.0),
            None => "agent:unknown:damaged".parse().map_err(|_| Error::Damaged(format!("`{column}` is no key"))),
        }
    }

    pub fn usage(&mut self) -> Result<Usage> {
        Ok(Usage {
            input: self.get("input")?.unwrap_or_default(),
            output: self.get("output")?.unwrap_or_default(),
            usd: self.get("usd")?.unwrap_or_default(),
        })
    }
}
