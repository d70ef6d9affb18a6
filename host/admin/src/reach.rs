//! A list of all that one caller can reach.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use creel_core::config::{Access, ProgramLimits};
use creel_core::path::GuestPath;
use creel_core::rules::ToolName;
use creel_grants::{FileOp, LayerSummary, Mount, MountKind, NetworkUse, Permit};
use creel_sandbox::Footprint;
use creel_tools::Gate;
use schemars::JsonSchema;
use serde::Serialize;

/// The built-in tools through which a caller reads, writes and makes requests.
const READERS: [&str; 3] = ["read", "exec", "python"];
const WRITERS: [&str; 5] = ["write", "edit", "apply_patch", "exec", "python"];
const REQUESTERS: [&str; 4] = ["web_fetch", "web_search", "exec", "python"];

/// All that an agent can reach.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    pub agent_id: String,
    pub tools: Vec<String>,
    /// With the next three: what every layer allows one of its tools. A layer may still hide or protect files in these.
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    pub network: Vec<String>,
    pub secrets: Vec<String>,
    pub mounts: Vec<MountReach>,
    pub layers: Vec<LayerSummary>,
    pub limits: String,
    /// The native programs that every layer lets it start. `*` is any.
    pub programs: Vec<String>,
    /// The limits of a call that starts a native program; absent if it can start none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program_limits: Option<String>,
    /// The ACP agents that it may start, and whose processes run outside the sandbox.
    pub outside_agents: Vec<String>,
    /// The ACP agents that it may start, and whose processes are held to its grants.
    pub confined_agents: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct MountReach {
    pub guest: String,
    pub host: String,
    /// `write`, `read` or `none`, once the tool policy is counted.
    #[schemars(with = "String")]
    pub access: MountAccess,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(into = "&str")]
pub enum MountAccess {
    Write,
    Read,
    None,
}

impl From<MountAccess> for &str {
    fn from(access: MountAccess) -> Self {
        match access {
            MountAccess::Write => "write",
            MountAccess::Read => "read",
            MountAccess::None => "none",
        }
    }
}

impl Reach {
    pub fn of(gate: &Gate) -> Self {
        let authority = &gate.access.authority;
        let may_spawn = authority.admits(ToolName::built_in("sessions_spawn"));
        let permit = authority.permit("files", NetworkUse::Granted, None);
        let acp = &gate.access.setup.config.acp;
        let startable = acp.allowed_agents.iter().filter(|_| may_spawn).cloned();
        let (confined_agents, outside_agents): (Vec<String>, Vec<String>) =
            startable.partition(|name| acp.agents.get(name).is_some_and(|agent| agent.confined));
        let programs: Vec<String> = authority.programs().iter().map(ToString::to_string).collect();
        let runs_programs = !programs.is_empty() || !confined_agents.is_empty();
        let requesters = permits_of(gate, &REQUESTERS);
        let network: BTreeSet<String> =
            requesters.iter().flat_map(|permit| permit.network()).map(|rule| rule.to_string()).collect();
        let mut secrets: Vec<String> = gate.access.setup.config.secrets.keys().cloned().collect();
        secrets.retain(|name| requesters.iter().any(|permit| permit.check_secret(name).is_ok()));
        Self {
            reads: places(&permits_of(gate, &READERS), FileOp::Read),
            writes: places(&permits_of(gate, &WRITERS), FileOp::Write),
            network: network.into_iter().collect(),
            secrets,
            agent_id: authority.agent().to_string(),
            tools: gate.offered().map(|tool| tool.spec.name.clone()).collect(),
            mounts: authority.mounts().iter().map(|mount| MountReach::of(mount, &permit)).collect(),
            layers: authority.summary(),
            limits: describe_limits(&permit),
            programs,
            program_limits: runs_programs.then(|| describe_program_limits(&permit.limits().programs)),
            outside_agents,
            confined_agents,
        }
    }
}

/// The permits of those of the `built_in` tools, and of the third-party ones, that the gate admits.
fn permits_of(gate: &Gate, built_in: &[&str]) -> Vec<Arc<Permit>> {
    let mut permits = Vec::new();
    for tool in gate.offered().filter(|tool| gate.check(tool).is_ok()) {
        if let Some(plugin) = &tool.plugin
            && (plugin.is_third_party() || built_in.contains(&tool.spec.name.as_str()))
        {
            permits.extend(gate.access.sandbox_call(plugin, tool.traits.network, Footprint::default()).permit);
        }
    }
    permits.dedup_by(|one, other| Arc::ptr_eq(one, other));
    permits
}

fn places(permits: &[Arc<Permit>], op: FileOp) -> Vec<String> {
    let all: BTreeSet<PathBuf> = permits.iter().flat_map(|permit| permit.places(op)).collect();
    all.iter().map(|path| path.display().to_string()).collect()
}

impl MountReach {
    fn of(mount: &Mount, permit: &Permit) -> Self {
        let may = |operation| permit.check_file(operation, mount, &mount.host, &GuestPath::new(&mount.guest)).is_ok();
        let access = if mount.access == Access::Write && may(FileOp::Write) {
            MountAccess::Write
        } else if may(FileOp::Read) {
            MountAccess::Read
        } else {
            MountAccess::None
        };
        let host = match mount.kind {
            MountKind::Tmp => "(one for each tree)".into(),
            _ => mount.host.display().to_string(),
        };
        Self { guest: mount.guest.display().to_string(), host, access }
    }
}

fn describe_program_limits(limits: &ProgramLimits) -> String {
    format!(
        "{} s, {} MiB of memory, {} processes, {} MiB written, {} MiB on the network",
        limits.timeout().as_secs_f64(),
        limits.memory_bytes() >> 20,
        limits.processes(),
        limits.write_bytes() >> 20,
        limits.network_bytes() >> 20,
    )
}

fn describe_limits(permit: &Permit) -> String {
    let limits = permit.limits();
    format!(
        "{} s, {} MiB of memory, {} MiB written, {} MiB on the network, {} KiB of output",
        limits.timeout().as_secs_f64(),
        limits.memory_bytes() >> 20,
        limits.write_bytes() >> 20,
        limits.network_bytes() >> 20,
        limits.output_bytes() >> 10,
    )
}
