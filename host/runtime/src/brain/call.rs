//! One call of a model: its cost, its live text, and its retries.

use std::time::Duration;

use creel_core::{Thinking, Usage};
use creel_models::{Completion, Delta, Error, ErrorKind, Model, Request};
use creel_store::Call;

use crate::Event;
use crate::turn::{Halt, Scene};

const RETRIES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(400);
/// A provider that asks for a longer wait gives way to a fallback, or fails the turn at once.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A model may think, or a local one read its prompt, for minutes before it sends anything.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const IDLE_TIMEOUT_WITH_FALLBACK: Duration = Duration::from_secs(300);

/// Calls one model for one turn.
pub(super) struct ModelCalls<'a> {
    pub scene: &'a Scene<'a>,
    pub model: &'a Model<'a>,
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
        if let Some(seconds) = self.model.provider().idle_timeout_seconds {
            return Duration::from_secs(seconds.into());
        }
        if !self.has_fallback {
            return IDLE_TIMEOUT;
        }
        let Scene { host, spec, .. } = self.scene;
        let turn_millis = spec.map_or(Some(host.turn_timeout()), |spec| spec.timeout);
        let third = turn_millis.map(|millis| Duration::from_millis(millis.unsigned_abs() / 3));
        third.unwrap_or(Duration::MAX).min(IDLE_TIMEOUT_WITH_FALLBACK)
    }

    /// Repeats the request while it fails for a passing reason. The caller must store the usage of a completion.
    pub async fn call(&self, request: &Request<'_>, audience: Audience) -> Result<Result<Completion, Error>, Halt> {
        let mut retries = 0;
        loop {
            let mut error = match self.attempt(request, audience).await? {
                Ok(completion) => return Ok(Ok(completion)),
                Err(error) => error,
            };
            report(self.scene, self.model.name, &error);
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
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }

    /// Stores the usage of a completion that does not become a reply in the transcript.
    pub fn pay(&self, usage: Usage) -> Result<(), Halt> {
        Ok(self.scene.host.write(|tx| tx.add_usage(self.scene.turn, usage))?)
    }

    /// One request, charged to the budgets before it starts.
    async fn attempt(&self, request: &Request<'_>, audience: Audience) -> Result<Result<Completion, Error>, Halt> {
        let Scene { host, session, turn, progress, .. } = self.scene;
        if let Some(spent) = host.write(|tx| tx.charge(turn, Call::Model { priced: self.model.price().is_some() }))? {
            return Err(spent.into());
        }
        progress.streamed.lock().clear();
        let show_text = |text: String| {
            if !text.is_empty() {
                host.emit_in(turn, || Event::Text { session_key: session.key.to_string(), text });
            }
        };
        let show_thinking = |text: String| {
            if !text.is_empty() {
                host.emit(|| Event::Thinking { session_key: session.key.to_string(), text });
            }
        };
        let (mut held_text, mut held_thinking) = (String::new(), String::new());
        let mut sink = |delta: Delta<'_>| match delta {
            Delta::Text(piece) if audience == Audience::User => {
                show_thinking(host.mask.masked(std::mem::take(&mut held_thinking)));
                progress.streamed.lock().push_str(piece);
                show_text(host.mask.stream(&mut held_text, piece));
            }
            Delta::Thinking(piece) if request.thinking == Some(Thinking::Stream) => {
                show_thinking(host.mask.stream(&mut held_thinking, piece));
            }
            _ => {}
        };

        let mut unpaid = Unpaid { scene: self.scene, usage: Usage::default() };
        let result = host.models.complete(self.model, request, &mut sink, &mut unpaid.usage).await;
        host.tally.lock().count_model_call(result.is_ok());
        if let Ok(completion) = &result {
            unpaid.usage = Usage::default();
            host.tally.lock().usage += completion.reply.usage;
            show_thinking(host.mask.masked(held_thinking));
            show_text(host.mask.masked(held_text));
        }
        Ok(result.map_err(|error| error.tidied(&host.mask)))
    }
}

/// Tells whoever watches that a request to `model` failed, and that what it streamed is void.
pub(super) fn report(Scene { host, session, turn, .. }: &Scene<'_>, model: &str, error: &Error) {
    host.emit_in(turn, || Event::Retry { session_key: session.key.to_string(), cause: format!("{model}: {error}") });
}

/// What an attempt has used so far. If the attempt fails or is stopped, dropping this charges it to the budgets.
struct Unpaid<'a> {
    scene: &'a Scene<'a>,
    usage: Usage,
}

impl Drop for Unpaid<'_> {
    fn drop(&mut self) {
        let Scene { host, session, turn, .. } = self.scene;
        if self.usage == Usage::default() {
            return;
        }
        host.tally.lock().usage += self.usage;
        if let Err(error) = host.write(|tx| tx.add_usage(turn, self.usage)) {
            tracing::warn!("the tokens of an unfinished reply in {} could not be counted: {error}", session.key);
        }
    }
}
