//! Waits for requests, and tells what came of them.

use std::collections::HashSet;
use std::sync::Arc;

use creel_core::Status;
use creel_core::routing::AnnounceTo;
use creel_store::{RequestId, Store};

use crate::scheduler::Drivers;
use crate::scratch::ScratchCleaner;
use crate::signals::Signals;
use crate::subscribers::Subscribers;
use crate::{Error, Response, SubagentResult, Ticket};

#[derive(Clone)]
#[doc(hidden)]
pub struct Responses {
    pub(crate) store: Store,
    pub(crate) subscribers: Arc<Subscribers>,
    pub(crate) signals: Arc<Signals>,
    pub(crate) drivers: Arc<Drivers>,
    pub(crate) scratch: Arc<ScratchCleaner>,
}

impl Responses {
    /// Waits until nothing that follows from the request is left to do.
    pub async fn wait(&self, ticket: &Ticket) -> Result<Response, Error> {
        let request = ticket.request;
        let mut watcher =
            if self.store.is_clustered() { self.signals.watch_request(request) } else { self.signals.watch() };
        // After its last commit a turn still has an event to send, and one that was stopped has tokens to count.
        while !self.is_finished(request).await? || self.drivers.has_turn_for(request) {
            watcher.changed().await?;
        }
        // Another node's last words may still be on their way.
        if self.subscribers.has_follower(request) {
            self.store.hear_all().await?;
        }
        // A stop or a timeout may be what ended it.
        self.scratch.end_stopped_programs().await;
        self.scratch.finish().await;
        self.so_far(ticket).await
    }

    /// A database that is away will be back, and the work goes on then.
    async fn is_finished(&self, request: RequestId) -> creel_store::Result<bool> {
        match self.store.request(request).await {
            Err(creel_store::Error::Unavailable(_)) => Ok(false),
            state => Ok(state?.is_finished),
        }
    }

    /// Waits until this process drives no tree that has work left.
    pub(crate) async fn wait_for_all(&self) -> Result<(), Error> {
        let mut watcher = self.signals.watch();
        while self.store.is_driving().await? || self.drivers.has_any_turn() {
            watcher.changed().await?;
        }
        self.scratch.finish().await;
        Ok(())
    }

    /// What has come of the request so far. Its status is `Running` until it has finished.
    pub async fn so_far(&self, ticket: &Ticket) -> Result<Response, Error> {
        let state = self.store.request(ticket.request).await?;
        let runs = if state.has_runs { self.store.runs_in(ticket.request).await? } else { Vec::new() };
        let results: Vec<_> =
            runs.into_iter().map(|(run, audience)| SubagentResult::new(run, audience == AnnounceTo::Channel)).collect();
        let mut response = Response {
            session_key: ticket.session_key().into(),
            status: state.status,
            reply: state.reply,
            error: state.error,
            subagent_results: Vec::new(),
            usage: state.usage,
        };
        if !state.is_finished {
            response.status = Status::Running;
            response.error = None;
        } else if state.status == Status::Completed
            && let Some(run) = timeout_not_made_up_for(&results)
        {
            let name = run.label.as_ref().unwrap_or(&run.session_key);
            response.status = Status::Timeout;
            response.error = Some(format!("the subagent {name} timed out, so the reply is partial"));
        }
        response.subagent_results = results;
        Ok(response)
    }
}

/// A run that timed out, with no later run of the same session, label or task that completed.
fn timeout_not_made_up_for(runs: &[SubagentResult]) -> Option<&SubagentResult> {
    let mut completed_later = HashSet::new();
    for run in runs.iter().rev() {
        let mut names = [&run.session_key, &run.task].into_iter().chain(&run.label);
        match run.status {
            Status::Completed => completed_later.extend(names),
            Status::Timeout if !names.any(|name| completed_later.contains(name)) => return Some(run),
            _ => {}
        }
    }
    None
}
