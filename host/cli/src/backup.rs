//! `creel backup` and `creel restore`.

use std::path::Path;

use creel_admin::Admin;
use creel_admin::backup::{self, Report};
use creel_core::text::{clock, one_line};
use creel_runtime::Options;

use crate::outcome::{Result, exit};
use crate::output::note;

pub async fn backup(admin: &Admin, file: &Path) -> Result {
    let report = admin.back_up(file).await?;
    note(format_args!("Saved {} in {}, which holds your keys.", admin.config().home.spelt().display(), file.display()));
    show_gaps(&report);
    Ok(exit(true))
}

pub fn restore(options: &Options, file: &Path) -> Result {
    let (home, _) = options.places()?;
    let report = backup::restore(&home, file)?;
    note(format_args!("Restored {} as it was at {} UTC.", home.spelt().display(), one_line(&clock(&report.time))));
    show_gaps(&report);
    note("Next, run `creel check`. Work that was under way at that time goes on at the next `serve` or `resume`.");
    Ok(exit(true))
}

fn show_gaps(report: &Report) {
    note("Outside the home, and so not in the backup:");
    for place in report.not_saved.iter().map(String::as_str).chain(["keys that come from environment variables"]) {
        note(format_args!("  {}", one_line(place)));
    }
    for warning in &report.warnings {
        note(format_args!("warning: {}", one_line(warning)));
    }
}
