//! The tools that a model is told of.

use std::collections::BTreeSet;

use creel_core::rules::TOOLS_SEARCH;
use creel_core::text::{listed, shorten};
use creel_models::Offer;
use creel_store::Result;
use creel_tools::Tool;

use crate::session_tools::LoadedTools;
use crate::turn::TurnContext;

const PLUGIN_LIST_BYTES: usize = 1000;

pub(super) struct ToolOffer<'a> {
    /// Those that are in every model call.
    pub fixed: Vec<&'a Tool>,
    /// Those that `tools_search` must find first.
    searchable: Vec<&'a Tool>,
}

impl<'a> ToolOffer<'a> {
    pub fn new(context: TurnContext<'a>) -> Self {
        let gate = context.gate;
        let Some(search) = gate.find(TOOLS_SEARCH).ok().filter(|_| gate.has_too_many_tools()) else {
            return Self { fixed: gate.offered().collect(), searchable: Vec::new() };
        };
        let (searchable, mut fixed): (Vec<_>, Vec<_>) =
            gate.offered().partition(|tool| tool.policy_name().plugin.is_some());
        fixed.push(search);
        Self { fixed, searchable }
    }

    /// What the prompt says of the tools that are left out.
    pub fn prompt_line(&self) -> String {
        if self.searchable.is_empty() {
            return String::new();
        }
        let plugins: BTreeSet<&str> = self.searchable.iter().filter_map(|tool| tool.policy_name().plugin).collect();
        let (count, plugins) = (self.searchable.len(), listed(plugins));
        format!("{TOOLS_SEARCH} finds {count} more tools, of these plugins: {}\n", shorten(&plugins, PLUGIN_LIST_BYTES))
    }

    /// For the next model call. Those that were found go last, which keeps its start the same for caches.
    pub async fn current(&self, context: TurnContext<'_>) -> Result<Vec<&'a Offer>> {
        let mut tools = self.fixed.clone();
        if !self.searchable.is_empty() {
            let LoadedTools(names) = context.store.note(context.session.id).await?.unwrap_or_default();
            tools.extend(names.iter().filter_map(|name| self.searchable.iter().find(|tool| tool.spec.name == *name)));
        }
        Ok(tools.into_iter().map(Tool::offer).collect())
    }
}
