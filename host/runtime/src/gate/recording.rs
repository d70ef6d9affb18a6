//! What the audit log is told of a call.

use std::sync::Arc;
use std::time::Instant;

use creel_core::{Content, ToolOutput, text};
use creel_grants::Refusal;
use creel_sandbox::{Effects, Footprint};
use creel_store::{AuditRecord, CallOutcome, Started};

use super::Gate;
use crate::Host;

/// How many refusals a result spells out. The audit log has the rest.
const SHOWN_REFUSALS: usize = 5;

/// The audit record of a call. If it is dropped once the call has started, the call is recorded as interrupted.
pub(crate) struct Recording {
    host: Arc<Host>,
    pub(super) record: AuditRecord,
    pub(super) footprint: Footprint,
    began: Instant,
    started: Option<Started>,
}

impl Gate {
    /// Prepares the audit record of a call. Nothing is written yet.
    pub fn record(&self, tool: &str, arguments: &str) -> Recording {
        // Masked before it is cut, so that the cut cannot leave half a secret.
        let start =
            |text: &str, bytes| text::shorten(&self.host.mask.masked(text::head(text, 16 << 10)), bytes).into_owned();
        let mut record = AuditRecord::default();
        record.agent_id = self.chain.agent.to_string();
        record.session_key = self.session_key().map(String::from);
        record.tool = start(tool, 80);
        record.arguments = start(arguments, 500);
        let host = self.host.clone();
        Recording { host, record, footprint: Footprint::default(), began: Instant::now(), started: None }
    }

    /// Records a call that no gate could be worked out for, and gives its result.
    pub fn refuse(&self, tool: &str, arguments: &str, refusal: Refusal) -> ToolOutput {
        let mut recording = self.record(tool, arguments);
        let output = recording.refuse_plainly(refusal);
        recording.finish(output)
    }
}

impl Recording {
    /// Puts the call in the log before it runs.
    pub(super) fn start(&mut self) -> Result<(), ToolOutput> {
        let started = self.host.audit.start(&self.record, &self.host.mask).map_err(|error| {
            ToolOutput::error(format!("the call was not run, because it could not be audited: {error}"))
        })?;
        self.started = Some(started);
        Ok(())
    }

    pub(super) fn refuse_plainly(&mut self, refusal: Refusal) -> ToolOutput {
        let output = ToolOutput::error(refusal.to_string());
        self.refuse(Some(refusal), output)
    }

    pub fn refuse(&mut self, refusal: Option<Refusal>, output: ToolOutput) -> ToolOutput {
        self.record.outcome = CallOutcome::Refused;
        self.record.refusals.extend(refusal);
        output
    }

    /// Writes the record, and returns the result with its refusals explained and its secrets masked.
    pub fn finish(mut self, mut output: ToolOutput) -> ToolOutput {
        let mut effects = self.footprint.take();
        if output.is_error && effects.refusals.is_empty() {
            effects.refusals = std::mem::take(&mut effects.probes);
        }
        let explained = effects.refusals.iter().take(SHOWN_REFUSALS).map(ToString::to_string);
        let notes: Vec<String> = explained.chain(std::mem::take(&mut effects.notes)).collect();
        if !notes.is_empty() {
            output.content.push(Content::Text { text: notes.join("\n") });
        }
        self.record.outcome = match self.record.outcome {
            CallOutcome::Refused => CallOutcome::Refused,
            _ if !output.is_error => CallOutcome::Ok,
            _ if effects.refusals.is_empty() => CallOutcome::Error,
            _ => CallOutcome::Refused,
        };
        output.was_refused = self.record.outcome == CallOutcome::Refused;
        self.host.mask.output(&mut output);
        let has_run = self.started.is_some();
        match self.write(effects) {
            Ok(()) => {}
            Err(error) if has_run => {
                output.is_error = true;
                let text = format!("the call ran, but its result could not be audited: {error}");
                output.content.push(Content::Text { text });
            }
            Err(error) => tracing::error!("a call that was not run could not be audited: {error}"),
        }
        output
    }

    fn write(&mut self, Effects { read, written, requests, refusals, dropped, .. }: Effects) -> creel_store::Result {
        let record = &mut self.record;
        (record.read, record.written, record.requests, record.dropped) = (read, written, requests, dropped);
        record.refusals.extend(refusals);
        record.micros = self.began.elapsed().as_micros() as u64;
        let mut tally = self.host.tally.lock();
        tally.tool_calls[record.outcome as usize] += 1;
        tally.tool_seconds += record.micros as f64 / 1e6;
        drop(tally);
        self.host.audit.finish(self.started.take(), record, &self.host.mask)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.started.is_some()
            && let Err(error) = self.write(self.footprint.take())
        {
            tracing::error!("an interrupted call could not be audited: {error}");
        }
    }
}
