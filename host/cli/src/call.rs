//! `creel call`.

use std::io::IsTerminal;

use clap::Args;
use creel_admin::Admin;
use creel_runtime::{Caller, Error, Request};

use crate::live;
use crate::outcome::{Result, exit};
use crate::output::{self, note, say};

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
        let mut scope = Request::default();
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
    /// The tool's name.
    tool: String,
    /// Its arguments as a JSON object, or - to read them from stdin.
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
}

pub async fn call(admin: &Admin, Call { who, json, tool, arguments }: Call) -> Result {
    let caller = who.caller(admin).await?;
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
        let call = caller.call(&tool, arguments.trim_start_matches('\u{feff}'));
        let is_watched = !json && std::io::stderr().is_terminal();
        let result = if is_watched { live::show_output(admin.runtime().events(), call).await } else { call.await };
        match (json, result.is_error) {
            (true, _) => output::json(&result),
            (_, true) => note(result.to_text()),
            _ => say(result.to_text()),
        }
        // A session tool may have started work.
        admin.runtime().settle().await.map(|()| exit(!result.is_error))
    };
    tokio::select! {
        result = work => result,
        _ = interrupts.recv() => Err(Error::Failed("interrupted".into())),
    }
}
