//! Verdicts without effects, from the same gate, permit and filesystem that a real call uses.

use creel_core::config::Access;
use creel_core::path::GuestPath;
use creel_grants::{Claim, FileOp, LayerSummary, MountKind, Refusal};
use creel_sandbox::Footprint;
use creel_sandbox::fs::{self, Files};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use crate::gate::Gate;
use crate::plugins::Tool;
use crate::{Caller, Error};

#[derive(Debug, Clone)]
pub enum Question {
    Read(String),
    Write(String),
    Request(String, Url),
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub allowed: bool,
    /// The tool that the verdict is about.
    pub tool: String,
    #[serde(flatten)]
    pub refusal: Option<Refusal>,
}

/// All that an agent can reach.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    pub agent_id: String,
    pub tools: Vec<String>,
    pub mounts: Vec<MountReach>,
    pub layers: Vec<LayerSummary>,
    pub limits: String,
    /// The ACP agents that it may start. Their processes run outside the sandbox.
    pub outside_agents: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct MountReach {
    pub guest: String,
    pub host: String,
    /// `write`, `read` or `none`, once the tool policy is counted.
    pub access: &'static str,
}

#[doc(hidden)]
impl Caller {
    /// Fails if there is no such tool, or a granted folder is missing.
    pub fn preflight(&self, tool: &str) -> Result<(), Error> {
        self.gate.find(tool).map_err(Error::Unknown)?;
        self.gate.check_mounts().map_err(Error::Failed)
    }

    /// Without `tool`, the question is whether any built-in tool could do it.
    pub async fn explain(&self, tool: Option<&str>, question: Option<&Question>) -> Result<Verdict, Error> {
        let candidates: &[&str] = match (&tool, question) {
            (Some(tool), _) => std::slice::from_ref(tool),
            (None, Some(Question::Write(_))) => &["write", "edit", "apply_patch", "exec"],
            (None, Some(Question::Request(..))) => &["web_fetch"],
            (None, _) => &["read", "exec"],
        };
        let first = self.gate.find(candidates[0]).map_err(Error::Usage)?;
        let mut verdicts = Vec::new();
        for tool in candidates.iter().filter_map(|name| self.gate.find(name).ok()) {
            verdicts.push((tool, self.gate.check(tool).is_ok(), self.verdict(tool, question).await?));
        }
        // The refusal of a tool that got past the policy says more than that of one which did not.
        let best = verdicts
            .into_iter()
            .rev()
            .max_by_key(|(tool, admitted, refusal)| (refusal.is_none(), *admitted && tool.spec.name != "exec"));
        let (tool, refusal) = best.map_or((first, None), |(tool, _, refusal)| (tool, refusal));
        Ok(Verdict { allowed: refusal.is_none(), tool: tool.spec.name.clone(), refusal })
    }

    async fn verdict(&self, tool: &Tool, question: Option<&Question>) -> Result<Option<Refusal>, Error> {
        let (Ok(()), Some(question)) = (self.gate.check(tool), question) else {
            return Ok(self.gate.check(tool).err());
        };
        let plugin = tool
            .plugin
            .as_ref()
            .ok_or_else(|| Error::Usage(format!("{} touches no files and makes no requests", tool.spec.name)))?;
        let call = self.gate.call_for(plugin, &tool.spec.name, Footprint::default());
        let (path, write) = match question {
            Question::Read(path) => (path, false),
            Question::Write(path) => (path, true),
            Question::Request(method, url) => {
                return Ok(self.gate.host.network().check(&call, method, url).await.err());
            }
        };
        let Some(permit) = call.permit else { return Ok(None) };
        let guest = GuestPath::new(path);
        // The filesystem would make a workspace, `/tmp` or `/data` that is missing. There are no links to follow in it.
        if let Some((mount, host)) = permit.mounts().locate(&guest)
            && mount.kind != MountKind::Granted
            && !mount.host.exists()
        {
            let verdict = permit.check_file(if write { FileOp::Write } else { FileOp::Read }, mount, &host, &guest);
            let holder = (call.claims)(&|claim| write && claim.covers_path(&host)).map_err(Error::Failed)?;
            return Ok(verdict.err().or(holder.map(|holder| Claim::refusal(format_args!("write {guest}"), &holder))));
        }
        match Files::new(permit, call.claims, call.footprint).check(&guest, write) {
            Ok(()) => Ok(None),
            Err(fs::Error::Refused(refusal)) => Ok(Some(*refusal)),
            Err(error) => Err(Error::Failed(format!("{path}: {error}"))),
        }
    }

    pub fn reach(&self) -> Reach {
        self.gate.reach()
    }
}

impl Gate {
    pub fn reach(&self) -> Reach {
        let authority = &self.authority;
        let may_spawn = authority.admits(creel_core::rules::ToolName::built_in("sessions_spawn"));
        let permit = authority.permit("files", "read", None);
        let mounts = authority.mounts().iter().map(|mount| {
            let may = |op| permit.check_file(op, mount, &mount.host, &GuestPath::new(&mount.guest)).is_ok();
            let access = match (mount.access == Access::Write && may(FileOp::Write), may(FileOp::Read)) {
                (true, _) => "write",
                (_, true) => "read",
                _ => "none",
            };
            let host = if mount.kind == MountKind::Tmp {
                "(one for each tree)".into()
            } else {
                mount.host.display().to_string()
            };
            MountReach { guest: mount.guest.display().to_string(), host, access }
        });
        let limits = permit.limits();
        let (memory, writes, network) =
            (limits.memory_bytes() >> 20, limits.write_bytes() >> 20, limits.network_bytes() >> 20);
        Reach {
            agent_id: authority.agent().to_string(),
            tools: self.offered().map(|tool| tool.spec.name.clone()).collect(),
            outside_agents: self.host.config.acp.allowed_agents.iter().filter(|_| may_spawn).cloned().collect(),
            mounts: mounts.collect(),
            layers: authority.summary(),
            limits: format!(
                "{} s, {memory} MiB of memory, {writes} MiB written, {network} MiB on the network, {} KiB of output",
                limits.timeout().as_secs_f64(),
                limits.output_bytes() >> 10,
            ),
        }
    }
}
