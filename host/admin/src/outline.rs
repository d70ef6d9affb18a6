//! A whole tree at a glance: its sessions in reading order, its totals, and the time that its latest work took.

use std::cmp::Reverse;
use std::collections::HashMap;

use creel_core::{Millis, Usage, rfc3339};
use creel_runtime::Error;
use creel_store::{SessionId, TreeMember};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Browser, Node, Page, TokenUsage};

/// A tree, with its archived sessions. Each comes before its children, and of those the latest request's come first.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Outline {
    #[serde(flatten)]
    pub page: Page<Node>,
    /// Of the whole tree, and not only of this page.
    pub totals: TreeTotals,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TreeTotals {
    pub subagents: usize,
    /// The subagents that have work left.
    pub at_work: usize,
    pub archived: usize,
    /// The root's too.
    pub token_usage: TokenUsage,
    /// When the first run of the latest request started, or a live run before it.
    pub start_time: Option<String>,
    /// From then to the end of the last of those runs, or to now.
    pub runtime_ms: Millis,
}

impl Browser<'_> {
    /// The tree that the session belongs to.
    pub async fn outline(&self, key: &str, cursor: Option<&str>, limit: usize) -> Result<Outline, Error> {
        let members = self.store.tree_members(self.find(key).await?.tree).await?;
        let totals = totals(&members, self.parts.clock.now());
        let page = Page::slice(reading_order(&members), cursor, limit)?;
        let page = page.try_map(|id| async move { self.node_of(self.store.session(id).await?).await }).await?;
        Ok(Outline { page, totals })
    }
}

fn reading_order(members: &[TreeMember]) -> Vec<SessionId> {
    let mut children: HashMap<Option<SessionId>, Vec<&TreeMember>> = HashMap::new();
    for member in members {
        children.entry(member.parent).or_default().push(member);
    }
    let (mut ordered, mut pending) = (Vec::new(), children.remove(&None).unwrap_or_default());
    while let Some(member) = pending.pop() {
        ordered.push(member.id);
        let mut below = children.remove(&Some(member.id)).unwrap_or_default();
        below.sort_by_key(|child| (child.request, Reverse(child.id)));
        pending.extend(below);
    }
    ordered
}

fn totals(members: &[TreeMember], now: Millis) -> TreeTotals {
    let mut usage = Usage::default();
    for member in members {
        usage += member.usage;
    }
    let subagents = || members.iter().filter(|member| member.parent.is_some());
    let latest_request = subagents().filter_map(|member| member.request).max();
    let latest = || {
        let started = subagents().filter(|member| member.started_at.is_some());
        started.filter(move |member| member.request == latest_request || member.ended_at.is_none())
    };
    let start = latest().filter_map(|member| member.started_at).min();
    let end = latest().map(|member| member.ended_at.unwrap_or(now)).max();
    TreeTotals {
        subagents: subagents().count(),
        at_work: subagents().filter(|member| member.status.is_live()).count(),
        archived: subagents().filter(|member| member.archived).count(),
        token_usage: usage.into(),
        start_time: start.map(rfc3339),
        runtime_ms: start.zip(end).map_or(0, |(start, end)| (end - start).max(0)),
    }
}
