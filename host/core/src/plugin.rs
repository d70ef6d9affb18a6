//! What a plugin's `describe` returns.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::path::GuestPath;
use crate::rules::{NetRule, ProgramRule};
use crate::text::is_name;

const MAX_TOOLS: usize = 256;
const MAX_DESCRIPTION_BYTES: usize = 4096;
const MAX_NEEDS: usize = 64;

/// How a plugin describes itself. Unknown fields are skipped, so that the envelope can grow.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    pub tools: Vec<ToolSpec>,
    pub needs: Needs,
    /// The commands that it adds to the built-in shell. Only creel's own `python` is asked for them.
    #[serde(rename = "shellCommands", skip_serializing_if = "Vec::is_empty")]
    pub shell_commands: Vec<String>,
}

/// A tool as a model is told of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name to call it by.
    pub name: String,
    /// What it does.
    #[serde(default)]
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
}

impl ToolSpec {
    /// Describes a tool.
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Value) -> Self {
        Self { name: name.into(), description: description.into(), input_schema }
    }
}

/// The most that a plugin may do. It still gets only what the calling session has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    /// The paths that it may read. `/` is every mount.
    pub read: Vec<GuestPath>,
    pub write: Vec<GuestPath>,
    pub net: Vec<NetRule>,
    pub secrets: Vec<String>,
    /// The tools that a wasm agent calls.
    pub tools: Vec<String>,
    /// The native programs that it starts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<ProgramRule>,
}

impl Manifest {
    /// Checks what the host relies on: usable names, object schemas and bounded sizes.
    pub fn validate(&self) -> Result<(), String> {
        let mut names = self.tools.iter().map(|tool| &tool.name).chain([&self.name]).chain(&self.needs.secrets);
        if let Some(name) = names.find(|name| !is_name(name)) {
            let name = crate::text::shorten(name, 80);
            return Err(format!("{name:?} is not a usable name: use up to 64 letters, digits, `_` and `-`"));
        }
        let Needs { read, write, net, secrets, tools, programs } = &self.needs;
        let need_count = read.len() + write.len() + net.len() + secrets.len() + tools.len() + programs.len();
        if self.tools.len() > MAX_TOOLS || need_count > MAX_NEEDS {
            return Err(format!("a plugin may have at most {MAX_TOOLS} tools and {MAX_NEEDS} needs"));
        }
        let mut descriptions = self.tools.iter().map(|tool| &tool.description).chain([&self.description]);
        if descriptions.any(|text| text.len() > MAX_DESCRIPTION_BYTES) || self.version.len() > 64 {
            return Err(format!("a description may have at most {MAX_DESCRIPTION_BYTES} bytes, and a version 64"));
        }
        for (index, tool) in self.tools.iter().enumerate() {
            if self.tools[..index].iter().any(|other| other.name.eq_ignore_ascii_case(&tool.name)) {
                return Err(format!("two tools are named {}", tool.name));
            }
            if tool.input_schema["type"] != "object" || !crate::is_shallow(&tool.input_schema) {
                return Err(format!(
                    "the inputSchema of {} must have \"type\": \"object\", and nest at most 64 deep",
                    tool.name
                ));
            }
        }
        Ok(())
    }
}

impl Needs {
    /// Whether `self` asks for nothing that `approved` did not.
    pub fn is_within(&self, approved: &Self) -> bool {
        let covered = |paths: &[GuestPath], by: &[GuestPath]| {
            paths.iter().all(|path| by.iter().any(|base| crate::path::within(path.as_path(), base.as_path())))
        };
        let readable = [approved.read.as_slice(), &approved.write].concat();
        covered(&self.read, &readable)
            && covered(&self.write, &approved.write)
            && self.net.iter().all(|rule| approved.net.iter().any(|by| by.covers(rule)))
            && self.secrets.iter().all(|name| approved.secrets.contains(name))
            && self.tools.iter().all(|name| approved.tools.contains(name))
            && self.programs.iter().all(|rule| approved.programs.iter().any(|by| by.covers(rule.as_str())))
    }
}
