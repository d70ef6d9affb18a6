//! The one check that every tool call passes when it executes, whoever asks for it.

use std::sync::Arc;

use creel_core::{ToolOutput, text};
use creel_grants::approvals::{ExtraGrant, Question};
use creel_grants::{Chain, Refusal, sessions};
use creel_programs::CompartmentLauncher;
use creel_sandbox::Call;
use parking_lot::Mutex;
use serde_json::Value;
use tracing::Instrument;

use crate::link_watch::LinkWatch;
use crate::{
    Access, ApprovalWaiter, CallerState, EndedCall, Fault, Identity, Invocation, Recording, Registry, Tool, Toolbox,
    Traits, arguments,
};

#[derive(Debug, thiserror::Error)]
#[error("unknown tool `{name}`; the known ones are {known}{}", self.hint())]
pub struct UnknownTool {
    name: String,
    known: String,
}

impl UnknownTool {
    fn hint(&self) -> &'static str {
        if self.name == "python" { ". To add it, run: creel plugin install python" } else { "" }
    }
}

/// The tools under one caller's authority. It is worked out from one config; after an edit, its calls pass a successor
/// that is worked out from the new one.
pub struct Gate {
    toolbox: Arc<Toolbox>,
    registry: Arc<Registry>,
    pub access: Access,
    links: LinkWatch,
    successor: Mutex<Option<Arc<Self>>>,
    /// What an owner has approved by now. A successor takes it up.
    approved: Mutex<Vec<ExtraGrant>>,
}

/// What a caller brings to a call, beside its authority.
#[derive(Clone, Copy, Default)]
pub struct CallContext<'a> {
    /// For the tools that control the host.
    pub state: Option<&'a CallerState>,
    /// Without one, a call that needs an owner's yes is refused.
    pub approver: Option<&'a dyn ApprovalWaiter>,
    /// Whether a tool that runs in the host is an error.
    pub is_sandboxed_only: bool,
}

impl Gate {
    pub fn new(
        toolbox: &Arc<Toolbox>,
        registry: Arc<Registry>,
        chain: Chain,
        caller: Identity,
    ) -> Result<Self, Refusal> {
        let approved = Mutex::new(caller.approved.clone());
        let access = Access::new(registry.setup.clone(), toolbox.programs.clone(), chain, caller)?;
        let links = LinkWatch::new(&registry.setup, &access.chain, &access.identity, &access.authority);
        Ok(Self { toolbox: toolbox.clone(), registry, access, links, successor: Mutex::default(), approved })
    }

    /// The tools to tell a brain of. Leaving one out is no enforcement: [`Self::run`] is.
    pub fn offered(&self) -> impl Iterator<Item = &Tool> {
        let authority = &self.access.authority;
        self.registry
            .tools()
            .filter(|tool| (tool.traits.is_offered)(authority) && authority.admits(tool.policy_name()))
            .map(|tool| if self.access.has_programs() { tool } else { tool.without_programs() })
    }

    pub fn find(&self, name: &str) -> Result<&Tool, UnknownTool> {
        self.registry.tool(name).ok_or_else(|| UnknownTool {
            name: text::shorten(name, 80).into_owned(),
            known: text::shorten(&text::listed(self.offered().map(|tool| &tool.spec.name)), 2000).into_owned(),
        })
    }

    /// The tool's traits, or [`Traits::PLAIN`] if it is unknown.
    pub fn traits_of(&self, name: &str) -> Traits {
        self.registry.tool(name).map_or(Traits::PLAIN, |tool| tool.traits)
    }

    /// The verdict on a tool, before its arguments are looked at.
    pub fn check(&self, tool: &Tool) -> Result<(), Refusal> {
        self.access.authority.check_tool(tool.policy_name())?;
        match &tool.plugin {
            Some(plugin) => self.access.check_secrets(plugin, tool.traits.network),
            None => Ok(()),
        }
    }

    /// Replaces the grants that an owner has approved, from the next call on.
    pub fn set_approved(&self, approved: Vec<ExtraGrant>) {
        *self.approved.lock() = approved;
    }

    /// Whether any call might wait for an owner, under the config as it is now.
    pub fn has_ask_lists(&self) -> bool {
        self.successor().is_ok_and(|successor| successor.as_deref().unwrap_or(self).access.authority.has_ask_lists())
    }

    /// What an owner would be asked before this call. `None` also if it would be refused.
    pub fn question_before(&self, name: &str, arguments: &str) -> Option<Question> {
        let successor = self.successor_for(name).ok()?;
        let gate = successor.as_deref().unwrap_or(self);
        let tool = gate.usable(name)?;
        gate.access.question_before(tool, &arguments::check(tool, arguments).ok()?)
    }

    /// As [`Self::question_before`], for what an outside agent would do in the place of the tool `name`.
    pub fn question_in_place_of(&self, name: &str, arguments: &Value) -> Result<Option<Question>, Refusal> {
        let successor = self.successor_for(name)?;
        let gate = successor.as_deref().unwrap_or(self);
        Ok(gate.usable(name).and_then(|tool| gate.access.question_before(tool, arguments)))
    }

    /// Checks, records and runs a call, under the config as it is now. A refusal or a failure is a result too.
    /// The audit record is left open, so that calls which ran at once can be finished in order.
    pub async fn run(&self, name: &str, arguments: &str, context: CallContext<'_>) -> EndedCall<'_> {
        let mut approved: Option<Box<Question>> = None;
        // The config may change while an owner thinks, so a yes is followed by every check again.
        loop {
            let question = match self.run_or_question(name, arguments, context, approved.as_deref()).await {
                Ok(ended) => return ended,
                Err(question) => question,
            };
            let verdict = match context.approver {
                Some(approver) => approver.approve(&question).await,
                None => Err(question.nobody_to_ask()),
            };
            if let Err(refusal) = verdict {
                let mut recording = self.record(&self.access, name, arguments);
                let output = match self.registry.tool(name) {
                    Some(tool) => recording.refuse_tool(tool, refusal),
                    None => recording.refuse(refusal),
                };
                return recording.end(output);
            }
            approved = Some(question);
        }
    }

    /// Admits and audits work that the host does for an outside agent, as a call of `name`.
    /// It gives the call's recording, which must be finished,
    /// and either all that the tool itself would be given now, or the result of its refusal.
    pub fn stand_in_for(&self, name: &str, arguments: &str) -> (Recording<'_>, Result<Call, ToolOutput>) {
        let successor = match self.successor_for(name) {
            Ok(successor) => successor,
            Err(refusal) => {
                let mut recording = self.record(&self.access, name, arguments);
                let output = recording.refuse(refusal);
                return (recording, Err(output));
            }
        };
        let gate = successor.as_deref().unwrap_or(self);
        let mut recording = self.record(&gate.access, name, arguments);
        let call = gate.admit(name, &mut recording).and_then(|tool| {
            let not_sandboxed = || ToolOutput::error(format!("{name} is not a sandboxed tool"));
            let plugin = tool.plugin.as_ref().ok_or_else(not_sandboxed)?;
            recording.start()?;
            Ok(gate.access.sandbox_call(plugin, tool.traits.network, recording.footprint.clone()))
        });
        (recording, call)
    }

    /// The way into a compartment of the outside agent `name`, under the config as it is now. It needs no grant of programs.
    pub fn launcher_for_outside_agent(&self, name: &str) -> Result<Arc<CompartmentLauncher>, Refusal> {
        self.successor()?.as_deref().unwrap_or(self).access.launcher_for_outside_agent(name)
    }

    /// Starts the audit record of a confined outside agent's process, as a call of `acp`. No tool policy is asked.
    /// After an error, the process must not be started.
    pub fn record_outside_agent(&self, arguments: &str) -> Result<Recording<'_>, ToolOutput> {
        let mut recording = self.record(&self.access, "acp", arguments);
        recording.start()?;
        Ok(recording)
    }

    /// This gate under the files as they are now, if the operator has changed any of them.
    pub fn successor(&self) -> Result<Option<Arc<Self>>, Refusal> {
        self.successor_on(self.toolbox.refresh())
    }

    /// The error is the question that an owner must answer first, unless it is the one that is `approved`.
    async fn run_or_question(
        &self,
        name: &str,
        arguments: &str,
        context: CallContext<'_>,
        approved: Option<&Question>,
    ) -> Result<EndedCall<'_>, Box<Question>> {
        let successor = match self.successor_for(name) {
            Ok(successor) => successor,
            Err(refusal) => {
                let mut recording = self.record(&self.access, name, arguments);
                let output = recording.refuse(refusal);
                return Ok(recording.end(output));
            }
        };
        let gate = successor.as_deref().unwrap_or(self);
        let mut recording = self.record(&gate.access, name, arguments);
        let tool = match gate.admit(name, &mut recording) {
            Ok(tool) => tool,
            Err(refused) => return Ok(recording.end(refused)),
        };
        let written_arguments = arguments;
        let arguments = match arguments::check(tool, arguments) {
            Ok(arguments) => arguments,
            Err(wrong) => return Ok(recording.end(tool.failed(wrong.to_string()))),
        };
        if context.is_sandboxed_only && tool.plugin.is_none() {
            return Ok(recording.end(ToolOutput::error("only sandboxed tools can be called here")));
        }
        if let Some(question) = gate.access.question_before(tool, &arguments)
            && !approved.is_some_and(|approved| approved.is_same_as(&question))
        {
            return Err(Box::new(question));
        }
        if let Err(unaudited) = recording.start() {
            return Ok(recording.end(unaudited));
        }
        let call = Invocation {
            tool: &tool.spec.name,
            traits: &tool.traits,
            arguments,
            access: &gate.access,
            footprint: &recording.footprint,
            caller: context.state,
        };
        let span = tracing::info_span!("tool_call", tool = tool.spec.name.as_str());
        let output = match tool.executor.execute(call).instrument(span).await {
            Ok(output) => output,
            Err(Fault::Failed(cause)) => tool.failed(cause),
            Err(Fault::Refused(refusal)) => recording.refuse_tool(tool, *refusal),
            Err(Fault::Interrupted) => return Ok(recording.interrupt(tool.failed("the call was interrupted".into()))),
        };
        if output.is_error {
            recording.footprint.drop_harmless_probes(&output.to_text(), written_arguments);
        }
        gate.access.hint_at_request_access(&recording.footprint, output.is_error);
        Ok(recording.end(output))
    }

    fn usable(&self, name: &str) -> Option<&Tool> {
        self.find(name).ok().filter(|tool| self.check(tool).is_ok())
    }

    fn record(&self, access: &Access, name: &str, arguments: &str) -> Recording<'_> {
        Recording::new(&self.toolbox.audit, &self.toolbox.counts, access, name, arguments)
    }

    /// The tool, if it exists and this caller may use it. Otherwise, the call's result.
    fn admit(&self, name: &str, recording: &mut Recording<'_>) -> Result<&Tool, ToolOutput> {
        let tool = self.find(name).map_err(|unknown| {
            recording.mark_refused(None);
            ToolOutput::error(unknown.to_string())
        })?;
        recording.set_tool(tool);
        self.check(tool).map_err(|refusal| recording.refuse_tool(tool, refusal))?;
        Ok(tool)
    }

    /// As [`Self::successor`], but it looks only at the files that can change a call of `tool`.
    fn successor_for(&self, tool: &str) -> Result<Option<Arc<Self>>, Refusal> {
        let known = self.toolbox.current();
        let plugin = known.tool(tool).and_then(|tool| tool.plugin.as_deref());
        let installed = plugin.filter(|plugin| plugin.is_installed()).map(|plugin| plugin.name());
        let brain = self.access.identity.brain.as_deref();
        self.successor_on(self.toolbox.reloader.refresh_for(installed.into_iter().chain(brain)))
    }

    fn successor_on(&self, registry: Arc<Registry>) -> Result<Option<Arc<Self>>, Refusal> {
        let approved = self.approved.lock();
        let is_current = |gate: &Self| {
            Arc::ptr_eq(&gate.registry, &registry)
                && gate.access.identity.approved == *approved
                && !gate.links.has_narrowed()
        };
        if is_current(self) {
            return Ok(None);
        }
        let mut successor = self.successor.lock();
        if !successor.as_deref().is_some_and(is_current) {
            *successor = Some(Arc::new(self.rebuild(registry, approved.clone())?));
        }
        Ok(successor.clone())
    }

    /// It has the same chain, so every narrowing by a parent, a sender or a brain still binds.
    fn rebuild(&self, registry: Arc<Registry>, approved: Vec<ExtraGrant>) -> Result<Self, Refusal> {
        let Access { chain, identity, authority, .. } = &self.access;
        let chain = registry.setup.rebind_brain(chain, identity.brain.as_deref())?;
        let gate = Self::new(&self.toolbox, registry, chain, Identity { approved, ..identity.clone() })?;
        if identity.session_key.is_some() {
            sessions::check_same_workspace(authority, &gate.access.authority)?;
        }
        Ok(gate)
    }
}

#[cfg(test)]
mod tests {
    use creel_core::AgentId;

    use super::*;
    use crate::testing::toolbox;

    /// An outside agent's requests come this way.
    #[test]
    fn work_in_a_tools_place_is_refused_once_the_tool_is_revoked() {
        let home = tempfile::tempdir().unwrap();
        let toolbox = toolbox(home.path());
        let chain = toolbox.setup().root_chain(&AgentId::main(), None, "scratch");
        let gate = Gate::new(&toolbox, toolbox.current(), chain, Identity::nobody("scratch")).unwrap();
        let is_admitted = || gate.stand_in_for("write", "{}").1.is_ok();
        assert!(is_admitted());
        std::fs::write(home.path().join("creel.json5"), "{ tools: { deny: ['write'] } }").unwrap();
        assert!(!is_admitted());
    }
}
