//! `creel approvals`, and the questions that other commands put to the terminal.

mod key;
mod prompt;

use clap::Subcommand;
use creel_admin::{Admin, Answer, Decision};

pub use self::prompt::{AtTerminal, BY_TERMINAL, OpenQuestions, ask_forever, choices};
use crate::outcome::{Result, exit};
use crate::output::{self, note, say};

#[derive(Subcommand)]
pub enum Approvals {
    /// List the open questions, oldest first.
    List {
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Allow one call, or an access until its request ends.
    Approve {
        /// The question's id.
        id: String,
        /// For good: change the config, as the question says.
        #[arg(long)]
        always: bool,
    },
    /// Say no.
    Deny {
        /// The question's id.
        id: String,
        /// What the model is told.
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

pub async fn approvals(admin: &Admin, command: Approvals) -> Result {
    let (id, decision, reason) = match command {
        Approvals::List { json } => return list(admin, json).await,
        Approvals::Approve { id, always: false } => (id, Decision::AllowOnce, None),
        Approvals::Approve { id, always: true } => (id, Decision::AllowAlways, None),
        Approvals::Deny { id, reason } => (id, Decision::Deny, reason),
    };
    say(admin.approvals().answer(&id, Answer::new(decision, "command line", reason)).await?);
    Ok(exit(true))
}

async fn list(admin: &Admin, as_json: bool) -> Result {
    let open = admin.approvals().list().await?;
    if as_json {
        output::json(&open);
    } else if open.is_empty() {
        note("No question is open.");
    } else {
        let until = creel_core::text::clock;
        let described = open
            .iter()
            .map(|open| format!("{}, until {} UTC\n{}", open.id, until(&open.expires), open.question.whole_text()));
        say(described.collect::<Vec<_>>().join("\n\n"));
    }
    Ok(exit(true))
}
