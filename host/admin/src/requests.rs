//! Sending a message, and learning what has come of it.

use creel_core::Status;
use creel_runtime::internal::{Intake, Responses, archived_message};
use creel_runtime::{Error, Request, Ticket};
use creel_store::{RequestId, Session, Store};
use schemars::JsonSchema;
use serde::Serialize;

use crate::TokenUsage;

/// How a request stands.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestInfo {
    pub request_id: i64,
    pub session_key: String,
    /// `running` until the whole tree has settled.
    pub status: Status,
    pub reply: String,
    pub error: Option<String>,
    pub token_usage: TokenUsage,
}

pub struct Requests<'a> {
    pub(crate) store: &'a Store,
    pub(crate) intake: &'a Intake,
    pub(crate) responses: &'a Responses,
}

impl Requests<'_> {
    /// Stores a message and starts work on it. Once this returns, a crash cannot lose the message.
    pub async fn submit(&self, request: Request) -> Result<Ticket, Error> {
        self.intake.submit(request).await
    }

    /// Takes over the work that dead processes left open, and returns the requests that it belongs to.
    pub async fn resume(&self) -> Result<Vec<Ticket>, Error> {
        self.intake.resume().await
    }

    pub async fn ticket(&self, id: i64) -> Result<Ticket, Error> {
        Ok(Ticket::new(RequestId(id), &self.session_of(id).await?.key))
    }

    /// The key of the session that a request went to. Once that is archived, the key would begin a new conversation.
    pub async fn session_to_continue(&self, id: i64) -> Result<String, Error> {
        let session = self.session_of(id).await?;
        if session.archived {
            return Err(Error::Unknown(archived_message(&session.uuid)));
        }
        Ok(session.key.to_string())
    }

    pub async fn info(&self, ticket: &Ticket) -> Result<RequestInfo, Error> {
        let response = self.responses.so_far(ticket).await?;
        Ok(RequestInfo {
            request_id: ticket.id(),
            session_key: response.session_key,
            status: response.status,
            reply: response.reply,
            error: response.error,
            token_usage: response.usage.into(),
        })
    }

    async fn session_of(&self, id: i64) -> Result<Session, Error> {
        let explained = |error| match error {
            creel_store::Error::Missing => Error::Unknown(format!("there is no request {id}")),
            error => error.into(),
        };
        let request = self.store.request(RequestId(id)).await.map_err(explained)?;
        self.store.session(request.session).await.map_err(explained)
    }
}
