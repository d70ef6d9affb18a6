//! `bindings` and `session.dmScope`: which agent answers a chat, and in which session.

use serde::Deserialize;

use super::channels::Id;
use crate::{AgentId, Channel};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Binding {
    pub agent_id: AgentId,
    #[serde(rename = "match")]
    pub matches: Match,
}

/// The messages that a binding applies to. Every field that is given must match.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    pub channel: Channel,
    /// `*` is any account, and `None` is the default one.
    pub account_id: Option<String>,
    pub peer: Option<Peer>,
    pub guild_id: Option<Id>,
    /// The sender must have at least one of these roles, if any are listed.
    #[serde(default)]
    pub roles: Vec<Id>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub kind: PeerKind,
    pub id: Id,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PeerKind {
    #[serde(alias = "dm")]
    Direct,
    #[serde(alias = "channel")]
    Group,
}

/// Which direct messages share a session.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DmScope {
    Main,
    #[default]
    PerChannelPeer,
    PerAccountChannelPeer,
}
