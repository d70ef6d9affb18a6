//! `creel init`.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use clap::Args;
use creel_core::config::Config;
use creel_runtime::{Error, Options, operator};
use serde_json::Value;

use crate::output::say;
use crate::{Result, exit};

#[derive(Args)]
pub struct Init {
    /// The agents' model.
    #[arg(long, value_name = "M", default_value = "anthropic/claude-sonnet-4-6")]
    model: String,
}

pub fn init(options: &Options, Init { model }: Init) -> Result {
    let (home, file) = operator::locate(options)?;
    let text = include_str!("starter.json5").replace("MODEL", &Value::from(model).to_string());
    Config::parse(home, &file, &text)?;
    let created = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&file);
    created.and_then(|mut new| new.write_all(text.as_bytes())).map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => {
            Error::Failed(format!("{} exists already, and was left as it is", file.display()))
        }
        _ => Error::Failed(format!("cannot write {}: {error}", file.display())),
    })?;
    say(format_args!("Wrote {}", file.display()));
    Ok(exit(true))
}
