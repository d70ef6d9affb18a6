//! A place in the config file. A check that is made through it fails with that place's line and keys.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;

use super::error::{ConfigError, Result};
use super::source::Source;

#[derive(Clone)]
pub(super) struct Location<'a> {
    source: &'a Source<'a>,
    /// The keys and list indexes that lead here from the top of the file.
    path: Vec<String>,
}

impl<'a> Location<'a> {
    pub fn root(source: &'a Source<'a>) -> Self {
        Self { source, path: Vec::new() }
    }

    pub fn file(&self) -> &Path {
        self.source.file
    }

    /// The place of one key or list index below this one.
    pub fn key(&self, key: impl Display) -> Self {
        let mut inner = self.clone();
        inner.path.push(key.to_string());
        inner
    }

    /// The place of a dotted path, such as `agents.defaults`, below this one.
    pub fn keys(&self, dotted: &str) -> Self {
        let mut inner = self.clone();
        inner.path.extend(dotted.split('.').map(String::from));
        inner
    }

    pub fn error(&self, message: impl Display) -> ConfigError {
        self.source.error(&self.path, message)
    }

    /// Turns the error of `result` into one about this place.
    pub fn check<T>(&self, result: Result<T, impl Display>) -> Result<T> {
        result.map_err(|why| self.error(why))
    }

    pub fn require(&self, holds: bool, message: impl Display) -> Result {
        if holds { Ok(()) } else { Err(self.error(message)) }
    }

    /// Fails if the value at the dotted path `key` is given and lies outside `range`.
    pub fn within<T: PartialOrd + Display>(
        &self,
        key: &str,
        value: impl Into<Option<T>>,
        range: RangeInclusive<T>,
    ) -> Result {
        let holds = value.into().is_none_or(|value| range.contains(&value));
        self.keys(key).require(holds, format_args!("must be from {} to {}", range.start(), range.end()))
    }
}
