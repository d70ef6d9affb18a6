//! Who starts programs, and the permit that those get.

use std::path::PathBuf;

use creel_core::rules::ToolName;
use creel_core::{Home, text};
use creel_grants::approvals::{AskEntry, Reaches};
use creel_grants::{Authority, Chain, NetworkUse, Permit, outside};
use creel_sandbox::Digest;

use crate::{Identity, Setup};

/// The built-in plugin that has `exec`. An outside agent gets its kind of permit.
pub(crate) const SHELL: &str = "shell";
const DIGEST_LENGTH: usize = 32;

#[derive(Clone)]
pub(crate) enum Starter {
    Plugin {
        name: String,
        network: NetworkUse,
    },
    OutsideAgent {
        name: String,
    },
    /// One version of an installed MCP server.
    Server {
        name: String,
        digest: Digest,
    },
    /// The installation of an MCP server. Any change of the config or the plugins ends its programs.
    Installer {
        name: String,
    },
}

impl Starter {
    /// `None` if its programs cannot run under this setup and authority.
    pub fn permit(&self, setup: &Setup, authority: &Authority) -> Option<Permit> {
        match self {
            Self::Plugin { name, network } => {
                let needs = setup.plugins.named(name)?.approved_needs();
                authority.permit_for_programs(&authority.permit(name, *network, needs), name)
            }
            Self::Server { name, digest } => {
                let approval = &setup.plugins.named(name).filter(|plugin| plugin.approval.digest == *digest)?.approval;
                approval.server.as_ref()?.permit(&approval.manifest, authority)
            }
            Self::Installer { .. } => None,
            Self::OutsideAgent { name } if !outside::may_go_on(authority, name) => None,
            Self::OutsideAgent { name } => {
                // No plugin has a dot in its name, so none shares this `HOME`.
                let folder = if text::is_name(name) { name.clone() } else { short_digest(name.as_bytes()) };
                authority.permit_for_programs(&outside::permit(authority, SHELL), &format!("acp.{folder}"))
            }
        }
    }

    /// Those of its tools that the authority admits.
    pub fn admitted_tools(&self, setup: &Setup, authority: &Authority) -> Vec<String> {
        let (Self::Plugin { name, .. } | Self::Server { name, .. }) = self else { return Vec::new() };
        let Some(plugin) = setup.plugins.named(name) else { return Vec::new() };
        let third_party = plugin.is_third_party().then(|| plugin.name());
        let names = plugin.manifest().tools.iter().map(|tool| &tool.name);
        names.filter(|name| authority.admits(ToolName { name, plugin: third_party })).cloned().collect()
    }

    /// The entries of `ask` lists that what its programs can do falls under.
    pub fn ask_entries(&self, setup: &Setup, authority: &Authority) -> Vec<AskEntry> {
        let plugin = match self {
            Self::Plugin { name, .. } | Self::Server { name, .. } => setup.plugins.named(name),
            Self::OutsideAgent { .. } | Self::Installer { .. } => None,
        };
        let Some(plugin) = plugin.filter(|plugin| plugin.is_third_party()) else {
            return authority.ask_entries(ToolName::built_in("exec"), Reaches::ALL);
        };
        let reaches = Reaches::of_plugin(&plugin.manifest().needs);
        let tools =
            plugin.manifest().tools.iter().map(|tool| ToolName { name: &tool.name, plugin: Some(plugin.name()) });
        tools.flat_map(|tool| authority.ask_entries(tool, reaches)).collect()
    }
}

/// Where a caller's programs keep their files. Each chain has a folder of its own, so that work with less authority
/// cannot plant anything for work with more.
pub(crate) fn program_files(home: &Home, chain: &Chain, identity: &Identity) -> PathBuf {
    // JSON is how the store keeps a chain, so it stays the same across restarts. It cannot hold a path that is not UTF-8.
    let spelling = serde_json::to_string(chain).unwrap_or_else(|_| format!("{chain:?}"));
    Home::program_files(&home.scratch(&identity.scratch_name)).join(short_digest(spelling.as_bytes()))
}

fn short_digest(bytes: &[u8]) -> String {
    text::head(Digest::of(bytes).hex(), DIGEST_LENGTH).into()
}
