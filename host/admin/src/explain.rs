//! Verdicts without effects, from the same gate, permit and filesystem that a real call uses.

use creel_core::path::GuestPath;
use creel_grants::{Claim, FileOp, MountKind, Refusal};
use creel_runtime::Error;
use creel_sandbox::fs::{self, Files};
use creel_sandbox::{Call, Footprint};
use creel_tools::{Gate, Tool};
use serde::Serialize;
use url::Url;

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

/// The built-in that can do any file's work. Its refusal says less than that of a tool made for the job.
const SHELL: &str = "exec";

/// Fails if there is no such tool, or a granted folder is missing.
pub fn preflight(gate: &Gate, tool: &str) -> Result<(), Error> {
    gate.find(tool).map_err(|unknown| Error::Unknown(unknown.to_string()))?;
    gate.access.check_mounts().map_err(|missing| Error::Failed(missing.to_string()))
}

/// Without `tool`, the question is whether any built-in tool could do it.
pub async fn explain(gate: &Gate, tool: Option<&str>, question: Option<&Question>) -> Result<Verdict, Error> {
    let (first, others): (&str, &[&str]) = match (tool, question) {
        (Some(tool), _) => (tool, &[]),
        (None, Some(Question::Write(_))) => ("write", &["edit", "apply_patch", SHELL]),
        (None, Some(Question::Request(..))) => ("web_fetch", &[]),
        (None, _) => ("read", &[SHELL]),
    };
    // An allowing tool ranks first. The refusal of a tool that got past the policy says more than that of one which did not.
    let rank = |tool: &Tool, refusal: &Option<Refusal>| {
        (refusal.is_none(), gate.check(tool).is_ok() && tool.spec.name != SHELL)
    };
    let mut best = gate.find(first).map_err(|unknown| Error::Usage(unknown.to_string()))?;
    let mut best_refusal = refusal_for(gate, best, question).await?;
    for name in others {
        let Ok(tool) = gate.find(name) else { continue };
        let refusal = refusal_for(gate, tool, question).await?;
        if rank(tool, &refusal) > rank(best, &best_refusal) {
            best = tool;
            best_refusal = refusal;
        }
    }
    Ok(Verdict { allowed: best_refusal.is_none(), tool: best.spec.name.clone(), refusal: best_refusal })
}

async fn refusal_for(gate: &Gate, tool: &Tool, question: Option<&Question>) -> Result<Option<Refusal>, Error> {
    if let Err(refusal) = gate.check(tool) {
        return Ok(Some(refusal));
    }
    let Some(question) = question else { return Ok(None) };
    let Some(plugin) = &tool.plugin else {
        return Err(Error::Usage(format!("{} touches no files and makes no requests", tool.spec.name)));
    };
    let call = gate.access.sandbox_call(plugin, tool.traits.network, Footprint::default());
    match question {
        Question::Read(path) => file_refusal(call, path, false),
        Question::Write(path) => file_refusal(call, path, true),
        Question::Request(method, url) => Ok(gate.access.setup.network().check(&call, method, url).await.err()),
    }
}

fn file_refusal(call: Call, path: &str, is_write: bool) -> Result<Option<Refusal>, Error> {
    let Some(permit) = call.permit else { return Ok(None) };
    let guest = GuestPath::new(path);
    // The filesystem would make a workspace, `/tmp` or `/data` that is missing. There are no links to follow in it.
    if let Some((mount, host)) = permit.mounts().locate(&guest)
        && mount.kind != MountKind::Granted
        && !mount.host.exists()
    {
        let operation = if is_write { FileOp::Write } else { FileOp::Read };
        let refusal = permit.check_file(operation, mount, &host, &guest).err();
        let holder = (call.claims)(&|claim| is_write && claim.covers_path(&host)).map_err(Error::Failed)?;
        return Ok(refusal.or(holder.map(|holder| Claim::refusal(format_args!("write {guest}"), &holder))));
    }
    match Files::new(permit, call.claims, call.footprint).check(&guest, is_write) {
        Ok(()) => Ok(None),
        Err(fs::Error::Refused(refusal)) => Ok(Some(*refusal)),
        Err(error) => Err(Error::Failed(format!("{path}: {error}"))),
    }
}
