//! The steps by which a spawn and a component brain narrow a chain.

use creel_core::Needs;
use creel_core::path::GuestPath;
use creel_core::rules::{NetRule, ProgramRule, ToolPattern, ToolPolicy};

use crate::layer::Source;
use crate::{Authority, Chain, Narrower, Narrowing, Refusal, Step};

/// The `tools` and `grants` of a spawn. A list that is given means "only these".
#[derive(Default)]
pub struct SpawnLimits {
    /// What refusals call the spawn.
    pub label: String,
    pub allow: Option<Vec<ToolPattern>>,
    pub deny: Vec<ToolPattern>,
    pub ask: Vec<ToolPattern>,
    pub read: Option<Vec<GuestPath>>,
    pub write: Option<Vec<GuestPath>>,
    pub net: Option<Vec<NetRule>>,
    pub secrets: Option<Vec<String>>,
    pub programs: Option<Vec<ProgramRule>>,
}

/// What a component brain declared.
pub struct BrainNeeds<'a> {
    pub plugin: &'a str,
    pub needs: &'a Needs,
    pub is_third_party: bool,
}

impl Authority {
    /// The step for a spawn's limits. Its paths are read as this authority's mounts have them.
    pub fn spawn_step(&self, limits: SpawnLimits) -> Narrowing {
        let (read, write) = self.bind_lists(limits.read.as_deref(), limits.write.as_deref());
        Narrowing {
            by: Narrower::Spawn { label: limits.label },
            tools: ToolPolicy { ask: limits.ask, ..only_tools(limits.allow, limits.deny) },
            read,
            write,
            net: limits.net,
            secrets: limits.secrets,
            programs: limits.programs,
        }
    }

    /// `chain`, whose authority this is, bound to what its brain declared and to what the operator allows that brain.
    /// Both then bind the whole subtree.
    pub fn bind_brain(&self, chain: &Chain, brain: &BrainNeeds<'_>) -> Result<Chain, Refusal> {
        let BrainNeeds { plugin, needs, is_third_party } = *brain;
        if is_third_party {
            self.check_brain(plugin)?;
        }
        let by = Narrower::Brain { plugin: plugin.into(), third_party: is_third_party };
        let tools: Result<Vec<_>, _> = needs.tools.iter().cloned().map(ToolPattern::try_from).collect();
        let tools = tools.map_err(|why| Refusal::new(format_args!("use {plugin}"), Source::Host, why, None))?;
        let (read, write) = self.bind_lists(Some(&needs.read), Some(&needs.write));
        let mut narrowings = vec![Narrowing {
            by: by.clone(),
            tools: only_tools(Some(tools), Vec::new()),
            read,
            write,
            net: Some(needs.net.clone()),
            secrets: Some(needs.secrets.clone()),
            programs: Some(needs.programs.clone()),
        }];

        let grants = self.config.agent(&chain.agent).into_iter().flat_map(|agent| &agent.grants.plugins);
        for (_, only) in grants.filter(|(name, _)| name.eq_ignore_ascii_case(plugin)) {
            let (read, write) = self.bind_lists(only.read.as_deref(), only.write.as_deref());
            narrowings.push(Narrowing {
                by: by.clone(),
                tools: ToolPolicy::default(),
                read,
                write,
                net: only.net.clone(),
                secrets: only.secrets.clone(),
                programs: only.programs.clone(),
            });
        }

        let mut bound = chain.clone();
        for narrowing in narrowings {
            let step = Step::Narrow(Box::new(narrowing));
            if !chain.steps.contains(&step) {
                bound.steps.push(step);
            }
        }
        Ok(bound)
    }
}

/// A policy in which an allow list that is given means "only these", even when it is empty.
fn only_tools(allow: Option<Vec<ToolPattern>>, mut deny: Vec<ToolPattern>) -> ToolPolicy {
    if allow.as_ref().is_some_and(Vec::is_empty) {
        deny.extend(ToolPattern::try_from("*".to_string()));
    }
    ToolPolicy { allow: allow.unwrap_or_default(), deny, ..ToolPolicy::default() }
}
