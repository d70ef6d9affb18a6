//! The models that exist, and which of them a turn uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_core::Usage;
use creel_core::config::Config;
use creel_core::config::models::COMPONENT_PREFIX;
use creel_grants::{Chain, Refusal};
use creel_store::{ChildSpec, Session};
use creel_tools::{Plugin, Setup};
use parking_lot::Mutex;

use crate::Error;
use crate::custom_model::AnyModel;

#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    #[error(
        "no model is chosen: run `creel init`, pass --model, or set agents.defaults.model. `creel models list` shows \
         those that are usable here; wasm/survey needs no key"
    )]
    NoneChosen,
    /// The text lists the known models.
    #[error("{0}")]
    Unknown(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl From<ChoiceError> for Error {
    fn from(error: ChoiceError) -> Self {
        Self::Usage(error.to_string())
    }
}

/// The model calls of this process so far.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, Default)]
pub struct ModelCounts {
    pub calls: u64,
    pub errors: u64,
    pub usage: Usage,
}

#[doc(hidden)]
pub struct Models {
    /// For the providers that the config names.
    pub(crate) client: creel_models::Client,
    /// The embedding program's, by name.
    pub(crate) custom: BTreeMap<String, Arc<dyn AnyModel>>,
    pub(crate) counts: Mutex<ModelCounts>,
}

impl Models {
    pub(crate) fn new(custom: BTreeMap<String, Arc<dyn AnyModel>>) -> Self {
        Self { client: creel_models::Client::default(), custom, counts: Mutex::default() }
    }

    pub fn counts(&self) -> ModelCounts {
        *self.counts.lock()
    }

    pub fn check(&self, setup: &Setup, model: &str) -> Result<(), ChoiceError> {
        if self.custom.contains_key(model) || component_of(setup, model).is_some() {
            return Ok(());
        }
        let Err(unknown) = creel_models::Model::find(&setup.config, model) else { return Ok(()) };
        let mut message = unknown.to_string();
        for plugin in setup.plugins.all().filter(|plugin| plugin.is_brain()) {
            message += &format!(", {COMPONENT_PREFIX}{}", plugin.name());
        }
        for name in self.custom.keys() {
            message += &format!(", {name}");
        }
        Err(ChoiceError::Unknown(message))
    }

    /// The chain that a turn of `model` runs under: `chain`, and for a component what it declared.
    pub fn bind(&self, setup: &Setup, chain: &Chain, model: &str) -> Result<Chain, ChoiceError> {
        self.check(setup, model)?;
        match component_of(setup, model) {
            Some(brain) => Ok(setup.bind_brain(chain, brain)?),
            None => Ok(chain.clone()),
        }
    }
}

/// The component that `model` names, if it names one.
pub(crate) fn component_of<'a>(setup: &'a Setup, model: &str) -> Option<&'a Arc<Plugin>> {
    setup.plugins.brain(model.strip_prefix(COMPONENT_PREFIX)?)
}

/// A turn's model, then its fallbacks. Never empty. `asked` is the request's choice.
pub fn models_for(
    config: &Config,
    session: &Session,
    spec: Option<&ChildSpec>,
    asked: Option<&str>,
) -> Result<Vec<String>, ChoiceError> {
    let models = if let Some(model) = asked.or(session.model.as_deref()) {
        vec![model.into()]
    } else if let Some(spec) = spec {
        spec.models.clone()
    } else {
        let choice = config.agent(session.key.agent()).and_then(|agent| agent.model.as_ref());
        choice.map(|choice| choice.0.clone()).unwrap_or_default()
    };
    if models.is_empty() { Err(ChoiceError::NoneChosen) } else { Ok(models) }
}
