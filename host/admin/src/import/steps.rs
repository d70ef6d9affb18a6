//! The steps of an import, in their order.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use creel_runtime::{Error, Options, Runtime};

use super::report::{Report, cannot_use};
use super::{config, include, limits, sessions, variables, workspaces};
use crate::Admin;

/// What OpenClaw's folder may hold that is never imported, each with what to do about it.
const NOT_IMPORTED: [(&str, &str); 3] = [
    ("skills", "copy each shared skill into the `skills` folder of a workspace"),
    ("cron/jobs.json", "add each job with `creel cron add`"),
    ("credentials", "logins and pairings are not read; keys go in the home's .env"),
];

/// `named` is OpenClaw's state folder, or its config file.
pub async fn openclaw(options: &Options, named: &Path) -> Result<Report, Error> {
    let source = find_config(named)?;
    let dir = source.parent().unwrap_or(&source);
    check_apart(options, dir)?;

    let (home, file) = options.locate()?;
    let mut report = Report::default();
    let mut settings = include::read(&home, &source)?;
    variables::carry_over(&mut settings, dir, &home, &mut report)?;
    config::respell(&mut settings, &mut report);
    limits::carry_over_approvals(&mut settings, &dir.join("exec-approvals.json"), &mut report);
    let copies = workspaces::relocate(&mut settings, dir, &home);
    let text = config::translate(settings, &home, &file, &mut report)?;
    report.config = write_config(&text, &file, home.root())?;
    if report.config != file {
        report.leave_out(
            "the config",
            format!("{} holds another one, so merge {} into it by hand", file.display(), report.config.display()),
        );
    }
    for (from, to) in &copies {
        workspaces::copy(from, to, &home, &mut report)?;
    }
    let admin = Admin::new(&Runtime::open(options.clone().config(&report.config).editing())?);
    sessions::import(&admin.config(), &admin.sessions(), dir, &mut report).await?;
    for (path, why) in NOT_IMPORTED {
        if dir.join(path).exists() {
            report.leave_out(path, why);
        }
    }
    Ok(report)
}

fn find_config(named: &Path) -> Result<PathBuf, Error> {
    let real = named.canonicalize().map_err(|error| {
        Error::Usage(format!("cannot read {}: {error}; name OpenClaw's folder, such as ~/.openclaw", named.display()))
    })?;
    let file = if real.is_dir() { real.join("openclaw.json") } else { real };
    file.metadata().map_err(|error| Error::Usage(format!("cannot read {}: {error}", file.display())))?;
    Ok(file)
}

/// Fails if the import would write into `dir`, which it may only read. Nothing has been made yet.
fn check_apart(options: &Options, dir: &Path) -> Result<(), Error> {
    let (home, file) = options.places()?;
    let is_state_folder = dir.join("openclaw.json").exists();
    for ours in [home.root(), &creel_sandbox::fs::trail(&file).real] {
        if ours == dir || ours.join("workspaces") == dir || (is_state_folder && ours.starts_with(dir)) {
            let advice = "creel's home and config must lie outside the folder that is imported; set CREEL_HOME";
            return Err(Error::Usage(advice.into()));
        }
    }
    Ok(())
}

/// Writes `text` to `file`, or to a spare file in `home` if that holds another config. Returns where it stands.
fn write_config(text: &str, file: &Path, home: &Path) -> Result<PathBuf, Error> {
    let mut path = file.to_path_buf();
    let mut spares = 0;
    loop {
        match creel_core::config::create(&path, text) {
            Ok(()) => return Ok(path),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(cannot_use(&path)(error)),
            Err(_) if std::fs::read_to_string(&path).is_ok_and(|held| held == text) => return Ok(path),
            Err(_) => spares += 1,
        }
        path = home.join(format!("imported-{spares}.json5"));
    }
}
