//! The glue between an author's functions and the WIT worlds.
#![allow(missing_docs)]

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Output, Result};

#[allow(unsafe_code, clippy::all)]
pub mod tool_world {
    wit_bindgen::generate!({
        world: "tool",
        pub_export_macro: true,
        export_macro_name: "export_tool",
        default_bindings_module: "creel_sdk::__private::tool_world",
    });
}

#[allow(unsafe_code, clippy::all)]
pub mod agent_world {
    wit_bindgen::generate!({
        world: "agent",
        pub_export_macro: true,
        export_macro_name: "export_agent",
        default_bindings_module: "creel_sdk::__private::agent_world",
        with: { "creel:plugin/host@0.1.1": crate::export::tool_world::creel::plugin::host },
    });
}

/// Exports a crate's tools, or its [`Agent`](crate::Agent), as a plugin.
///
/// The plugin takes its name, version and description from `Cargo.toml`. `needs` is the most that it may ever do,
/// and is shown to the operator at install:
///
/// | Need | Meaning |
/// |---|---|
/// | `read`, `write` | Any file that the calling agent may read, or write |
/// | `read("docs")`, `write("/tmp")` | Only that guest path, and what lies below it |
/// | `net("https://api.example.org/**")` | Requests that match the rule |
/// | `secret("github")` | The host adds that secret to requests for its origin |
/// | `program("git")` | Starts that [native program](crate::program): a name, a whole path, or `*` for any |
/// | `tool("grep")` | An agent drives that tool |
///
/// A plugin's own `/data` needs no entry.
#[macro_export]
macro_rules! plugin {
    (tools: [$($tool:path),* $(,)?] $(, needs: [$($needs:tt)*])? $(,)?) => {
        const _: () = {
            use $crate::__private::Tool;
            #[cfg_attr(not(target_family = "wasm"), allow(dead_code))]
            struct Plugin;
            impl $crate::__private::tool_world::Guest for Plugin {
                fn describe() -> String {
                    $crate::plugin!(@manifest [$(<$tool as Tool>::describe()),*] $($($needs)*)?)
                }
                fn call(name: String, arguments: String) -> ::std::result::Result<String, String> {
                    $(if name == <$tool as Tool>::NAME {
                        return <$tool as Tool>::call(&arguments);
                    })*
                    Err(format!("this plugin has no tool named {name}"))
                }
            }
            // Counts the tools as used in a native build, where nothing is exported.
            let _ = <Plugin as $crate::__private::tool_world::Guest>::call;
            #[cfg(target_family = "wasm")]
            $crate::__private::tool_world::export_tool!(Plugin);
        };
    };
    (agent: $agent:ty $(, needs: [$($needs:tt)*])? $(,)?) => {
        const _: () = {
            #[cfg_attr(not(target_family = "wasm"), allow(dead_code))]
            struct Plugin;
            impl $crate::__private::agent_world::Guest for Plugin {
                fn describe() -> String {
                    $crate::plugin!(@manifest [] $($($needs)*)?)
                }
                fn step(input: String) -> ::std::result::Result<String, String> {
                    $crate::__private::step::<$agent>(&input)
                }
            }
            let _ = <Plugin as $crate::__private::agent_world::Guest>::step;
            #[cfg(target_family = "wasm")]
            $crate::__private::agent_world::export_agent!(Plugin);
        };
    };
    (@manifest [$($tool:expr),*] $($need:ident $(($subject:expr))?),* $(,)?) => {
        $crate::__private::manifest(
            [env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_DESCRIPTION")],
            vec![$($tool),*],
            &[$($crate::plugin!(@need $need $($subject)?)),*],
        )
    };
    (@need read) => { ("read", "/") };
    (@need write) => { ("write", "/") };
    (@need read $path:expr) => { ("read", $path) };
    (@need write $path:expr) => { ("write", $path) };
    (@need net $rule:expr) => { ("net", $rule) };
    (@need secret $name:expr) => { ("secrets", $name) };
    (@need program $name:expr) => { ("programs", $name) };
    (@need tool $name:expr) => { ("tools", $name) };
    (@need $($other:tt)*) => {
        compile_error!("a need is read, write, read(path), write(path), net(rule), secret(name), program(name) or tool(name)")
    };
}

pub trait Tool {
    const NAME: &str;
    fn describe() -> Value;
    fn call(arguments: &str) -> Result<String, String>;
}

pub fn manifest([name, version, description]: [&str; 3], tools: Vec<Value>, needs: &[(&str, &str)]) -> String {
    let mut lists = std::collections::BTreeMap::<&str, Vec<&str>>::new();
    needs.iter().for_each(|(kind, subject)| lists.entry(kind).or_default().push(subject));
    json!({ "name": name, "version": version, "description": description, "tools": tools, "needs": lists }).to_string()
}

pub fn describe<Arguments: JsonSchema>(name: &str, description: &str) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let schema = settings.with_transform(RecursiveTransform(trim)).into_generator().into_root_schema_for::<Arguments>();
    json!({ "name": name, "description": description, "inputSchema": schema })
}

/// Drops what costs a model tokens and tells it nothing. An absent argument already means `None`.
fn trim(schema: &mut schemars::Schema) {
    schema.remove("title");
    if schema.get("format").and_then(Value::as_str).is_some_and(|format| format.contains("int") || format == "double") {
        schema.remove("format");
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some([kind, Value::String(null)]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice)
        && null == "null"
    {
        schema.insert("type".into(), kind.clone());
    }
    if schema.get("type").is_some_and(|kind| kind == "object") && schema.get("properties").is_none() {
        schema.insert("properties".into(), json!({}));
    }
}

pub fn call<Arguments: DeserializeOwned, T: Serialize + 'static, E: std::fmt::Display>(
    arguments: &str,
    tool: impl FnOnce(Arguments) -> Result<T, E>,
) -> Result<String, String> {
    // WASI starts every guest in `/`. Without the workspace, the host's refusal explains any relative path.
    let _ = std::env::set_current_dir("/workspace");
    let arguments = serde_json::from_str(arguments).map_err(|error| format!("invalid arguments: {error}"))?;
    let output = Output::of(tool(arguments).map_err(|error| error.to_string())?).map_err(|error| error.to_string())?;
    serde_json::to_string(&output).map_err(|error| error.to_string())
}
