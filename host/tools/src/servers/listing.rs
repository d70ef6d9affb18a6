//! A server's tools under creel's names, and how they differ from those that were pinned.

use std::collections::BTreeMap;

use creel_core::{Manifest, Mask, ToolSpec, text};
use rmcp::model::Tool;
use serde_json::Value;

use super::error::quoted;
use crate::schema::Schema;

pub(super) const MAX_TOOLS: usize = 256;
const MAX_NAME_BYTES: usize = 64;
/// What a manifest allows, less the ellipsis.
const MAX_DESCRIPTION_BYTES: usize = 4093;

#[derive(Default)]
pub(super) struct Listing {
    pub tools: Vec<ToolSpec>,
    /// The server's own name for each tool that is not simply `<plugin>_<its name>`.
    pub renamed: BTreeMap<String, String>,
    /// The tools that cannot be offered to a model, each with the reason.
    pub left_out: Vec<String>,
}

/// How one tool differs between two versions of a server.
#[derive(Debug, PartialEq)]
pub enum ToolChange<'a> {
    Added(&'a ToolSpec),
    Removed(&'a ToolSpec),
    Changed { old: &'a ToolSpec, new: &'a ToolSpec },
}

impl Listing {
    pub fn add(&mut self, plugin: &str, tools: Vec<Tool>, mask: &Mask) {
        for tool in tools {
            let own_name = mask.masked(tool.name);
            let plain = format!("{plugin}_{own_name}");
            let name = plain.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let description = mask.masked(tool.description.unwrap_or_default());
            let mut schema = (*tool.input_schema).clone();
            schema.entry("type").or_insert("object".into());
            let mut schema = Value::Object(schema);
            mask.json(&mut schema);
            let spec = ToolSpec::new(
                text::head(&name, MAX_NAME_BYTES),
                text::shorten(&description, MAX_DESCRIPTION_BYTES),
                schema,
            );
            if let Err(why) = self.check(plugin, &spec) {
                self.left_out.push(format!("{}: {}", quoted(&own_name), text::one_line(&text::shorten(&why, 300))));
                continue;
            }
            if spec.name != plain {
                self.renamed.insert(spec.name.clone(), own_name);
            }
            self.tools.push(spec);
        }
    }

    fn check(&self, plugin: &str, spec: &ToolSpec) -> Result<(), String> {
        if self.tools.iter().any(|other| other.name.eq_ignore_ascii_case(&spec.name)) {
            return Err(format!("another tool is named {}", spec.name));
        }
        Manifest { name: plugin.into(), tools: vec![spec.clone()], ..Manifest::default() }.validate()?;
        Schema::new(&spec.input_schema).map(drop).map_err(|error| error.to_string())
    }

    /// What has happened to a pinned tool, if anything. It holds none of the server's new words, which nobody approved.
    pub fn difference_from(&self, pinned: &ToolSpec, pinned_own_name: Option<&String>) -> Option<&'static str> {
        let is_same_tool =
            |tool: &&ToolSpec| tool.name == pinned.name && self.renamed.get(&tool.name) == pinned_own_name;
        match self.tools.iter().find(is_same_tool) {
            None => Some("no longer has it"),
            Some(now) if now.description != pinned.description => Some("has changed its description"),
            Some(now) if now.input_schema != pinned.input_schema => Some("has changed its parameters"),
            Some(_) => None,
        }
    }
}

/// The size of those parts of a tool that would be pinned.
pub(super) fn pinned_bytes(tool: &Tool) -> usize {
    let description = tool.description.as_ref().map_or(0, |text| text.len().min(MAX_DESCRIPTION_BYTES));
    let schema = serde_json::to_vec(&*tool.input_schema).map_or(0, |json| json.len());
    tool.name.len() + description + schema
}

pub fn changes<'a>(old: &'a [ToolSpec], new: &'a [ToolSpec]) -> Vec<ToolChange<'a>> {
    let mut changes = Vec::new();
    for tool in new {
        match old.iter().find(|was| was.name == tool.name) {
            None => changes.push(ToolChange::Added(tool)),
            Some(was) if was != tool => changes.push(ToolChange::Changed { old: was, new: tool }),
            Some(_) => {}
        }
    }
    changes.extend(old.iter().filter(|was| new.iter().all(|tool| tool.name != was.name)).map(ToolChange::Removed));
    changes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn listing(tools: Value) -> Listing {
        let mut listing = Listing::default();
        listing.add("docs", serde_json::from_value(tools).unwrap(), &Mask::new(["hunter2-hunter2".to_string()]));
        listing
    }

    #[test]
    fn names_are_made_usable_and_a_tool_that_cannot_be_offered_is_left_out() {
        let tool = |name: &str| json!({ "name": name, "inputSchema": {}, "description": "key: hunter2-hunter2" });
        let not_an_object = json!({ "name": "list", "inputSchema": { "type": "array" } });
        let listed =
            listing(json!([tool("find"), tool("pages.get"), tool("pages/GET"), tool(&"é".repeat(70)), not_an_object]));
        let names: Vec<&str> = listed.tools.iter().map(|tool| tool.name.as_str()).collect();
        assert_eq!(names, ["docs_find", "docs_pages_get", &format!("docs{}", "_".repeat(60))]);
        assert_eq!(listed.tools[0], ToolSpec::new("docs_find", "key: [secret]", json!({ "type": "object" })));
        assert_eq!((listed.renamed.len(), listed.renamed["docs_pages_get"].as_str()), (2, "pages.get"));
        assert_eq!(listed.left_out.len(), 2);
    }

    #[test]
    fn any_change_to_a_pinned_tool_is_found() {
        let pinned = listing(json!([{ "name": "a.b", "description": "Old", "inputSchema": {} }]));
        let difference = |now| listing(json!([now])).difference_from(&pinned.tools[0], pinned.renamed.get("docs_a_b"));
        assert_eq!(difference(json!({ "name": "a.b", "description": "Old", "inputSchema": {} })), None);
        assert_eq!(
            difference(json!({ "name": "a/b", "description": "Old", "inputSchema": {} })),
            Some("no longer has it")
        );
        assert_eq!(
            difference(json!({ "name": "a.b", "description": "New", "inputSchema": {} })),
            Some("has changed its description")
        );
        assert_eq!(
            difference(json!({ "name": "a.b", "description": "Old", "inputSchema": { "required": ["key"] } })),
            Some("has changed its parameters")
        );
    }
}
