//! Runs the calls of one reply. Read-only ones that follow each other run at once, and results are audited and stored in order.

use std::sync::Arc;

use creel_core::{ToolCall, ToolOutput};
use creel_store::{CallResult, CallState, EntryId, Error, Result, SpawnSpan};
use creel_tools::{CallContext, CallPlace, EndedCall};
use futures::StreamExt;
use futures::stream::FuturesOrdered;

use super::TurnContext;
use crate::Event;
use crate::lanes::Slot;
use crate::session_tools::{AfterCalls, Report, Services, SessionCall};
use crate::traces::CallSpan;

/// A reply may have thousands of calls, and must leave other sessions some of the sandbox's places.
const MAX_AT_ONCE: usize = 16;

/// The calls of a reply that still need a result.
#[derive(Default)]
pub(super) struct OpenCalls {
    pub reply: EntryId,
    /// How many of the reply's calls come before these.
    pub done: usize,
    pub calls: Vec<ToolCall>,
}

pub(super) struct CallRunner<'a> {
    pub context: TurnContext<'a>,
    pub session_tools: &'a Arc<Services>,
    /// The turn's model and its fallbacks, which a spawn hands down.
    pub models: &'a [String],
    pub slot: &'a Arc<Slot>,
}

impl CallRunner<'_> {
    /// Goes on with the calls that a crash left open. One that had started is run again only if that is safe. The others
    /// are reported as cut off.
    pub async fn resume(&self) -> Result<AfterCalls> {
        let TurnContext { store, session, turn, gate, .. } = self.context;
        let mut stored = store.last_calls(session.id).await?;
        let next = stored.open().next().map(|next| next.call.clone());
        if let Some(next) = next
            && let Err(denied) = self.context.waiter.close_stale_question(gate, &next).await?
        {
            store.record_result(CallResult::new(turn, &next, ToolOutput::error(denied.to_string()))).await?;
            if let Some(first) = stored.calls.iter_mut().find(|call| call.state != CallState::Done) {
                first.state = CallState::Done;
            }
        }
        let mut open = OpenCalls { reply: stored.reply, ..OpenCalls::default() };
        let mut after = AfterCalls::GoOn;
        for (position, call) in stored.calls.iter().enumerate() {
            let is_cut_off = call.state == CallState::Started && !gate.traits_of(&call.call.name).is_safe_to_repeat;
            if is_cut_off {
                // Results are stored in order, so the calls before it run first.
                after = after.max(self.run(&open).await?);
                store.record_result(CallResult::new(turn, &call.call, call.cut_off())).await?;
            }
            if is_cut_off || call.state == CallState::Done {
                open.calls.clear();
                open.done = position + 1;
            } else {
                open.calls.push(call.call.clone());
            }
        }
        Ok(after.max(self.run(&open).await?))
    }

    pub async fn run(&self, open: &OpenCalls) -> Result<AfterCalls> {
        let TurnContext { store, session, turn, .. } = self.context;
        let mut after = AfterCalls::GoOn;
        let mut started = open.done;
        let mut rest = &open.calls[..];
        while !rest.is_empty() {
            let (group, later) = rest.split_at(self.group_length(rest));
            rest = later;
            started += group.len();
            self.slot.delay_shutdown().await;
            if group.len() > 1 {
                store.start_calls(turn, open.reply, started).await?;
            }
            // A stop may have been committed, and even have returned, since this task last heard from the store.
            if !store.is_open(turn.id).await? {
                return Err(Error::Stopped);
            }
            let mut running = FuturesOrdered::new();
            for call in group {
                running.push_back(self.execute_traced(open.reply, call));
            }
            for (call, position) in group.iter().zip(started - group.len()..) {
                let Some(executed) = running.next().await else { break };
                let (ended, report, span) = executed?;
                let place = CallPlace { session_id: session.uuid.clone(), message_id: open.reply.0, position };
                let output = ended.at(place).finish();
                self.context.emit_result(call, &output);
                if let Some(span) = span {
                    span.end_with_output(&output);
                }
                after = after.max(report.after);
                if !report.is_stored {
                    store.record_result(CallResult::new(turn, call, output)).await?;
                }
            }
        }
        Ok(after)
    }

    /// How many of the first `calls` run at once.
    fn group_length(&self, calls: &[ToolCall]) -> usize {
        let is_read_only = |call: &&ToolCall| self.context.gate.traits_of(&call.name).is_read_only;
        let length = calls.iter().take(MAX_AT_ONCE).take_while(is_read_only).count();
        // A turn waits for one answer at a time.
        if length > 1 && !self.context.gate.has_ask_lists() { length } else { 1 }
    }

    async fn execute_traced(
        &self,
        reply: EntryId,
        call: &ToolCall,
    ) -> Result<(EndedCall<'_>, Report, Option<CallSpan<'_>>)> {
        let TurnContext { gate, trace, .. } = self.context;
        let mut span = trace.map(|trace| CallSpan::of_tool(trace, call, gate.find(&call.name).is_ok()));
        let (ended, report) = self.execute(reply, call, span.as_ref().map(CallSpan::as_parent)).await?;
        if let Some(span) = &mut span {
            span.stop_clock();
        }
        Ok((ended, report, span))
    }

    async fn execute(
        &self,
        reply: EntryId,
        call: &ToolCall,
        span: Option<SpawnSpan>,
    ) -> Result<(EndedCall<'_>, Report)> {
        let TurnContext { gate, session, turn, waiter, .. } = self.context;
        let ToolCall { name, arguments, .. } = call;
        self.context.emit(|session_key| Event::ToolCall {
            session_key,
            tool: name.clone(),
            arguments: arguments.clone(),
        });
        if !gate.traits_of(name).controls_host {
            let ended =
                gate.run(name, arguments, CallContext { approver: Some(&**waiter), ..CallContext::default() }).await;
            return waiter.take_store_error().map(|()| (ended, Report::default()));
        }
        let call = SessionCall {
            services: self.session_tools.clone(),
            session: session.clone(),
            turn: turn.clone(),
            models: self.models.to_vec(),
            reply,
            call: call.clone(),
            slot: Some(self.slot.clone()),
            waiter: Some(waiter.clone()),
            span,
            report: Default::default(),
        };
        let (ended, report) = call.run(gate, Some(&**waiter)).await?;
        waiter.take_store_error()?;
        if report.has_asked_for_access {
            gate.set_approved(waiter.approved(&waiter.toolbox.setup()).await?);
        }
        Ok((ended, report))
    }
}
