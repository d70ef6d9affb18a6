//! `creel service install`. It starts nothing.

mod unit;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use creel_core::text::{self, shell_word};
use creel_runtime::{Error, Options};

use self::unit::Unit;
use crate::outcome::{Result, exit};
use crate::output::{note, say};

#[derive(Subcommand)]
pub enum Service {
    /// Write a systemd unit that runs `creel serve` in this home, and print the commands that start it.
    Install(Install),
}

#[derive(Args)]
pub struct Install {
    /// Write a system unit that runs as this user, in place of a unit of your own.
    #[arg(long, value_name = "USER", value_parser = account)]
    system: Option<String>,
    /// The unit's name, without `.service`.
    #[arg(long, default_value = "creel", value_parser = plain_name)]
    name: String,
    /// Write it here, in place of systemd's own folder.
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Replace a different unit of that name.
    #[arg(long)]
    force: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("write letters, digits, `_` and `-`")]
struct NotAName;

fn plain_name(given: &str) -> std::result::Result<String, NotAName> {
    text::is_name(given).then(|| given.into()).ok_or(NotAName)
}

/// An account's name may also have dots, and begin with `_`.
fn account(given: &str) -> std::result::Result<String, NotAName> {
    plain_name(&given.trim_start_matches('_').replace('.', "_")).map(|_| given.into())
}

pub fn service(options: &Options, logs_json: bool, Service::Install(install): Service) -> Result {
    let (home, config) = options.places()?;
    if let Some(user) = &install.system {
        check_owner(home.spelt(), user)?;
    }
    let program =
        std::env::current_exe().map_err(|error| Error::Failed(format!("cannot find creel itself: {error}")))?;
    let config = (config != home.config()).then_some(config.as_path());
    let text =
        Unit { program: &program, home: home.spelt(), config, user: install.system.as_deref(), logs_json }.text()?;

    let folder = match &install.dir {
        Some(folder) => creel_admin::absolute(folder)?,
        None => systemds_folder(install.system.is_some())?,
    };
    let file = folder.join(format!("{}.service", install.name));
    if !install.force
        && file.symlink_metadata().is_ok()
        && !std::fs::read(&file).is_ok_and(|old| old == text.as_bytes())
    {
        return Err(Error::Usage(format!("{} is another unit; pass --force to replace it, or --name", file.display())));
    }
    std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&file, text)).map_err(|error| {
        let advice = if install.system.is_some() { "; a system unit needs root" } else { "" };
        Error::Failed(format!("cannot write {}: {error}{advice}", file.display()))
    })?;
    let keys = home.spelt().join(".env");
    note(format_args!(
        "Wrote {}. It gets none of this shell's variables: put keys in {}.",
        file.display(),
        keys.display()
    ));
    note("To start it, now and at each boot:");
    say_commands(&install, &file);
    Ok(exit(true))
}

fn say_commands(install: &Install, file: &Path) {
    let systemctl = if install.system.is_some() { "sudo systemctl" } else { "systemctl --user" };
    let unit = if install.dir.is_some() { file.display().to_string() } else { install.name.clone() };
    say(format_args!("{systemctl} daemon-reload"));
    say(format_args!("{systemctl} enable --now {}", shell_word(&unit)));
    if install.system.is_none() {
        // Without it, a user's units run only while that user is logged in.
        say("loginctl enable-linger");
    }
}

/// Under `sudo` the default home is root's, which the service could not use.
fn check_owner(home: &Path, user: &str) -> Result<()> {
    let answer = std::process::Command::new("/usr/bin/id").args(["-u", "--", user]).output();
    let answer = answer.map_err(|error| Error::Failed(format!("cannot run /usr/bin/id: {error}")))?;
    let id = String::from_utf8_lossy(&answer.stdout).trim().parse::<u32>();
    let id =
        id.map_err(|_| Error::Usage(format!("there is no user {user}; make one with: useradd --system {user}")))?;
    if home.metadata().is_ok_and(|about| about.uid() == id) {
        return Ok(());
    }
    Err(Error::Usage(format!("{} is no folder of {user}'s; set CREEL_HOME to one", home.display())))
}

fn systemds_folder(is_system: bool) -> Result<PathBuf> {
    if is_system {
        return Ok("/etc/systemd/system".into());
    }
    let named = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let configs = named.or_else(|| Some(std::env::home_dir()?.join(".config")));
    Ok(configs.ok_or_else(|| Error::Usage("there is no home folder; pass --dir".into()))?.join("systemd/user"))
}
