//! One row of a result. A value that cannot be read gives [`Error::Damaged`], which names its column and row.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

use serde::de::DeserializeOwned;

use super::params::Json;
use crate::{Error, Result};

/// A flag is the integer 0 or 1.
#[derive(Debug)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, [u8]>),
}

/// A row as one database gives it.
pub trait Columns {
    fn position(&self, name: &str) -> Option<usize>;
    fn value(&self, position: usize) -> Result<Value<'_>>;
}

pub struct Row<'a>(pub &'a dyn Columns);

/// A column's name, or its position.
pub trait Column: Copy + Display {
    fn position(self, row: &Row<'_>) -> Option<usize>;
}

impl Column for usize {
    fn position(self, _: &Row<'_>) -> Option<usize> {
        Some(self)
    }
}

impl Column for &str {
    fn position(self, row: &Row<'_>) -> Option<usize> {
        row.0.position(self)
    }
}

impl Row<'_> {
    pub fn value(&self, column: impl Column) -> Result<Value<'_>> {
        let position = column.position(self).ok_or_else(|| Error::Database(format!("it has no column {column}")))?;
        self.0.value(position)
    }

    pub fn get<T: FromSql>(&self, column: impl Column) -> Result<T> {
        T::from_sql(self.value(column)?).map_err(|cause| {
            let place = if let Ok(Value::Integer(id)) = self.value("id") { format!(" of row {id}") } else { "".into() };
            Error::Damaged(format!("`{column}`{place} cannot be read: {}", creel_core::text::shorten(&cause, 200)))
        })
    }
}

pub trait FromSql: Sized {
    /// The error says what is wrong with the value.
    fn from_sql(value: Value<'_>) -> std::result::Result<Self, String>;
}

type Read<T> = std::result::Result<T, String>;

impl Value<'_> {
    fn text(&self) -> Read<&str> {
        let Self::Text(bytes) = self else { return Err("it is not text".into()) };
        std::str::from_utf8(bytes).map_err(|error| error.to_string())
    }
}

impl FromSql for i64 {
    fn from_sql(value: Value<'_>) -> Read<Self> {
        if let Value::Integer(number) = value { Ok(number) } else { Err("it is not a whole number".into()) }
    }
}

macro_rules! unsigned_column {
    ($($kind:ty),*) => {$(
        impl FromSql for $kind {
            fn from_sql(value: Value<'_>) -> Read<Self> {
                let number = i64::from_sql(value)?;
                number.try_into().map_err(|_| format!("{number} is out of range"))
            }
        }
    )*};
}

unsigned_column!(u32, u64, usize);

impl FromSql for bool {
    fn from_sql(value: Value<'_>) -> Read<Self> {
        i64::from_sql(value).map(|number| number != 0)
    }
}

impl FromSql for f64 {
    fn from_sql(value: Value<'_>) -> Read<Self> {
        match value {
            Value::Real(number) => Ok(number),
            Value::Integer(number) => Ok(number as f64),
            _ => Err("it is not a number".into()),
        }
    }
}

impl FromSql for String {
    fn from_sql(value: Value<'_>) -> Read<Self> {
        value.text().map(String::from)
    }
}

impl<T: FromSql> FromSql for Option<T> {
    fn from_sql(value: Value<'_>) -> Read<Self> {
        if matches!(value, Value::Null) { Ok(None) } else { T::from_sql(value).map(Some) }
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn from_sql(value: Value<'_>) -> Read<Self> {
        serde_json::from_str(value.text()?).map(Self).map_err(|error| error.to_string())
    }
}

/// A value in a text column, by its `FromStr`.
pub struct Parsed<T>(pub T);

impl<T: FromStr<Err: Display>> FromSql for Parsed<T> {
    fn from_sql(value: Value<'_>) -> Read<Self> {
        value.text()?.parse().map(Self).map_err(|error: T::Err| error.to_string())
    }
}

macro_rules! tuple_row {
    ($($kind:ident $position:literal),*) => {
        impl<$($kind: FromSql),*> TryFrom<&Row<'_>> for ($($kind,)*) {
            type Error = Error;

            fn try_from(row: &Row<'_>) -> Result<Self> {
                Ok(($(row.get::<$kind>($position)?,)*))
            }
        }
    };
}

tuple_row!(A 0, B 1);
tuple_row!(A 0, B 1, C 2);
tuple_row!(A 0, B 1, C 2, D 3, E 4);
