//! Editing the config file, and adding and removing agents in it.

use std::path::{Path, PathBuf};

use creel_core::AgentId;
use creel_core::config::{ConfigError, Editor};
use creel_runtime::internal::absolute;
use creel_runtime::{Error, Options};
use serde_json::Map;

pub struct NewAgent {
    pub description: Option<String>,
    pub workspace: Option<PathBuf>,
    pub model: Option<String>,
    /// The tools that it may use; `None` for every built-in one.
    pub permissions: Option<Vec<String>>,
}

pub fn add_agent(options: &Options, id: &AgentId, agent: NewAgent) -> Result<(), Error> {
    let mut fields = Map::new();
    if let Some(description) = agent.description {
        fields.insert("description".into(), description.into());
    }
    if let Some(workspace) = agent.workspace {
        // In a config, `${` would begin the name of a variable.
        let escaped = host_path(&workspace)?.to_string_lossy().replace("${", "$${");
        fields.insert("workspace".into(), escaped.into());
    }
    if let Some(model) = agent.model {
        fields.insert("model".into(), model.into());
    }
    if let Some(permissions) = agent.permissions {
        fields.insert("permissions".into(), permissions.into());
    }
    edit(options, |editor| editor.add_agent(id, fields))
}

/// Its workspace and sessions stay.
pub fn remove_agent(options: &Options, id: &AgentId) -> Result<(), Error> {
    edit(options, |editor| editor.remove_agent(id))
}

/// Nothing is saved unless `change` succeeds, and leaves a valid config.
pub(crate) fn edit<T>(options: &Options, change: impl FnOnce(&Editor) -> Result<T, ConfigError>) -> Result<T, Error> {
    let (home, file) = options.locate()?;
    let editor = Editor::open(home, &file)?;
    let changed = change(&editor)?;
    editor.save()?;
    Ok(changed)
}

/// A path that the operator typed, as the config is to hold it.
pub(crate) fn host_path(typed: &Path) -> Result<PathBuf, Error> {
    let path = match (typed.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => absolute(&home.join(rest))?,
        _ => absolute(typed)?,
    };
    if path.to_str().is_none() {
        return Err(Error::Usage(format!("{path:?} is not UTF-8, so a config cannot hold it")));
    }
    Ok(path)
}
