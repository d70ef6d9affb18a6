//! `creel run` and `creel resume`.

use std::path::PathBuf;

use clap::Args;
use creel_admin::{Admin, RunInfo, TokenUsage};
use creel_runtime::{Request, Response, Status, Ticket};
use serde_json::json;

use crate::live;
use crate::outcome::{Result, exit};
use crate::output::{self, note, say};

/// Where messages go.
#[derive(Args, Clone)]
pub struct Target {
    /// The agent; the default one unless given.
    #[arg(long, value_name = "ID")]
    pub agent: Option<String>,
    /// A session key, or a name under the agent [default: main].
    #[arg(long, value_name = "KEY")]
    pub session: Option<String>,
    /// provider/model, in place of the agent's.
    #[arg(long, value_name = "M")]
    pub model: Option<String>,
    /// A folder in place of the agent's workspace.
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
}

impl Target {
    pub fn request(&self, message: &str) -> Request {
        let request = self.agent.iter().fold(Request::new(message), |request, agent| request.agent(agent));
        let request = self.session.iter().fold(request, |request, session| request.session(session));
        let request = self.model.iter().fold(request, |request, model| request.model(model));
        self.workspace.iter().fold(request, |request, folder| request.workspace(folder))
    }
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    target: Target,
    /// Print {sessionKey, status, reply, error, subagentResults, tokenUsage}.
    #[arg(long)]
    json: bool,
    /// What to ask.
    message: String,
}

pub async fn run(admin: &Admin, Run { target, json, message }: Run) -> Result {
    follow(admin, admin.requests().submit(target.request(&message)), json).await
}

/// Shows the tree of the request that `submit` stores, and then what came of it.
pub async fn follow(admin: &Admin, submit: impl Future<Output = Result<Ticket>>, json: bool) -> Result {
    let runtime = admin.runtime();
    // Installed before the message is stored, so that no Ctrl-C can leave work behind.
    let interrupts = live::interrupts()?;
    let events = runtime.events();
    let ticket = submit.await?;
    let work = async {
        let response = runtime.wait(&ticket).await?;
        runtime.settle().await.map(|()| response)
    };
    let response = live::show(events, interrupts, work, stop_all(admin, std::slice::from_ref(&ticket))).await?;
    report(&response, json);
    Ok(exit(response.status == Status::Completed))
}

async fn stop_all(admin: &Admin, tickets: &[Ticket]) -> Result<()> {
    for ticket in tickets {
        admin.sessions().stop(ticket.session_key()).await?;
    }
    Ok(())
}

fn report(Response { session_key, status, reply, error, subagent_results, usage, .. }: &Response, as_json: bool) {
    if as_json {
        let results: Vec<_> = subagent_results.iter().cloned().map(RunInfo::from).collect();
        output::json(&json!({
            "sessionKey": session_key, "status": status, "reply": reply, "error": error,
            "subagentResults": results, "tokenUsage": TokenUsage::from(*usage),
        }));
    } else {
        subagent_results.iter().filter(|run| run.for_user).for_each(|run| say(live::delivery(run)));
        Some(reply).filter(|reply| !reply.is_empty()).into_iter().for_each(say);
    }
    error.iter().for_each(|error| note(format_args!("{status}: {error}")));
}

pub async fn resume(admin: &Admin) -> Result {
    let runtime = admin.runtime();
    let (interrupts, events) = (live::interrupts()?, runtime.events());
    let tickets = admin.requests().resume().await?;
    live::show(events, interrupts, runtime.settle(), stop_all(admin, &tickets)).await?;
    let mut succeeded = true;
    for ticket in &tickets {
        let response = runtime.wait(ticket).await?;
        note(format_args!("{}: {}", response.session_key, response.status));
        report(&response, false);
        succeeded &= response.status == Status::Completed;
    }
    if tickets.is_empty() {
        note("Nothing to resume.");
    }
    Ok(exit(succeeded))
}
