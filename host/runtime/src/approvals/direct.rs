//! A direct call has no turn that could wait, so whoever makes it does the asking.

use std::time::Duration;

use async_trait::async_trait;
use creel_grants::Refusal;
use creel_grants::approvals::{Answer, Question};
use creel_tools::Toolbox;

/// Puts a question to the person who is there.
#[async_trait]
pub trait Approver: Send + Sync {
    /// `None` if nobody can be asked.
    async fn ask(&self, question: &Question) -> Option<Answer>;
}

/// Adds the audit records and the time limit to an [`Approver`].
pub(crate) struct DirectApprover<'a> {
    pub toolbox: &'a Toolbox,
    pub approver: &'a dyn Approver,
}

#[async_trait]
impl creel_tools::ApprovalWaiter for DirectApprover<'_> {
    async fn approve(&self, question: &Question) -> Result<(), Refusal> {
        let setup = self.toolbox.setup();
        let audit = |answer| {
            let recorded = self.toolbox.audit.record_approval(None, question, answer, &setup.mask);
            recorded.map_err(|error| question.refusal(format!("the question could not be audited: {error}"), None))
        };
        audit(None)?;
        let patience = Duration::from_secs(setup.config.approvals.timeout_seconds.into());
        let answer = tokio::time::timeout(patience, self.approver.ask(question)).await;
        let answer = answer.unwrap_or_else(|_| Some(Answer::expired())).ok_or_else(|| question.nobody_to_ask())?;
        audit(Some(&answer))?;
        answer.to_verdict(question)
    }
}
