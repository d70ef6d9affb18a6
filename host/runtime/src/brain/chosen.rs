//! The model that a turn is using: a provider's, or the embedding program's.

use creel_core::Usage;
use creel_models::{Completion, Delta, Error, ErrorKind, Offer, Request};

use crate::custom_model::AnyModel;
use crate::turn::TurnContext;
use crate::{Message, ModelRequest};

/// The share of a custom model's window that is kept for its reply, and the most tokens that this may be.
const REPLY_SHARE: u32 = 4;
const LONGEST_REPLY: u32 = 32_000;

#[derive(Clone)]
pub(super) enum Chosen<'a> {
    Provider(Box<creel_models::Model<'a>>),
    Custom { name: &'a str, model: &'a dyn AnyModel },
}

impl<'a> Chosen<'a> {
    /// It may ask the model's server for its window.
    pub async fn find(context: TurnContext<'a>, name: &'a str) -> Result<Self, Error> {
        if let Some(model) = context.models.custom.get(name) {
            return Ok(Self::Custom { name, model: &**model });
        }
        let found = creel_models::Model::find(context.config(), name);
        let mut model = found.map_err(|unknown| Error::new(ErrorKind::UnknownModel, unknown.to_string()))?;
        Box::pin(context.models.client.learn_window(&mut model)).await?;
        Ok(Self::Provider(Box::new(model)))
    }

    pub fn name(&self) -> &'a str {
        match self {
            Self::Provider(model) => model.name,
            Self::Custom { name, .. } => name,
        }
    }

    /// How many tokens a request may hold, and still leave room for the reply.
    pub fn input_limit(&self) -> u32 {
        match self {
            Self::Provider(model) => model.input_limit(),
            Self::Custom { model, .. } => model.context_window().saturating_sub(self.reply_limit()),
        }
    }

    pub fn reply_limit(&self) -> u32 {
        match self {
            Self::Provider(model) => model.reply_limit(),
            Self::Custom { model, .. } => LONGEST_REPLY.min(model.context_window() / REPLY_SHARE),
        }
    }

    /// Its window, if its server would cut a longer prompt in silence.
    pub fn cuts_prompts_at(&self) -> Option<u32> {
        match self {
            Self::Provider(model) if model.cuts_prompts() => model.window(),
            _ => None,
        }
    }

    pub fn is_priced(&self) -> bool {
        match self {
            Self::Provider(model) => model.price().is_some(),
            Self::Custom { model, .. } => model.reports_cost(),
        }
    }

    pub fn idle_timeout_seconds(&self) -> Option<u32> {
        match self {
            Self::Provider(model) => model.provider().idle_timeout_seconds,
            Self::Custom { .. } => None,
        }
    }

    /// One attempt. `used` holds what it has cost so far, also if it fails or is dropped.
    pub async fn complete(
        &self,
        context: TurnContext<'_>,
        request: &Request<'_>,
        sink: &mut (dyn FnMut(Delta<'_>) + Send),
        used: &mut Usage,
    ) -> Result<Completion, Error> {
        let (name, model) = match self {
            Self::Provider(model) => return context.models.client.complete(model, request, sink, used).await,
            Self::Custom { name, model } => (name, model),
        };
        let mut has_streamed = false;
        let mut stream = |text: &str| {
            has_streamed = true;
            sink(Delta::Text(text));
        };
        let asked = ModelRequest {
            session_key: context.session.key.to_string(),
            system: [request.system, request.system_end].concat(),
            messages: request.messages.iter().copied().map(Message::of).collect(),
            tools: request.tools.iter().copied().map(Offer::spec).collect(),
            sink: &mut stream,
        };
        let reply = model.reply(asked).await.map_err(|error| error.into_provider_error())?;
        let completion = reply.into_completion(name, context.ids)?;
        if !has_streamed {
            sink(Delta::Text(&completion.reply.text()));
        }
        Ok(completion)
    }
}
