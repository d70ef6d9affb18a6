//! `creel import openclaw`. It only reads its source, and never overwrites anything.

mod chats;
mod config;
mod include;
mod limits;
mod sessions;
mod workspaces;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use creel_core::text::one_line;
use creel_runtime::{Error, Options, Runtime};
use serde::Serialize;

use crate::output::{self, say};
use crate::{Result, exit};

#[derive(Subcommand)]
pub enum Import {
    /// Bring over a config, workspaces and sessions from OpenClaw.
    Openclaw {
        /// Its state folder, such as ~/.openclaw, or its config file.
        dir: PathBuf,
        /// Print the report as JSON.
        #[arg(long)]
        json: bool,
    },
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    config: PathBuf,
    files: usize,
    sessions: usize,
    left_out: Vec<Remark>,
    /// What was added or changed, so that no agent may do more than before.
    changed: Vec<Remark>,
}

#[derive(Serialize)]
struct Remark {
    what: String,
    why: String,
}

impl Report {
    fn leave_out(&mut self, what: impl ToString, why: impl ToString) {
        self.left_out.push(Remark { what: what.to_string(), why: why.to_string() });
    }

    fn change(&mut self, what: impl ToString, why: impl ToString) {
        self.changed.push(Remark { what: what.to_string(), why: why.to_string() });
    }
}

fn failed(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::Failed(format!("cannot use {}: {error}", path.display()))
}

pub async fn import(options: &Options, Import::Openclaw { dir, json }: Import) -> Result {
    let missing = |error| {
        Error::Usage(format!("cannot read {}: {error}; name OpenClaw's folder, such as ~/.openclaw", dir.display()))
    };
    let source = dir.canonicalize().map_err(missing)?;
    let source = if source.is_dir() { source.join("openclaw.json") } else { source };
    let dir = source.parent().unwrap_or(&source);
    source.metadata().map_err(|error| Error::Usage(format!("cannot read {}: {error}", source.display())))?;
    if creel_admin::real_places(options)?.iter().any(|ours| {
        ["", "workspaces"].iter().any(|inner| ours.join(inner) == dir)
            || (ours.starts_with(dir) && dir.join("openclaw.json").exists())
    }) {
        return Err(Error::Usage(
            "creel's home and config must lie outside the folder that is imported; set CREEL_HOME".into(),
        ));
    }

    let (home, file) = options.locate()?;
    let mut report = Report::default();
    let mut settings = include::read(&home, &source)?;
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
    copies.iter().try_for_each(|(from, to)| workspaces::copy(from, to, &home, &mut report))?;
    let runtime = Runtime::open(options.clone().config(&report.config).editing())?;
    sessions::import(&creel_admin::Admin::new(&runtime), dir, &mut report).await?;
    for (path, why) in [
        ("cron/jobs.json", "add each job with `creel cron add`"),
        ("credentials", "logins and pairings are not read; keys go in the config"),
    ] {
        dir.join(path).exists().then(|| report.leave_out(path, why));
    }
    if json {
        output::json(&report)
    } else {
        print(&report)
    }
    Ok(exit(true))
}

/// Writes `text` to `file`, or to a spare file in `home` if that holds another config. Returns where it stands.
fn write_config(text: &str, file: &Path, home: &Path) -> Result<PathBuf> {
    let (mut path, mut spares) = (file.to_path_buf(), 0);
    loop {
        match creel_core::config::create(&path, text) {
            Ok(()) => return Ok(path),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(failed(&path)(error)),
            Err(_) if std::fs::read_to_string(&path).is_ok_and(|held| held == text) => return Ok(path),
            Err(_) => spares += 1,
        }
        path = home.join(format!("imported-{spares}.json5"));
    }
}

fn print(Report { config, files, sessions, left_out, changed }: &Report) {
    say(format_args!("Config: {}\nNew files: {files}\nNew sessions: {sessions}", config.display()));
    for (title, remarks) in [("Left out", left_out), ("Changed, so that no agent may do more than before", changed)] {
        let lines: String =
            remarks.iter().map(|Remark { what, why }| format!("\n  {}: {}", one_line(what), one_line(why))).collect();
        (!lines.is_empty()).then(|| say(format_args!("\n{title}:{lines}")));
    }
    say(
        "\nAgents start with no network, and with no files but their workspace. `creel grant` gives more; run `creel check` next.",
    );
}
