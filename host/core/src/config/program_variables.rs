//! The entries of `grants.env` as they are written. An agent's grants hold only the expanded values, which no longer
//! show what came from a variable.

use serde_json::Value;

use super::env::{self, Credential};
use super::sensitive::{self, Role};

#[derive(Debug)]
pub(super) struct ProgramVariable {
    /// Where it stands in the file.
    pub key: String,
    name: String,
    value: Credential,
}

impl ProgramVariable {
    /// The texts to mask; none if the value does not look like a secret.
    pub fn secret_parts(&self) -> Vec<String> {
        sensitive::parts(self.value.template(), Role::Named(&self.name), env::variable)
    }
}

/// The variables of the defaults and of every agent. `agents` is that key's value, with nothing expanded.
pub(super) fn written_in(agents: &Value) -> Vec<ProgramVariable> {
    let mut entries = vec![("agents.defaults".to_string(), &agents["defaults"])];
    for (index, entry) in agents["list"].as_array().into_iter().flatten().enumerate() {
        entries.push((format!("agents.list[{index}]"), entry));
    }
    for (id, entry) in agents["entries"].as_object().into_iter().flatten() {
        entries.push((format!("agents.entries.{id}"), entry));
    }
    let mut variables = Vec::new();
    for (place, entry) in entries {
        for (name, value) in entry["grants"]["env"].as_object().into_iter().flatten() {
            variables.push(ProgramVariable {
                key: format!("{place}.grants.env.{name}"),
                name: name.clone(),
                value: Credential::new(value.as_str().unwrap_or_default()),
            });
        }
    }
    variables
}
