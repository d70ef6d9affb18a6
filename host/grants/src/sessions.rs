//! What a session may do with other sessions, and with its own.

use creel_core::config::{Config, Visibility};
use creel_core::rules::wildcard;
use creel_core::{AgentId, SessionKey, text};

use crate::layer::{MAKE_OWNER, Source};
use crate::{Authority, Chain, Refusal};

/// Messages and replies between sessions that may follow from one another. It ends A→B→C→A.
const MAX_HOPS: u32 = 6;

/// How another session stands to the one that asks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kinship {
    Itself,
    Descendant,
    Unrelated,
}

/// Whether a session with `chain` may see `other`, and send to it.
pub fn check_visible(config: &Config, chain: &Chain, other: &SessionKey, kinship: Kinship) -> Result<(), Refusal> {
    let (needed, setting) = match kinship {
        Kinship::Itself => (Visibility::Own, "self"),
        Kinship::Descendant => (Visibility::Tree, "tree"),
        Kinship::Unrelated if *other.agent() == chain.agent => (Visibility::Agent, "agent"),
        Kinship::Unrelated => (Visibility::All, "all"),
    };
    let refuse = |layer: Source, reason: &str, fix: &str| {
        let tried = format!("reach {}", text::shorten(&other.to_string(), 200));
        Err(Refusal::new(tried, layer, reason, Some(fix.into())))
    };
    if config.tools.sessions.visibility < needed {
        let fix = format!("set tools.sessions.visibility to \"{setting}\"");
        return refuse(Source::Global, "it is outside what this session can see", &fix);
    }
    // Other sessions' histories hold the owner's private files.
    if kinship == Kinship::Unrelated && chain.is_from_non_owner() {
        return refuse(Source::Origin, "a request that is not an owner's reaches only its own tree", MAKE_OWNER);
    }
    // Mail lends no sight, so each agent whose message led here must be allowed to cross too.
    let mut agents = chain.senders().chain([&chain.agent, other.agent()]);
    if needed == Visibility::All && !agents.all(|agent| may_cross(config, agent)) {
        let fix = "set tools.agentToAgent.enabled, and name both agents in its allow list if it has one";
        return refuse(Source::Global, "it belongs to another agent", fix);
    }
    Ok(())
}

fn may_cross(config: &Config, agent: &AgentId) -> bool {
    let rules = &config.tools.agent_to_agent;
    let is_listed = rules.allow.iter().any(|pattern| wildcard(&pattern.to_lowercase(), agent.as_str()));
    rules.enabled && (rules.allow.is_empty() || is_listed)
}

/// Whether a turn that `hops` messages between sessions have led to may send another.
pub fn check_hops(hops: u32, target: &SessionKey) -> Result<(), Refusal> {
    if hops < MAX_HOPS {
        return Ok(());
    }
    let reason = format!(
        "the hop limit is reached: {MAX_HOPS} messages between sessions have led to this turn, which looks like a loop"
    );
    Err(Refusal::new(format_args!("send to {target}"), Source::Host, reason, None))
}

/// Whether a turn may switch a session's model. The choice outlives the turn's limits, and a component brain's own
/// layer would go with the brain.
pub fn check_model_switch(chain: &Chain, hops: u32, kinship: Kinship) -> Result<(), Refusal> {
    if kinship == Kinship::Itself && chain.steps.is_empty() && hops == 0 {
        return Ok(());
    }
    let reason = "only a session that works for the operator may, and only its own";
    Err(Refusal::new("switch the model", Source::Host, reason, None))
}

/// Whether a turn that began under `before` may go on under `after`, which comes from an edited config. Its paths, and
/// the limits that it has put on its children, mean the folder that it began in.
pub fn check_same_workspace(before: &Authority, after: &Authority) -> Result<(), Refusal> {
    if before.workspace() == after.workspace() {
        return Ok(());
    }
    Err(cannot_go_on("the workspace has been changed; the next turn works in the new one"))
}

/// The refusal of each further call of a turn that an edit has taken the ground from.
pub fn cannot_go_on(reason: impl Into<String>) -> Refusal {
    Refusal::new("go on with this turn", Source::Host, reason, None)
}

#[cfg(test)]
mod tests {
    use creel_core::Home;

    use super::*;
    use crate::Step;

    /// The layer that refuses `main` each of: a child, its own agent's other session, and agent `b`'s.
    fn refusers(tools: &str, steps: Vec<Step>) -> [Option<String>; 3] {
        let home = Home::new("/h".into(), "/h".into());
        let text =
            format!("{{ tools: {tools}, agents: {{ list: [{{ id: 'main' }}, {{ id: 'b' }}, {{ id: 'c' }}] }} }}");
        let config = Config::parse(home.clone(), &home.config(), &text).unwrap();
        let chain = Chain { steps, ..Chain::root(AgentId::main(), None, "/tmp".into()) };
        let others = [
            ("agent:main:subagent:1", Kinship::Descendant),
            ("agent:main:other", Kinship::Unrelated),
            ("agent:b:main", Kinship::Unrelated),
        ];
        others.map(|(key, kinship)| Some(check_visible(&config, &chain, &key.parse().unwrap(), kinship).err()?.layer))
    }

    #[test]
    fn sight_beyond_the_tree_needs_the_setting_an_owner_and_every_sender_to_be_listed() {
        let open = "{ sessions: { visibility: 'all' }, agentToAgent: { enabled: true, allow: ['main', 'b'] } }";
        let (global, origin) = (Some("global policy".to_string()), Some("origin".to_string()));
        let from_c = Step::Sender { agent: "c".parse().unwrap(), workspace: None };
        assert_eq!(refusers("{}", vec![]), [None, global.clone(), global.clone()]);
        assert_eq!(refusers(open, vec![]), [None, None, None]);
        assert_eq!(refusers(open, vec![Step::NonOwner]), [None, origin.clone(), origin]);
        assert_eq!(refusers(open, vec![from_c]), [None, None, global]);
    }
}
