//! `${NAME}` in config strings.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use serde::Deserialize;

use super::env_file;
use super::error::ConfigError;
use crate::Home;

/// The variables of the home's `.env`. They stay out of the process's environment, so no program inherits them.
static FROM_FILE: RwLock<BTreeMap<String, String>> = RwLock::new(BTreeMap::new());

/// Lets the home's `.env` stand in for variables that are not set, throughout this process.
pub fn read_env_file(home: &Home) -> Result<(), ConfigError> {
    *FROM_FILE.write().unwrap_or_else(PoisonError::into_inner) = env_file::read(&home.env_file())?;
    Ok(())
}

/// A key or token. Its variables are read when it is needed, so a missing one fails only the work that uses it.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Credential(String);

impl Credential {
    pub fn new(template: impl Into<String>) -> Self {
        Self(template.into())
    }

    /// The value, or a message that names the missing variable.
    pub fn reveal(&self) -> Result<String, String> {
        // A key pasted from a file often brings its line ending along.
        let value = expand(&self.0, variable).map_err(|error| error.to_string())?;
        let value = value.trim();
        if value.contains(char::is_control) {
            return Err("the value holds a line break or another control character".into());
        }
        Ok(value.into())
    }

    /// The text as it is written, with its variables.
    pub(super) fn template(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Credential(..)")
    }
}

/// The value of a variable, from the environment or else the home's `.env`. One that is blank counts as unset.
pub fn variable(name: &str) -> Option<String> {
    let is_set = |value: &String| !value.trim().is_empty();
    std::env::var(name).ok().filter(is_set).or_else(|| FROM_FILE.read().ok()?.get(name).cloned().filter(is_set))
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ExpandError {
    #[error("`${{` must begin a variable such as ${{HOME}}; write `$${{` for the text itself")]
    Malformed,
    #[error("the environment variable {0} is not set")]
    Unset(String),
}

/// `text` as a config must hold it, for [`expand`] to give it back.
pub(super) fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

/// Replaces each `${NAME}`; `$${NAME}` is the literal text.
pub(super) fn expand(text: &str, mut lookup: impl FnMut(&str) -> Option<String>) -> Result<String, ExpandError> {
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            rest = after;
            continue;
        }
        let Some((name, after)) = after.split_once('}').filter(|(name, _)| crate::text::is_variable_name(name)) else {
            return Err(ExpandError::Malformed);
        };
        let value = lookup(name).ok_or_else(|| ExpandError::Unset(name.into()))?;
        out.extend([before, &value]);
        rest = after;
    }
    Ok(out + rest)
}
