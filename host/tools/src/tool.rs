//! One tool: what a brain is told of it, its traits, and what runs it.

use std::sync::{Arc, OnceLock};

use creel_core::rules::ToolName;
use creel_core::{ToolOutput, ToolSpec};
use creel_grants::Refusal;
use creel_models::Offer;
use serde_json::{Value, json};

use crate::schema::{Schema, SchemaError};
use crate::{Executor, Plugin, Traits};

pub struct Tool {
    pub spec: ToolSpec,
    pub traits: Traits,
    /// `None` for a tool that runs in the host.
    pub plugin: Option<Arc<Plugin>>,
    pub(crate) executor: Arc<dyn Executor>,
    schema: OnceLock<Result<Schema, SchemaError>>,
    offer: OnceLock<Offer>,
    without_programs: OnceLock<Box<Self>>,
}

impl Tool {
    /// A tool that runs in the host.
    pub fn new(spec: ToolSpec, traits: Traits, executor: Arc<dyn Executor>) -> Self {
        Self {
            spec,
            traits,
            plugin: None,
            executor,
            schema: OnceLock::new(),
            offer: OnceLock::new(),
            without_programs: OnceLock::new(),
        }
    }

    pub(crate) fn of_plugin(spec: &ToolSpec, plugin: &Arc<Plugin>) -> Self {
        let traits = if plugin.is_third_party() { Traits::PLAIN } else { Traits::of_built_in(&spec.name) };
        Self { plugin: Some(plugin.clone()), ..Self::new(spec.clone(), traits, plugin.clone()) }
    }

    pub fn policy_name(&self) -> ToolName<'_> {
        let third_party = self.plugin.as_deref().filter(|plugin| plugin.is_third_party());
        ToolName { name: &self.spec.name, plugin: third_party.map(Plugin::name) }
    }

    /// As it stands in a model's request.
    pub fn offer(&self) -> &Offer {
        self.offer.get_or_init(|| Offer::new(&self.spec))
    }

    /// As it is offered to a caller that has no programs.
    pub(crate) fn without_programs(&self) -> &Self {
        if self.traits.program_parameters.is_empty() {
            return self;
        }
        self.without_programs.get_or_init(|| {
            let mut spec = self.spec.clone();
            remove_parameters(&mut spec, self.traits.program_parameters);
            Box::new(Self { plugin: self.plugin.clone(), ..Self::new(spec, self.traits, self.executor.clone()) })
        })
    }

    pub(crate) fn schema(&self) -> Result<&Schema, &SchemaError> {
        self.schema.get_or_init(|| Schema::new(&self.spec.input_schema)).as_ref()
    }

    pub(crate) fn failed(&self, cause: String) -> ToolOutput {
        self.unsuccessful("error", cause)
    }

    pub(crate) fn refused(&self, refusal: &Refusal) -> ToolOutput {
        self.unsuccessful("forbidden", refusal.to_string())
    }

    fn unsuccessful(&self, status: &str, error: String) -> ToolOutput {
        if !self.traits.controls_host {
            return ToolOutput::error(error);
        }
        let mut output = ToolOutput::json(json!({ "status": status, "error": error }));
        output.is_error = true;
        output
    }
}

/// Takes the parameters at these JSON pointers out of a tool's schema.
pub fn remove_parameters(spec: &mut ToolSpec, pointers: &[&str]) {
    for pointer in pointers {
        if let Some((parent, name)) = pointer.rsplit_once('/')
            && let Some(Value::Object(parameters)) = spec.input_schema.pointer_mut(parent)
        {
            parameters.shift_remove(name);
        }
    }
}
