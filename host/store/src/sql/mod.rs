//! What the store's operations need of a database, so that each is written once for SQLite and PostgreSQL.

mod connection;
mod params;
mod row;

pub use connection::{Connection, Dialect};
pub use params::{Json, Param, Params, ToSql};
pub use row::{Columns, FromSql, Parsed, Row, Value};
