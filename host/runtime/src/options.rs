//! What a runtime is opened with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::Home;
use creel_core::config::Config;
use creel_core::config::models::COMPONENT_PREFIX;
use creel_sandbox::fs::trail;
use creel_store::Role;
use creel_tools::{ConfigSource, SetupError, Toolbox};

use crate::custom_model::AnyModel;
use crate::custom_tool::CustomTool;
use crate::models::Models;
use crate::traces::Tracer;
use crate::{Error, HostTool, Model, session_tools};

/// Where creel's files are, and what your program adds to it.
#[derive(Clone, Default)]
pub struct Options {
    home: Option<PathBuf>,
    config: ConfigChoice,
    tools: Vec<CustomTool>,
    models: Vec<(String, Arc<dyn AnyModel>)>,
    pub(crate) role: Role,
    pub(crate) is_gateway: bool,
    pub(crate) tracer: Option<Arc<Tracer>>,
}

#[derive(Clone, Default)]
enum ConfigChoice {
    #[default]
    InHome,
    File(PathBuf),
    Value(serde_json::Value),
}

impl Options {
    /// In place of `$CREEL_HOME`, whose default is `~/.creel`.
    #[must_use]
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// In place of `creel.json5` in the home.
    #[must_use]
    pub fn config(self, file: impl Into<PathBuf>) -> Self {
        Self { config: ConfigChoice::File(file.into()), ..self }
    }

    /// The config itself, in place of any file. It has the keys of `creel.json5`, and is checked in the same way. Its
    /// relative paths start at the home. No edit of a file changes it, so neither does `creel revoke`.
    #[must_use]
    pub fn config_value(self, config: serde_json::Value) -> Self {
        Self { config: ConfigChoice::Value(config), ..self }
    }

    /// Adds a tool. Every agent has it, unless a tool policy leaves it out.
    #[must_use]
    pub fn tool(mut self, tool: impl HostTool) -> Self {
        self.tools.push(CustomTool::new(tool));
        self
    }

    /// Adds a model under a `name` of the form `provider/id`, for requests, spawns and the config to choose. It goes
    /// before a provider's model of that name.
    #[must_use]
    pub fn model(mut self, name: impl Into<String>, model: impl Model) -> Self {
        self.models.push((name.into(), Arc::new(model)));
        self
    }
}

/// For the `creel` binary.
#[doc(hidden)]
impl Options {
    /// Runs no turns, and leaves any work that it causes to another process.
    #[must_use]
    pub fn editing(self) -> Self {
        Self { role: Role::Edit, ..self }
    }

    /// For a command that only checks, lists, shows or explains. It makes no home, and the store refuses its writes.
    #[must_use]
    pub fn looking(self) -> Self {
        Self { role: Role::Look, ..self }
    }

    /// For the gateway, which logs turns that fail or time out, and refuses a config edit whose token cannot be read.
    #[must_use]
    pub fn serving(self) -> Self {
        Self { is_gateway: true, ..self }
    }

    #[must_use]
    pub fn tracing(self, tracer: Option<Arc<Tracer>>) -> Self {
        Self { tracer, ..self }
    }

    /// The home and the config file, which need not exist.
    pub fn places(&self) -> Result<(Home, PathBuf), Error> {
        let from_environment = || std::env::var_os("CREEL_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = self.home.clone().or_else(from_environment).or_else(|| Some(std::env::home_dir()?.join(".creel")));
        let spelt = absolute(&home.ok_or_else(|| Error::Config("there is no home folder; set CREEL_HOME".into()))?)?;
        let home = Home::new(trail(&spelt).real, spelt);
        let file = match &self.config {
            ConfigChoice::File(file) => absolute(file)?,
            ConfigChoice::InHome | ConfigChoice::Value(_) => home.config(),
        };
        Ok((home, file))
    }

    /// As [`Self::places`], and makes the home if it is missing.
    pub fn locate(&self) -> Result<(Home, PathBuf), Error> {
        let (home, file) = self.places()?;
        home.create().map_err(|error| {
            Error::Failed(format!("cannot make creel's home at {}: {error}; set CREEL_HOME", home.spelt().display()))
        })?;
        Ok((home, file))
    }

    pub fn open_models(&self) -> Result<Models, Error> {
        let mut custom = BTreeMap::new();
        for (name, model) in &self.models {
            let has_both_parts =
                name.split_once('/').is_some_and(|(provider, id)| !provider.is_empty() && !id.is_empty());
            let why = if !has_both_parts || name.starts_with(COMPONENT_PREFIX) || name.contains(char::is_whitespace) {
                "its name must have the form provider/id, with no spaces, and with a provider other than wasm"
            } else if custom.insert(name.clone(), model.clone()).is_some() {
                "another model has that name"
            } else {
                continue;
            };
            return Err(Error::Usage(format!("the model {name:?} cannot be added: {why}")));
        }
        Ok(Models::new(custom))
    }

    pub fn open_toolbox(&self) -> Result<Toolbox, Error> {
        let (home, file) = if self.role == Role::Look { self.places() } else { self.locate() }?;
        let text = if let ConfigChoice::Value(value) = &self.config { Some(value.to_string()) } else { None };
        let is_value = text.is_some();
        let own_models = self.models.iter().map(|(name, _)| name.clone()).collect();
        let source = ConfigSource { home, file, text, own_models, needs_gateway_token: self.is_gateway };
        let custom = self.tools.clone();
        let host_tools = move |config: &Config| {
            let mut tools = session_tools::all(config);
            tools.extend(custom.iter().map(CustomTool::for_registry));
            tools
        };
        Toolbox::open(source, Box::new(host_tools)).map_err(|error| match error {
            SetupError::Config(error) if is_value => Error::Config(format!("the config value: {}", error.message)),
            SetupError::Config(error) => error.into(),
            SetupError::HostTool { .. } => Error::Usage(error.to_string()),
            SetupError::BuiltIn(_) => Error::Failed(error.to_string()),
        })
    }
}

// Options never change once they are made, so no panic can leave them half changed.
impl std::panic::UnwindSafe for Options {}
impl std::panic::RefUnwindSafe for Options {}

/// A config value may hold keys, so it is not shown.
impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let file = if let ConfigChoice::File(file) = &self.config { Some(file) } else { None };
        f.debug_struct("Options").field("home", &self.home).field("config", &file).finish_non_exhaustive()
    }
}

/// `path` from the root, with no `.` or `..` in it.
pub fn absolute(path: &Path) -> Result<PathBuf, Error> {
    let absolute =
        std::path::absolute(path).map_err(|error| Error::Usage(format!("cannot use the path {path:?}: {error}")))?;
    // Only the disk knows where `..` leads after a link.
    Ok(if absolute.iter().any(|part| part == "..") { trail(&absolute).real } else { absolute.components().collect() })
}
