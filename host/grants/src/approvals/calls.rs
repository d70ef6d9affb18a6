//! `tools.ask`. It follows effects, so that no other tool is a way round the one that is named.

use creel_core::Needs;
use creel_core::config::PolicyOf;
use creel_core::rules::{REQUEST_ACCESS, ToolName, ToolPattern};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Authority;
use crate::layer::Source;

/// An entry of an `ask` list that makes a call wait.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AskEntry {
    /// `None` for a spawn's.
    pub policy: Option<PolicyOf>,
    pub entry: ToolPattern,
}

/// What a call could do, whatever its tool is called.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reaches {
    reads: bool,
    writes: bool,
    network: bool,
    programs: bool,
    python: bool,
}

impl Reaches {
    pub const ALL: Self = Self { reads: true, writes: true, network: true, programs: true, python: false };

    pub fn of_built_in(tool: &str, arguments: &Value) -> Self {
        let nothing = Self::default();
        match (tool, choice(&arguments["action"])) {
            ("exec" | "process", _) => Self::ALL,
            // An outside agent's own work is no call that could be asked about.
            ("sessions_spawn", _) if choice(&arguments["runtime"]) == Some("acp") => Self::ALL,
            ("python", _) => Self { programs: false, ..Self::ALL },
            ("write", _) | ("subagents", Some("merge")) => Self { writes: true, ..nothing },
            ("edit" | "apply_patch", _) => Self { reads: true, writes: true, ..nothing },
            ("memory_search" | "memory_get", _) | ("subagents", Some("diff")) => Self { reads: true, ..nothing },
            _ => nothing,
        }
    }

    pub fn of_plugin(needs: &Needs) -> Self {
        Self {
            reads: !needs.read.is_empty() || !needs.write.is_empty(),
            writes: !needs.write.is_empty(),
            network: !needs.net.is_empty(),
            programs: !needs.programs.is_empty(),
            python: false,
        }
    }

    /// `python` is whether the call can run creel's own Python, as the shell can.
    #[must_use]
    pub fn with_python(self, python: bool) -> Self {
        Self { python, ..self }
    }
}

/// Serde reads a choice from `"merge"`, and also from `{"merge": null}`.
fn choice(value: &Value) -> Option<&str> {
    value.as_str().or_else(|| Some(value.as_object()?.keys().next()?))
}

impl Authority {
    pub fn has_ask_lists(&self) -> bool {
        self.layers.iter().any(|layer| !layer.tools.ask.is_empty())
    }

    /// The entries that make a call of `tool` wait for an owner.
    pub fn ask_entries(&self, tool: ToolName<'_>, reaches: Reaches) -> Vec<AskEntry> {
        if tool.plugin.is_none() && tool.name == REQUEST_ACCESS {
            return Vec::new();
        }
        let has_network = self.layers.iter().all(|layer| layer.net.as_ref().is_none_or(|rules| !rules.is_empty()));
        let effects = [
            ("read", reaches.reads),
            ("write", reaches.writes && self.may_write()),
            ("web_fetch", reaches.network && has_network),
            ("exec", reaches.programs),
            ("python", reaches.python),
        ];
        let stands_for = effects.into_iter().filter(|(_, has)| *has).map(|(name, _)| ToolName::built_in(name));
        let names: Vec<ToolName<'_>> = stands_for.chain([tool]).collect();
        let mut entries = Vec::new();
        for layer in &self.layers {
            let policy = match &layer.source {
                Source::Global => Some(PolicyOf::Everyone),
                Source::Subagent => Some(PolicyOf::Subagents),
                Source::Agent(id) => Some(PolicyOf::Agent(id.clone())),
                _ => None,
            };
            for entry in layer.tools.ask.iter().filter(|entry| names.iter().any(|name| entry.matches(*name))) {
                let found = AskEntry { policy: policy.clone(), entry: entry.clone() };
                if !entries.contains(&found) {
                    entries.push(found);
                }
            }
        }
        entries
    }
}
