//! `creel models`.

use clap::Subcommand;
use creel_admin::{ModelInfo, ModelTest, Problem};
use creel_core::config::Config;
use creel_core::config::models::CATALOG_DATE;
use creel_core::text::{listed, one_line};

use crate::outcome::{Result, exit};
use crate::output::{self, note, say};

/// creel's prompt and tools take about 2,500 tokens, so a smaller window than this leaves little for the work.
const COMFORTABLE_WINDOW: u32 = 16_000;

#[derive(Subcommand)]
pub enum Models {
    /// List the models that can be used on this machine, with window and price.
    List {
        /// Print an array of {model, contextWindow, cost}.
        #[arg(long)]
        json: bool,
    },
    /// Run one small turn with a tool call, and say what is wrong.
    Test {
        /// provider/model; the default agent's unless given.
        #[arg(value_name = "M")]
        model: Option<String>,
        /// Print {model, contextWindow, tokenUsage, problem}.
        #[arg(long)]
        json: bool,
    },
}

pub async fn models(config: &Config, command: Models) -> Result {
    match command {
        Models::List { json } => list(config, json).await,
        Models::Test { model, json } => test(config, model, json).await,
    }
}

async fn list(config: &Config, as_json: bool) -> Result {
    let usable = creel_admin::usable_models(config).await;
    let row = |info: &ModelInfo| {
        let window = info.context_window.map_or("unknown".into(), |tokens| tokens.to_string());
        let price = |dollars: Option<f64>| dollars.map_or("-".into(), |dollars| format!("${dollars}"));
        [info.model.clone(), window, price(info.cost.map(|cost| cost.input)), price(info.cost.map(|cost| cost.output))]
    };
    output::listing(&usable.models, as_json, ["MODEL", "WINDOW", "INPUT", "OUTPUT"], row);
    if usable.models.iter().any(|info| info.cost.is_some()) {
        note(format_args!("Prices are for a million tokens: the config's, or else those of {CATALOG_DATE}."));
    }
    let mut variables = Vec::new();
    for (name, why) in &usable.unusable {
        let variable = config.providers[name].preset.and_then(|preset| preset.key_variables.first());
        match variable {
            Some(variable) if !config.names_provider(name) => variables.push(variable),
            _ => note(format_args!("{name} cannot be used: {}", one_line(why))),
        }
    }
    if !variables.is_empty() {
        note(format_args!("For more, set one of {}.", listed(variables)));
    }
    Ok(exit(true))
}

async fn test(config: &Config, model: Option<String>, as_json: bool) -> Result {
    let model = creel_admin::model_to_test(config, model)?;
    let tested = creel_admin::test_model(config, &model).await?;
    if as_json {
        output::json(&tested);
    } else {
        report(&tested);
    }
    Ok(exit(tested.problem.is_none()))
}

pub fn report(ModelTest { model, context_window, problem, .. }: &ModelTest) {
    let model = one_line(model);
    if let Some(Problem { with, cause, fix }) = problem {
        return say(format_args!(
            "{model} does not work. The problem is with the {}: {}\nTo fix it, {}.",
            <&str>::from(*with),
            one_line(cause),
            one_line(fix)
        ));
    }
    say(format_args!("{model} works: it called a tool, and answered."));
    if let Some(window) = context_window.filter(|window| *window < COMFORTABLE_WINDOW) {
        note(format_args!(
            "warning: its window is only {window} tokens, so it will forget quickly. Raise it in the server: \
             OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama-server"
        ));
    }
}
