//! Many tools, small prompts. Past a threshold a model is told only of the third-party tools that it has searched for.

use std::cmp::Reverse;

use creel_core::ToolSpec;
use creel_core::rules::{TOOLS_SEARCH, ToolName};

use crate::{Access, Gate, Tool};

/// Up to both of these, every tool is in every model call.
const MAX_TOLD_TOOLS: usize = 32;
const MAX_TOLD_BYTES: usize = 32 << 10;
const MAX_QUERY_WORDS: usize = 32;

impl Gate {
    /// Whether third-party tools are left to `tools_search`.
    pub fn has_too_many_tools(&self) -> bool {
        let third_party: Vec<&Tool> = self.offered().filter(|tool| tool.policy_name().plugin.is_some()).collect();
        (third_party.len() > MAX_TOLD_TOOLS
            || third_party.iter().map(|tool| tool.offer().size()).sum::<usize>() > MAX_TOLD_BYTES)
            && self.access.authority.admits(ToolName::built_in(TOOLS_SEARCH))
    }
}

/// The third-party tools that the caller may use and that share a word with `query`, the best first.
pub fn find<'a>(access: &'a Access, query: &str) -> Vec<&'a ToolSpec> {
    let query = query.to_lowercase();
    let plugins = access.setup.plugins.all().filter(|plugin| plugin.is_third_party());
    let tools = plugins.flat_map(|plugin| {
        let is_admitted =
            |tool: &&ToolSpec| access.authority.admits(ToolName { name: &tool.name, plugin: Some(plugin.name()) });
        plugin.manifest().tools.iter().filter(is_admitted).map(|tool| Candidate::new(plugin.name(), tool))
    });
    rank(tools.collect(), &query)
}

struct Candidate<'a> {
    tool: &'a ToolSpec,
    /// Its own and its plugin's.
    names: String,
    description: String,
    score: usize,
}

impl<'a> Candidate<'a> {
    fn new(plugin: &str, tool: &'a ToolSpec) -> Self {
        let names = format!("{} {plugin}", tool.name).to_lowercase();
        Self { tool, names, description: tool.description.to_lowercase(), score: 0 }
    }

    /// A name says more than a description, which anyone can stuff with words.
    fn weight_of(&self, word: &str) -> usize {
        3 * usize::from(self.names.contains(word)) + usize::from(self.description.contains(word))
    }
}

fn rank<'a>(mut candidates: Vec<Candidate<'a>>, query: &str) -> Vec<&'a ToolSpec> {
    let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    for word in words.take(MAX_QUERY_WORDS) {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let holders = candidates.iter().filter(|candidate| candidate.weight_of(stem) > 0).count();
        // A word that few tools have says more than one that most have.
        let rarity = 1 + (candidates.len() / holders.max(1)).max(1).ilog2() as usize;
        for candidate in &mut candidates {
            candidate.score += rarity * candidate.weight_of(stem);
        }
    }
    let is_named = |tool: &ToolSpec| query.split([' ', ',']).any(|word| word.eq_ignore_ascii_case(&tool.name));
    candidates.retain(|candidate| candidate.score > 0);
    candidates.sort_by_cached_key(|candidate| Reverse((is_named(candidate.tool), candidate.score)));
    candidates.into_iter().map(|candidate| candidate.tool).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_whole_name_comes_first_then_rare_words_in_names() {
        let tools = [
            ("list_issues", "List the issues of a project"),
            ("create_issue", "Create an issue in a project"),
            ("create_invoice", "Create an invoice for a project, an issue or 发票"),
            ("issue", "Show one"),
        ]
        .map(|(name, description)| ToolSpec::new(name, description, json!({})));
        let found = |query| {
            let ranked = rank(tools.iter().map(|tool| Candidate::new("tracker", tool)).collect(), query);
            ranked.into_iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>()
        };
        assert_eq!(found("create invoices")[0], "create_invoice");
        assert_eq!(found("issue")[0], "issue");
        assert_eq!((found("发票"), found("tracker").len(), found("weather").len()), (vec!["create_invoice"], 4, 0));
    }
}
