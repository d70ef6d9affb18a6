//! `creel import`.

use std::path::PathBuf;

use clap::Subcommand;
use creel_admin::import::{self, Remark, Report};
use creel_core::text::one_line;
use creel_runtime::Options;

use crate::outcome::{Result, exit};
use crate::output::{self, say};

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

pub async fn import(options: &Options, Import::Openclaw { dir, json }: Import) -> Result {
    let report = import::openclaw(options, &dir).await?;
    if json {
        output::json(&report)
    } else {
        print(&report)
    }
    Ok(exit(true))
}

fn print(Report { config, files, sessions, left_out, changed }: &Report) {
    say(format_args!("Config: {}\nNew files: {files}\nNew sessions: {sessions}", config.display()));
    for (title, remarks) in
        [("Left out", left_out), ("Changed, so that agents work as before and may do no more", changed)]
    {
        let lines: String =
            remarks.iter().map(|Remark { what, why }| format!("\n  {}: {}", one_line(what), one_line(why))).collect();
        if !lines.is_empty() {
            say(format_args!("\n{title}:{lines}"));
        }
    }
    say(
        "\nAgents start with no network, no native programs, and no files but their workspace. `creel grant` gives more; run `creel check` next.",
    );
}
