//! `creel run` and `creel resume`.

use std::path::PathBuf;

use clap::Args;
use creel_admin::{Admin, RunInfo, TokenUsage};
use creel_runtime::{Error, Request, Response, Status, Ticket};
use serde::Serialize;

use crate::approvals::OpenQuestions;
use crate::outcome::{Result, exit};
use crate::output::{self, note, say};
use crate::{live, message};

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
    /// Keep changes to files in a draft, until `creel merge` or `creel discard`.
    #[arg(long)]
    pub draft: bool,
}

impl Target {
    pub fn request(&self, message: &str) -> Request {
        let mut request = Request::new(message);
        if let Some(agent) = &self.agent {
            request = request.agent(agent);
        }
        if let Some(session) = &self.session {
            request = request.session(session);
        }
        if let Some(model) = &self.model {
            request = request.model(model);
        }
        if let Some(workspace) = &self.workspace {
            request = request.workspace(workspace);
        }
        if self.draft { request.draft() } else { request }
    }

    /// What to tell someone who named a session to go on with, if a new one will begin instead.
    pub async fn fresh_start_note(&self, admin: &Admin) -> Result<Option<String>> {
        let Some(name) = &self.session else { return Ok(None) };
        let key = admin.sessions().key(self.agent.as_deref(), Some(name)).await?;
        let is_like_an_id = name.len() == 36 && name.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        Ok(match admin.browser().node(&key).await {
            Ok(node) if node.session.archived && node.session.parent.is_none() => Some(format!(
                "{key} has been archived, so this starts afresh. To go back, archive the new one, and run: creel sessions restore {}",
                node.session.session_id
            )),
            Err(Error::Unknown(_)) if is_like_an_id => {
                Some(format!("No session has the id {name}, so this starts a new one of that name."))
            }
            // Any other error is the message's to meet.
            _ => None,
        })
    }
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    target: Target,
    /// Print {sessionKey, status, reply, error, subagentResults, tokenUsage}.
    #[arg(long)]
    json: bool,
    /// Add stdin to the message.
    #[arg(long)]
    stdin: bool,
    /// Send a file with the message. It may be given several times.
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// What to ask, or - to read that from stdin.
    #[arg(required_unless_present_any = ["stdin", "attach"])]
    message: Option<String>,
}

pub async fn run(admin: &Admin, Run { target, json, stdin, attach, message }: Run) -> Result {
    let mut files = Vec::new();
    for path in &attach {
        files.push(message::attachment(path, &files)?);
    }
    if !stdin && message.as_deref() != Some("-") && message::has_unread_stdin() {
        note("stdin is left unread; --stdin adds it to the message.");
    }
    let text = message::text(message, stdin)?;
    if let Some(fresh_start) = target.fresh_start_note(admin).await? {
        note(fresh_start);
    }
    follow(admin, admin.requests().submit(target.request(&text).files(files)), json).await
}

/// Shows the tree of the request that `submit` stores, and then what came of it.
pub async fn follow(admin: &Admin, submit: impl Future<Output = Result<Ticket>>, json: bool) -> Result {
    let _programs = live::EndsPrograms(admin);
    let runtime = admin.runtime();
    // Installed before the message is stored, so that no Ctrl-C can leave work behind.
    let interrupts = live::interrupts()?;
    let events = runtime.events();
    let ticket = submit.await?;
    let work = async {
        let response = runtime.wait(&ticket).await?;
        runtime.settle().await.map(|()| response)
    };
    let stop = stop_all(admin, std::slice::from_ref(&ticket));
    let questions = OpenQuestions::new(admin, vec![ticket.session_key().into()]);
    let response = live::show(events, questions, !json, interrupts, work, stop).await?;
    report(&response, json);
    report_changes(admin, &ticket).await;
    Ok(exit(response.status == Status::Completed))
}

/// The request has had its outcome, so a failure here is only told.
async fn report_changes(admin: &Admin, ticket: &Ticket) {
    for line in admin.changes().finish_request(ticket).await.unwrap_or_else(|error| vec![format!("warning: {error}")]) {
        note(line);
    }
}

async fn stop_all(admin: &Admin, tickets: &[Ticket]) -> Result<()> {
    for ticket in tickets {
        admin.sessions().stop(ticket.session_key()).await?;
    }
    Ok(())
}

/// What `--json` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Printed<'a> {
    session_key: &'a str,
    status: Status,
    reply: &'a str,
    error: Option<&'a str>,
    subagent_results: Vec<RunInfo>,
    token_usage: TokenUsage,
}

fn report(Response { session_key, status, reply, error, subagent_results, usage, .. }: &Response, as_json: bool) {
    if as_json {
        output::json(&Printed {
            session_key,
            status: *status,
            reply,
            error: error.as_deref(),
            subagent_results: subagent_results.iter().cloned().map(RunInfo::from).collect(),
            token_usage: TokenUsage::from(*usage),
        });
    } else {
        for run in subagent_results.iter().filter(|run| run.for_user) {
            say(live::delivery(run));
        }
        if !reply.is_empty() {
            say(reply);
        }
    }
    if let Some(error) = error {
        note(format_args!("{status}: {error}"));
    }
}

pub async fn resume(admin: &Admin) -> Result {
    let _programs = live::EndsPrograms(admin);
    let runtime = admin.runtime();
    let (interrupts, events) = (live::interrupts()?, runtime.events());
    let tickets = admin.requests().resume().await?;
    let questions = OpenQuestions::new(admin, tickets.iter().map(|ticket| ticket.session_key().into()).collect());
    live::show(events, questions, true, interrupts, runtime.settle(), stop_all(admin, &tickets)).await?;
    let mut succeeded = true;
    for ticket in &tickets {
        let response = runtime.wait(ticket).await?;
        note(format_args!("{}: {}", response.session_key, response.status));
        report(&response, false);
        report_changes(admin, ticket).await;
        succeeded &= response.status == Status::Completed;
    }
    if tickets.is_empty() {
        note("Nothing to resume.");
    }
    Ok(exit(succeeded))
}
