//! The questions that wait for an owner. Whoever calls this has been found to be one.

use creel_core::rfc3339;
use creel_runtime::Error;
use creel_runtime::internal::{Answer, Decision, Owners, Question};
use creel_store::Approval;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalInfo {
    pub id: String,
    pub session_key: Option<String>,
    pub agent_id: String,
    pub tool: String,
    pub arguments: Value,
    /// When silence becomes a no.
    pub expires: String,
    /// The host's own sentence on what a yes does.
    pub action: String,
    /// The model's own words, for an access.
    pub reason: Option<String>,
    /// What `allow-always` would change in the config; `null` if it cannot be given.
    pub always: Option<String>,
    /// Only in an event, once it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    #[serde(skip)]
    pub question: Question,
    /// The key of the session that its request was sent to.
    pub requested_of: String,
}

impl From<Approval> for ApprovalInfo {
    fn from(Approval { id, question, expires_at, answer, requested_of, .. }: Approval) -> Self {
        Self {
            id,
            session_key: question.session_key.clone(),
            agent_id: question.agent.to_string(),
            tool: question.tool.clone(),
            arguments: question.arguments.clone(),
            expires: rfc3339(expires_at),
            action: question.action(),
            reason: question.reason().map(String::from),
            always: question.effect_of_always(),
            answer,
            question,
            requested_of,
        }
    }
}

pub struct Approvals<'a> {
    pub(crate) owners: &'a Owners,
}

impl Approvals<'_> {
    /// The open ones, oldest first.
    pub async fn list(&self) -> Result<Vec<ApprovalInfo>, Error> {
        Ok(self.owners.open_questions().await?.into_iter().map(ApprovalInfo::from).collect())
    }

    /// Returns a sentence on what it did.
    pub async fn answer(&self, id: &str, answer: Answer) -> Result<String, Error> {
        let decision = answer.decision;
        let question = self.owners.answer(id, answer).await?;
        Ok(match (decision, question.effect_of_always()) {
            (Decision::AllowAlways, Some(change)) => format!("Allowed for good: {change}."),
            _ if decision.allows() => "Allowed once.".into(),
            _ => "Denied.".into(),
        })
    }
}
