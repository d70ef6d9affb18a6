//! `creel init`: writes a first config. In a terminal, it does so only once a model has answered.

use std::io::{IsTerminal, Write};

use clap::Args;
use creel_admin::{Starter, Suggestion, Suggestions};
use creel_core::config::models::PRESETS;
use creel_core::text::{listed, one_line};
use creel_runtime::{Error, Options};

use crate::models;
use crate::outcome::{Result, exit};
use crate::output::{note, say};

#[derive(Args)]
pub struct Init {
    /// The agents' model. With it, or without a terminal, nothing is asked and nothing is tested.
    #[arg(long, value_name = "M")]
    model: Option<String>,
}

pub async fn init(options: &Options, Init { model }: Init) -> Result {
    let mut starter = Starter::new(options)?;
    let model = match model {
        Some(model) => model,
        None if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() => choose(&mut starter).await?,
        None => Starter::default_model(),
    };
    say(format_args!("Wrote {}", starter.write(&model)?.display()));
    note(format_args!(
        "The model is {}. `creel chat` talks to it, and `creel models test` checks it.",
        one_line(&model)
    ));
    Ok(exit(true))
}

/// Asks until a model works.
async fn choose(starter: &mut Starter) -> Result<String> {
    starter.add_ollama().unwrap_or_else(note);
    let mut offered = offer(starter).await?;
    loop {
        let answer = ask(if offered.is_empty() { "Model or address: " } else { "Number, model or address [1]: " })?;
        if answer.contains("://") {
            starter.add_local_server(&answer).unwrap_or_else(note);
            offered = offer(starter).await?;
            continue;
        }
        let number = if answer.is_empty() { Ok(1) } else { answer.parse::<usize>() };
        let model = match number {
            Ok(number) if (1..=offered.len()).contains(&number) => offered[number - 1].model.clone(),
            Ok(_) => {
                note("That is none of the numbers.");
                continue;
            }
            Err(_) => answer,
        };
        note(format_args!("Testing {}…", one_line(&model)));
        match starter.test(&model).await {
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

/// Prints the models that were found, with a number for each.
async fn offer(starter: &Starter) -> Result<Vec<Suggestion>> {
    let Suggestions { models, unusable } = starter.suggestions().await?;
    for (name, why) in &unusable {
        note(format_args!("{name} cannot be used: {}", one_line(why)));
    }
    for (Suggestion { model, how }, number) in models.iter().zip(1..) {
        note(format_args!("{number:>3}. {}, {how}", one_line(model)));
    }
    if models.is_empty() {
        let variables = PRESETS.iter().filter_map(|preset| preset.key_variables.first());
        note(format_args!(
            "No model was found. Start Ollama, or set one of {}, and run this again.",
            listed(variables)
        ));
    }
    note("You may also type any provider/model, or a server's address such as http://127.0.0.1:8080/v1.");
    Ok(models)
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
