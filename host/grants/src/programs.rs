//! Native programs: which may be started, and the permit that they run under.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use creel_core::config::Access;
use creel_core::path::{GuestPath, PROGRAM_HOME, within};
use creel_core::rules::{NetRule, ProgramRule, ToolName};

use crate::layer::{Layer, Source};
use crate::permit::Holder;
use crate::protected::{guard_data, guard_repositories};
use crate::{Authority, Mount, MountKind, Permit, Refusal};

impl Authority {
    /// The programs that every layer lists. It is only `*` if any may be started.
    pub fn programs(&self) -> Vec<ProgramRule> {
        let common = common_programs(&self.layers);
        if common.is_empty() || self.admits(ToolName::built_in("exec")) { common } else { Vec::new() }
    }

    /// Says where the session's programs keep their files. `folder` must be its alone, under this very chain.
    pub fn keep_program_files_in(&mut self, folder: PathBuf) {
        self.program_files = Some(folder);
    }

    /// The permit for the programs that `plugin` starts under `permit`; `None` if they have nowhere to keep files.
    pub fn permit_for_programs(&self, permit: &Permit, plugin: &str) -> Option<Permit> {
        let home = self.program_files.as_ref()?.join("homes").join(plugin);
        let mut permit = permit.clone().held_by_programs();
        permit.add_own_mount(MountKind::ProgramHome, PROGRAM_HOME, home);
        Some(permit)
    }
}

impl Permit {
    /// An MCP server or an outside agent is a program, even for an agent that is granted none.
    pub(crate) fn held_by_programs(mut self) -> Self {
        for layer in self.layers.iter_mut().filter(|layer| matches!(layer.source, Source::Agent(_))) {
            let blocks = &mut Arc::make_mut(layer).blocks;
            guard_repositories(blocks, &self.mounts, self.disk);
            guard_data(blocks, &self.mounts);
        }
        Self { holder: Holder::Programs, ..self }
    }

    pub fn is_for_programs(&self) -> bool {
        self.holder == Holder::Programs
    }

    /// As [`Authority::programs`], with the plugin's own limits.
    pub fn programs(&self) -> Vec<ProgramRule> {
        common_programs(&self.layers)
    }

    /// `spellings` all stand for one program. A refusal names the first.
    pub fn check_program(&self, spellings: &[&str]) -> Result<(), Refusal> {
        // Advice to grant a program is of no use where a later layer admits none.
        let refusers = self.layers.iter().filter(|layer| !layer.admits_program(spellings));
        match refusers.max_by_key(|layer| layer.programs.as_ref().is_some_and(Vec::is_empty)) {
            Some(layer) => Err(layer.refuse_program(spellings.first().copied().unwrap_or_default())),
            None => Ok(()),
        }
    }

    /// For a holder that may start no program: the layer that would refuse one even after `creel grant program`, and its fix.
    pub fn why_programs_are_withheld(&self) -> Option<String> {
        let is_narrower = |layer: &&Arc<Layer>| !matches!(layer.source, Source::Agent(_));
        let layer = self.layers.iter().filter(is_narrower).find(|layer| !layer.admits_program(&["*"]))?;
        let Refusal { layer, reason, fix, .. } = layer.refuse_program("*");
        let fix = fix.map_or_else(String::new, |fix| format!(" To allow one: {fix}."));
        Some(format!("No program may start here [layer: {layer}]: {reason}.{fix}"))
    }

    /// The operator's `grants.env`.
    pub fn program_variables(&self) -> &BTreeMap<String, String> {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        self.config.agent(&self.agent).map_or(&NONE, |agent| &agent.grants.env)
    }

    /// Whether all that `earlier` allowed is still allowed. In doubt it says no.
    pub fn keeps_all_of(&self, earlier: &Self) -> bool {
        let keeps_secrets = earlier.config.secrets.iter().all(|(name, was)| {
            let is_unchanged = self.config.secrets.get(name).is_some_and(|is| is == was);
            is_unchanged || earlier.check_secret(name).is_err()
        });
        let earlier_layer = |layer: &Layer| {
            let name = layer.source.to_string();
            earlier.layers.iter().filter(move |other| other.source.to_string() == name)
        };
        let (network, earlier_network) = (&self.config.network, &earlier.config.network);
        // A mount may become writable, except in a draft: a running program's view would not watch the draft's new folder.
        let keeps_mount = |mount: &Mount| {
            let writable = Mount { access: Access::Write, ..mount.clone() };
            self.mounts.iter().any(|now| now == mount || (self.drafts.folders.is_empty() && *now == writable))
        };
        // A new mount at a guest path that another had covers what was there.
        let covers_another = |mount: &Mount| {
            let earlier_host = earlier.mounts.locate(&GuestPath::new(&mount.guest)).map(|(_, host)| host);
            earlier_host.is_some_and(|host| host != mount.host)
        };
        let narrows_nothing = |layer: &Layer| {
            keeps_all_of(layer, &Layer::new(layer.source.clone()))
                || earlier_layer(layer).any(|was| keeps_all_of(layer, was))
        };
        keeps_secrets
            && network.proxy == earlier_network.proxy
            && earlier_network.hosts.iter().all(|(name, address)| network.hosts.get(name) == Some(address))
            && self.limits.programs.are_at_least(&earlier.limits.programs)
            && earlier.mounts.iter().all(keeps_mount)
            && !self.mounts.iter().any(covers_another)
            && self.layers.iter().all(|layer| narrows_nothing(layer))
    }
}

fn common_programs(layers: &[Arc<Layer>]) -> Vec<ProgramRule> {
    let listed = layers.iter().flat_map(|layer| layer.programs.iter().flatten());
    // One layer may list a program by its name, and another by its path. The start is judged once the program has been found.
    let is_common = |rule: &&ProgramRule| {
        let name = rule.as_str().rsplit('/').next().unwrap_or_default();
        layers.iter().all(|layer| layer.admits_program(&[rule.as_str(), name]))
    };
    let mut common: Vec<ProgramRule> = listed.filter(is_common).cloned().collect();
    if common.iter().any(ProgramRule::is_any) {
        common.retain(ProgramRule::is_any);
    }
    common.sort();
    common.dedup();
    common
}

fn keeps_all_of(layer: &Layer, earlier: &Layer) -> bool {
    let holds = |outer: &PathBuf, inner: &PathBuf| within(inner, outer);
    // Only a rule that names its host reaches a private address.
    let keeps_site = |rule: &NetRule, was: &NetRule| rule.covers(was) && (rule.names_host() || !was.names_host());
    // What may be written may be read.
    let readable = layer.read.as_ref().map(|read| read.iter().chain(layer.write.iter().flatten()).cloned().collect());
    keeps_list(&readable, &earlier.read, holds)
        && keeps_list(&layer.write, &earlier.write, holds)
        && keeps_list(&layer.net, &earlier.net, keeps_site)
        && keeps_list(&layer.secrets, &earlier.secrets, PartialEq::eq)
        && keeps_list(&layer.programs, &earlier.programs, |rule, was| rule.covers(was.as_str()))
        && layer.blocks.iter().all(|block| earlier.blocks.iter().any(|was| was.covers_all_of(block)))
}

/// A list that is `None` sets no limit.
fn keeps_list<T>(list: &Option<Vec<T>>, earlier: &Option<Vec<T>>, covers: impl Fn(&T, &T) -> bool) -> bool {
    match (list, earlier) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(list), Some(earlier)) => earlier.iter().all(|was| list.iter().any(|entry| covers(entry, was))),
    }
}
