//! What the audit log is told of a call.

use std::sync::Arc;
use std::time::Instant;

use creel_core::{Content, Mask, ToolOutput, text};
use creel_grants::Refusal;
use creel_sandbox::{Effects, Footprint};
use parking_lot::Mutex;

use crate::audit::Started;
use crate::{Access, AuditError, AuditLog, AuditRecord, CallOutcome, CallPlace, Tool};

/// How many refusals a result spells out. The audit log has the rest.
const SHOWN_REFUSALS: usize = 5;
const TOOL_NAME_BYTES: usize = 80;
pub(crate) const ARGUMENT_BYTES: usize = 500;
/// How much of a text is masked before it is cut, so that the cut cannot leave half a secret.
const MASKED_BYTES: usize = 16 << 10;

/// The calls of this process so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct CallCounts {
    /// In the order of [`CallOutcome`].
    pub by_outcome: [u64; 4],
    pub seconds: f64,
}

/// The audit record of a call. If it is dropped once the call has started, the call is recorded as interrupted.
pub struct Recording<'a> {
    log: &'a AuditLog,
    counts: &'a Mutex<CallCounts>,
    mask: Arc<Mask>,
    record: AuditRecord,
    /// Where the call notes what it touches.
    pub footprint: Footprint,
    began: Instant,
    ended: Option<Instant>,
    started: Option<Started>,
}

/// A call that has its result, and whose record is still to be written.
#[must_use]
pub struct EndedCall<'a> {
    /// `None` if it has been recorded as interrupted.
    recording: Option<Recording<'a>>,
    output: ToolOutput,
}

impl EndedCall<'_> {
    pub fn at(mut self, place: CallPlace) -> Self {
        if let Some(recording) = &mut self.recording {
            recording.record.place = Some(place);
        }
        self
    }

    /// See [`Recording::finish`].
    pub fn finish(self) -> ToolOutput {
        match self.recording {
            Some(recording) => recording.finish(self.output),
            None => self.output,
        }
    }
}

impl<'a> Recording<'a> {
    /// Nothing is written yet.
    pub(crate) fn new(
        log: &'a AuditLog,
        counts: &'a Mutex<CallCounts>,
        access: &Access,
        tool: &str,
        arguments: &str,
    ) -> Self {
        let mask = access.setup.mask.clone();
        let start = |text: &str, bytes| text::shorten(&mask.masked(text::head(text, MASKED_BYTES)), bytes).into_owned();
        let record = AuditRecord {
            agent_id: access.chain.agent.to_string(),
            session_key: access.identity.session_key.clone(),
            session_id: access.identity.session_id(),
            tool: start(tool, TOOL_NAME_BYTES),
            arguments: start(arguments, ARGUMENT_BYTES),
            ..AuditRecord::default()
        };
        Self {
            log,
            counts,
            mask,
            record,
            footprint: Footprint::default(),
            began: Instant::now(),
            ended: None,
            started: None,
        }
    }

    pub(crate) fn set_tool(&mut self, tool: &Tool) {
        self.record.tool.clone_from(&tool.spec.name);
        self.record.plugin = tool.plugin.as_ref().map(|plugin| plugin.name().into());
    }

    /// Puts the call in the log before it runs. The error is the result of a call that must not run.
    pub(crate) fn start(&mut self) -> Result<(), ToolOutput> {
        let started = self.log.start(&self.record, &self.mask).map_err(|error| {
            ToolOutput::error(format!("the call was not run, because it could not be audited: {error}"))
        })?;
        self.started = Some(started);
        Ok(())
    }

    /// Notes a refusal, and gives it as a result.
    pub fn refuse(&mut self, refusal: Refusal) -> ToolOutput {
        let output = ToolOutput::error(refusal.to_string());
        self.mark_refused(Some(refusal));
        output
    }

    /// As [`Self::refuse`], in the form that the tool gives its failures.
    pub(crate) fn refuse_tool(&mut self, tool: &Tool, refusal: Refusal) -> ToolOutput {
        self.set_tool(tool);
        let output = tool.refused(&refusal);
        self.mark_refused(Some(refusal));
        output
    }

    pub(crate) fn mark_refused(&mut self, refusal: Option<Refusal>) {
        self.record.outcome = CallOutcome::Refused;
        self.record.refusals.extend(refusal);
    }

    pub(crate) fn end(mut self, output: ToolOutput) -> EndedCall<'a> {
        self.ended = Some(Instant::now());
        EndedCall { recording: Some(self), output }
    }

    pub(crate) fn interrupt(self, output: ToolOutput) -> EndedCall<'a> {
        EndedCall { recording: None, output }
    }

    /// Writes the record, and returns the result with its refusals explained and its secrets masked.
    pub fn finish(mut self, mut output: ToolOutput) -> ToolOutput {
        let mut effects = self.footprint.take();
        if output.is_error && effects.refusals.is_empty() {
            effects.refusals = std::mem::take(&mut effects.probes);
        }
        let explained = effects.refusals.iter().take(SHOWN_REFUSALS).map(ToString::to_string);
        let unshown = effects.refusals.len().saturating_sub(SHOWN_REFUSALS);
        let at_least = if effects.dropped > 0 { "at least " } else { "" };
        let more = (unshown > 0).then(|| format!("and {at_least}{unshown} more, which `creel audit` lists"));
        // The tool may have ended on the same words.
        let last_words = match output.content.last() {
            Some(Content::Text { text }) => text.trim_end_matches([']', '\n']),
            _ => "",
        };
        let notes = explained.chain(more).chain(std::mem::take(&mut effects.notes));
        let notes: Vec<String> = notes.filter(|note| !last_words.ends_with(note)).collect();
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
        self.mask.output(&mut output);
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

    fn write(&mut self, effects: Effects) -> Result<(), AuditError> {
        let record = &mut self.record;
        record.add_effects(effects, &self.mask);
        record.micros = self.ended.unwrap_or_else(Instant::now).duration_since(self.began).as_micros() as u64;
        let mut counts = self.counts.lock();
        counts.by_outcome[record.outcome as usize] += 1;
        counts.seconds += record.micros as f64 / 1e6;
        drop(counts);
        self.log.finish(self.started.take(), record, &self.mask)
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        if self.started.is_some()
            && let Err(error) = self.write(self.footprint.take())
        {
            tracing::error!("an interrupted call could not be audited: {error}");
        }
    }
}
