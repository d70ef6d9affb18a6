//! Calls tools with no model.

use std::path::PathBuf;
use std::sync::Arc;

use creel_core::{ToolCall, ToolOutput, ToolSpec};
use creel_grants::Chain;
use creel_sandbox::changes::{Review, draft_changes};
use creel_sandbox::{Keeper, remove_tree};
use creel_store::{ChildSpec, EntryId, Turn, TurnScope, unless_conflict};
use creel_tools::{AbandonedScratch, CallContext, Gate};

use crate::approvals::{Approver, DirectApprover};
use crate::keepers::seal;
use crate::models::models_for;
use crate::parts::Parts;
use crate::session_tools::SessionCall;
use crate::target::Target;
use crate::{Error, Request, identity, names};

/// Calls tools under one agent's grants, through the same gate and audit as a model's calls.
///
/// It has a `/tmp` of its own. Dropping it ends the programs that it has left in the background, waits for that, and
/// removes its files. Session tools act as the agent's `main` session. Each call is judged by the config as it is then.
pub struct Caller {
    parts: Arc<Parts>,
    gate: Gate,
    target: Target,
    as_subagent: bool,
    scratch: PathBuf,
}

impl Caller {
    /// The sandboxed tools that the agent may call.
    pub fn tools(&self) -> Vec<ToolSpec> {
        let Ok(successor) = self.gate.successor() else { return Vec::new() };
        let gate = successor.as_deref().unwrap_or(&self.gate);
        gate.offered().filter(|tool| tool.plugin.is_some()).map(|tool| tool.spec.clone()).collect()
    }

    /// Runs a tool with `arguments`, a JSON object. A refusal or a failure is a result with `is_error` set.
    /// Dropping the future cancels the call, unless a session tool has already begun its commit.
    /// A call that `tools.ask` covers is refused, since there is no turn that could wait.
    pub async fn call(&self, tool: &str, arguments: &str) -> ToolOutput {
        self.call_with(tool, arguments, CallContext::default()).await
    }

    /// As [`Self::call`], but a tool that runs outside the sandbox is an error.
    pub async fn call_sandboxed(&self, tool: &str, arguments: &str) -> ToolOutput {
        self.call_with(tool, arguments, CallContext { is_sandboxed_only: true, ..CallContext::default() }).await
    }

    /// As [`Self::call`], with someone to ask.
    #[doc(hidden)]
    pub async fn call_asking(&self, tool: &str, arguments: &str, approver: &dyn Approver) -> ToolOutput {
        let approver = DirectApprover { toolbox: &self.parts.toolbox, approver };
        self.call_with(tool, arguments, CallContext { approver: Some(&approver), ..CallContext::default() }).await
    }

    /// As [`Self::call_sandboxed`], with someone to ask.
    #[doc(hidden)]
    pub async fn call_sandboxed_asking(&self, tool: &str, arguments: &str, approver: &dyn Approver) -> ToolOutput {
        let approver = DirectApprover { toolbox: &self.parts.toolbox, approver };
        self.call_with(tool, arguments, CallContext { approver: Some(&approver), is_sandboxed_only: true, state: None })
            .await
    }

    /// The session that its session tools act as.
    #[doc(hidden)]
    pub fn session_key(&self) -> String {
        self.target.key.to_string()
    }

    async fn call_with(&self, tool: &str, arguments: &str, context: CallContext<'_>) -> ToolOutput {
        if context.is_sandboxed_only || !self.gate.traits_of(tool).controls_host {
            return self.gate.run(tool, arguments, context).await.finish();
        }
        if self.target.is_draft {
            return ToolOutput::error(format!(
                "{tool} acts on sessions, which a draft cannot take back; call it without one"
            ));
        }
        // Boxed, since it is much larger than the usual call.
        let called = Box::pin(self.call_as_session(tool, arguments, context)).await;
        called.unwrap_or_else(|error| ToolOutput::error(error.to_string()))
    }

    /// A caller with the agent, session, model and workspace of `request`, whose message is unused. If that asks for a
    /// draft, the caller has one of its own, which goes with it.
    #[doc(hidden)]
    pub async fn for_request(parts: &Arc<Parts>, request: &Request, as_subagent: bool) -> Result<Self, Error> {
        let (store, registry) = (&parts.store, parts.toolbox.refresh());
        let setup = registry.setup.clone();
        let target = Target::of(&setup.config, store, request).await?;
        let mut spec = None;
        if target.key.kind() == "subagent" {
            let session = names::find_session(&setup.config, store, &target.key.to_string()).await?;
            spec = store.note::<ChildSpec>(session.id).await?;
        }
        let scratch_name = parts.ids.uuid().to_string();
        let own_chain = match spec {
            Some(spec) => spec.chain,
            None => setup.root_chain(target.key.agent(), target.workspace.clone(), &scratch_name),
        };
        let (home, mut chain) = (&setup.config.home, chain_for(&target, own_chain, as_subagent));
        let scratch = home.scratch(&scratch_name);
        if target.is_draft {
            chain.enter_draft(scratch.join("draft"))?;
        }
        let keeper = Keeper::alone(home.history_of_calls(target.key.agent()));
        let identity = identity::of_direct_caller(store, &parts.subscribers, &scratch_name, keeper);
        let gate = Gate::new(&parts.toolbox, registry, chain, identity)?;
        Ok(Self { parts: parts.clone(), gate, target, as_subagent, scratch })
    }

    /// What its calls have changed in its draft. It blocks.
    #[doc(hidden)]
    pub fn review_draft(&self) -> Result<Review, Error> {
        let access = &self.gate.access;
        let changes = draft_changes(&access.chain.drafts);
        let changes = changes.map_err(|error| Error::Failed(format!("the draft cannot be read: {error}")))?;
        Ok(Review::of(changes, access.authority.workspace()))
    }

    #[doc(hidden)]
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Whether dropping it has programs to clear up after, which takes a while.
    #[doc(hidden)]
    pub fn has_used_programs(&self) -> bool {
        self.parts.toolbox.programs.has_used(&self.gate.access.identity.scratch_name)
    }

    /// Does what dropping it does, for when a task may still hold it as the process exits.
    #[doc(hidden)]
    pub fn clear_up(&self) {
        let access = &self.gate.access;
        if self.has_used_programs() {
            let cause = "the program was stopped, because its caller has gone";
            self.parts.toolbox.programs.end_for(&access.identity.scratch_name, cause);
            // Its own is now among them.
            AbandonedScratch::find_all(&access.setup.config.home).into_iter().for_each(AbandonedScratch::remove);
        }
        if let Some(keeper) = &access.identity.keeper {
            seal(keeper, &access.setup.config);
        }
        if let Err(error) = remove_tree(&self.scratch) {
            tracing::warn!("cannot remove {}: {error}", self.scratch.display());
        }
    }

    /// A session tool needs a session and a request, so that what it sets going has a parent and a budget.
    async fn call_as_session(
        &self,
        tool: &str,
        arguments: &str,
        context: CallContext<'_>,
    ) -> Result<ToolOutput, Error> {
        let Parts { store, toolbox, ids, session_tools, keepers, .. } = &*self.parts;
        let registry = toolbox.refresh();
        let setup = registry.setup.clone();
        let (recipient, request, session) = loop {
            let recipient = self.target.recipient(&setup, store, &**ids).await?;
            let opened = store.open_request(recipient.session.reference(), recipient.ceiling).await;
            if let Some((request, session)) = unless_conflict(opened)? {
                break (recipient, request, session);
            }
        };
        let Target { model, chat, .. } = &self.target;
        let chain = chain_for(&self.target, recipient.chain, self.as_subagent);
        let gate = Gate::new(
            toolbox,
            registry,
            chain.clone(),
            identity::of_session(store, &session, keepers.of(request).await?),
        )?;
        let (budgets, chat) = (recipient.budgets, chat.clone());
        let scope = TurnScope { chain, request, budgets, hops: 0, model: model.clone(), chat, trace: None };
        let call = SessionCall {
            services: session_tools.clone(),
            turn: Turn::detached(session.id, scope),
            models: models_for(&setup.config, &session, None, model.as_deref()).unwrap_or_default(),
            session,
            reply: EntryId(0),
            call: ToolCall { name: tool.into(), arguments: setup.mask.masked(arguments), ..ToolCall::default() },
            slot: None,
            waiter: None,
            span: None,
            report: Default::default(),
        };
        let (ended, _) = call.run(&gate, context.approver).await?;
        Ok(ended.finish())
    }
}

fn chain_for(target: &Target, own: Chain, as_subagent: bool) -> Chain {
    let chain = target.with_origin(own);
    if as_subagent { chain.child(target.key.agent()) } else { chain }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.clear_up();
    }
}
