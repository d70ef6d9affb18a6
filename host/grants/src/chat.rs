//! Chats: who is heard and by which session, who may give commands, and where a session may write.

use creel_core::config::{Account, Binding, Config, DmPolicy, DmScope, Group, GroupPolicy, Id, PeerKind};
use creel_core::schedule::Destination;
use creel_core::{Channel, Chat, DEFAULT_ACCOUNT, Millis, NameError, SessionKey};

use crate::layer::{MAKE_OWNER, Source};
use crate::{Chain, Refusal};

/// How long a pairing code can be approved.
pub const PAIRING_CODE_LASTS: Millis = 60 * 60 * 1000;
/// For each account. With more, unknown senders could make the bot send without end.
pub const MAX_OPEN_PAIRING_CODES: u32 = 10;
/// How many messages may wait for one chat before more are refused. Replies to people are always queued.
pub const MAX_WAITING_MESSAGES: u64 = 100;

/// What a service says about a message, apart from its content.
#[derive(Debug, Clone)]
pub struct Envelope {
    pub chat: Chat,
    pub sender: String,
    /// The Discord server, and the sender's roles in it.
    pub guild: Option<String>,
    pub roles: Vec<String>,
    /// Whether it mentions the bot, answers it, or stands in a subagent's thread.
    pub addressed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Admission {
    Owner,
    /// Admitted, with the narrower authority of anyone who is not an owner.
    NonOwner,
    /// Not admitted, but may ask to be.
    Pair,
    Ignore(&'static str),
}

/// `paired` is whether the operator has approved the sender's pairing request.
pub fn admit(account: &Account, envelope: &Envelope, paired: bool) -> Admission {
    // Each of the account's rule sets can turn a message away.
    for rules in account.rule_sets() {
        if let ignored @ Admission::Ignore(_) = admit_by(rules, envelope, paired) {
            return ignored;
        }
    }
    admit_by(account, envelope, paired)
}

fn admit_by(account: &Account, envelope: &Envelope, paired: bool) -> Admission {
    let (access, sender) = (&account.access, envelope.sender.as_str());
    let is_owner = listed(&access.owners, sender);
    let verdict = match access.dm_policy {
        _ if envelope.chat.is_group => admit_in_group(account, envelope, is_owner),
        DmPolicy::Disabled => Err("dmPolicy is disabled"),
        DmPolicy::Open => Ok(()),
        _ if is_owner || listed(&access.allow_from, sender) => Ok(()),
        DmPolicy::Pairing if paired => Ok(()),
        DmPolicy::Pairing => return Admission::Pair,
        DmPolicy::Allowlist => Err("the sender is not in allowFrom"),
    };
    match verdict {
        Err(why) => Admission::Ignore(why),
        Ok(()) if is_owner => Admission::Owner,
        Ok(()) => Admission::NonOwner,
    }
}

fn listed(list: &[Id], id: &str) -> bool {
    list.iter().any(|entry| entry.admits(id))
}

fn admit_in_group(account: &Account, envelope: &Envelope, is_owner: bool) -> Result<(), &'static str> {
    fn entries<'a>(groups: &'a std::collections::BTreeMap<String, Group>, id: &str) -> Vec<&'a Group> {
        [id, "*"].into_iter().filter_map(|id| groups.get(id)).collect()
    }
    let (access, chat) = (&account.access, &envelope.chat);
    let outer = entries(&access.groups, envelope.guild.as_ref().unwrap_or(&chat.id));
    let channels = outer.first().map(|server| &server.channels).filter(|channels| !channels.is_empty());
    let inner = channels.map(|channels| {
        let thread = chat.thread.as_ref().and_then(|thread| channels.get(thread));
        thread.into_iter().chain(entries(channels, &chat.id)).collect::<Vec<_>>()
    });
    let any_group = access.group_policy == GroupPolicy::Open && access.groups.is_empty();
    if access.group_policy == GroupPolicy::Disabled {
        return Err("groupPolicy is disabled");
    }
    if (outer.is_empty() && !any_group) || inner.as_ref().is_some_and(Vec::is_empty) {
        return Err("the group is not listed");
    }
    // The most specific entry that has an opinion decides, but a server that is switched off has no open channel.
    let switched_off = |entries: &[&Group]| entries.iter().find_map(|group| group.enabled) == Some(false);
    let inner = inner.unwrap_or_default();
    if switched_off(&outer) || switched_off(&inner) {
        return Err("the group is switched off");
    }
    let rules = || inner.iter().chain(&outer);
    let senders = rules().find_map(|group| group.allow_from.as_ref()).or(access.group_senders.as_ref());
    if !is_owner && senders.is_some_and(|senders| !listed(senders, &envelope.sender)) {
        return Err("the sender may not write in this group");
    }
    let needs_mention = rules().find_map(|group| group.require_mention).unwrap_or(access.require_mention);
    if needs_mention && !envelope.addressed { Err("it does not mention the bot") } else { Ok(()) }
}

/// The session for a message: that of the most specific binding's agent, or else the default agent's.
pub fn route(config: &Config, envelope: &Envelope) -> Result<SessionKey, NameError> {
    let ranked = config.bindings.iter().filter_map(|binding| Some((rank(binding, envelope)?, &binding.agent_id)));
    let agent = ranked.min_by_key(|(rank, _)| *rank).map_or(&config.default_agent().id, |(_, agent)| agent);
    let Chat { channel, account, id, thread, is_group, .. } = &envelope.chat;
    let mut name = match config.session.dm_scope {
        _ if *is_group => format!("{channel}:group:{id}"),
        DmScope::Main => "main".into(),
        DmScope::PerChannelPeer => format!("{channel}:dm:{id}"),
        DmScope::PerAccountChannelPeer => format!("{channel}:{account}:dm:{id}"),
    };
    if let Some(thread) = thread {
        name += &format!(":{}:{thread}", if *channel == Channel::Telegram { "topic" } else { "thread" });
    }
    SessionKey::relative_to(agent, &name)
}

/// Lower is more specific; `None` if the binding does not match.
fn rank(Binding { matches, .. }: &Binding, envelope: &Envelope) -> Option<u8> {
    let (chat, account) = (&envelope.chat, matches.account_id.as_deref().unwrap_or(DEFAULT_ACCOUNT));
    let in_guild =
        matches.guild_id.as_ref().is_none_or(|id| envelope.guild.as_ref().is_some_and(|guild| id.admits(guild)));
    let has_role = matches.roles.is_empty() || envelope.roles.iter().any(|role| listed(&matches.roles, role));
    if matches.channel != chat.channel || (account != "*" && account != chat.account) || !in_guild || !has_role {
        return None;
    }
    Some(match &matches.peer {
        Some(peer) if (peer.kind == PeerKind::Group) != chat.is_group => return None,
        Some(peer) if chat.channel == Channel::Discord && chat.thread.as_ref() == Some(&peer.id.0) => 0,
        Some(peer) if peer.id.0 == chat.id => 1,
        Some(peer) => peer.id.admits(&chat.id).then_some(2)?,
        None if !matches.roles.is_empty() => 3,
        None if matches.guild_id.is_some() => 4,
        None if account != "*" => 5,
        None => 6,
    })
}

/// Who may give a slash command, beside an owner.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CommandAudience {
    /// Whoever is heard.
    Anyone,
    /// Someone in a group, or in a session that is theirs alone.
    GroupOrOwnSession,
    /// Someone in a session that is theirs alone.
    OwnSession,
    OwnersOnly,
}

pub fn may_command(config: &Config, chat: &Chat, is_owner: bool, audience: CommandAudience) -> bool {
    let has_own_session = !chat.is_group && config.session.dm_scope != DmScope::Main;
    match audience {
        _ if is_owner => true,
        CommandAudience::Anyone => true,
        CommandAudience::GroupOrOwnSession => chat.is_group || has_own_session,
        CommandAudience::OwnSession => has_own_session,
        CommandAudience::OwnersOnly => false,
    }
}

/// The chat that `to` means, if a session may write there. `origin` is the chat that its request came from, which it
/// always may. Only an owner's request reaches the others that the config names.
pub fn reachable(config: &Config, chain: &Chain, origin: Option<&Chat>, to: &Destination) -> Result<Chat, Refusal> {
    if let Some(chat) = origin
        && to.channel.is_none_or(|channel| channel == chat.channel)
        && to.account_id.as_ref().is_none_or(|account| *account == chat.account)
        && to.to.as_ref().is_none_or(|id| *id == chat.id)
    {
        return Ok(chat.clone());
    }
    let tried = format!("message {}", to.to.as_deref().unwrap_or("the owner"));
    if chain.is_from_non_owner() {
        let reason = "a request that is not an owner's reaches only its own chat";
        return Err(Refusal::new(tried, Source::Origin, reason, Some(MAKE_OWNER.into())));
    }
    let fix = "name the person in the channel's allowFrom, or the group in its groups";
    config.channels.find(to).map_err(|why| Refusal::new(tried, "channels", why, Some(fix.into())))
}

/// What the chat that a request came from is told of its failure. The cause may name the host's paths and providers, so
/// only an owner's direct chat gets it.
pub fn failure_notice(chain: &Chain, origin: Option<&Chat>, cause: &str) -> String {
    if chain.is_from_non_owner() || origin.is_some_and(|chat| chat.is_group) {
        "That could not be finished. The operator can see why.".into()
    } else {
        format!("That could not be finished: {cause}")
    }
}

#[cfg(test)]
mod tests {
    use creel_core::Home;
    use serde_json::{Value, json};

    use super::*;

    fn config(value: Value) -> Config {
        let home = Home::new("/home/a/.creel".into(), "/home/a/.creel".into());
        Config::parse(home.clone(), &home.config(), &value.to_string()).unwrap()
    }

    fn envelope(channel: Channel, group: Option<&str>, sender: &str) -> Envelope {
        let (account, id) = (DEFAULT_ACCOUNT.into(), group.unwrap_or(sender).into());
        let chat = Chat { channel, account, id, thread: None, is_group: group.is_some(), has_threads: false };
        let guild = (channel == Channel::Discord && chat.is_group).then(|| "9".into());
        Envelope { chat, sender: sender.into(), guild, roles: vec!["77".into()], addressed: true }
    }

    /// For the senders 1, 2 and 3, of whom 3 is paired: `O` for an owner, `G` for another who is heard, `P` for pairing, or `-`.
    fn verdicts(channel: Channel, keys: Value, group: Option<&str>, addressed: bool) -> String {
        let config = config(json!({ "channels": { channel.as_str(): keys } }));
        let verdict = |sender| match admit(
            &config.channels.0[0],
            &Envelope { addressed, ..envelope(channel, group, sender) },
            sender == "3",
        ) {
            Admission::Owner => 'O',
            Admission::NonOwner => 'G',
            Admission::Pair => 'P',
            Admission::Ignore(_) => '-',
        };
        ["1", "2", "3"].map(verdict).iter().collect()
    }

    #[test]
    fn direct_messages_follow_the_policy_and_only_a_sole_entry_is_the_owner() {
        for (keys, expected) in [
            (json!({}), "PPG"),
            (json!({ "allowFrom": [1] }), "OPG"),
            (json!({ "allowFrom": ["tg:1", "2"], "dmPolicy": "allowlist" }), "GG-"),
            (json!({ "allowFrom": ["*"], "dmPolicy": "open" }), "GGG"),
            (json!({ "owners": [2], "dmPolicy": "allowlist" }), "-O-"),
            (json!({ "allowFrom": [1], "dmPolicy": "disabled" }), "---"),
        ] {
            assert_eq!(verdicts(Channel::Telegram, keys.clone(), None, false), expected, "{keys}");
        }
    }

    #[test]
    fn groups_are_closed_until_listed_and_need_a_mention() {
        let server = |entry: Value| json!({ "guilds": { "9": entry } });
        for (channel, keys, addressed, expected) in [
            (Channel::Telegram, json!({ "allowFrom": [1] }), true, "---"),
            (Channel::Telegram, json!({ "allowFrom": [1], "groups": { "5": {} } }), true, "O--"),
            (Channel::Telegram, json!({ "allowFrom": [1], "groups": { "5": {} } }), false, "---"),
            (
                Channel::Telegram,
                json!({ "groups": { "*": { "requireMention": false }, "5": { "allowFrom": [2] } } }),
                false,
                "-G-",
            ),
            (Channel::Telegram, json!({ "groupPolicy": "open" }), true, "GGG"),
            (Channel::Telegram, json!({ "groupPolicy": "open", "groups": { "6": {} } }), true, "---"),
            (
                Channel::Telegram,
                json!({ "groupPolicy": "disabled", "owners": [1], "groups": { "5": {} } }),
                true,
                "---",
            ),
            (Channel::Discord, server(json!({})), true, "GGG"),
            (Channel::Discord, server(json!({ "users": ["2"] })), true, "-G-"),
            (Channel::Discord, server(json!({ "channels": { "6": {} } })), true, "---"),
            (Channel::Discord, server(json!({ "channels": { "*": {}, "5": { "allow": false } } })), true, "---"),
            (
                Channel::Discord,
                server(json!({ "enabled": false, "channels": { "5": { "allow": true } } })),
                true,
                "---",
            ),
            (Channel::Feishu, json!({ "appId": "a", "groupAllowFrom": ["*"] }), true, "GGG"),
        ] {
            assert_eq!(verdicts(channel, keys.clone(), Some("5"), addressed), expected, "{keys}");
        }
    }

    #[test]
    fn a_discord_thread_can_be_switched_off_in_an_open_channel() {
        let channels = json!({ "5": {}, "70": { "allow": false } });
        let config = config(json!({ "channels": { "discord": { "guilds": { "9": { "channels": channels } } } } }));
        let heard = ["70", "71"].map(|thread| {
            let mut envelope = envelope(Channel::Discord, Some("5"), "1");
            envelope.chat.thread = Some(thread.into());
            admit(&config.channels.0[0], &envelope, false) == Admission::NonOwner
        });
        assert_eq!(heard, [false, true]);
    }

    #[test]
    fn the_most_specific_binding_wins_wherever_it_stands() {
        let matches = [
            json!({ "accountId": "*" }),
            json!({}),
            json!({ "guildId": "9" }),
            json!({ "guildId": "9", "roles": ["77"] }),
            json!({ "peer": { "kind": "channel", "id": "*" } }),
            json!({ "peer": { "kind": "group", "id": "5" } }),
        ];
        let misses = [
            json!({ "accountId": "b" }),
            json!({ "guildId": "8" }),
            json!({ "peer": { "kind": "direct", "id": "5" } }),
        ];
        let agents: Vec<_> = (0..=matches.len()).map(|n| json!({ "id": format!("a{n}") })).collect();
        for count in 0..=matches.len() {
            let bind = |(mut keys, agent): (Value, usize)| {
                keys["channel"] = "discord".into();
                json!({ "agentId": format!("a{agent}"), "match": keys })
            };
            let missing = misses.iter().cloned().map(|keys| (keys, 1));
            let bindings: Vec<_> = missing.chain(matches[..count].iter().cloned().zip(1..)).map(bind).collect();
            let config = config(json!({ "agents": { "list": agents }, "bindings": bindings }));
            let key = route(&config, &envelope(Channel::Discord, Some("5"), "1")).unwrap();
            assert_eq!(key.to_string(), format!("agent:a{count}:discord:group:5"));
        }
    }

    #[test]
    fn each_person_has_a_session_of_their_own_unless_the_scope_is_main() {
        for (session, expected) in [
            (json!({}), "agent:main:telegram:dm:1"),
            (json!({ "dmScope": "per-account-channel-peer" }), "agent:main:telegram:default:dm:1"),
            (json!({ "dmScope": "main" }), "agent:main:main"),
        ] {
            let key = route(&config(json!({ "session": session })), &envelope(Channel::Telegram, None, "1"));
            assert_eq!(key.unwrap().to_string(), expected);
        }
    }
}
