//! `channels` and `bindings`: chat accounts, who may write to them, and which agent answers.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::validate::{At, Result};
use super::{Bind, Credential};
use crate::chat::DEFAULT_ACCOUNT;
use crate::schedule::Destination;
use crate::{AgentId, Channel, Chat, text};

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

/// All that a connection depends on.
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
    /// Who may write in a group that names nobody itself; `None` is every member.
    pub group_senders: Option<Vec<Id>>,
    /// By group, by Discord server, or `*`.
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
    /// In a Discord server: only these, if any are listed.
    pub channels: BTreeMap<String, Group>,
}

/// The groups of both lists. Where both have an entry, `own` goes over `shared` key by key.
fn merge_groups(own: BTreeMap<String, Group>, mut shared: BTreeMap<String, Group>) -> BTreeMap<String, Group> {
    for (id, own) in own {
        let default = shared.remove(&id).unwrap_or_default();
        let merged = Group {
            enabled: own.enabled.or(default.enabled),
            require_mention: own.require_mention.or(default.require_mention),
            allow_from: own.allow_from.or(default.allow_from),
            channels: merge_groups(own.channels, default.channels),
        };
        shared.insert(id, merged);
    }
    shared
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

    fn try_from(value: Value) -> std::result::Result<Self, String> {
        let written = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
        let prefixes = ["telegram:", "tg:", "discord:", "feishu:", "user:", "channel:", "group:"];
        let id = prefixes.iter().fold(written.as_str(), |id, prefix| id.strip_prefix(prefix).unwrap_or(id));
        let is_number = id.parse::<i128>().is_ok();
        if id == "*" || is_number || (text::is_name(id) && (id.starts_with("ou_") || id.starts_with("oc_"))) {
            return Ok(Self(id.into()));
        }
        Err(format!(
            "{:?} is not an id like \"100200300\" or \"ou_7d8a\"; a name will not do",
            text::head(&written, 80)
        ))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct AccountEntry {
    enabled: Option<bool>,
    api_root: Option<Url>,
    bot_token: Option<Credential>,
    token: Option<Credential>,
    app_id: Option<String>,
    app_secret: Option<Credential>,
    domain: Domain,
    connection_mode: ConnectionMode,
    verification_token: Option<Credential>,
    encrypt_key: Option<Credential>,
    webhook_host: Option<Bind>,
    webhook_port: Option<u16>,
    webhook_path: Option<String>,
    media_max_mb: Option<u32>,
    dm_policy: DmPolicy,
    allow_from: Vec<Id>,
    owners: Option<Vec<Id>>,
    group_policy: GroupPolicy,
    group_allow_from: Option<Vec<Id>>,
    groups: BTreeMap<String, Group>,
    guilds: BTreeMap<String, Group>,
    require_mention: Option<bool>,
    accounts: BTreeMap<String, AccountEntry>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Domain {
    #[default]
    Feishu,
    Lark,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ConnectionMode {
    #[default]
    Websocket,
    Webhook,
}

/// The keys that hold a credential.
pub(super) const CREDENTIAL_KEYS: [&str; 5] = ["botToken", "token", "appSecret", "verificationToken", "encryptKey"];

fn keys_only_of(channel: Channel) -> &'static str {
    match channel {
        Channel::Telegram => "botToken groups",
        Channel::Discord => "token guilds",
        Channel::Feishu => {
            "appSecret appId groups domain connectionMode verificationToken encryptKey webhookHost webhookPort webhookPath"
        }
    }
}

/// `written` is the section as it stands in the file, whose shape has been checked. An account's keys go over its
/// channel's, and the channel's own keys are an account too if they hold a login.
pub(super) fn resolve(written: &Value, at: &At<'_>) -> Result<Channels> {
    let mut accounts = Vec::new();
    for channel in Channel::ALL {
        let Some(shared) = written[channel.as_str()].as_object() else { continue };
        let (at, none) = (at.key(channel), Map::new());
        let listed = shared.get("accounts").and_then(Value::as_object).unwrap_or(&none);
        let has_login = keys_only_of(channel).split(' ').take(1).any(|key| shared.contains_key(key));
        let own = (listed.is_empty() || has_login) && !listed.contains_key(DEFAULT_ACCOUNT);
        check_keys(channel, shared, &at)?;
        let mut for_all: AccountEntry = at.check(serde_json::from_value(shared.clone().into()))?;
        for_all.groups.append(&mut for_all.guilds);
        let named = listed
            .iter()
            .map(|(id, keys)| (id.as_str(), keys.as_object().unwrap_or(&none), at.key("accounts").key(id)));
        for (id, keys, at) in own.then(|| (DEFAULT_ACCOUNT, &none, at.clone())).into_iter().chain(named) {
            at.require(text::is_name(id), "name an account with letters, digits, `_` and `-`")?;
            at.key("accounts").require(!keys.contains_key("accounts"), "accounts cannot nest")?;
            check_keys(channel, keys, &at)?;
            let merged = shared.iter().chain(keys).map(|(key, value)| (key.clone(), value.clone())).collect();
            let entry: AccountEntry = at.check(serde_json::from_value(merged))?;
            if entry.enabled != Some(false) && shared.get("enabled") != Some(&false.into()) {
                let account = entry.resolve_over(&for_all.groups, channel, id, &at)?;
                let is_twin = |other: &Account| {
                    other.channel == channel
                        && other.login.secret == account.login.secret
                        && other.login.app_id == account.login.app_id
                };
                at.require(!accounts.iter().any(is_twin), "another account has the same login; give each its own")?;
                accounts.push(account);
            }
        }
    }
    Ok(Channels(accounts))
}

fn check_keys(channel: Channel, keys: &Map<String, Value>, at: &At<'_>) -> Result {
    let has = |channel, key: &str| keys_only_of(channel).split(' ').any(|own| own == key);
    keys.keys().try_for_each(|key| {
        let foreign = !has(channel, key) && Channel::ALL.into_iter().any(|other| has(other, key));
        at.key(key).require(
            !foreign,
            format_args!("{channel} has no such key; its own are {}", keys_only_of(channel).replace(' ', ", ")),
        )
    })
}

impl AccountEntry {
    /// `shared` holds the groups that the channel lists for all its accounts.
    fn resolve_over(
        mut self,
        shared: &BTreeMap<String, Group>,
        channel: Channel,
        id: &str,
        at: &At<'_>,
    ) -> Result<Account> {
        self.groups.append(&mut self.guilds);
        let mut account = self.clone().resolve(channel, id, at)?;
        let groups = merge_groups(self.groups.clone(), shared.clone());
        if groups != self.groups {
            account.with_channel_groups = Some(Box::new(Self { groups, ..self }.resolve(channel, id, at)?));
        }
        Ok(account)
    }

    fn resolve(mut self, channel: Channel, id: &str, at: &At<'_>) -> Result<Account> {
        let login = self.login(channel, at)?;
        let mut groups = self.groups;
        let key = if channel == Channel::Discord { "guilds" } else { "groups" };
        for (id, group) in &groups {
            let at = at.key(key).key(id);
            for id in [id].into_iter().chain(group.channels.keys()) {
                at.require(at.check(Id::try_from(Value::from(id.as_str())))?.0 == *id, "write the bare id")?;
            }
            let flat = group.channels.values().all(|inner| channel == Channel::Discord && inner.channels.is_empty());
            at.key("channels").require(flat, "only a Discord server has channels")?;
        }
        // As in OpenClaw: on Feishu `groupAllowFrom` names groups, and on Telegram it defaults to `allowFrom`.
        let group_senders = match (channel, self.group_allow_from) {
            (Channel::Feishu, listed) => {
                let are_groups = listed.iter().flatten().all(|Id(id)| id == "*" || id.starts_with("oc_"));
                let why = "on Feishu it names groups, like \"oc_a1\"; senders go in groups.<id>.allowFrom";
                at.key("groupAllowFrom").require(are_groups, why)?;
                listed.into_iter().flatten().for_each(|Id(id)| _ = groups.entry(id).or_default());
                None
            }
            (Channel::Telegram, None) if self.group_policy == GroupPolicy::Allowlist => Some(self.allow_from.clone()),
            (_, listed) => listed,
        };
        let is_person = |id: &Id| id.0 != "*";
        let sole = Some(self.allow_from.clone()).filter(|list| list.len() == 1 && list.iter().all(is_person));
        let owners = self.owners.or(sole).unwrap_or_default();
        at.key("owners").require(owners.iter().all(is_person), "name each owner; `*` would make everyone one")?;
        let access = ChatAccess {
            dm_policy: self.dm_policy,
            allow_from: self.allow_from,
            owners,
            group_policy: self.group_policy,
            group_senders,
            groups,
            require_mention: self.require_mention.unwrap_or(true),
        };
        Ok(Account { channel, id: id.into(), login, access, with_channel_groups: None })
    }

    fn login(&mut self, channel: Channel, at: &At<'_>) -> Result<Login> {
        let (secret, variable, root) = match channel {
            Channel::Telegram => (self.bot_token.take(), "${TELEGRAM_BOT_TOKEN}", "https://api.telegram.org"),
            Channel::Discord => (self.token.take(), "${DISCORD_BOT_TOKEN}", "https://discord.com/api/v10"),
            _ if self.domain == Domain::Lark => {
                (self.app_secret.take(), "${FEISHU_APP_SECRET}", "https://open.larksuite.com")
            }
            Channel::Feishu => (self.app_secret.take(), "${FEISHU_APP_SECRET}", "https://open.feishu.cn"),
        };
        let api_root = self.api_root.take().map_or_else(|| at.check(root.parse()), Ok)?;
        at.key("apiRoot").require(matches!(api_root.scheme(), "http" | "https"), "must be an http or https URL")?;
        at.require(
            channel != Channel::Feishu || self.app_id.is_some(),
            "an account needs an appId, such as \"cli_a1b2\"",
        )?;
        at.within("mediaMaxMb", self.media_max_mb, 1..=100)?;
        let webhook = match (&self.connection_mode, self.verification_token.take(), self.encrypt_key.take()) {
            (ConnectionMode::Webhook, Some(verification_token), Some(encrypt_key)) => {
                let path = self.webhook_path.take().unwrap_or_else(|| "/feishu/events".into());
                at.key("webhookPath").require(path.starts_with('/'), "must begin with `/`")?;
                let address = (self.webhook_host.unwrap_or(Bind::LOOPBACK).0, self.webhook_port.unwrap_or(3000)).into();
                Some(Webhook { address, path, verification_token, encrypt_key })
            }
            (ConnectionMode::Webhook, ..) => {
                let why = "a webhook needs verificationToken and encryptKey: without the key, events are not signed";
                return Err(at.key("connectionMode").error(why));
            }
            (_, token, key) => {
                let given = [
                    ("verificationToken", token.is_some()),
                    ("encryptKey", key.is_some()),
                    ("webhookHost", self.webhook_host.is_some()),
                    ("webhookPort", self.webhook_port.is_some()),
                    ("webhookPath", self.webhook_path.is_some()),
                ];
                let why = "it has no effect unless connectionMode is \"webhook\"";
                given.into_iter().try_for_each(|(key, given)| at.key(key).require(!given, why))?;
                None
            }
        };
        Ok(Login {
            api_root,
            secret: secret.unwrap_or_else(|| Credential::new(variable)),
            app_id: self.app_id.take().unwrap_or_default(),
            webhook,
            media_max_bytes: (self.media_max_mb.unwrap_or(20) as usize) << 20,
        })
    }
}

impl Channels {
    pub fn account(&self, channel: Channel, id: &str) -> Option<&Account> {
        self.0.iter().find(|account| account.channel == channel && account.id == id)
    }

    /// The chat that `destination` means, if the config names it. Without `to`, that is the account's one owner.
    pub fn find(&self, Destination { channel, to, account_id }: &Destination) -> std::result::Result<Chat, String> {
        let to = to.as_deref().map(|to| Id::try_from(Value::from(to))).transpose()?;
        let accounts = self.0.iter().filter(|account| {
            channel.is_none_or(|channel| channel == account.channel)
                && account_id.as_ref().is_none_or(|id| *id == account.id)
        });
        let chat_with = |account: &Account| {
            let is_allowed = account.rule_sets().all(|rules| rules.chat_with(to.as_ref()).is_some());
            account.chat_with(to.as_ref()).filter(|_| is_allowed)
        };
        accounts.clone().find_map(chat_with).ok_or_else(|| match (accounts.count(), to) {
            (0, _) => "no such channel is switched on in the config".into(),
            (_, None) => "say whom to write to: the channel has no single owner".into(),
            (_, Some(Id(to))) => {
                format!("the config names {to} in no channel's allowFrom, owners, groups or channels")
            }
        })
    }

    pub(super) fn credentials(&self) -> impl Iterator<Item = (String, &Credential)> {
        self.0.iter().flat_map(|Account { channel, id, login, .. }| {
            let hook = login.webhook.iter().flat_map(|hook| [&hook.verification_token, &hook.encrypt_key]);
            [&login.secret].into_iter().chain(hook).map(move |secret| (format!("channels.{channel} ({id})"), secret))
        })
    }
}

impl Account {
    /// A chat must pass both the account's own rules and those rules merged with its channel's list of groups. So the
    /// channel's list can narrow an account, and never widen it.
    pub fn rule_sets(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.with_channel_groups.as_deref())
    }

    fn chat_with(&self, to: Option<&Id>) -> Option<Chat> {
        let ChatAccess { dm_policy, allow_from, owners, group_policy, groups, .. } = &self.access;
        let to = to.or(owners.first().filter(|_| owners.len() == 1)).filter(|to| to.0 != "*")?;
        let is_on = |group: &&Group| group.enabled != Some(false);
        let group = match self.channel {
            Channel::Discord => groups.values().filter(is_on).find_map(|server| server.channels.get(&to.0)),
            _ => groups.get(&to.0),
        };
        let is_group = group.filter(is_on).is_some() && *group_policy != GroupPolicy::Disabled;
        let is_person = (allow_from.contains(to) || owners.contains(to)) && *dm_policy != DmPolicy::Disabled;
        let (channel, account, id) = (self.channel, self.id.clone(), to.0.clone());
        (is_group || is_person).then_some(Chat { channel, account, id, thread: None, is_group, has_threads: false })
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Binding {
    pub agent_id: AgentId,
    #[serde(rename = "match")]
    pub matches: Match,
}

/// Every field that is given must match.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    pub channel: Channel,
    /// `*` is any; none is the default account.
    pub account_id: Option<String>,
    pub peer: Option<Peer>,
    pub guild_id: Option<Id>,
    /// Any one of these.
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
