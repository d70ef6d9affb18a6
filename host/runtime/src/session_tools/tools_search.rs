//! `tools_search`.

use creel_core::rules::TOOLS_SEARCH;
use creel_core::{ToolOutput, text};
use creel_store::{Note, NoteValue};
use creel_tools::{Traits, search};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::call::{Result, ToolContext, failed};
use super::definition::{REPEATABLE, SessionTool};

const LOADED_AT_ONCE: usize = 5;
/// Past this, those that were loaded first give way.
const MAX_LOADED: usize = 30;
/// How many further matches are named.
const MAX_NAMED: usize = 40;
const MAX_QUERY_BYTES: usize = 1000;

/// Find tools of the installed plugins, by keywords or names. The best matches join your tools.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolsSearch {
    query: String,
}

/// The names of the tools that a session has found, oldest first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LoadedTools(pub Vec<String>);

impl Note for LoadedTools {
    const NAME: &str = "tools";
}

impl SessionTool for ToolsSearch {
    const NAME: &str = TOOLS_SEARCH;
    /// A model is told of it in place of the tools that it finds.
    const TRAITS: Traits = Traits { is_offered: |_| false, ..REPEATABLE };

    async fn run(self, context: ToolContext<'_>) -> Result {
        if self.query.trim().is_empty() || self.query.len() > MAX_QUERY_BYTES {
            return Err(failed("query must hold some words, and at most 1,000 bytes"));
        }
        let found = search::find(context.access, &self.query);
        let (best, rest) = found.split_at(found.len().min(LOADED_AT_ONCE));
        let LoadedTools(mut loaded) = context.store.note(context.session.id).await?.unwrap_or_default();
        let new: Vec<String> =
            best.iter().map(|tool| tool.name.clone()).filter(|name| !loaded.contains(name)).collect();
        loaded.extend(new);
        while loaded.len() > MAX_LOADED {
            let oldest = loaded.iter().position(|name| best.iter().all(|tool| tool.name != *name));
            loaded.remove(oldest.unwrap_or_default());
        }
        context.store.save_notes(context.turn, vec![NoteValue::of(&LoadedTools(loaded))?]).await?;
        let described: Vec<_> = best
            .iter()
            .map(|tool| json!({ "name": tool.name, "description": text::shorten(&tool.description, 200) }))
            .collect();
        let named: Vec<&String> = rest.iter().take(MAX_NAMED).map(|tool| &tool.name).collect();
        Ok(ToolOutput::json(json!({ "status": "ok", "loaded": described, "alsoFound": named })))
    }
}
