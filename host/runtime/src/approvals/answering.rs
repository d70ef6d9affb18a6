//! The owners' side: the open questions, and their answers.

use std::sync::Arc;

use creel_core::config::{ConfigError, Editor};
use creel_core::text;
use creel_grants::approvals::{Answer, Decision, Question, Subject};
use creel_store::{Approval, NotAnswered, Store};
use creel_tools::Toolbox;

use crate::Error;
use crate::blocking::{block_on, on_a_thread};

/// Whoever holds this is taken for an owner.
#[derive(Clone)]
pub struct Owners {
    pub(crate) store: Store,
    pub(crate) toolbox: Arc<Toolbox>,
}

impl Owners {
    /// Oldest first.
    pub async fn open_questions(&self) -> Result<Vec<Approval>, Error> {
        Ok(self.store.open_approvals().await?)
    }

    /// Returns the question that it has answered.
    pub async fn answer(&self, id: &str, mut answer: Answer) -> Result<Question, Error> {
        let id = id.trim().to_ascii_lowercase();
        let question = self.store.approval(&id).await?.ok_or_else(|| explain(&id, NotAnswered::Unknown))?.question;
        answer.reason = answer.reason.map(|reason| self.toolbox.setup().mask.masked(reason));
        if answer.decision == Decision::Expired {
            return Err(Error::Usage("answer with allow-once, allow-always or deny".into()));
        }
        if answer.decision == Decision::AllowAlways && question.effect_of_always().is_none() {
            let why = "a group, a wildcard or a spawn asks for this call, so it can only be allowed once";
            return Err(Error::Usage(why.into()));
        }
        // On a thread, so that a client which goes away cannot part the answer from its record and its edit.
        let owners = self.clone();
        on_a_thread(move || owners.commit(&id, &question, &answer).map(|()| question)).await?
    }

    fn commit(&self, id: &str, question: &Question, answer: &Answer) -> Result<(), Error> {
        let setup = self.toolbox.setup();
        let mut editor = None;
        if answer.decision == Decision::AllowAlways {
            make_lasting(editor.insert(Editor::open(setup.config.home.clone(), &setup.config.file)?), question)?;
        }
        block_on(self.store.answer_approval(id.into(), answer.clone()))?.map_err(|why| explain(id, why))?;
        let audited = self.toolbox.audit.record_approval(Some(id), question, Some(answer), &setup.mask);
        audited.map_err(|error| Error::Failed(format!("it is answered, but that could not be audited: {error}")))?;
        let saved = editor.map(Editor::save).transpose();
        saved.map(drop).map_err(|error| Error::Failed(format!("it is answered, but the config is as it was: {error}")))
    }
}

fn make_lasting(editor: &Editor, question: &Question) -> Result<(), ConfigError> {
    match &question.subject {
        Subject::Access(grant) => editor.grant(&question.agent, &grant.for_config()).map(drop),
        Subject::Call { entries, .. } => {
            let mut in_config = entries.iter().filter_map(|asks| Some((asks.policy.as_ref()?, &asks.entry)));
            in_config.try_for_each(|(policy, entry)| editor.stop_asking(policy, entry))
        }
    }
}

fn explain(id: &str, why: NotAnswered) -> Error {
    let id = text::one_line(text::head(id, 40));
    match why {
        NotAnswered::Unknown => {
            Error::Unknown(format!("there is no question `{id}`; `creel approvals list` shows the open ones"))
        }
        NotAnswered::Answered(Answer { decision: Decision::Expired, .. }) => {
            Error::Conflict(format!("the question {id} has expired"))
        }
        NotAnswered::Answered(Answer { decision, by, .. }) => {
            Error::Conflict(format!("the question {id} has been {decision} already, by {by}"))
        }
        NotAnswered::Withdrawn => Error::Conflict(format!("the question {id} is closed: its session no longer waits")),
    }
}
