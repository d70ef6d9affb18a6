//! A message from outside, and what came of it.

use std::path::PathBuf;
use std::sync::Arc;

use creel_core::{Announce, Chat, Message, SessionKey, Status, Usage};
use creel_grants::{Chain, Step};
use creel_store::{AnnounceTo, BudgetId, ChildSpec, Db, RequestState, Session, Stack, Tx, unless_damaged};
use tokio::sync::mpsc::UnboundedSender;

use crate::operator::Upload;
use crate::{Error, Event, Host, acp, brain, host, uploads};

pub(crate) const MAX_MESSAGE_BYTES: usize = 1 << 20;
const MAX_QUEUED_MESSAGES: usize = 1000;

/// A message for a session. Unless told otherwise it goes to the default agent's `main` session.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Request {
    message: String,
    agent: Option<String>,
    session: Option<String>,
    model: Option<String>,
    workspace: Option<PathBuf>,
    pub(crate) extras: Extras,
}

/// What only the gateway and the channels set.
#[derive(Debug, Clone, Default)]
pub(crate) struct Extras {
    pub chat: Option<Chat>,
    pub stranger: bool,
    pub files: Vec<Upload>,
    once: Option<String>,
    past: Vec<Message>,
    steers: bool,
    tap: Option<UnboundedSender<Event>>,
}

#[doc(hidden)]
impl Request {
    /// A second request with this id stores nothing, and gets the first one's ticket.
    pub fn once(mut self, id: impl Into<String>) -> Self {
        self.extras.once = Some(id.into());
        self
    }

    /// The conversation so far, which counts only if the session is new.
    pub fn after(mut self, past: Vec<Message>) -> Self {
        self.extras.past = past;
        self
    }

    pub fn files(mut self, files: Vec<Upload>) -> Self {
        self.extras.files = files;
        self
    }

    /// Lets the message join a turn that is under way.
    pub fn steering(mut self) -> Self {
        self.extras.steers = true;
        self
    }

    /// Sends `tap` every event of the session's turns for this request, and none of another's.
    pub fn tap(mut self, tap: UnboundedSender<Event>) -> Self {
        self.extras.tap = Some(tap);
        self
    }
}

impl Request {
    /// A request with this message, of at most 1 MiB.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// The agent's id.
    pub fn agent(self, id: impl Into<String>) -> Self {
        Self { agent: Some(id.into()), ..self }
    }

    /// A whole session key, or a name under the agent.
    pub fn session(self, key: impl Into<String>) -> Self {
        Self { session: Some(key.into()), ..self }
    }

    /// `provider/model`, for this request only.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// A folder in place of the agent's workspace, for this request only.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }
}

/// A request that has been stored.
#[derive(Debug, Clone)]
pub struct Ticket {
    request: BudgetId,
    session_key: String,
}

impl Ticket {
    pub(crate) fn new(request: BudgetId, key: &SessionKey) -> Self {
        Self { request, session_key: key.to_string() }
    }

    /// Unique within the home.
    pub fn id(&self) -> i64 {
        self.request.0
    }

    /// The session that the request went to.
    pub fn session_key(&self) -> &str {
        &self.session_key
    }
}

/// What came of a request.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Response {
    /// The session that the request went to.
    pub session_key: String,
    /// `Completed`, `Failed`, `Timeout` or `Cancelled`.
    pub status: Status,
    /// The session's last reply.
    pub reply: String,
    /// Why the status is not `Completed`.
    pub error: Option<String>,
    /// Every subagent run that the request caused, at any depth.
    pub subagent_results: Vec<SubagentResult>,
    /// What the whole tree used.
    pub usage: Usage,
}

/// One run of a subagent.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SubagentResult {
    /// The subagent's session.
    pub session_key: String,
    /// The label that it was spawned with.
    pub label: Option<String>,
    /// What it was asked to do.
    pub task: String,
    /// How the run stands.
    pub status: Status,
    /// Its last reply, which is partial unless it completed.
    pub result: String,
    /// Why it did not complete.
    pub error: Option<String>,
    /// From its first turn to its end.
    pub runtime: std::time::Duration,
    /// What it used itself, without its descendants.
    pub usage: Usage,
    /// Whether the result is for the user, not the parent: `announce: "channel"`.
    pub for_user: bool,
}

impl SubagentResult {
    pub(crate) fn of(db: &Db<'_>, run: creel_store::Run) -> creel_store::Result<Self> {
        let for_user =
            unless_damaged(db.note::<ChildSpec>(run.session))?.is_some_and(|spec| spec.announce == AnnounceTo::Channel);
        Ok(Self::new(run, for_user))
    }

    pub(crate) fn new(run: creel_store::Run, for_user: bool) -> Self {
        let Announce { session_key, label, status, reply, error, runtime_ms, usage, .. } = run.report;
        let runtime = std::time::Duration::from_millis(runtime_ms.try_into().unwrap_or(0));
        Self {
            session_key: session_key.to_string(),
            label,
            task: run.task,
            status,
            result: reply,
            error,
            runtime,
            usage,
            for_user,
        }
    }
}

/// Tells how to go on with the archived session that has this id.
pub(crate) fn archived_message(session_id: &str) -> String {
    format!("that session has been archived; to go on with it, run: creel sessions restore {session_id}")
}

/// The key that an agent and a session name mean together.
pub(crate) fn session_key(host: &Host, agent: Option<&str>, session: Option<&str>) -> Result<SessionKey, Error> {
    let named = &host.agent(agent)?.id;
    let mut key = SessionKey::relative_to(named, session.unwrap_or("main"))?;
    if let Some(id) = session.filter(|name| uuid::Uuid::try_parse(name).is_ok())
        && let Some(found) = host.store.read(|db| db.find(id))?
    {
        if found.archived {
            return Err(Error::Usage(archived_message(id)));
        }
        key = found.key;
    }
    if agent.is_some() && key.agent() != named {
        return Err(Error::Usage(format!("the session {key} does not belong to agent {named}")));
    }
    host.agent(Some(key.agent().as_str()))?;
    Ok(key)
}

/// Where a request goes, checked.
pub(crate) struct Scope {
    pub key: SessionKey,
    pub workspace: Option<PathBuf>,
    pub model: Option<String>,
    chat: Option<Chat>,
    stranger: bool,
}

impl Request {
    pub(crate) fn scope(&self, host: &Host) -> Result<Scope, Error> {
        let key = session_key(host, self.agent.as_deref(), self.session.as_deref())?;
        let workspace = self.workspace.as_deref().map(host::absolute).transpose()?;
        if workspace
            .as_deref()
            .is_some_and(|folder| folder.to_str().is_none() || folder.is_file() || host.config.home.is_reserved(folder))
        {
            return Err(Error::Usage(
                "a workspace must be a folder with a UTF-8 name, and not one of creel's own".into(),
            ));
        }
        Ok(Scope {
            key,
            workspace,
            model: self.model.clone(),
            chat: self.extras.chat.clone(),
            stranger: self.extras.stranger,
        })
    }
}

impl Scope {
    pub fn with_origin(&self, mut chain: Chain) -> Chain {
        chain.steps.extend((self.stranger && !chain.is_a_strangers()).then_some(Step::Stranger));
        chain
    }

    /// Opens the session, which is made unless it is a subagent.
    pub fn open(&self, tx: &mut Tx<'_>) -> Result<Session, Error> {
        if self.key.kind() == "subagent" && tx.find(&self.key.to_string())?.is_none_or(|session| session.archived) {
            return Err(Error::Unknown(format!(
                "the subagent {} does not exist, or has been archived; `creel sessions restore` brings one back",
                self.key
            )));
        }
        Ok(tx.open_session(&self.key)?)
    }

    /// Opens a request with the session's own authority.
    pub fn begin(&self, host: &Host, tx: &mut Tx<'_>) -> Result<(Session, Stack), Error> {
        let (session, agent) = (self.open(tx)?, self.key.agent());
        let request = tx.new_request(session.id, host.agent(Some(agent.as_str()))?.budget)?;
        let (chain, budgets) = match (tx.note::<ChildSpec>(session.id)?, self.workspace.clone()) {
            (Some(_), Some(_)) => {
                return Err(Error::Usage("a subagent keeps the workspace that it was spawned with".into()));
            }
            (Some(spec), None) => (spec.chain, spec.budgets),
            (None, workspace) => (host.root_chain(agent, workspace, &session.uuid), Vec::new()),
        };
        let (chain, model, chat) = (self.with_origin(chain), self.model.clone(), self.chat.clone());
        Ok((session, Stack { chain, request, budgets, hops: 0, model, chat }))
    }
}

pub(crate) fn submit(host: &Arc<Host>, request: Request) -> Result<Ticket, Error> {
    let scope = request.scope(host)?;
    let (text, Extras { files, once, past, steers, tap, .. }) = (request.message, request.extras);
    if (text.trim().is_empty() && files.is_empty()) || text.len() > MAX_MESSAGE_BYTES {
        return Err(Error::Usage(
            "a message must hold some text, and at most 1 MiB; put more in a file in the workspace".into(),
        ));
    }
    let (message, attached) = uploads::attach(host, &scope, host.mask.masked(text), files)?;
    let past: Vec<_> = past.into_iter().map(|message| (creel_core::now(), host.mask.message(message))).collect();
    host.write(|tx| {
        if let Some(earlier) = once.as_ref().map(|id| tx.seen(id)).transpose()?.flatten() {
            let taken = || Error::Usage("a message with this id has been answered".into());
            return Ok(Ticket::new(earlier.ok_or_else(taken)?, &scope.key));
        }
        let (session, stack) = scope.begin(host, tx)?;
        let spec = tx.note::<ChildSpec>(session.id)?;
        acp::check_mail(spec.as_ref(), &stack.chain).map_err(|refusal| Error::Usage(refusal.to_string()))?;
        if spec.as_ref().is_none_or(|spec| spec.acp.is_none()) {
            brain::models_for(host, &session, spec.as_ref(), stack.model.as_ref())
                .and_then(|models| brain::check(host, &models[0]))
                .map_err(Error::Usage)?;
        }
        if tx.mail_count(session.id)? >= MAX_QUEUED_MESSAGES {
            let key = &session.key;
            return Err(Error::Busy(format!(
                "{key} already has {MAX_QUEUED_MESSAGES} messages waiting; try again later"
            )));
        }
        if !past.is_empty() {
            tx.seed(&session, &past)?;
        }
        once.iter().try_for_each(|id| tx.see(id, Some(stack.request)).map(drop))?;
        tx.post(&session, &stack, message, steers)?;
        host.taps.lock().extend(tap.map(|tap| (stack.request, (session.id, tap))));
        attached.keep();
        Ok(Ticket::new(stack.request, &session.key))
    })
}

pub(crate) fn resume(host: &Arc<Host>) -> Result<Vec<Ticket>, Error> {
    let (open, trees) = host.store.read(|db| Ok((db.open_requests()?, db.live_trees()?)))?;
    let mut adopted = std::collections::HashSet::new();
    for tree in trees {
        adopted.extend(host.adopt(tree)?.then_some(tree));
    }
    let ours = open.into_iter().filter(|(_, session)| adopted.contains(&session.tree));
    Ok(ours.map(|(request, session)| Ticket::new(request, &session.key)).collect())
}

pub(crate) async fn wait(host: &Host, ticket: &Ticket) -> Result<Response, Error> {
    let is_over =
        |state: RequestState| state.settled && (state.status == Status::Completed || !host.scheduler.is_winding_down());
    host.until(|db| Ok(is_over(db.request(ticket.request)?).then_some(()))).await?;
    response(host, ticket)
}

/// What has come of the request so far. Its status is `Running` until it has settled.
pub(crate) fn response(host: &Host, ticket: &Ticket) -> Result<Response, Error> {
    let (state, runs) = host.store.read(|db| {
        let runs = db.runs_in(ticket.request)?.into_iter().map(|run| SubagentResult::of(db, run));
        Ok((db.request(ticket.request)?, runs.collect::<Result<Vec<_>, _>>()?))
    })?;
    let (status, error) = match unfinished(&runs).filter(|_| state.status == Status::Completed) {
        _ if !state.settled => (Status::Running, None),
        Some(run) => (
            Status::Timeout,
            Some(format!(
                "the subagent {} timed out, so the reply is partial",
                run.label.as_ref().unwrap_or(&run.session_key)
            )),
        ),
        None => (state.status, state.error),
    };
    Ok(Response {
        session_key: ticket.session_key.clone(),
        status,
        reply: state.reply,
        error,
        subagent_results: runs,
        usage: state.usage,
    })
}

/// A run that timed out, and that no later run of the same session, label or task made up for.
fn unfinished(runs: &[SubagentResult]) -> Option<&SubagentResult> {
    let mut done = std::collections::HashSet::new();
    runs.iter().rev().find(|run| {
        let mut names = [Some(&run.session_key), run.label.as_ref(), Some(&run.task)].into_iter().flatten();
        if run.status == Status::Completed {
            done.extend(names.clone());
        }
        run.status == Status::Timeout && !names.any(|name| done.contains(name))
    })
}
