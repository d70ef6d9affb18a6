//! Every tool that exists under one version of the config.

use std::sync::Arc;

use creel_core::config::{Config, ConfigError};
use creel_core::{Manifest, text};

use crate::plugins::DamagedBuiltIn;
use crate::{Setup, Tool};

/// Makes the tools that run in the host. Their parameters may depend on the config.
pub type HostTools = dyn Fn(&Config) -> Vec<Tool> + Send + Sync;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    BuiltIn(#[from] DamagedBuiltIn),
    #[error("the tool `{}` cannot be added: {why}", text::shorten(name, 80))]
    HostTool { name: String, why: String },
}

pub struct Registry {
    pub setup: Arc<Setup>,
    tools: Vec<Tool>,
}

impl Registry {
    pub(crate) fn load(
        config: Arc<Config>,
        host_tools: &HostTools,
        earlier: Option<&Setup>,
    ) -> Result<Self, SetupError> {
        let host_tools = host_tools(&config);
        let names = host_tools.iter().map(|tool| tool.spec.name.clone()).collect();
        let mut registry = Self { setup: Arc::new(Setup::load(config, names, earlier)?), tools: Vec::new() };
        // A brain is told of the tools in this order, which keeps the start of its requests the same for caches.
        registry.add_plugins(false);
        for tool in host_tools {
            registry.add_host_tool(tool)?;
        }
        registry.add_plugins(true);
        Ok(registry)
    }

    fn add_plugins(&mut self, installed: bool) {
        for plugin in self.setup.plugins.all().filter(|plugin| plugin.is_installed() == installed) {
            self.tools.extend(plugin.manifest().tools.iter().map(|spec| Tool::of_plugin(spec, plugin)));
        }
    }

    fn add_host_tool(&mut self, tool: Tool) -> Result<(), SetupError> {
        let name = &tool.spec.name;
        let unusable = |why: String| SetupError::HostTool { name: name.clone(), why };
        if self.setup.plugins.is_built_in_name(name) || self.tool(name).is_some() {
            return Err(unusable("another tool has that name".into()));
        }
        if !tool.traits.controls_host {
            // An embedding program's tool is held to the rules for a plugin's.
            let manifest = Manifest { name: name.clone(), tools: vec![tool.spec.clone()], ..Manifest::default() };
            manifest.validate().map_err(unusable)?;
            tool.schema().map_err(|error| unusable(error.to_string()))?;
        }
        self.tools.push(tool);
        Ok(())
    }

    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter()
    }

    /// Forgives letter case, stray spaces, and the names that models learnt elsewhere.
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        let name = name.trim().trim_start_matches("functions.");
        let name = if name.eq_ignore_ascii_case("bash") { "exec" } else { name };
        self.tools().find(|tool| tool.spec.name.eq_ignore_ascii_case(name))
    }
}
