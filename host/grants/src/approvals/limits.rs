//! When no owner is asked. A flood of questions would train owners to say yes.

use super::{Answer, Decision, Question};
use crate::Refusal;

/// For one request.
const MAX_UNANSWERED: usize = 10;
const MAX_ACCESSES: usize = 20;
const MAX_DENIED_ACCESSES: usize = 3;
/// For the whole home.
const MAX_OPEN_FOR_NON_OWNERS: usize = 5;

/// What has been asked before a new question.
pub struct Earlier {
    /// Those of its request, also where their session was stopped. Calls that were allowed may be left out.
    pub of_request: Vec<(Question, Option<Answer>)>,
    /// How many are open for anyone who is not an owner.
    pub open_for_non_owners: usize,
}

pub fn check_worth_asking(question: &Question, earlier: &Earlier) -> Result<(), Refusal> {
    let answered = || earlier.of_request.iter().filter_map(|(question, answer)| Some((question, answer.as_ref()?)));
    for (_, answer) in answered().filter(|(other, _)| other.is_same_as(question)) {
        answer.to_verdict(question)?;
    }
    let accesses = earlier.of_request.iter().filter(|(other, _)| other.grant().is_some()).count();
    let denied_accesses = answered().filter(|(other, answer)| other.grant().is_some() && !answer.decision.allows());
    let reason = if answered().any(|(_, answer)| answer.decision == Decision::Expired) {
        "an earlier question of this request got no answer, so no owner is asked again".into()
    } else if earlier.of_request.len() - answered().count() >= MAX_UNANSWERED {
        format!("{MAX_UNANSWERED} questions of this request have no answer")
    } else if question.is_from_non_owner && earlier.open_for_non_owners >= MAX_OPEN_FOR_NON_OWNERS {
        format!("{MAX_OPEN_FOR_NON_OWNERS} questions for people who are not owners are open already")
    } else if question.grant().is_some() && accesses >= MAX_ACCESSES {
        format!("a request may ask for at most {MAX_ACCESSES} accesses")
    } else if question.grant().is_some() && denied_accesses.count() >= MAX_DENIED_ACCESSES {
        format!("an owner has denied this request {MAX_DENIED_ACCESSES} accesses, and is not asked again")
    } else {
        return Ok(());
    };
    Err(question.refusal(reason, None))
}
