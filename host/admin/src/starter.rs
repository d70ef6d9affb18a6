//! A first config, and the models that it could name.

use std::path::{Path, PathBuf};

use creel_core::Home;
use creel_core::config::models::{PRESETS, provider_of};
use creel_core::config::{self, Config};
use creel_core::text::one_line;
use creel_runtime::{Error, Options};
use serde_json::{Map, Value, json};

use crate::{ModelTest, test_model, usable_models};

/// The name under which a server that the user gives the address of goes into the config.
const LOCAL: &str = "local";
/// A server may have hundreds. The rest can be typed.
const OFFERED_PER_PROVIDER: usize = 10;

/// The config that is being put together.
pub struct Starter {
    home: Home,
    file: PathBuf,
    /// The config's `models.providers`: the servers whose address the user has given.
    servers: Map<String, Value>,
}

/// The models to choose from.
pub struct Suggestions {
    pub models: Vec<Suggestion>,
    /// Each server that the user named and that cannot be used, and why not.
    pub unusable: Vec<(String, String)>,
}

pub struct Suggestion {
    pub model: String,
    /// How it is reached, such as `with OPENAI_API_KEY`.
    pub how: String,
}

impl Starter {
    /// Fails if there is a config already.
    pub fn new(options: &Options) -> Result<Self, Error> {
        let (home, file) = options.locate()?;
        if file.symlink_metadata().is_ok() {
            return Err(exists_already(&file));
        }
        Ok(Self { home, file, servers: Map::new() })
    }

    /// For when nobody can be asked: Anthropic's or OpenAI's, by whose key is set. Any other provider must be chosen.
    pub fn default_model() -> String {
        let with_key = PRESETS.iter().find(|preset| !preset.opt_in && preset.key_variable_in_env().is_some());
        let preset = with_key.unwrap_or(&PRESETS[0]);
        format!("{}/{}", preset.name, preset.models[0].id)
    }

    /// Adds the server that `OLLAMA_HOST` names, if it is set.
    pub fn add_ollama(&mut self) -> Result<(), Error> {
        match creel_core::config::variable("OLLAMA_HOST").unwrap_or_default().trim() {
            "" => Ok(()),
            address => self.add_server("ollama", &ollama_url(address)),
        }
    }

    pub fn add_local_server(&mut self, address: &str) -> Result<(), Error> {
        self.add_server(LOCAL, address)
    }

    /// The user's own servers come first. A provider that needs a key has only its first model.
    pub async fn suggestions(&self) -> Result<Suggestions, Error> {
        let config = self.config()?;
        let mut usable = usable_models(&config).await;
        usable.models.sort_by_key(|info| PRESETS.iter().position(|preset| preset.name == provider_of(&info.model)));
        usable.unusable.retain(|(name, _)| self.servers.contains_key(name));
        let mut models = Vec::new();
        for of_one_provider in usable.models.chunk_by(|a, b| provider_of(&a.model) == provider_of(&b.model)) {
            let provider = &config.providers[provider_of(&of_one_provider[0].model)];
            let (how, count) = match provider.preset.and_then(|preset| preset.key_variable_in_env()) {
                Some(variable) => (format!("with {variable}"), 1),
                None => (format!("at {}", provider.base_url), OFFERED_PER_PROVIDER),
            };
            for info in of_one_provider.iter().take(count) {
                models.push(Suggestion { model: info.model.clone(), how: how.clone() });
            }
        }
        Ok(Suggestions { models, unusable: usable.unusable })
    }

    pub async fn test(&self, model: &str) -> Result<ModelTest, Error> {
        test_model(&self.config()?, model).await
    }

    /// Writes the config with `model` as the agents', and returns its path. It never replaces a file.
    pub fn write(self, model: &str) -> Result<PathBuf, Error> {
        let text = self.text(model);
        let Self { home, file, .. } = self;
        Config::parse(home, &file, &text)?;
        match config::create(&file, &text) {
            Ok(()) => Ok(file),
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Err(exists_already(&file)),
            Err(error) => Err(Error::Failed(format!("cannot write {}: {error}", file.display()))),
        }
    }

    fn add_server(&mut self, name: &str, address: &str) -> Result<(), Error> {
        self.servers.insert(name.into(), json!({ "baseUrl": address }));
        if let Err(error) = self.config() {
            self.servers.shift_remove(name);
            return Err(Error::Usage(format!("The address {} cannot be used: {error}", one_line(address))));
        }
        Ok(())
    }

    fn text(&self, model: &str) -> String {
        let provider = provider_of(model);
        let models = match self.servers.get(provider) {
            Some(server) => format!("models: {{ providers: {{ {provider}: {{ baseUrl: {} }} }} }},", server["baseUrl"]),
            None => "// models: { providers: { local: { baseUrl: \"http://127.0.0.1:8080/v1\" } } },".into(),
        };
        // Split first, so that nothing that the user typed is taken for a placeholder.
        let (start, end) = include_str!("starter.json5").split_once("MODEL").unwrap_or_default();
        format!("{}{}{end}", start.replace("PROVIDERS", &models), Value::from(model))
    }

    fn config(&self) -> Result<Config, Error> {
        let text = json!({ "models": { "providers": self.servers } }).to_string();
        Ok(Config::parse(self.home.clone(), &self.file, &text)?)
    }
}

fn exists_already(file: &Path) -> Error {
    Error::Failed(format!("{} exists already, and was left as it is", file.display()))
}

/// `OLLAMA_HOST` as Ollama's own clients read it: the scheme, the host and the port may each be left out.
fn ollama_url(address: &str) -> String {
    let address = address.trim_end_matches('/');
    if address.contains("://") {
        return format!("{address}/v1");
    }
    let host = if address.starts_with(':') { "127.0.0.1" } else { "" };
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    format!("http://{host}{address}{}/v1", if has_port { "" } else { ":11434" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn ollamas_address_is_read_in_each_of_its_forms() {
        let urls = ["box", ":9", "box:9", "[::1]", "https://box/"].map(super::ollama_url);
        let wanted = ["http://box:11434", "http://127.0.0.1:9", "http://box:9", "http://[::1]:11434", "https://box"];
        assert_eq!(urls, wanted.map(|url| format!("{url}/v1")));
    }
}
