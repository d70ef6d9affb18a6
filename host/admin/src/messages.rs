//! Messages that a client of the API sends to a session that it names.

use creel_core::Status;
use creel_runtime::internal::Intake;
use creel_runtime::{Error, Request, Ticket};

use crate::Sessions;

const MAX_ID_BYTES: usize = 200;

pub struct SessionMessage {
    pub text: String,
    /// For this message only.
    pub model: Option<String>,
    /// A later message with the same id to the same session stores nothing, and gets this one's ticket.
    pub id: Option<String>,
    pub is_draft: bool,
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

    async fn request(
        &self,
        session: &str,
        SessionMessage { text, model, id, is_draft }: SessionMessage,
    ) -> Result<Request, Error> {
        let key = self.sessions.resolve(session).await?;
        let mut request = Request::new(text).session(&key);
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
