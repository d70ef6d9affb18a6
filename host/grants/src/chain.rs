//! How a session came by its authority. The store keeps these types as JSON.

use std::path::{Path, PathBuf};

use creel_core::AgentId;
use creel_core::config::Agent;
use creel_core::rules::{NetRule, ProgramRule, ToolPolicy};
use serde::{Deserialize, Serialize};

use crate::Disk;

/// An agent, and every narrowing between the root of a request and a session.
///
/// It names the agent instead of copying its grants, so a grant that the operator revokes is gone at the next call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub agent: AgentId,
    /// The request's, in place of the agent's own.
    pub workspace: Option<PathBuf>,
    /// An isolated session's, in place of either.
    pub own_workspace: Option<PathBuf>,
    pub tmp: PathBuf,
    pub steps: Vec<Step>,
    /// The folders of the drafts that it works in, lowest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drafts: Vec<PathBuf>,
    /// Whether `own_workspace` is newer than the drafts, and so is no part of them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_isolated_from_drafts: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    /// The subagent rules.
    Subagent {
        depth: u32,
    },
    /// The request came from someone who is not an owner.
    #[serde(rename = "stranger")]
    NonOwner,
    Narrow(Box<Narrowing>),
    /// Another agent's layer, brought along by its mail.
    Sender {
        agent: AgentId,
        workspace: Option<PathBuf>,
    },
    /// The workspace and `/tmp` that an isolated child left behind.
    Isolated {
        left: Vec<PathBuf>,
    },
    /// A new, empty place made for a child. Earlier path lists could not have named it, so it joins them.
    Opened {
        path: PathBuf,
        writable: bool,
    },
}

/// "Only these." A list that is absent leaves the layers above it to decide. Paths are host paths.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Narrowing {
    pub by: Narrower,
    pub tools: ToolPolicy,
    pub read: Option<Vec<PathBuf>>,
    pub write: Option<Vec<PathBuf>>,
    pub net: Option<Vec<NetRule>>,
    pub secrets: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub programs: Option<Vec<ProgramRule>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Narrower {
    Spawn { label: String },
    Brain { plugin: String, third_party: bool },
}

/// A chain's drafts, and what they cover.
#[derive(Debug, Clone)]
pub(crate) struct Drafts {
    /// Free of links, and lowest first.
    pub folders: Vec<PathBuf>,
    pub covers_workspace: bool,
    pub is_workspace_isolated: bool,
}

impl Drafts {
    pub fn of(chain: &Chain, disk: Disk) -> Self {
        Self {
            folders: chain.drafts.iter().map(|folder| (disk.trail)(folder).real).collect(),
            covers_workspace: !chain.is_isolated_from_drafts,
            is_workspace_isolated: chain.own_workspace.is_some(),
        }
    }
}

impl Chain {
    pub fn root(agent: AgentId, workspace: Option<PathBuf>, tmp: PathBuf) -> Self {
        Self {
            agent,
            workspace,
            own_workspace: None,
            tmp,
            steps: Vec::new(),
            drafts: Vec::new(),
            is_isolated_from_drafts: false,
        }
    }

    /// How many spawns lie above; 0 for a root.
    pub fn depth(&self) -> u32 {
        self.steps.iter().map(|step| if let Step::Subagent { depth } = step { *depth } else { 0 }).max().unwrap_or(0)
    }

    pub fn is_from_non_owner(&self) -> bool {
        self.steps.contains(&Step::NonOwner)
    }

    /// The other agents whose mail led here.
    pub fn senders(&self) -> impl Iterator<Item = &AgentId> {
        self.steps.iter().filter_map(|step| match step {
            Step::Sender { agent, .. } => Some(agent),
            _ => None,
        })
    }

    /// The chain of a child. Another agent's layer and workspace replace the parent's; every step stays.
    #[must_use]
    pub fn child(&self, agent: &AgentId) -> Self {
        let mut child = self.clone();
        if *agent != self.agent {
            child.agent = agent.clone();
            child.workspace = None;
            child.own_workspace = None;
            child.is_isolated_from_drafts = false;
        }
        child.steps.push(Step::Subagent { depth: self.depth() + 1 });
        child
    }

    /// Moves the session to a workspace, `/tmp` and `/data` of its own, under `place`.
    pub fn isolate(&mut self, left_workspace: &Path, place: &Path) {
        let left = vec![left_workspace.into(), std::mem::replace(&mut self.tmp, place.join("tmp"))];
        self.own_workspace = Some(place.join("workspace"));
        self.is_isolated_from_drafts = !self.drafts.is_empty();
        self.steps.extend([Step::Isolated { left }, Step::Opened { path: place.into(), writable: true }]);
    }

    pub fn grants_the_same_as(&self, other: &Self) -> bool {
        let plain = |chain: &Self| Self { steps: with_opened_places(&chain.steps), ..chain.clone() };
        plain(self) == plain(other)
    }

    /// Whether this is the chain of a turn that answers a subagent or another agent. `spawned_with` is the session's own
    /// chain, unless it is a root.
    pub fn is_bound_by_a_sender(&self, spawned_with: Option<&Self>) -> bool {
        match spawned_with {
            Some(own) => with_opened_places(&own.steps) != with_opened_places(&self.steps),
            None => self.steps.iter().any(|step| matches!(step, Step::Subagent { .. } | Step::Sender { .. })),
        }
    }

    /// This chain, bound by the sender's as well, so that mail lends no authority.
    #[must_use]
    pub fn under(&self, sender: &Self, senders_agent: &Agent) -> Self {
        let same_agent = self.agent == sender.agent;
        let needs_layer =
            if same_agent { self.workspace != sender.workspace } else { !senders_agent.may_delegate_to(&self.agent) };
        if !needs_layer && self.steps.starts_with(&sender.steps) {
            return self.in_drafts_of(sender);
        }
        // An `Opened` step widens the lists before it, so each side's are written into its own lists first.
        let mut steps = with_opened_places(&self.steps);
        for step in with_opened_places(&sender.steps) {
            if !steps.contains(&step) {
                steps.push(step);
            }
        }
        let layer = Step::Sender { agent: sender.agent.clone(), workspace: sender.workspace.clone() };
        if needs_layer && !steps.contains(&layer) {
            steps.push(layer);
        }
        Self { steps, ..self.in_drafts_of(sender) }
    }

    /// What a session in a draft has another do stays in that draft, unless the other is in one of its own.
    fn in_drafts_of(&self, sender: &Self) -> Self {
        if sender.drafts.len() <= self.drafts.len() || !sender.drafts.starts_with(&self.drafts) {
            return self.clone();
        }
        let is_isolated_from_drafts = match &self.own_workspace {
            own if *own == sender.own_workspace => sender.is_isolated_from_drafts,
            own => self.is_isolated_from_drafts || (own.is_some() && self.drafts.is_empty()),
        };
        Self { drafts: sender.drafts.clone(), is_isolated_from_drafts, ..self.clone() }
    }
}

/// `steps`, with each `Opened` place written into the path lists before it.
pub(crate) fn with_opened_places(steps: &[Step]) -> Vec<Step> {
    let mut kept = Vec::with_capacity(steps.len());
    for step in steps {
        let Step::Opened { path, writable } = step else {
            kept.push(step.clone());
            continue;
        };
        for earlier in &mut kept {
            let Step::Narrow(only) = earlier else { continue };
            add_to_list(&mut only.read, path);
            if *writable {
                add_to_list(&mut only.write, path);
            }
        }
    }
    kept
}

/// A list that allowed nothing still allows nothing, and one that is absent sets no limit to widen.
fn add_to_list(list: &mut Option<Vec<PathBuf>>, path: &Path) {
    if let Some(paths) = list
        && !paths.is_empty()
    {
        paths.push(path.into());
    }
}
