//! `creel changes`, `merge`, `discard` and `undo`.

mod diff;

use std::path::PathBuf;

use clap::Args;
use creel_admin::{Admin, ChangeReport, SessionReview};
use creel_runtime::Error;

pub use self::diff::print_diff;
use crate::outcome::{Result, exit};
use crate::output::{self, note};

#[derive(Args)]
pub struct Whose {
    /// A session key, a name under the agent, or a session id [default: main].
    session: Option<String>,
    /// The agent; the default one unless given.
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
}

impl Whose {
    async fn name(&self, admin: &Admin) -> Result<String> {
        match (&self.agent, &self.session) {
            (None, Some(session)) => Ok(session.clone()),
            (agent, session) => admin.sessions().key(agent.as_deref(), session.as_deref()).await,
        }
    }
}

#[derive(Args)]
pub struct Changes {
    #[command(flatten)]
    whose: Whose,
    /// Print each file, with its numbers of added and removed lines.
    #[arg(long)]
    stat: bool,
    /// Print [{path, change}].
    #[arg(long, conflicts_with = "stat")]
    json: bool,
}

pub async fn changes(admin: &Admin, Changes { whose, stat, json }: Changes) -> Result {
    let SessionReview { review, .. } = admin.changes().review(&whose.name(admin).await?).await?;
    if json {
        output::json(&review.list().collect::<Vec<_>>());
    } else if stat {
        diff::print_stat(&review)?;
    } else {
        print_diff(&review)?;
    }
    Ok(exit(true))
}

#[derive(Args)]
pub struct Merge {
    #[command(flatten)]
    whose: Whose,
    /// Only these files and folders, from the workspace. The rest stays in the draft.
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub async fn merge(admin: &Admin, Merge { whose, paths }: Merge) -> Result {
    let merged = admin.changes().merge(&whose.name(admin).await?, &paths).await;
    report(merged.map_err(|error| match error {
        Error::Unknown(cause) => {
            Error::Unknown(format!("{cause}. Paths follow the session, as in: creel merge main src"))
        }
        error => error,
    })?)
}

pub async fn discard(admin: &Admin, whose: Whose) -> Result {
    report(admin.changes().discard(&whose.name(admin).await?).await?)
}

#[derive(Args)]
pub struct Undo {
    #[command(flatten)]
    whose: Whose,
    /// How many of the last requests that changed anything.
    #[arg(long, value_name = "N", default_value_t = 1)]
    requests: usize,
    /// A file or folder to leave as it is, from the workspace.
    #[arg(long, value_name = "PATH")]
    except: Vec<PathBuf>,
}

pub async fn undo(admin: &Admin, Undo { whose, requests, except }: Undo) -> Result {
    report(admin.changes().undo(&whose.name(admin).await?, requests, &except).await?)
}

fn report(settled: ChangeReport) -> Result {
    note(settled.message);
    Ok(exit(true))
}
