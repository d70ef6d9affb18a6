//! One layer of authority, and its verdict on a tool, a file or a request.

use std::fmt;
use std::path::{Path, PathBuf};

use creel_core::path::within;
use creel_core::rules::{METHODS, NetRule, ProgramRule, ToolName, ToolPolicy};
use creel_core::text::{listed, shell_word};
use creel_core::{AgentId, text};
use serde::Serialize;
use url::Url;

use crate::protected::Block;
use crate::{Mounts, Narrower, Refusal};

/// The fix for whatever only an owner's request may do.
pub(crate) const MAKE_OWNER: &str = "add the sender to the channel's `owners` in the config";

/// What a guest wants with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileOp {
    /// Learn whether it exists, its kind and its size.
    Stat,
    /// List a folder. Each entry is then judged by itself.
    List,
    Read,
    MakeDir,
    /// Create, change, rename or remove.
    Write,
}

impl FileOp {
    pub fn changes(self) -> bool {
        matches!(self, Self::MakeDir | Self::Write)
    }

    pub fn verb(self) -> &'static str {
        if self.changes() { "write" } else { "read" }
    }
}

/// Who set a layer, which decides how it can be widened.
#[derive(Debug, Clone)]
pub(crate) enum Source {
    Host,
    Global,
    Agent(AgentId),
    Subagent,
    Origin,
    Isolation,
    Narrower(Narrower),
    PluginNeeds(String),
    PluginGrants(AgentId, String),
    /// An effect that the tool policy does not admit, for the reason given.
    Effect(Box<Refusal>),
}

impl Source {
    /// How to allow `subject`, where `kind` is a word of `creel grant`.
    pub fn fix(&self, kind: &str, subject: &str) -> Option<String> {
        Some(match self {
            Self::Host | Self::Isolation => return None,
            Self::Effect(cause) => return cause.fix.clone(),
            Self::Agent(id) => format!("creel grant --agent {id} {kind} {}", shell_word(&text::shorten(subject, 400))),
            Self::Global => format!("admit \"{subject}\" under `tools` in the config"),
            Self::Origin => MAKE_OWNER.into(),
            Self::Subagent => {
                format!("add \"{subject}\" to tools.subagents.tools.alsoAllow, and keep it out of deny there")
            }
            Self::Narrower(Narrower::Spawn { .. }) => {
                "name it in the `tools` or `grants` of that sessions_spawn".into()
            }
            Self::Narrower(Narrower::Brain { plugin, .. }) | Self::PluginNeeds(plugin) => {
                format!("install a version of {plugin} that declares this need, with no flag that narrows it")
            }
            Self::PluginGrants(id, plugin) => format!("widen grants.plugins.{plugin} of agent {id} in the config"),
        })
    }

    pub fn refuse(&self, tried: impl fmt::Display, reason: String, kind: &str, subject: &str) -> Refusal {
        let reason = if let Self::Effect(cause) = self { cause.reason.clone() } else { reason };
        Refusal::new(tried, self, reason, self.fix(kind, subject))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("host"),
            Self::Global => f.write_str("global policy"),
            Self::Agent(id) => write!(f, "agent {id}"),
            Self::Subagent => f.write_str("subagent rules"),
            Self::Origin => f.write_str("origin"),
            Self::Isolation => f.write_str("isolated workspace"),
            Self::Narrower(Narrower::Spawn { label }) => write!(f, "spawn {label:?}"),
            Self::Narrower(Narrower::Brain { plugin, .. }) => write!(f, "brain {plugin}"),
            Self::PluginNeeds(plugin) => write!(f, "plugin {plugin}"),
            Self::PluginGrants(_, plugin) => write!(f, "grants.plugins.{plugin}"),
            Self::Effect(cause) => f.write_str(&cause.layer),
        }
    }
}

/// A list that is `None` has no opinion. No field can allow what another layer refuses.
#[derive(Debug, Clone)]
pub(crate) struct Layer {
    pub source: Source,
    pub tools: ToolPolicy,
    /// Tools that the layer withholds, whatever `tools` says.
    pub withheld: Vec<&'static str>,
    /// What is writable is readable too.
    pub read: Option<Vec<PathBuf>>,
    pub write: Option<Vec<PathBuf>>,
    pub blocks: Vec<Block>,
    pub net: Option<Vec<NetRule>>,
    pub secrets: Option<Vec<String>>,
    pub programs: Option<Vec<ProgramRule>>,
}

impl Layer {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            tools: ToolPolicy::default(),
            withheld: Vec::new(),
            read: None,
            write: None,
            blocks: Vec::new(),
            net: None,
            secrets: None,
            programs: None,
        }
    }

    pub fn admits(&self, tool: ToolName<'_>) -> bool {
        self.tools.admits(tool) && !(tool.plugin.is_none() && self.withheld.contains(&tool.name))
    }

    pub fn refuse_tool(&self, tool: ToolName<'_>) -> Refusal {
        let reason = match self.source {
            Source::Subagent if self.withheld.contains(&tool.name) => {
                "a subagent at agents.defaults.subagents.maxSpawnDepth has no session tools, and none has the memory tools, `cron` or `message`".into()
            }
            Source::Origin => "the request came from someone who is not an owner".into(),
            _ => format!("its tool policy does not admit `{}`", tool.name),
        };
        let mut refusal = self.source.refuse(format_args!("tool {}", tool.name), reason, "tool", tool.name);
        if matches!(self.source, Source::Subagent) && tool.name == "sessions_spawn" && self.tools.admits(tool) {
            refusal.fix = Some("raise agents.defaults.subagents.maxSpawnDepth".into());
        }
        refusal
    }

    /// Whether the layer's path lists reach `host`. Blocks are judged apart.
    pub fn reaches(&self, op: FileOp, host: &Path) -> bool {
        // A folder above a granted path can be entered and made, and shows only the way down.
        let on_the_way = !matches!(op, FileOp::Read | FileOp::Write);
        let any = |paths: &[PathBuf]| paths.iter().any(|path| within(host, path) || (on_the_way && within(path, host)));
        if op.changes() {
            self.write.as_deref().is_none_or(any)
                && self.reaches(if on_the_way { FileOp::Stat } else { FileOp::Read }, host)
        } else {
            self.read.as_deref().is_none_or(any) || self.write.as_deref().is_some_and(any)
        }
    }

    pub fn refuse_file(&self, op: FileOp, host: &Path, tried: impl fmt::Display, mounts: &Mounts) -> Refusal {
        let readable = if op.changes() { None } else { self.read.as_ref() };
        let paths = readable.into_iter().chain(&self.write).flatten();
        let mut paths: Vec<_> = paths.map(|path| mounts.guest_path(path).display().to_string()).collect();
        paths.sort();
        paths.dedup();
        let reason = format!("the paths that it may {} are: {}", op.verb(), listed(paths));
        self.source.refuse(tried, reason, op.verb(), &host.to_string_lossy())
    }

    /// The rules that allow the request; none for a layer with no opinion.
    pub fn check_request<'a>(&'a self, method: &str, url: &Url) -> Result<Vec<&'a NetRule>, Refusal> {
        let Some(rules) = &self.net else { return Ok(Vec::new()) };
        let matching: Vec<_> = rules.iter().filter(|rule| rule.allows(method, url)).collect();
        if matching.is_empty() && !METHODS.contains(&method) {
            let reason = format!("a rule can allow only {}", listed(METHODS));
            return Err(Refusal::new(format_args!("{method} {url}"), Source::Host, reason, None));
        }
        if matching.is_empty() {
            let reason = format!("its network rules are: {}", listed(rules));
            return Err(self.source.refuse(
                format_args!("{method} {url}"),
                reason,
                "net",
                &url.origin().ascii_serialization(),
            ));
        }
        Ok(matching)
    }

    pub fn admits_secret(&self, name: &str) -> bool {
        self.secrets.as_ref().is_none_or(|names| names.iter().any(|granted| granted == name))
    }

    /// `spellings` all stand for one program.
    pub fn admits_program(&self, spellings: &[&str]) -> bool {
        let covers = |rule: &ProgramRule| spellings.iter().any(|spelling| rule.covers(spelling));
        self.programs.as_ref().is_none_or(|rules| rules.iter().any(covers))
    }

    pub fn refuse_program(&self, program: &str) -> Refusal {
        let reason = match self.source {
            Source::Origin => "the request came from someone who is not an owner".into(),
            _ => format!("the programs that it may start are: {}", listed(self.programs.iter().flatten())),
        };
        self.source.refuse(format_args!("start {program}"), reason, "program", program)
    }

    /// Lets the holder read and write `host`, whatever the layer's lists were.
    pub fn open_place(&mut self, host: &Path) {
        for list in [&mut self.read, &mut self.write].into_iter().flatten() {
            list.push(host.into());
        }
    }

    pub fn summary(&self, mounts: &Mounts) -> LayerSummary {
        let paths =
            |paths: &Vec<PathBuf>| paths.iter().map(|path| mounts.guest_path(path).display().to_string()).collect();
        let blocks = |hides: bool| {
            self.blocks.iter().filter(|block| block.hides == hides).map(|block| block.describe(mounts)).collect()
        };
        LayerSummary {
            layer: self.source.to_string(),
            read: self.read.as_ref().map(paths),
            write: self.write.as_ref().map(paths),
            hidden: blocks(true),
            read_only: blocks(false),
            net: self.net.as_ref().map(|rules| rules.iter().map(ToString::to_string).collect()),
            secrets: self.secrets.clone(),
            programs: self.programs.as_ref().map(|rules| rules.iter().map(ToString::to_string).collect()),
            ask: self.tools.ask.iter().map(ToString::to_string).collect(),
        }
    }
}

/// What one layer limits, for people to read. A list that is absent sets no limit.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LayerSummary {
    pub layer: String,
    pub read: Option<Vec<String>>,
    pub write: Option<Vec<String>>,
    pub hidden: Vec<String>,
    pub read_only: Vec<String>,
    pub net: Option<Vec<String>>,
    pub secrets: Option<Vec<String>>,
    pub programs: Option<Vec<String>>,
    /// The tools whose calls wait for an owner.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ask: Vec<String>,
}
