//! Runs creel's agents, their sessions and their subagents, inside your own program.
//!
//! ```no_run
//! # async fn example() -> Result<(), creel_runtime::Error> {
//! use creel_runtime::{Options, Request, Runtime};
//!
//! let runtime = Runtime::open(Options::default())?;
//! let response = runtime.run(Request::new("TODO").model("wasm/survey").workspace(".")).await?;
//! println!("{}: {}", response.status, response.reply);
//! # Ok(()) }
//! ```
//!
//! Turns and tool calls run on the Tokio runtime in which [`Runtime::open`] was called, and do file and database I/O
//! on its threads. A server should give creel a multi-threaded runtime of its own.

#![warn(missing_docs)]

mod acp;
mod arguments;
mod brain;
mod caller;
mod error;
mod event;
mod gate;
mod host;
mod jobs;
#[doc(hidden)]
#[allow(missing_docs, reason = "it is internal")]
pub mod operator;
#[allow(missing_docs, reason = "its types are public only through `operator`")]
mod plugins;
mod prompt;
mod reload;
mod request;
mod scheduler;
mod schema;
mod skills;
#[allow(missing_docs, reason = "it is public only through `operator`")]
mod tally;
mod tools;
mod turn;
mod uploads;

use std::sync::Arc;

pub use caller::Caller;
pub use creel_core::{Content, Status, ToolOutput, ToolSpec, Usage};
pub use error::Error;
pub use event::{Event, Events};
use host::Host;
pub use host::Options;
pub use request::{Request, Response, SubagentResult, Ticket};

/// One process's handle on a creel home. Clones share it, and several processes may share the home.
///
/// It follows the config: an edit, such as `creel revoke` makes, holds from the next tool call.
#[derive(Clone)]
pub struct Runtime(Arc<reload::Reloader>);

impl Runtime {
    /// Reads the config and opens the store. It must be called within a Tokio runtime, and compiles nothing.
    pub fn open(options: Options) -> Result<Self, Error> {
        Ok(Self(Host::open(&options)?.reloader()))
    }

    fn host(&self) -> Arc<Host> {
        self.0.host()
    }

    /// Sends a message, and returns once all that follows from it has settled.
    pub async fn run(&self, request: Request) -> Result<Response, Error> {
        self.wait(&self.submit(request)?).await
    }

    /// Stores a message and starts work on it. Once this returns, a crash cannot lose the message.
    pub fn submit(&self, request: Request) -> Result<Ticket, Error> {
        request::submit(&self.0.refresh(), request)
    }

    /// Waits until the request's whole tree has settled. Dropping the future does not stop the work.
    pub async fn wait(&self, ticket: &Ticket) -> Result<Response, Error> {
        request::wait(&self.host(), ticket).await
    }

    /// Calls tools under an agent's grants, without a model. `None` is the default agent.
    pub fn caller(&self, agent: Option<&str>) -> Result<Caller, Error> {
        Caller::new(&self.host(), agent.into_iter().fold(Request::default(), Request::agent), false)
    }

    /// What happens from now on in the sessions that this process drives.
    pub fn events(&self) -> Events {
        Events(self.host().events.subscribe())
    }

    /// Cancels the work of a session and its descendants, in whichever process. Returns how many had any.
    pub fn stop(&self, session_key: &str) -> Result<usize, Error> {
        self.host().stop(session_key)
    }

    /// Takes over the work that dead processes left open, and returns the requests that it belongs to.
    pub fn resume(&self) -> Result<Vec<Ticket>, Error> {
        request::resume(&self.host())
    }

    /// Waits until this process has no work left. Call it before exiting, or the rest waits for [`Self::resume`].
    pub async fn settle(&self) -> Result<(), Error> {
        self.host().until(|db| Ok((!db.is_driving()?).then_some(()))).await
    }
}
