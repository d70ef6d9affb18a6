//! Brings over the variables that hold keys: OpenClaw's `.env`, and its config's `env`.

use std::io::ErrorKind;
use std::path::Path;

use creel_core::{Home, text};
use creel_runtime::Error;
use serde_json::Value;

use super::report::{Report, cannot_use};
use super::settings::take;

/// Writes the home's `.env`, unless there is one.
pub fn carry_over(settings: &mut Value, dir: &Path, home: &Home, report: &mut Report) -> Result<(), Error> {
    let block = take(settings, &["env"]).unwrap_or_default();
    let mut lines = String::new();
    for (name, value) in [&block, &block["vars"]].into_iter().filter_map(Value::as_object).flatten() {
        let value = value.as_str().filter(|value| text::is_variable_name(name) && !value.contains("${"));
        match value.and_then(|value| Some((value, ['\'', '`'].into_iter().find(|quote| !value.contains(*quote))?))) {
            Some((value, quote)) => lines += &format!("{name}={quote}{value}{quote}\n"),
            None if name == "vars" => {}
            None => report.leave_out(format!("env.{name}"), "only plain values come over; set it in the home's .env"),
        }
    }
    // Of two lines for one name the later counts, and in OpenClaw the file comes before the config.
    match std::fs::read_to_string(dir.join(".env")) {
        Ok(file) => lines += file.trim_start_matches('\u{feff}'),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => report.leave_out(".env", error),
    }
    if lines.trim().is_empty() {
        return Ok(());
    }
    let file = home.env_file();
    if let Err(error) = creel_core::config::parse_env_file(&dir.join(".env"), &lines) {
        report.leave_out(".env", format!("{}; copy its keys to {}", error.message, file.display()));
        return Ok(());
    }
    match creel_core::config::create(&file, &lines) {
        Ok(()) => report.change(file.display(), "it holds the variables of OpenClaw's .env and config"),
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(cannot_use(&file)(error)),
        Err(_) if std::fs::read_to_string(&file).is_ok_and(|held| held == lines) => {}
        Err(_) => report.leave_out("the variables", format!("{} exists, so add them to it by hand", file.display())),
    }
    Ok(creel_core::config::read_env_file(home)?)
}
