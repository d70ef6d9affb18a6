//! Components that were not written for creel. Each exported function is a tool, and so is a `wasi:cli` command.

use creel_core::{ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, json};
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{ComponentExportIndex, Val};
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{I32Exit, WasiCtx};

use crate::settings::settings;
use crate::stdio::Capture;
use crate::wit_json::{self, Room};
use crate::{Call, Failure, Guest, Sandbox};

/// For all of a component's schemas together, and for one call's arguments.
const SCHEMA_ROOM: usize = 2 << 20;
const ARGUMENT_ROOM: usize = 64 << 20;
/// More than a manifest may list, so that a component past that limit is refused and not cut short.
const MAX_EXPORTS: usize = 1000;

struct Export {
    tool: String,
    index: ComponentExportIndex,
    /// `None` for a command's `run`.
    function: Option<ComponentFunc>,
}

#[derive(Deserialize)]
struct CommandLine {
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    stdin: String,
}

impl Guest {
    /// A command is named after its plugin. Functions are named as Wassette names them.
    fn exports(&self, plugin: &str) -> Vec<Export> {
        let (component, engine) = (self.pre.component(), self.pre.engine());
        let mut functions = Vec::new();
        for (name, _) in component.component_type().exports(engine).take(MAX_EXPORTS) {
            match component.get_export(None, name) {
                Some((ComponentItem::ComponentFunc(function), index)) => {
                    functions.push((name.to_string(), index, function))
                }
                Some((ComponentItem::ComponentInstance(interface), outer)) => {
                    for (inner, _) in interface.exports(engine).take(MAX_EXPORTS.saturating_sub(functions.len())) {
                        if let Some((ComponentItem::ComponentFunc(function), index)) =
                            component.get_export(Some(&outer), inner)
                        {
                            functions.push((format!("{name}_{inner}"), index, function));
                        }
                    }
                }
                _ => {}
            }
        }
        let export = |(name, index, function): (String, _, _)| {
            if name.starts_with("wasi:cli/run@") {
                return Export { tool: plugin.into(), index, function: None };
            }
            let name = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            // Providers take at most 64 characters, and the end says the most.
            let tool = name[name.len().saturating_sub(64)..].trim_start_matches(['_', '-']).into();
            Export { tool, index, function: Some(function) }
        };
        functions.into_iter().map(export).collect()
    }

    /// Its exports as tools. A function that takes or gives a resource has no JSON form, and is left out.
    pub fn foreign_tools(&self, plugin: &str) -> Vec<ToolSpec> {
        let mut room = Room(SCHEMA_ROOM);
        let spec = |Export { tool, function, .. }| {
            let Some(function) = function else {
                let properties = json!({ "args": { "type": "array", "items": { "type": "string" } }, "stdin": { "type": "string" } });
                let schema = json!({ "type": "object", "properties": properties, "additionalProperties": false });
                return Some(ToolSpec::new(
                    tool,
                    format!("Run the command {plugin}. The workspace is /workspace."),
                    schema,
                ));
            };
            function.results().try_for_each(|result| room.of(&result).map(drop))?;
            let description = format!("A function of the component {plugin}.");
            Some(ToolSpec::new(tool, description, room.object(function.params())?))
        };
        self.exports(plugin).into_iter().filter_map(spec).collect()
    }
}

impl Sandbox {
    /// Runs a tool of [`Guest::foreign_tools`]. The plugin's settings are its environment, and its `wasi:config`.
    pub async fn call_foreign(
        &self,
        guest: &Guest,
        call: Call,
        plugin: &str,
        tool: &str,
        arguments: &Value,
    ) -> Result<ToolOutput, Failure> {
        let export = guest.exports(plugin).into_iter().find(|export| export.tool == tool);
        let export = export.ok_or_else(|| Failure::Trap(format!("it no longer exports {tool}")))?;
        match &export.function {
            Some(function) => self.call_function(guest, call, export.index, function, arguments).await,
            None => self.run_command(guest, call, export.index, plugin, arguments).await,
        }
    }

    async fn run_command(
        &self,
        guest: &Guest,
        call: Call,
        index: ComponentExportIndex,
        name: &str,
        arguments: &Value,
    ) -> Result<ToolOutput, Failure> {
        let CommandLine { args, stdin } =
            CommandLine::deserialize(arguments).map_err(|error| Failure::Guest(error.to_string()))?;
        let stdout = Capture::new(call.limits.output_bytes());
        let stderr = Capture::new(call.limits.output_bytes());
        let mut wasi = WasiCtx::builder();
        wasi.stdout(stdout.clone()).envs(&Vec::from_iter(settings(&call.context)));
        wasi.arg(name).args(&args).stdin(MemoryInputPipe::new(stdin));
        let running = self.run(guest, call, wasi, stderr.clone(), move |store, instance| {
            Box::pin(async move {
                let run = instance.get_typed_func::<(), (Result<(), ()>,)>(&mut *store, index)?;
                match run.call_async(store, ()).await {
                    Ok((result,)) => Ok(i32::from(result.is_err())),
                    Err(error) => error.downcast::<I32Exit>().map(|exit| exit.0),
                }
            })
        });
        let code = running.await?;
        let text = stdout.text() + &stderr.text();
        Ok(if code == 0 { ToolOutput::text(text) } else { ToolOutput::error(format!("{text}[exit code {code}]")) })
    }

    async fn call_function(
        &self,
        guest: &Guest,
        call: Call,
        index: ComponentExportIndex,
        function: &ComponentFunc,
        arguments: &Value,
    ) -> Result<ToolOutput, Failure> {
        let mut room = Room(ARGUMENT_ROOM);
        let decode = |(name, kind)| {
            room.decode(&kind, &arguments[name]).ok_or_else(|| {
                Failure::Guest(format!("`{name}` does not fit its type, or the 64 MiB that arguments may take"))
            })
        };
        let params = function.params().map(decode).collect::<Result<Vec<_>, _>>()?;
        let mut results = vec![Val::Bool(false); function.results().len()];
        let limit = call.limits.output_bytes();
        let mut wasi = WasiCtx::builder();
        wasi.stdout(Capture::new(limit)).envs(&Vec::from_iter(settings(&call.context)));
        let running = self.run(guest, call, wasi, Capture::new(limit), move |store, instance| {
            Box::pin(async move {
                let function = instance.get_func(&mut *store, index);
                let function = function.ok_or_else(|| wasmtime::format_err!("the export is not a function"))?;
                function.call_async(store, &params, &mut results).await?;
                Ok(results.pop())
            })
        });
        let output = output(running.await?);
        if output.to_text().len() > limit { Err(Failure::Output(limit >> 10)) } else { Ok(output) }
    }
}

/// A `result` at the top is the call's own success or failure.
fn output(result: Option<Val>) -> ToolOutput {
    let (value, is_error) = match result {
        Some(Val::Result(Ok(value))) => (value.map(|value| *value), false),
        Some(Val::Result(Err(value))) => (value.map(|value| *value), true),
        other => (other, false),
    };
    let mut output = match value.map(wit_json::encode) {
        Some(Value::String(text)) => ToolOutput::text(text),
        Some(value) => ToolOutput::json(value),
        None => ToolOutput::text(if is_error { "failed" } else { "done" }),
    };
    output.is_error = is_error;
    output
}
