//! `creel call`.

use clap::Args;
use creel_admin::{Admin, Review, tally};
use creel_core::FileChange;
use creel_runtime::{Caller, Error, Request, ToolOutput};
use serde::Serialize;

use crate::approvals::{AtTerminal, OpenQuestions, ask_forever};
use crate::changes::print_diff;
use crate::live;
use crate::outcome::{Result, exit};
use crate::output::{self, note, say};
use crate::terminal::region::Stream;

/// Whose grants apply.
#[derive(Args)]
pub struct Who {
    /// The agent; the default one unless given.
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Under the subagent rules too.
    #[arg(long)]
    as_subagent: bool,
}

impl Who {
    pub async fn caller(&self, admin: &Admin) -> Result<Caller> {
        self.caller_for(admin, Request::default()).await
    }

    pub async fn caller_for(&self, admin: &Admin, mut scope: Request) -> Result<Caller> {
        if let Some(agent) = &self.agent {
            scope = scope.agent(agent);
        }
        admin.caller(&scope, self.as_subagent).await
    }
}

#[derive(Args)]
pub struct Call {
    #[command(flatten)]
    who: Who,
    /// Print the whole result: {content, structuredContent, isError}.
    #[arg(long)]
    json: bool,
    /// Change no file, and show what the call would have changed. With --json, the result gets `changes`.
    #[arg(long)]
    draft: bool,
    /// The tool's name.
    tool: String,
    /// Its arguments as a JSON object, or - to read them from stdin.
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
}

pub async fn call(admin: &Admin, Call { who, json, draft, tool, arguments }: Call) -> Result {
    let caller = who.caller_for(admin, if draft { Request::default().draft() } else { Request::default() }).await?;
    let _programs = live::EndsPrograms(admin);
    creel_admin::preflight(caller.gate(), &tool)?;
    let arguments = if arguments == "-" {
        std::io::read_to_string(std::io::Read::take(std::io::stdin(), 16 << 20))
    } else {
        Ok(arguments)
    };
    let arguments = arguments.map_err(|error| Error::Usage(format!("cannot read the arguments: {error}")))?;
    let mut interrupts = live::interrupts()?;
    let work = async {
        let call = caller.call_asking(&tool, arguments.trim_start_matches('\u{feff}'), &AtTerminal);
        let is_watched = !json && Stream::Err.can_draw();
        let result = if is_watched { live::show_output(admin.runtime().events(), call).await } else { call.await };
        report(&result, draft.then(|| caller.review_draft()).transpose()?, json)?;
        // A session tool may have started work.
        let questions = OpenQuestions::new(admin, vec![caller.session_key()]);
        tokio::select! {
            biased;
            settled = admin.runtime().settle() => settled.map(|()| {
                // A program in the background is about to be cut off.
                exit(!result.is_error && !admin.process().has_programs())
            }),
            Err(error) = ask_forever(questions) => Err(error),
        }
    };
    tokio::select! {
        result = work => result,
        _ = interrupts.recv() => Err(Error::Failed("interrupted".into())),
    }
}

/// What `--json` prints.
#[derive(Serialize)]
struct Printed<'a> {
    #[serde(flatten)]
    result: &'a ToolOutput,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<FileChange>>,
}

fn report(result: &ToolOutput, draft: Option<Review>, as_json: bool) -> Result<()> {
    if as_json {
        output::json(&Printed { result, changes: draft.map(|review| review.list().collect()) });
        return Ok(());
    }
    if result.is_error {
        note(result.to_text())
    } else {
        say(result.to_text())
    }
    let Some(review) = draft else { return Ok(()) };
    note(format_args!("It would have changed {}.", tally(&review)));
    if review.files.is_empty() { Ok(()) } else { print_diff(&review) }
}
