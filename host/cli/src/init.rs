//! `creel init`: writes a first config. In a terminal, it does so only once a model has answered.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;
use creel_core::Home;
use creel_core::config::models::{PRESETS, provider_of};
use creel_core::config::{self, Config};
use creel_core::text::{listed, one_line};
use creel_runtime::{Error, Options};
use serde_json::{Map, Value, json};

use crate::output::{note, say};
use crate::{Result, exit, models};

/// The name under which a server that the user gives the address of goes into the config.
const LOCAL: &str = "local";
/// A server may have hundreds. The rest can be typed.
const OFFERED_PER_PROVIDER: usize = 10;

#[derive(Args)]
pub struct Init {
    /// The agents' model. With it, or without a terminal, nothing is asked and nothing is tested.
    #[arg(long, value_name = "M")]
    model: Option<String>,
}

/// The config that is being put together.
struct Starter {
    home: Home,
    file: PathBuf,
    /// Addresses, by the provider's name.
    servers: Map<String, Value>,
}

pub async fn init(options: &Options, Init { model }: Init) -> Result {
    let (home, file) = options.locate()?;
    let taken = || Error::Failed(format!("{} exists already, and was left as it is", file.display()));
    if file.symlink_metadata().is_ok() {
        return Err(taken());
    }
    let mut starter = Starter { home, file: file.clone(), servers: Map::new() };
    let model = match model {
        Some(model) => model,
        None if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() => starter.choose().await?,
        None => unasked_model(),
    };
    let text = starter.text(&model);
    Config::parse(starter.home, &file, &text)?;
    config::create(&file, &text).map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => taken(),
        _ => Error::Failed(format!("cannot write {}: {error}", file.display())),
    })?;
    say(format_args!("Wrote {}", file.display()));
    note(format_args!(
        "The model is {}. `creel chat` talks to it, and `creel models test` checks it.",
        one_line(&model)
    ));
    Ok(exit(true))
}

/// Anthropic's or OpenAI's, by whose key is set. Any other provider needs the user's word.
fn unasked_model() -> String {
    let preset =
        PRESETS.iter().find(|preset| !preset.opt_in && preset.key_variable_in_env().is_some()).unwrap_or(&PRESETS[0]);
    format!("{}/{}", preset.name, preset.models[0].id)
}

impl Starter {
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

    fn config(&self) -> Result<Config> {
        Ok(Config::parse(
            self.home.clone(),
            &self.file,
            &json!({ "models": { "providers": self.servers } }).to_string(),
        )?)
    }

    /// Asks until a model works.
    async fn choose(&mut self) -> Result<String> {
        if let Some(address) = std::env::var("OLLAMA_HOST").ok().filter(|address| !address.trim().is_empty()) {
            self.add_server("ollama", &ollama_url(address.trim()));
        }
        let mut offered = self.offer().await?;
        loop {
            let answer = ask(if offered.is_empty() { "Model or address: " } else { "Number, model or address [1]: " })?;
            if answer.contains("://") {
                self.add_server(LOCAL, &answer);
                offered = self.offer().await?;
                continue;
            }
            let number = if answer.is_empty() { Ok(1) } else { answer.parse::<usize>() };
            let model = match number {
                Ok(number) if (1..=offered.len()).contains(&number) => offered[number - 1].clone(),
                Ok(_) => {
                    note("That is none of the numbers.");
                    continue;
                }
                Err(_) => answer,
            };
            note(format_args!("Testing {}…", one_line(&model)));
            match creel_admin::test_model(&self.config()?, &model).await {
                Ok(tested) => {
                    models::report(&tested);
                    if tested.problem.is_none() {
                        return Ok(model);
                    }
                }
                Err(error) => note(error),
            }
        }
    }

    fn add_server(&mut self, name: &str, address: &str) {
        self.servers.insert(name.into(), json!({ "baseUrl": address }));
        if let Err(error) = self.config() {
            note(format_args!("The address {} cannot be used: {error}", one_line(address)));
            self.servers.shift_remove(name);
        }
    }

    /// Prints the models that were found, with a number for each.
    async fn offer(&self) -> Result<Vec<String>> {
        let config = self.config()?;
        let mut usable = creel_admin::usable_models(&config).await;
        usable.models.sort_by_key(|info| {
            let name = provider_of(&info.model);
            PRESETS.iter().position(|preset| preset.name == name)
        });
        for (name, why) in usable.unusable.iter().filter(|(name, _)| self.servers.contains_key(name)) {
            note(format_args!("{name} cannot be used: {}", one_line(why)));
        }
        let mut offered = Vec::new();
        for models in usable.models.chunk_by(|a, b| provider_of(&a.model) == provider_of(&b.model)) {
            let provider = &config.providers[provider_of(&models[0].model)];
            let variable = provider.preset.and_then(|preset| preset.key_variable_in_env());
            let source =
                variable.map_or_else(|| format!("at {}", provider.base_url), |variable| format!("with {variable}"));
            for info in models.iter().take(if variable.is_some() { 1 } else { OFFERED_PER_PROVIDER }) {
                offered.push(info.model.clone());
                note(format_args!("{:>3}. {}, {source}", offered.len(), one_line(&info.model)));
            }
        }
        if offered.is_empty() {
            let variables = PRESETS.iter().filter_map(|preset| preset.key_variables.first());
            note(format_args!(
                "No model was found. Start Ollama, or set one of {}, and run this again.",
                listed(variables)
            ));
        }
        note("You may also type any provider/model, or a server's address such as http://127.0.0.1:8080/v1.");
        Ok(offered)
    }
}

fn ask(question: &str) -> Result<String> {
    let _ = write!(std::io::stderr(), "{question}");
    let mut answer = String::new();
    match std::io::stdin().read_line(&mut answer) {
        Ok(1..) => Ok(answer.trim().into()),
        Ok(0) => {
            Err(Error::Failed("no model answered, so nothing was written; `creel init --model M` tests nothing".into()))
        }
        Err(error) => Err(Error::Failed(format!("cannot read the answer: {error}"))),
    }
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
