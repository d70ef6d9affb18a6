//! `channels`: chat accounts, and who may write to them.

mod entry;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::Deserialize;
use serde_json::Value;
use url::Url;

pub(super) use self::entry::{AccountEntry, resolve};
use super::env::Credential;
use crate::schedule::Destination;
use crate::{Channel, Chat, text};

/// The accounts that are switched on.
#[derive(Debug, Default)]
pub struct Channels(pub Vec<Account>);

/// One bot.
#[derive(Debug, Clone, PartialEq)]
pub struct Account {
    pub channel: Channel,
    pub id: String,
    pub login: Login,
    pub access: ChatAccess,
    /// If both the account and its channel list groups: the account with the two lists merged, key by key.
    with_channel_groups: Option<Box<Account>>,
}

/// The settings that an account's connection to its service depends on.
#[derive(Debug, Clone, PartialEq)]
pub struct Login {
    pub api_root: Url,
    /// The bot's token, or a Feishu app's secret.
    pub secret: Credential,
    pub app_id: String,
    pub webhook: Option<Webhook>,
    pub media_max_bytes: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Webhook {
    pub address: SocketAddr,
    pub path: String,
    pub verification_token: Credential,
    pub encrypt_key: Credential,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ChatAccess {
    pub dm_policy: DmPolicy,
    pub allow_from: Vec<Id>,
    pub owners: Vec<Id>,
    pub group_policy: GroupPolicy,
    /// Who may write in a group that has no `allowFrom` of its own. `None` is every member.
    pub group_senders: Option<Vec<Id>>,
    /// Each group's settings, by the id of a group or a Discord server, or by `*`.
    pub groups: BTreeMap<String, Group>,
    pub require_mention: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DmPolicy {
    #[default]
    Pairing,
    Allowlist,
    Open,
    Disabled,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupPolicy {
    #[default]
    Allowlist,
    Open,
    Disabled,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Group {
    #[serde(alias = "allow")]
    pub enabled: Option<bool>,
    pub require_mention: Option<bool>,
    #[serde(alias = "users")]
    pub allow_from: Option<Vec<Id>>,
    /// A Discord server's channels. If any are listed, the bot answers only in those.
    pub channels: BTreeMap<String, Group>,
}

/// The id of a person or a group, or `*`. Names are not accepted, because anyone can take one.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Id(pub String);

impl Id {
    pub fn admits(&self, id: &str) -> bool {
        self.0 == "*" || self.0 == id
    }
}

impl TryFrom<Value> for Id {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let written = match &value {
            Value::String(text) => text.trim().to_string(),
            other => other.to_string(),
        };
        let mut id = written.as_str();
        for prefix in ["telegram:", "tg:", "discord:", "feishu:", "user:", "channel:", "group:"] {
            id = id.strip_prefix(prefix).unwrap_or(id);
        }
        let is_number = id.parse::<i128>().is_ok();
        let is_feishu_id = text::is_name(id) && (id.starts_with("ou_") || id.starts_with("oc_"));
        if id == "*" || is_number || is_feishu_id {
            return Ok(Self(id.into()));
        }
        let written = text::head(&written, 80);
        Err(format!("{written:?} is not an id like \"100200300\" or \"ou_7d8a\"; a name will not do"))
    }
}

impl Channels {
    pub fn account(&self, channel: Channel, id: &str) -> Option<&Account> {
        self.0.iter().find(|account| account.channel == channel && account.id == id)
    }

    /// The chat that `destination` means, if the config names it. Without `to`, that is the account's one owner.
    pub fn find(&self, Destination { channel, to, account_id }: &Destination) -> Result<Chat, String> {
        let to = to.as_deref().map(|to| Id::try_from(Value::from(to))).transpose()?;
        let is_meant = |account: &&Account| {
            channel.is_none_or(|channel| channel == account.channel)
                && account_id.as_ref().is_none_or(|id| *id == account.id)
        };
        let accounts: Vec<&Account> = self.0.iter().filter(is_meant).collect();
        if accounts.is_empty() {
            return Err("no such channel is switched on in the config".into());
        }
        for account in accounts {
            let is_allowed = account.rule_sets().all(|rules| rules.chat_with(to.as_ref()).is_some());
            if is_allowed && let Some(chat) = account.chat_with(to.as_ref()) {
                return Ok(chat);
            }
        }
        match to {
            None => Err("say whom to write to: the channel has no single owner".into()),
            Some(Id(to)) => Err(format!("the config names {to} in no channel's allowFrom, owners, groups or channels")),
        }
    }
}

impl Login {
    pub(super) fn credentials(&self) -> Vec<&Credential> {
        match &self.webhook {
            Some(webhook) => vec![&self.secret, &webhook.verification_token, &webhook.encrypt_key],
            None => vec![&self.secret],
        }
    }
}

impl Account {
    /// A chat must pass both the account's own rules and those rules merged with its channel's list of groups. So the
    /// channel's list can narrow an account, and never widen it.
    pub fn rule_sets(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.with_channel_groups.as_deref())
    }

    /// The chat with the person or group `to`, or with the only owner, if this account's own rules name it.
    fn chat_with(&self, to: Option<&Id>) -> Option<Chat> {
        let ChatAccess { dm_policy, allow_from, owners, group_policy, groups, .. } = &self.access;
        let to = match (to, owners.as_slice()) {
            (Some(to), _) => to,
            (None, [only_owner]) => only_owner,
            (None, _) => return None,
        };
        if to.0 == "*" {
            return None;
        }
        let is_enabled = |group: &&Group| group.enabled != Some(false);
        let group = match self.channel {
            Channel::Discord => groups.values().filter(is_enabled).find_map(|server| server.channels.get(&to.0)),
            _ => groups.get(&to.0),
        };
        let is_group = group.filter(is_enabled).is_some() && *group_policy != GroupPolicy::Disabled;
        let is_person = (allow_from.contains(to) || owners.contains(to)) && *dm_policy != DmPolicy::Disabled;
        if !is_group && !is_person {
            return None;
        }
        Some(Chat {
            channel: self.channel,
            account: self.id.clone(),
            id: to.0.clone(),
            thread: None,
            is_group,
            has_threads: false,
        })
    }
}
