use std::sync::Arc;

use creel_core::{ToolCall, ToolOutput, ToolSpec};
use creel_store::{ChildSpec, EntryId, Stack, Turn};

use crate::gate::Gate;
use crate::request::Scope;
use crate::tools::{self, Acting, Then};
use crate::{Error, Host, Request, brain};

/// Calls tools under one agent's grants, through the same gate and audit as a model's calls.
///
/// It has a `/tmp` of its own, which is removed when it is dropped. Session tools act as the agent's `main` session.
/// Each call is judged by the config as it is then.
pub struct Caller {
    pub(crate) gate: Gate,
    scope: Scope,
    as_subagent: bool,
    scratch: std::path::PathBuf,
}

impl Caller {
    pub(crate) fn new(host: &Arc<Host>, scope: Request, as_subagent: bool) -> Result<Self, Error> {
        let reloader = host.reloader();
        let host = &reloader.refresh();
        let (scope, id) = (scope.scope(host)?, uuid::Uuid::new_v4().to_string());
        let subagent =
            (scope.key.kind() == "subagent").then(|| host.find_session(&scope.key.to_string())).transpose()?;
        let spec =
            subagent.map(|session| host.store.read(|db| db.note::<ChildSpec>(session.id))).transpose()?.flatten();
        let own = || host.root_chain(scope.key.agent(), scope.workspace.clone(), &id);
        let chain = scope.with_origin(spec.map_or_else(own, |spec| spec.chain));
        let gate = Gate::new(host.clone(), if as_subagent { chain.child(scope.key.agent()) } else { chain }, None)?;
        Ok(Self { gate, scope, as_subagent, scratch: host.config.home.scratch(&id) })
    }

    /// The sandboxed tools that the agent may call.
    pub fn tools(&self) -> Vec<ToolSpec> {
        let Ok(successor) = self.gate.successor_on(self.gate.reloader.refresh()) else { return Vec::new() };
        let gate = successor.as_deref().unwrap_or(&self.gate);
        gate.offered().filter(|tool| tool.plugin.is_some()).map(|tool| tool.spec.clone()).collect()
    }

    /// Runs a tool with `arguments`, a JSON object. A refusal or a failure is a result with `is_error` set.
    /// Dropping the future cancels the call.
    pub async fn call(&self, tool: &str, arguments: &str) -> ToolOutput {
        if self.gate.host.plugins.tool(tool).is_some_and(|tool| tool.plugin.is_none()) {
            return Box::pin(self.call_as_session(tool, arguments))
                .await
                .unwrap_or_else(|error| ToolOutput::error(error.to_string()));
        }
        self.call_sandboxed(tool, arguments).await
    }

    /// As [`Self::call`], but a session tool is an error.
    pub async fn call_sandboxed(&self, tool: &str, arguments: &str) -> ToolOutput {
        let successor = match self.gate.successor(tool) {
            Ok(successor) => successor,
            Err(refusal) => return self.gate.refuse(tool, arguments, refusal),
        };
        let gate = successor.as_deref().unwrap_or(&self.gate);
        let mut recording = gate.record(tool, arguments);
        let output = match gate.admit(tool, arguments, &mut recording) {
            Ok((tool @ crate::plugins::Tool { plugin: Some(plugin), .. }, arguments)) => {
                gate.run(plugin, tool, &arguments, &recording).await
            }
            Ok(_) => ToolOutput::error("only sandboxed tools can be called here"),
            Err(refused) => refused,
        };
        recording.finish(output)
    }

    async fn call_as_session(&self, tool: &str, arguments: &str) -> Result<ToolOutput, Error> {
        let host = &self.gate.reloader.refresh();
        let (session, stack) = host.write(|tx| self.scope.begin(host, tx))?;
        let chain = if self.as_subagent { stack.chain.child(self.scope.key.agent()) } else { stack.chain.clone() };
        let turn = Turn::detached(session.id, Stack { chain: chain.clone(), ..stack });
        let models = brain::models_for(host, &session, None, turn.stack.model.as_ref()).unwrap_or_default();
        let gate = Gate::new(host.clone(), chain, Some(&session))?;
        let call = ToolCall { name: tool.into(), arguments: host.mask.masked(arguments), ..ToolCall::default() };
        let (session, turn, gate, models, call) = (&session, &turn, &gate, &models[..], &call);
        let mut acting = Acting {
            host,
            session,
            turn,
            gate,
            models,
            batch: EntryId(0),
            call,
            slot: None,
            then: Then::GoOn,
            stored: false,
        };
        Ok(tools::dispatch(&mut acting).await?)
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.scratch);
    }
}
