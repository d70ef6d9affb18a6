//! How a type of arguments becomes a tool of the registry.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use creel_core::config::Config;
use creel_core::{ToolOutput, ToolSpec, text};
use creel_tools::{Executor, Fault, Invocation, Tool, Traits, remove_parameters};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::{Result, SessionCall, ToolContext, ToolError};

/// For a tool whose effect commits with its result, or that has none.
pub(super) const REPEATABLE: Traits = Traits { controls_host: true, is_safe_to_repeat: true, ..Traits::PLAIN };
pub(super) const READ_ONLY: Traits = Traits { is_read_only: true, ..REPEATABLE };

/// The arguments of a session tool. The type's doc comment is the tool's description.
pub(super) trait SessionTool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const TRAITS: Traits;

    /// JSON pointers into the schema, to the parameters that have no use under `config`.
    fn unused_parameters(_config: &Config) -> Vec<&'static str> {
        Vec::new()
    }

    fn run(self, context: ToolContext<'_>) -> impl Future<Output = Result> + Send;
}

pub(super) fn tool<T: SessionTool>(config: &Config) -> Tool {
    let mut spec = spec::<T>();
    remove_parameters(&mut spec, &T::unused_parameters(config));
    Tool::new(spec, T::TRAITS, Arc::new(Typed::<T>(PhantomData)))
}

fn spec<T: SessionTool>() -> ToolSpec {
    let mut settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(trim));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let description = schema.remove("description").unwrap_or_default();
    schema.ensure_object().entry("properties").or_insert(json!({}));
    ToolSpec::new(T::NAME, description.as_str().unwrap_or_default().replace('\n', " "), schema.into())
}

/// Every model request carries these schemas, so they hold only what tells a model something.
fn trim(schema: &mut Schema) {
    const NEEDLESS: [&str; 5] = ["title", "format", "default", "additionalProperties", "minimum"];
    schema.ensure_object().retain(|key, value| !NEEDLESS.contains(&key.as_str()) && value != "");
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    // An optional parameter's type is a list, with `null` second.
    if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        schema.insert("type".into(), kind);
    }
}

struct Typed<T>(PhantomData<fn() -> T>);

#[async_trait]
impl<T: SessionTool> Executor for Typed<T> {
    async fn execute(&self, invocation: Invocation<'_>) -> std::result::Result<ToolOutput, Fault> {
        let Invocation { mut arguments, access, footprint, caller, .. } = invocation;
        let Some(call) = caller.and_then(|caller| caller.downcast_ref::<SessionCall>()) else {
            return Err(Fault::Failed(format!("only a session can call {}", T::NAME)));
        };
        // JSON escapes can spell a secret in a way that the mask on the raw text did not see.
        access.setup.mask.json(&mut arguments);
        let typed: T = serde_path_to_error::deserialize(&arguments)
            .map_err(|error| Fault::Failed(format!("invalid arguments: {}", text::shorten(&error.to_string(), 800))))?;
        typed.run(ToolContext::new(call, access, footprint, &arguments)).await.map_err(|error| match error {
            ToolError::Refused(refusal) => Fault::Refused(refusal),
            ToolError::Failed(cause) => Fault::Failed(cause),
            ToolError::Store(error) => {
                call.report.lock().store_error = Some(error);
                Fault::Interrupted
            }
        })
    }
}
