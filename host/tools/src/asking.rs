//! Where a call meets an owner: the question before it, the hint after its refusal, and the record of both.

use async_trait::async_trait;
use creel_core::rules::{REQUEST_ACCESS, ToolName};
use creel_core::{Mask, text};
use creel_grants::Refusal;
use creel_grants::approvals::{Answer, Question, Reaches, Subject, Wanted};
use creel_sandbox::Footprint;
use serde_json::{Value, json};

use crate::audit::ApprovalRecord;
use crate::recording::ARGUMENT_BYTES;
use crate::{Access, AuditError, AuditLog, AuditRecord, CallOutcome, Tool};

/// The `tool` of a question's records. No tool has a space in its name.
const APPROVAL: &str = "owner's approval";
/// How many of a call's refusals are tried for a hint. Each try resolves an authority.
const TRIED_REFUSALS: usize = 5;

/// Lets a call wait for an owner.
#[async_trait]
pub trait ApprovalWaiter: Send + Sync {
    /// Returns once an owner has said yes.
    async fn approve(&self, question: &Question) -> Result<(), Refusal>;
}

impl Access {
    pub fn may_request_access(&self) -> bool {
        self.setup.config.approvals.enabled
            && self.identity.session_key.is_some()
            && self.authority.admits(ToolName::built_in(REQUEST_ACCESS))
    }

    pub fn question(&self, tool: &str, mut arguments: Value, subject: Subject) -> Question {
        self.setup.mask.json(&mut arguments);
        Question {
            agent: self.chain.agent.clone(),
            session_key: self.identity.session_key.clone(),
            is_from_non_owner: self.chain.is_from_non_owner(),
            tool: tool.into(),
            arguments,
            subject,
        }
    }

    /// Whether a call of `tool` waits for an owner, whatever its arguments are.
    pub fn asks_before(&self, tool: &Tool) -> bool {
        self.question_before(tool, &Value::Null).is_some()
    }

    /// `None` if the call need not wait for an owner.
    pub(crate) fn question_before(&self, tool: &Tool, arguments: &Value) -> Option<Question> {
        if !self.authority.has_ask_lists() {
            return None;
        }
        let third_party = tool.plugin.as_deref().filter(|plugin| plugin.is_third_party());
        let reaches = match third_party {
            Some(plugin) => Reaches::of_plugin(&plugin.manifest().needs),
            None => Reaches::of_built_in(&tool.spec.name, arguments),
        };
        let runs_python = tool.plugin.as_deref().is_some_and(|plugin| self.runs_python(plugin, tool.traits.network));
        let entries = self.authority.ask_entries(tool.policy_name(), reaches.with_python(runs_python));
        let plugin = third_party.map(|plugin| (plugin.name().into(), plugin.approval.digest.to_string()));
        (!entries.is_empty())
            .then(|| self.question(&tool.spec.name, arguments.clone(), Subject::Call { plugin, entries }))
    }

    /// Tells the caller of the first refusal in `footprint` that `request_access` could lift.
    pub(crate) fn hint_at_request_access(&self, footprint: &Footprint, has_failed: bool) {
        if !self.may_request_access() {
            return;
        }
        let hint_for = |refusal: &Refusal| {
            let missing = refusal.missing_grant()?;
            let wanted = Wanted::try_from(&missing).ok()?;
            self.authority.grant_for(&wanted, &self.chain, &self.identity.approved).ok()??;
            let arguments = json!({ missing.kind: missing.subject, "reason": "…" });
            Some(format!("An owner can allow this if you ask: {REQUEST_ACCESS} {arguments}"))
        };
        if let Some(hint) = footprint.shown_refusals(has_failed, TRIED_REFUSALS).iter().find_map(hint_for) {
            footprint.note(hint);
        }
    }
}

impl AuditLog {
    /// Records a question, or with an `answer` how it ended.
    pub fn record_approval(
        &self,
        id: Option<&str>,
        question: &Question,
        answer: Option<&Answer>,
        mask: &Mask,
    ) -> Result<(), AuditError> {
        let is_no = answer.is_some_and(|answer| !answer.decision.allows());
        let mut record = AuditRecord {
            agent_id: question.agent.to_string(),
            session_key: question.session_key.clone(),
            tool: APPROVAL.into(),
            arguments: text::shorten(&question.arguments.to_string(), ARGUMENT_BYTES).into_owned(),
            outcome: if is_no { CallOutcome::Refused } else { CallOutcome::Ok },
            approval: Some(ApprovalRecord {
                id: id.map(String::from),
                action: question.action(),
                answer: answer.cloned(),
            }),
            ..AuditRecord::default()
        };
        self.finish(None, &mut record, mask)
    }
}
