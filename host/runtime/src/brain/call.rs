//! One call of a model: its cost, its live text, and its retries.

use std::time::Duration;

use creel_core::{Thinking, Usage};
use creel_grants::budget::Charge;
use creel_models::{Completion, Delta, Error, ErrorKind, Request};
use tracing::Instrument;

use super::chosen::Chosen;
use crate::Event;
use crate::traces::CallSpan;
use crate::turn::{Halt, TurnContext, root_timeout};

const RETRIES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(400);
/// A provider that asks for a longer wait gives way to a fallback, or fails the turn at once.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A model may think, or a local one read its prompt, for minutes before it sends anything.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const IDLE_TIMEOUT_WITH_FALLBACK: Duration = Duration::from_secs(300);

/// Calls one model for one turn.
pub(super) struct ModelCalls<'a> {
    pub context: TurnContext<'a>,
    pub model: Chosen<'a>,
    pub has_fallback: bool,
}

/// Who a reply is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    User,
    /// Its text is not shown as it comes.
    Host,
}

impl ModelCalls<'_> {
    /// With a fallback, it is short enough to leave most of the turn's time to that.
    pub fn idle_timeout(&self) -> Duration {
        if let Some(seconds) = self.model.idle_timeout_seconds() {
            return Duration::from_secs(seconds.into());
        }
        if !self.has_fallback {
            return IDLE_TIMEOUT;
        }
        let turn_millis = self.context.spec.map_or(Some(root_timeout(self.context.config())), |spec| spec.timeout);
        let third = turn_millis.map(|millis| Duration::from_millis(millis.unsigned_abs() / 3));
        third.unwrap_or(Duration::MAX).min(IDLE_TIMEOUT_WITH_FALLBACK)
    }

    /// Repeats the request while it fails for a passing reason. The caller must store the usage of a completion.
    pub async fn call(&self, request: &Request<'_>, audience: Audience) -> Result<Result<Completion, Error>, Halt> {
        let mut retries = 0;
        loop {
            self.context.charge(Charge::ModelCall { is_priced: self.model.is_priced() }).await?;
            let span = tracing::info_span!("model_call", model = self.model.name());
            let mut error = match self.attempt(request, audience).instrument(span).await {
                Ok(completion) => return Ok(Ok(completion)),
                Err(error) => error,
            };
            report(self.context, self.model.name(), &error);
            let gives_way = error.kind == ErrorKind::Silent && self.has_fallback;
            if !error.kind.is_passing() || gives_way || retries == RETRIES {
                return Ok(Err(error));
            }
            let backoff = (FIRST_BACKOFF * 2u32.pow(retries)).mul_f64(0.75 + fastrand::f64() / 2.0);
            let wait = error.retry_after.unwrap_or(backoff);
            if wait > LONGEST_WAIT {
                error.message += &format!(" (it asks to wait {} s)", wait.as_secs());
                return Ok(Err(error));
            }
            note_setback(self.context, self.model.name(), &error);
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }

    /// Stores the usage of a completion that does not become a reply in the transcript.
    pub async fn pay(&self, usage: Usage) -> Result<(), Halt> {
        Ok(self.context.store.add_usage(self.context.turn, self.model.name(), usage).await?)
    }

    async fn attempt(&self, request: &Request<'_>, audience: Audience) -> Result<Completion, Error> {
        let context = self.context;
        let mask = context.mask();
        context.progress.lock().text.clear();
        context.progress.lock().asked = Some((self.model.name().into(), context.clock.now()));
        let show_thinking = |text: String| {
            if !text.is_empty() {
                context.emit(|session_key| Event::Thinking { session_key, text });
            }
        };
        // The end of each is held back while it may be the start of a secret.
        let (mut held_text, mut held_thinking) = (String::new(), String::new());
        let mut sink = |delta: Delta<'_>| match delta {
            Delta::Text(piece) if audience == Audience::User => {
                show_thinking(mask.masked(std::mem::take(&mut held_thinking)));
                context.progress.lock().text.push_str(piece);
                context.emit_text(mask.stream(&mut held_text, piece));
            }
            Delta::Thinking(piece) if request.thinking == Some(Thinking::Stream) => {
                show_thinking(mask.stream(&mut held_thinking, piece));
            }
            _ => {}
        };

        let mut unpaid = Unpaid { context, model: self.model.name(), usage: Usage::default() };
        let span = context.trace.map(|trace| CallSpan::of_model(trace, self.model.name(), request));
        let result = self.model.complete(context, request, &mut sink, &mut unpaid.usage).await;
        if let Some(span) = span {
            span.end_with_reply(&result, unpaid.usage);
        }
        context.models.counts.lock().calls += 1;
        context.progress.lock().asked = None;
        context.progress.lock().setback = None;
        match &result {
            Ok(completion) => {
                unpaid.usage = Usage::default();
                context.models.counts.lock().usage += completion.reply.usage;
                show_thinking(mask.masked(held_thinking));
                context.emit_text(mask.masked(held_text));
            }
            Err(_) => context.models.counts.lock().errors += 1,
        }
        result.map_err(|error| error.tidied(mask))
    }
}

/// Tells whoever watches that a request to `model` failed, and that what it streamed is void.
pub(super) fn report(context: TurnContext<'_>, model: &str, error: &Error) {
    context.emit(|session_key| Event::Retry { session_key, cause: format!("{model}: {error}") });
}

/// Notes that another request follows the one to `model`, which failed.
pub(super) fn note_setback(context: TurnContext<'_>, model: &str, error: &Error) {
    let mut progress = context.progress.lock();
    progress.text.clear();
    progress.setback = Some(format!("{model}: {error}"));
}

/// What an attempt has used so far. If the attempt fails or is stopped, dropping this charges it to the budgets, ahead
/// of any later change of the store.
struct Unpaid<'a> {
    context: TurnContext<'a>,
    model: &'a str,
    usage: Usage,
}

impl Drop for Unpaid<'_> {
    fn drop(&mut self) {
        let TurnContext { store, models, session, turn, .. } = self.context;
        if self.usage == Usage::default() {
            return;
        }
        models.counts.lock().usage += self.usage;
        let (counted, key) = (store.add_usage(turn, self.model, self.usage), session.key.clone());
        if let Ok(tokio) = tokio::runtime::Handle::try_current() {
            tokio.spawn(async move {
                if let Err(error) = counted.await {
                    tracing::warn!("the tokens of an unfinished reply in {key} could not be counted: {error}");
                }
            });
        }
    }
}
