//! A model that the embedding program provides.

use creel_core::{Ids, Part, Reply, ToolSpec, Usage};
use creel_models::{Completion, ErrorKind, StopReason};
use futures::future::BoxFuture;
use serde_json::Value;

use crate::Message;

/// More tokens than any reply has. The sums of such counts still fit the store.
const MAX_TOKENS: u64 = 1 << 32;

/// A model of your own. Add it with [`Options::model`](crate::Options::model).
///
/// creel treats it like any provider's: it keeps secrets out of its requests, compacts the conversation to its window,
/// retries it, falls back from it, and charges its calls to the budgets.
pub trait Model: Send + Sync + 'static {
    /// Answers one request. The future is dropped if the turn is stopped or runs out of time.
    fn reply(&self, request: ModelRequest<'_>) -> impl Future<Output = Result<ModelReply, ModelError>> + Send;

    /// How many tokens a request and its reply may have together.
    fn context_window(&self) -> u32 {
        128_000
    }

    /// Whether its replies give their cost. A budget in dollars refuses a model whose replies do not.
    fn reports_cost(&self) -> bool {
        false
    }
}

/// What a [`Model`] is asked.
#[non_exhaustive]
pub struct ModelRequest<'a> {
    /// The session whose turn it is.
    pub session_key: String,
    /// The system prompt.
    pub system: String,
    /// The conversation, oldest first.
    pub messages: Vec<Message>,
    /// The tools that it may call.
    pub tools: Vec<ToolSpec>,
    pub(crate) sink: &'a mut (dyn FnMut(&str) + Send),
}

impl ModelRequest<'_> {
    /// Shows a piece of the reply's text as it comes. The [`ModelReply`] must still hold the whole text.
    pub fn stream(&mut self, text: &str) {
        (self.sink)(text);
    }
}

/// A whole reply. One that was cut off is a [`ModelError`], so that it never passes as complete.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ModelReply {
    text: String,
    calls: Vec<(String, Value)>,
    usage: Usage,
}

impl ModelReply {
    /// A reply with this text, which may be empty if it calls a tool. With no call, it ends the turn.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds a tool call. The model is asked again once every call has its result.
    pub fn call(mut self, tool: impl Into<String>, arguments: Value) -> Self {
        self.calls.push((tool.into(), arguments));
        self
    }

    /// What the reply used, for budgets and totals.
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    pub(crate) fn into_completion(self, model: &str, ids: &dyn Ids) -> Result<Completion, creel_models::Error> {
        let Usage { input, output, usd } = self.usage;
        if input > MAX_TOKENS || output > MAX_TOKENS || !usd.is_finite() || usd < 0.0 {
            let cause = format!("its usage is impossible: {input} tokens in, {output} out, ${usd}");
            return Err(creel_models::Error::new(ErrorKind::Unreadable, cause));
        }
        let mut parts = Vec::new();
        if !self.text.is_empty() {
            parts.push(Part::Text(self.text));
        }
        for (name, arguments) in self.calls {
            let id = format!("call_{}", ids.uuid().simple());
            parts.push(Part::Call(creel_core::ToolCall { id, name, arguments: arguments.to_string(), opaque: None }));
        }
        let reply = Reply { model: model.into(), parts, data: None, usage: self.usage };
        Ok(Completion { reply, stop: StopReason::Finished })
    }
}

/// Why a [`Model`] gave no whole reply. Each text is the cause, as the user is to see it.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The same request may work a little later, so it is retried.
    #[error("{0}")]
    Unavailable(String),
    /// The request is longer than the model takes, so it is compacted and sent again.
    #[error("{0}")]
    TooLong(String),
    /// Anything else. A fallback model takes over, or the turn fails.
    #[error("{0}")]
    Failed(String),
}

impl ModelError {
    pub(crate) fn into_provider_error(self) -> creel_models::Error {
        let kind = match self {
            Self::Unavailable(_) => ErrorKind::Unavailable,
            Self::TooLong(_) => ErrorKind::TooLong,
            Self::Failed(_) => ErrorKind::Unreadable,
        };
        creel_models::Error::new(kind, self.to_string())
    }
}

/// A [`Model`] of any type.
pub(crate) trait AnyModel: Send + Sync {
    fn reply<'a>(&'a self, request: ModelRequest<'a>) -> BoxFuture<'a, Result<ModelReply, ModelError>>;
    fn context_window(&self) -> u32;
    fn reports_cost(&self) -> bool;
}

impl<M: Model> AnyModel for M {
    fn reply<'a>(&'a self, request: ModelRequest<'a>) -> BoxFuture<'a, Result<ModelReply, ModelError>> {
        Box::pin(Model::reply(self, request))
    }

    fn context_window(&self) -> u32 {
        Model::context_window(self)
    }

    fn reports_cost(&self) -> bool {
        Model::reports_cost(self)
    }
}
