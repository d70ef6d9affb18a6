//! The library's handle.

use std::sync::Arc;

use creel_core::Stop;
use creel_grants::approvals::Answer;
use creel_store::Session;

use crate::blocking::block_on;
use crate::parts::{Foundations, Parts};
use crate::subscribers::Follower;
use crate::{Caller, Error, Events, Options, Request, RequestStream, Response, Ticket, TranscriptEntry, names};

/// One process's handle on a creel home. Clones share it, and several processes may share the home.
///
/// It follows the config: an edit, such as `creel revoke` makes, holds from the next tool call. The methods that are not
/// async block their thread until the store has answered.
#[derive(Clone)]
pub struct Runtime(Arc<Parts>);

impl Runtime {
    /// Reads the config and opens the store. It must be called within a Tokio runtime, and compiles nothing.
    pub fn open(options: Options) -> Result<Self, Error> {
        Self::on(Foundations::open(&options)?)
    }

    #[doc(hidden)]
    pub fn on(foundations: Foundations) -> Result<Self, Error> {
        Ok(Self(Arc::new(Parts::assemble(foundations)?)))
    }

    #[doc(hidden)]
    pub fn parts(&self) -> &Arc<Parts> {
        &self.0
    }

    /// Sends a message, and returns once all that follows from it has finished.
    pub async fn run(&self, request: Request) -> Result<Response, Error> {
        let ticket = self.0.intake.submit(request).await?;
        self.wait(&ticket).await
    }

    /// Sends a message, and gives the events of the work that follows from it, and then its response.
    pub async fn stream(&self, request: Request) -> Result<RequestStream, Error> {
        let (sender, events) = tokio::sync::mpsc::unbounded_channel();
        let follower = Some(Follower { events: sender, wants_whole_tree: true });
        let ticket = self.0.intake.submit(Request { follower, ..request }).await?;
        Ok(RequestStream::new(self.0.responses.clone(), ticket, events))
    }

    /// Stores a message and starts work on it. Once this returns, a crash cannot lose the message.
    pub fn submit(&self, request: Request) -> Result<Ticket, Error> {
        block_on(self.0.intake.submit(request))
    }

    /// Waits until the request's whole tree has finished. Dropping the future does not stop the work.
    pub async fn wait(&self, ticket: &Ticket) -> Result<Response, Error> {
        self.0.responses.wait(ticket).await
    }

    /// Every message of a session, oldest first. `session` is a key, a name under the default agent, or a session id.
    pub async fn transcript(&self, session: &str) -> Result<Vec<TranscriptEntry>, Error> {
        let session = self.find_session(session).await?;
        Ok(self.0.store.transcript(session.id).await?.iter().map(TranscriptEntry::of).collect())
    }

    /// Calls tools under an agent's grants, without a model. `None` is the default agent.
    pub fn caller(&self, agent: Option<&str>) -> Result<Caller, Error> {
        let request = Request { agent: agent.map(String::from), ..Request::default() };
        block_on(Caller::for_request(&self.0, &request, false))
    }

    /// What happens from now on in the sessions that this process drives.
    pub fn events(&self) -> Events {
        self.0.subscribers.subscribe()
    }

    /// Cancels the work of a session and its descendants, in whichever process. Returns how many had any.
    ///
    /// Their native programs end too: those of this process before it returns, and those of another within a second.
    pub fn stop(&self, session_key: &str) -> Result<usize, Error> {
        block_on(async {
            let session = self.find_session(session_key).await?;
            let stopped = self.0.store.stop(session.id, Stop::ByUser).await?;
            self.0.toolbox.programs.end_stopped();
            Ok(stopped)
        })
    }

    /// Says yes to an [`Event::Approval`](crate::Event::Approval): for one call, or for an access until its request ends.
    /// It fails if the question is no longer open.
    pub async fn approve(&self, id: &str) -> Result<(), Error> {
        self.0.owners.answer(id, Answer::once("library")).await.map(drop)
    }

    /// Says no to an [`Event::Approval`](crate::Event::Approval). The model is told the `reason`.
    pub async fn deny(&self, id: &str, reason: Option<&str>) -> Result<(), Error> {
        self.0.owners.answer(id, Answer::deny("library", reason.map(String::from))).await.map(drop)
    }

    /// Takes over the work that dead processes left open, and returns the requests that it belongs to.
    pub fn resume(&self) -> Result<Vec<Ticket>, Error> {
        block_on(self.0.intake.resume())
    }

    /// Waits until this process has no work left. Call it before exiting, or the rest waits for [`Self::resume`].
    pub async fn settle(&self) -> Result<(), Error> {
        self.0.responses.wait_for_all().await
    }

    async fn find_session(&self, name: &str) -> Result<Session, Error> {
        let setup = self.0.toolbox.setup();
        names::find_session(&setup.config, &self.0.store, name).await
    }
}
