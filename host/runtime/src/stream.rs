//! One request's events, and then its response.

use futures::future::BoxFuture;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::responses::Responses;
use crate::{Error, Event, Response, Ticket};

/// A request that is under way. Dropping it does not stop the work.
pub struct RequestStream {
    ticket: Ticket,
    events: UnboundedReceiver<Event>,
    state: State,
}

enum State {
    Waiting(BoxFuture<'static, Result<Response, Error>>),
    Finished(Result<Response, Error>),
}

impl RequestStream {
    pub(crate) fn new(responses: Responses, ticket: Ticket, events: UnboundedReceiver<Event>) -> Self {
        let awaited = ticket.clone();
        Self { ticket, events, state: State::Waiting(Box::pin(async move { responses.wait(&awaited).await })) }
    }

    /// The stored request.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// The next event of a turn that this process runs for the request, in its own session or any other; `None` once the
    /// request has finished. Events wait until they are read, so none is missed.
    pub async fn next(&mut self) -> Option<Event> {
        if let State::Waiting(response) = &mut self.state {
            tokio::select! {
                biased;
                Some(event) = self.events.recv() => return Some(event),
                response = response => self.state = State::Finished(response),
            }
        }
        self.events.try_recv().ok()
    }

    /// Waits until the request has finished, and skips the events that are left.
    pub async fn finish(self) -> Result<Response, Error> {
        drop(self.events);
        match self.state {
            State::Waiting(response) => response.await,
            State::Finished(response) => response,
        }
    }
}
