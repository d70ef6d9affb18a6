//! Messages that a client of the API sends to a session that it names.

use creel_core::{Message, Sender, Status};
use creel_runtime::internal::{Intake, Upload};
use creel_runtime::{Error, Request, Ticket};
use creel_store::{ChildSpec, Ending, EndingId, Window};

use crate::Sessions;

const MAX_ID_BYTES: usize = 200;
/// What is sent again in place of a subagent's result.
const GO_ON: &str = "Your last turn was cut short. Go on from where it stopped.";

pub struct SessionMessage {
    pub text: String,
    /// For this message only.
    pub model: Option<String>,
    /// A later message with the same id to the same session stores nothing, and gets this one's ticket.
    pub id: Option<String>,
    pub is_draft: bool,
    pub files: Vec<Upload>,
    pub traceparent: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("the session is {0}, so there is nothing to steer; send it a message instead")]
pub struct NothingToSteer(Status);

pub struct Messages<'a> {
    pub(crate) sessions: Sessions<'a>,
    pub(crate) intake: &'a Intake,
}

impl Messages<'_> {
    pub async fn send(&self, session: &str, message: SessionMessage) -> Result<Ticket, Error> {
        self.intake.submit(self.request(session, message).await?).await
    }

    /// Puts the message into the turn that is under way.
    pub async fn steer(&self, session: &str, message: SessionMessage) -> Result<Result<Ticket, NothingToSteer>, Error> {
        let status = self.sessions.find(session).await?.status;
        if !status.is_live() {
            return Ok(Err(NothingToSteer(status)));
        }
        let request = self.request(session, message).await?.steering();
        self.intake.submit(request).await.map(Ok)
    }

    /// Sends the message that began a turn once more, with its model, workspace and draft. A second retry of that turn
    /// stores nothing.
    pub async fn retry(&self, session: &str, ending: i64) -> Result<Ticket, Error> {
        let (store, found) = (self.sessions.store, self.sessions.find(session).await?);
        let unknown = || Error::Unknown(format!("no turn of {} that was cut short has the ending {ending}", found.key));
        let Some(Ending { opening, scope: Some(scope), .. }) = store.ending(found.id, EndingId(ending)).await? else {
            return Err(unknown());
        };
        let spawned = store.note::<ChildSpec>(found.id).await?.map(|spec| spec.chain);
        // A retry has the operator's authority, which a guest's or another session's words must not gain.
        if spawned.as_ref().map_or(!scope.chain.steps.is_empty(), |own| *own != scope.chain) {
            let why = "that turn had less authority than a message from you has, so it is not retried; write your own";
            return Err(Error::Conflict(why.into()));
        }
        let entries = store.transcript_part(found.id, Window::From(opening), 1).await?.entries;
        let text = match entries.into_iter().next().map(|entry| entry.message) {
            Some(Message::User { text, sender: Sender::Requester, .. }) => text,
            _ => GO_ON.into(),
        };
        let (id, is_draft) = (Some(format!("retry {ending}")), !scope.chain.drafts.is_empty());
        let message = SessionMessage { text, model: scope.model, id, is_draft, files: Vec::new(), traceparent: None };
        let request = self.request(&found.uuid, message).await?;
        let request = match scope.chain.workspace.filter(|_| spawned.is_none()) {
            Some(folder) => request.workspace(folder),
            None => request,
        };
        self.intake.submit(request).await
    }

    async fn request(
        &self,
        session: &str,
        SessionMessage { text, model, id, is_draft, files, traceparent }: SessionMessage,
    ) -> Result<Request, Error> {
        let key = self.sessions.resolve(session).await?;
        let mut request = Request::new(text).session(&key).files(files).traceparent(traceparent);
        if let Some(id) = id {
            if id.is_empty() || id.len() > MAX_ID_BYTES {
                return Err(Error::Usage(format!("an id must have from 1 to {MAX_ID_BYTES} bytes")));
            }
            request = request.once(format!("api/{key}\n{id}"));
        }
        if let Some(model) = model {
            request = request.model(model);
        }
        Ok(if is_draft { request.draft() } else { request })
    }
}
