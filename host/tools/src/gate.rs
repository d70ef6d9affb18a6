//! The one check that every tool call passes when it executes, whoever asks for it.

use std::sync::Arc;

use creel_core::{ToolOutput, text};
use creel_grants::{Chain, Refusal, sessions};
use creel_programs::CompartmentLauncher;
use creel_sandbox::Call;
use parking_lot::Mutex;
use tracing::Instrument;

use crate::{
    Access, CallerState, EndedCall, Fault, Identity, Invocation, Recording, Registry, Tool, Toolbox, Traits, arguments,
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
    successor: Mutex<Option<Arc<Self>>>,
}

impl Gate {
    pub fn new(
        toolbox: &Arc<Toolbox>,
        registry: Arc<Registry>,
        chain: Chain,
        caller: Identity,
    ) -> Result<Self, Refusal> {
        let access = Access::new(registry.setup.clone(), toolbox.programs.clone(), chain, caller)?;
        Ok(Self { toolbox: toolbox.clone(), registry, access, successor: Mutex::default() })
    }

    /// The tools to tell a brain of. Leaving one out is no enforcement: [`Self::call`] is.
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
            known: text::listed(self.offered().map(|tool| &tool.spec.name)),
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

    /// Checks, records and runs a call, under the config as it is now. A refusal or a failure is a result too.
    pub async fn call(&self, name: &str, arguments: &str, caller: Option<&CallerState>) -> ToolOutput {
        self.run(name, arguments, caller).await.finish()
    }

    /// As [`Self::call`], but it leaves the audit record open, so that calls which ran at once can be finished in order.
    pub async fn run(&self, name: &str, arguments: &str, caller: Option<&CallerState>) -> EndedCall<'_> {
        self.run_if(name, arguments, caller, |_| true).await
    }

    /// As [`Self::call`], but a tool that runs in the host is an error.
    pub async fn call_sandboxed(&self, name: &str, arguments: &str) -> ToolOutput {
        self.run_if(name, arguments, None, |tool| tool.plugin.is_some()).await.finish()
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

    async fn run_if(
        &self,
        name: &str,
        arguments: &str,
        caller: Option<&CallerState>,
        may_run_here: fn(&Tool) -> bool,
    ) -> EndedCall<'_> {
        let successor = match self.successor_for(name) {
            Ok(successor) => successor,
            Err(refusal) => {
                let mut recording = self.record(&self.access, name, arguments);
                let output = recording.refuse(refusal);
                return recording.end(output);
            }
        };
        let gate = successor.as_deref().unwrap_or(self);
        let mut recording = self.record(&gate.access, name, arguments);
        let tool = match gate.admit(name, &mut recording) {
            Ok(tool) => tool,
            Err(refused) => return recording.end(refused),
        };
        let arguments = match arguments::check(tool, arguments) {
            Ok(arguments) => arguments,
            Err(wrong) => return recording.end(tool.failed(wrong.to_string())),
        };
        if !may_run_here(tool) {
            return recording.end(ToolOutput::error("only sandboxed tools can be called here"));
        }
        if let Err(unaudited) = recording.start() {
            return recording.end(unaudited);
        }
        let call = Invocation {
            tool: &tool.spec.name,
            traits: &tool.traits,
            arguments,
            access: &gate.access,
            footprint: &recording.footprint,
            caller,
        };
        let span = tracing::info_span!("tool_call", tool = tool.spec.name.as_str());
        let output = match tool.executor.execute(call).instrument(span).await {
            Ok(output) => output,
            Err(Fault::Failed(cause)) => tool.failed(cause),
            Err(Fault::Refused(refusal)) => {
                let output = tool.refused(&refusal);
                recording.mark_refused(Some(*refusal));
                output
            }
            Err(Fault::Interrupted) => return recording.interrupt(tool.failed("the call was interrupted".into())),
        };
        recording.end(output)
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
        if let Err(refusal) = self.check(tool) {
            let output = tool.refused(&refusal);
            recording.mark_refused(Some(refusal));
            return Err(output);
        }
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
        if Arc::ptr_eq(&registry, &self.registry) {
            return Ok(None);
        }
        let mut successor = self.successor.lock();
        if successor.as_ref().is_none_or(|gate| !Arc::ptr_eq(&gate.registry, &registry)) {
            *successor = Some(Arc::new(self.rebuild(registry)?));
        }
        Ok(successor.clone())
    }

    /// It has the same chain, so every narrowing by a parent, a sender or a brain still binds.
    fn rebuild(&self, registry: Arc<Registry>) -> Result<Self, Refusal> {
        let Access { chain, identity, authority, .. } = &self.access;
        let chain = registry.setup.rebind_brain(chain, identity.brain.as_deref())?;
        let gate = Self::new(&self.toolbox, registry, chain, identity.clone())?;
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
