//! Verdicts without effects, from the same gate, permit and filesystem that a real call uses.

use std::path::Path;
use std::sync::Arc;

use creel_core::path::{GuestPath, is_in_system_folder};
use creel_core::rules::ProgramRule;
use creel_grants::{Claim, FileOp, MountKind, Permit, Refusal};
use creel_runtime::Error;
use creel_sandbox::fs::{self, Files, trail};
use creel_sandbox::programs::StartError;
use creel_sandbox::{Call, Footprint};
use creel_tools::{Gate, Tool};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use crate::program_path::follow_as_a_program;

#[derive(Debug, Clone)]
pub enum Question {
    Read(String),
    Write(String),
    Request(String, Url),
    /// Whether this program may be started; `*` asks about any.
    Program(ProgramRule),
}

impl Question {
    /// `verb` is `read`, `write`, `program` or an HTTP method. A refusal's `start` stands for `program`.
    pub fn parse(verb: &str, subject: String) -> Result<Self, Error> {
        Ok(match verb.to_ascii_lowercase().as_str() {
            "read" => Self::Read(subject),
            "write" => Self::Write(subject),
            "program" | "start" => Self::Program(subject.try_into().map_err(Error::Usage)?),
            _ => {
                let usage = |why| {
                    Error::Usage(format!(
                        "{subject:?} is not a URL ({why}); ask `read PATH`, `write PATH`, `program NAME` or `GET https://example.org/`"
                    ))
                };
                Self::Request(verb.to_ascii_uppercase(), subject.parse().map_err(usage)?)
            }
        })
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Verdict {
    pub allowed: bool,
    /// The tool that the verdict is about.
    pub tool: String,
    #[serde(flatten)]
    pub refusal: Option<Refusal>,
    /// What else an allowing verdict depends on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
}

impl Verdict {
    fn new(tool: &Tool, refusal: Option<Refusal>) -> Self {
        Self { allowed: refusal.is_none(), tool: tool.spec.name.clone(), refusal, condition: None }
    }
}

/// The built-in that can do any file's work. Its refusal says less than that of a tool made for the job.
pub(crate) const SHELL: &str = "exec";
const WAITS: &str = "An `ask` list makes each such call wait for an owner.";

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
        (None, Some(Question::Program(_))) => (SHELL, &[]),
        (None, _) => ("read", &[SHELL]),
    };
    // An allowing tool ranks first. The refusal of a tool that got past the policy says more than that of one which did not.
    let rank = |tool: &Tool, verdict: &Verdict| (verdict.allowed, gate.check(tool).is_ok() && tool.spec.name != SHELL);
    let mut best_tool = gate.find(first).map_err(|unknown| Error::Usage(unknown.to_string()))?;
    let mut best = verdict_for(gate, best_tool, question).await?;
    for name in others {
        let Ok(tool) = gate.find(name) else { continue };
        let verdict = verdict_for(gate, tool, question).await?;
        if rank(tool, &verdict) > rank(best_tool, &best) {
            best_tool = tool;
            best = verdict;
        }
    }
    if let Some(Question::Read(path) | Question::Write(path)) = question
        && best.allowed
        && best.condition.is_none()
        && programs_have_their_own(gate, path)
    {
        best.condition = Some("A native program gets the sandbox's own there, in place of what is granted.".into());
    }
    if best.allowed && gate.access.asks_before(best_tool) {
        best.condition = Some(best.condition.map_or(WAITS.into(), |other| format!("{other} {WAITS}")));
    }
    Ok(best)
}

fn programs_have_their_own(gate: &Gate, path: &str) -> bool {
    let permit = gate
        .find(SHELL)
        .ok()
        .and_then(|shell| gate.access.programs_permit(shell.plugin.as_ref()?, shell.traits.network));
    permit.is_some_and(|permit| creel_programs::is_the_sandboxs_own(&permit, GuestPath::new(path).as_path()))
}

async fn verdict_for(gate: &Gate, tool: &Tool, question: Option<&Question>) -> Result<Verdict, Error> {
    if let Err(refusal) = gate.check(tool) {
        return Ok(Verdict::new(tool, Some(refusal)));
    }
    let Some(question) = question else { return Ok(Verdict::new(tool, None)) };
    let Some(plugin) = &tool.plugin else {
        return Err(Error::Usage(format!("{} touches no files and makes no requests", tool.spec.name)));
    };
    let call = gate.access.sandbox_call(plugin, tool.traits.network, Footprint::default());
    let starts_programs = plugin.is_third_party() || [SHELL, "process"].contains(&tool.spec.name.as_str());
    let programs = gate.access.programs_permit(plugin, tool.traits.network).filter(|_| starts_programs);
    match question {
        Question::Read(path) => file_verdict(tool, call, programs, path, false),
        Question::Write(path) => file_verdict(tool, call, programs, path, true),
        Question::Request(method, url) => {
            Ok(Verdict::new(tool, gate.access.setup.network().check(&call, method, url).await.err()))
        }
        Question::Program(program) if starts_programs => {
            Ok(Verdict::new(tool, check_start(call, programs, program).err()))
        }
        Question::Program(_) => Err(Error::Usage(format!("{} starts no programs; ask about {SHELL}", tool.spec.name))),
    }
}

/// `programs` is the permit of the tool's programs, if it may start any.
fn check_start(call: Call, programs: Option<Arc<Permit>>, program: &ProgramRule) -> Result<(), Refusal> {
    let failed = |cause: String| Refusal::new(format_args!("start {program}"), "machine", cause, None);
    let Some(permit) = programs else {
        call.permit.map(|permit| permit.check_program(&[program.as_str()])).transpose()?;
        return Err(failed("this tool may start no program".into()));
    };
    if program.is_any() {
        permit.check_program(&[program.as_str()])?;
    } else {
        creel_programs::check_start(&permit, program.as_str()).map_err(|error| match error {
            StartError::Refused(refusal) => *refusal,
            error => failed(error.to_string()),
        })?;
    }
    creel_programs::check_machine().map(drop).map_err(|unavailable| failed(unavailable.to_string()))
}

/// The tool's own verdict, and where that is a refusal, that of its programs.
fn file_verdict(
    tool: &Tool,
    call: Call,
    programs: Option<Arc<Permit>>,
    path: &str,
    is_write: bool,
) -> Result<Verdict, Error> {
    let own = Verdict::new(tool, file_refusal(call.clone(), path, is_write)?);
    // Where the machine's bash runs the whole command, only its verdict counts.
    let has_bash = |permit: &Permit| permit.check_program(&["bash"]).is_ok();
    let Some(permit) = programs.filter(|permit| !own.allowed || has_bash(permit)) else { return Ok(own) };
    let guest = match follow_as_a_program(&permit, Path::new(path)) {
        Ok(guest) => guest,
        Err(refusal) => return Ok(Verdict::new(tool, Some(refusal))),
    };
    let is_led_elsewhere = guest.as_path() != GuestPath::new(path).as_path();
    if own.allowed && !is_led_elsewhere {
        return Ok(own);
    }
    let mut verdict = programs_verdict(tool, call, permit, &guest, is_write)?;
    if own.allowed && verdict.allowed {
        return Ok(own);
    }
    if let Some(condition) = verdict.condition.as_mut().filter(|_| is_led_elsewhere) {
        condition.push_str(&format!(" For it, the path leads to {guest}."));
    }
    Ok(verdict)
}

fn programs_verdict(
    tool: &Tool,
    call: Call,
    permit: Arc<Permit>,
    guest: &GuestPath,
    is_write: bool,
) -> Result<Verdict, Error> {
    if creel_programs::needs_no_grant(&permit, guest.as_path(), is_write) {
        let condition = if guest.as_path().starts_with("/proc") {
            "Only a native program may, and only if the file's mode lets it. It sees only its own processes there, and a link such as cwd \
             gets the verdict of its target."
        } else {
            "Only a native program may, and it gets the sandbox's own, not the machine's."
        };
        return Ok(Verdict { condition: Some(condition.into()), ..Verdict::new(tool, None) });
    }
    if let Some(refusal) = permit.hidden_in_system_folder(guest).filter(|_| !is_write) {
        return Ok(Verdict::new(tool, Some(refusal)));
    }
    let host = permit.mounts().locate(guest).map_or_else(|| guest.as_path().into(), |(_, host)| host);
    let real = trail(&host).real;
    // The system's folders are bound into a compartment, so no verdict is asked about them.
    let is_in_system = is_in_system_folder(guest.as_path())
        && is_in_system_folder(&real)
        && !permit.is_in_private_place(&real)
        && permit.mounts().holding(&real).is_none();
    let condition = if is_write && permit.guarded(&real).is_some() {
        "Only a native program may, and the content decides: what could make git run code is refused."
    } else if is_in_system {
        "Only a native program may, and only if the file's mode lets it."
    } else {
        "Only a native program may."
    };
    let refusal = if is_in_system && !is_write {
        None
    } else {
        file_refusal(Call { permit: Some(permit), ..call }, &guest.to_string(), is_write)?
    };
    Ok(Verdict { condition: refusal.is_none().then(|| condition.into()), ..Verdict::new(tool, refusal) })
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
