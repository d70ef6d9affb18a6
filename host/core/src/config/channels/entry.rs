//! Turns the `channels` section, as it is written, into accounts.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::{Account, Channels, ChatAccess, DmPolicy, Group, GroupPolicy, Id, Login, Webhook};
use crate::config::env::Credential;
use crate::config::error::Result;
use crate::config::gateway::Bind;
use crate::config::location::Location;
use crate::{Channel, DEFAULT_ACCOUNT, text};

type Keys = Map<String, Value>;
type Groups = BTreeMap<String, Group>;

/// The keys of a channel, or of one of its accounts.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(in crate::config) struct AccountEntry {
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
    groups: Groups,
    guilds: Groups,
    require_mention: Option<bool>,
    accounts: BTreeMap<String, AccountEntry>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Domain {
    #[default]
    Feishu,
    Lark,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ConnectionMode {
    #[default]
    Websocket,
    Webhook,
}

/// The key that holds the bot's token or the app's secret.
fn secret_key(channel: Channel) -> &'static str {
    match channel {
        Channel::Telegram => "botToken",
        Channel::Discord => "token",
        Channel::Feishu => "appSecret",
    }
}

/// The keys that `channel` has, and some other channel lacks.
fn specific_keys(channel: Channel) -> &'static [&'static str] {
    match channel {
        Channel::Telegram => &["botToken", "groups"],
        Channel::Discord => &["token", "guilds"],
        Channel::Feishu => &[
            "appSecret",
            "appId",
            "groups",
            "domain",
            "connectionMode",
            "verificationToken",
            "encryptKey",
            "webhookHost",
            "webhookPort",
            "webhookPath",
        ],
    }
}

/// `written` is the section as it stands in the file. Its shape has been checked.
pub(in crate::config) fn resolve(written: &Value, at: &Location<'_>) -> Result<Channels> {
    let mut accounts = Vec::new();
    for channel in Channel::ALL {
        if let Some(shared) = written[channel.as_str()].as_object() {
            accounts.extend(accounts_of(channel, shared, &at.key(channel))?);
        }
    }
    Ok(Channels(accounts))
}

/// The accounts of one channel that are switched on. `shared` holds the channel's keys, which an account's override.
fn accounts_of(channel: Channel, shared: &Keys, at: &Location<'_>) -> Result<Vec<Account>> {
    check_keys(channel, shared, at)?;
    let shared_entry = AccountEntry::parse(shared.clone(), at)?;

    let no_keys = Keys::new();
    let listed = shared.get("accounts").and_then(Value::as_object).unwrap_or(&no_keys);
    let mut written = Vec::new();
    // The channel's own keys are an account too, if they hold a login or no account is listed.
    let has_login = shared.contains_key(secret_key(channel));
    if (listed.is_empty() || has_login) && !listed.contains_key(DEFAULT_ACCOUNT) {
        written.push((DEFAULT_ACCOUNT, &no_keys, at.clone()));
    }
    for (id, keys) in listed {
        written.push((id, keys.as_object().unwrap_or(&no_keys), at.key("accounts").key(id)));
    }

    let mut accounts: Vec<Account> = Vec::new();
    for (id, keys, at) in written {
        at.require(text::is_name(id), "name an account with letters, digits, `_` and `-`")?;
        at.key("accounts").require(!keys.contains_key("accounts"), "accounts cannot nest")?;
        check_keys(channel, keys, &at)?;
        let mut merged = shared.clone();
        merged.extend(keys.clone());
        let entry = AccountEntry::parse(merged, &at)?;
        if entry.enabled == Some(false) || shared_entry.enabled == Some(false) {
            continue;
        }
        let account = entry.resolve_with_channel_groups(&shared_entry.groups, channel, id, &at)?;
        let has_same_login =
            |other: &Account| other.login.secret == account.login.secret && other.login.app_id == account.login.app_id;
        at.require(!accounts.iter().any(has_same_login), "another account has the same login; give each its own")?;
        accounts.push(account);
    }
    Ok(accounts)
}

/// Fails on a key that belongs only to other channels.
fn check_keys(channel: Channel, keys: &Keys, at: &Location<'_>) -> Result {
    let own = specific_keys(channel);
    for key in keys.keys().map(String::as_str) {
        let is_specific = Channel::ALL.into_iter().any(|other| specific_keys(other).contains(&key));
        if is_specific && !own.contains(&key) {
            return Err(at.key(key).error(format!("{channel} has no such key; its own are {}", own.join(", "))));
        }
    }
    Ok(())
}

/// The groups of both lists. Where both have an entry, `own` overrides `shared` key by key.
fn merge_groups(own: Groups, mut shared: Groups) -> Groups {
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

fn check_groups(channel: Channel, groups: &Groups, at: &Location<'_>) -> Result {
    let is_discord = channel == Channel::Discord;
    for (id, group) in groups {
        let at = at.key(if is_discord { "guilds" } else { "groups" }).key(id);
        for written in std::iter::once(id).chain(group.channels.keys()) {
            let Id(bare) = at.check(Id::try_from(Value::from(written.as_str())))?;
            at.require(bare == *written, "write the bare id")?;
        }
        let is_nested_properly = group.channels.values().all(|inner| is_discord && inner.channels.is_empty());
        at.key("channels").require(is_nested_properly, "only a Discord server has channels")?;
    }
    Ok(())
}

impl AccountEntry {
    /// Reads the keys. Discord's `guilds` end up in `groups`.
    fn parse(keys: Keys, at: &Location<'_>) -> Result<Self> {
        let mut entry: Self = at.check(serde_json::from_value(keys.into()))?;
        entry.groups.append(&mut entry.guilds);
        Ok(entry)
    }

    /// `channel_groups` are the groups that the channel lists for all its accounts.
    fn resolve_with_channel_groups(
        self,
        channel_groups: &Groups,
        channel: Channel,
        id: &str,
        at: &Location<'_>,
    ) -> Result<Account> {
        let mut account = self.clone().resolve(channel, id, at)?;
        let groups = merge_groups(self.groups.clone(), channel_groups.clone());
        if groups != self.groups {
            let merged = Self { groups, ..self };
            account.with_channel_groups = Some(Box::new(merged.resolve(channel, id, at)?));
        }
        Ok(account)
    }

    fn resolve(self, channel: Channel, id: &str, at: &Location<'_>) -> Result<Account> {
        let login = self.login(channel, at)?;
        let access = self.access(channel, at)?;
        Ok(Account { channel, id: id.into(), login, access, with_channel_groups: None })
    }

    fn access(self, channel: Channel, at: &Location<'_>) -> Result<ChatAccess> {
        let mut groups = self.groups;
        check_groups(channel, &groups, at)?;
        // As in OpenClaw: on Feishu `groupAllowFrom` names groups, and on Telegram it defaults to `allowFrom`.
        let group_senders = match (channel, self.group_allow_from) {
            (Channel::Feishu, listed) => {
                for Id(id) in listed.unwrap_or_default() {
                    let why = "on Feishu it names groups, like \"oc_a1\"; senders go in groups.<id>.allowFrom";
                    at.key("groupAllowFrom").require(id == "*" || id.starts_with("oc_"), why)?;
                    groups.entry(id).or_default();
                }
                None
            }
            (Channel::Telegram, None) if self.group_policy == GroupPolicy::Allowlist => Some(self.allow_from.clone()),
            (_, listed) => listed,
        };
        let is_person = |id: &Id| id.0 != "*";
        let owners = match (self.owners, self.allow_from.as_slice()) {
            (Some(owners), _) => owners,
            (None, [only_sender]) if is_person(only_sender) => vec![only_sender.clone()],
            (None, _) => Vec::new(),
        };
        at.key("owners").require(owners.iter().all(is_person), "name each owner; `*` would make everyone one")?;
        Ok(ChatAccess {
            dm_policy: self.dm_policy,
            allow_from: self.allow_from,
            owners,
            group_policy: self.group_policy,
            group_senders,
            groups,
            require_mention: self.require_mention.unwrap_or(true),
        })
    }

    fn login(&self, channel: Channel, at: &Location<'_>) -> Result<Login> {
        let (secret, default_secret) = match channel {
            Channel::Telegram => (&self.bot_token, "${TELEGRAM_BOT_TOKEN}"),
            Channel::Discord => (&self.token, "${DISCORD_BOT_TOKEN}"),
            Channel::Feishu => (&self.app_secret, "${FEISHU_APP_SECRET}"),
        };
        let default_root = match (channel, &self.domain) {
            (Channel::Telegram, _) => "https://api.telegram.org",
            (Channel::Discord, _) => "https://discord.com/api/v10",
            (Channel::Feishu, Domain::Lark) => "https://open.larksuite.com",
            (Channel::Feishu, Domain::Feishu) => "https://open.feishu.cn",
        };
        let api_root = match &self.api_root {
            Some(url) => url.clone(),
            None => at.check(Url::parse(default_root))?,
        };
        at.key("apiRoot").require(matches!(api_root.scheme(), "http" | "https"), "must be an http or https URL")?;
        at.require(
            channel != Channel::Feishu || self.app_id.is_some(),
            "an account needs an appId, such as \"cli_a1b2\"",
        )?;
        at.within("mediaMaxMb", self.media_max_mb, 1..=100)?;
        let webhook = match self.connection_mode {
            ConnectionMode::Webhook => Some(self.webhook(at)?),
            ConnectionMode::Websocket => {
                self.reject_webhook_keys(at)?;
                None
            }
        };
        Ok(Login {
            api_root,
            secret: secret.clone().unwrap_or_else(|| Credential::new(default_secret)),
            app_id: self.app_id.clone().unwrap_or_default(),
            webhook,
            media_max_bytes: (self.media_max_mb.unwrap_or(20) as usize) << 20,
        })
    }

    fn webhook(&self, at: &Location<'_>) -> Result<Webhook> {
        let (Some(verification_token), Some(encrypt_key)) = (&self.verification_token, &self.encrypt_key) else {
            let why = "a webhook needs verificationToken and encryptKey: without the key, events are not signed";
            return Err(at.key("connectionMode").error(why));
        };
        let path = self.webhook_path.as_deref().unwrap_or("/feishu/events");
        at.key("webhookPath").require(path.starts_with('/'), "must begin with `/`")?;
        let Bind(host) = self.webhook_host.unwrap_or(Bind::LOOPBACK);
        Ok(Webhook {
            address: SocketAddr::new(host, self.webhook_port.unwrap_or(3000)),
            path: path.into(),
            verification_token: verification_token.clone(),
            encrypt_key: encrypt_key.clone(),
        })
    }

    fn reject_webhook_keys(&self, at: &Location<'_>) -> Result {
        for (key, is_given) in [
            ("verificationToken", self.verification_token.is_some()),
            ("encryptKey", self.encrypt_key.is_some()),
            ("webhookHost", self.webhook_host.is_some()),
            ("webhookPort", self.webhook_port.is_some()),
            ("webhookPath", self.webhook_path.is_some()),
        ] {
            at.key(key).require(!is_given, "it has no effect unless connectionMode is \"webhook\"")?;
        }
        Ok(())
    }
}
