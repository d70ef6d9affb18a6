//! Runs statements. They are written as SQLite takes them: parameters are `?` or `?N`.

use super::params::Param;
use super::row::Row;
use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

pub trait Connection {
    fn dialect(&self) -> Dialect;

    /// Gives each row to `visit`, for as long as that returns `true`.
    fn query(&self, sql: &str, params: &[Param<'_>], visit: &mut dyn FnMut(&Row<'_>) -> Result<bool>) -> Result;

    /// Returns how many rows changed.
    fn execute(&self, sql: &str, params: &[Param<'_>]) -> Result<usize>;

    /// Returns the new row's `id`.
    fn insert(&self, sql: &str, params: &[Param<'_>]) -> Result<i64>;
}
