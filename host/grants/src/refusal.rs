//! A "no" that explains itself.

use std::fmt;

use creel_core::text::{one_line, shorten};
use serde::{Deserialize, Serialize};

/// What follows the subject of `creel grant`, where the grant is for one plugin.
pub(crate) const FOR_PLUGIN: &str = " --plugin ";

/// What was tried, which layer refused it, and what would allow it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema, thiserror::Error)]
#[non_exhaustive]
pub struct Refusal {
    /// Such as `write /workspace/a.txt`.
    pub tried: String,
    /// Such as `agent main`.
    pub layer: String,
    /// The rule that it broke.
    pub reason: String,
    /// A command or config line. Some rules cannot be lifted, and have none.
    pub fix: Option<String>,
}

/// The `creel grant` command that a refusal advises.
#[derive(Debug, Clone, PartialEq)]
pub struct MissingGrant<'a> {
    pub agent: &'a str,
    /// Such as `read` or `net`.
    pub kind: &'a str,
    pub subject: String,
    /// The one plugin that a secret is to be granted to.
    pub plugin: Option<&'a str>,
}

impl Refusal {
    /// `tried` holds a guest's words, so it is cut short and kept to one line.
    pub fn new(
        tried: impl fmt::Display,
        layer: impl fmt::Display,
        reason: impl Into<String>,
        fix: Option<String>,
    ) -> Self {
        let tried = one_line(&shorten(&tried.to_string(), 400)).into_owned();
        Self { tried, layer: layer.to_string(), reason: reason.into(), fix }
    }

    /// It is read from the text, which is all that the audit log has. `None` also if the subject was cut short.
    pub fn missing_grant(&self) -> Option<MissingGrant<'_>> {
        let (agent, rest) = self.fix.as_deref()?.strip_prefix("creel grant --agent ")?.split_once(' ')?;
        let (kind, word) = rest.split_once(' ')?;
        let for_plugin = word.split_once(FOR_PLUGIN).filter(|_| kind == "secret");
        let (word, plugin) = for_plugin.map_or((word, None), |(word, plugin)| (word, Some(plugin)));
        let subject = match word.strip_prefix('\'') {
            Some(quoted) => quoted.strip_suffix('\'')?.replace(r"'\''", "'"),
            None => word.into(),
        };
        (!subject.ends_with('…')).then_some(MissingGrant { agent, kind, subject, plugin })
    }
}

impl Refusal {
    /// The first line of a tool's result that tells of a refusal, from where that begins. The store keeps only the text.
    pub fn find_in(result: &str) -> Option<&str> {
        let mut candidates = result.lines().filter_map(|line| line.find("refused: ").map(|start| &line[start..]));
        candidates.find(|rest| rest.contains(" [layer: "))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "refused: {} [layer: {}]: {}", self.tried, self.layer, self.reason)?;
        match &self.fix {
            Some(fix) => write!(f, ". To allow it: {fix}"),
            None => Ok(()),
        }
    }
}
