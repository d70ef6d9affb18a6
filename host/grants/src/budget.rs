//! Whether a tree, or a subtree, may spend more.

use creel_core::{Budget, Usage};

const DEFAULT_MODEL_CALLS: u64 = 500;
/// A component's step costs no money, so unless `modelCalls` is set it meets only this guard against loops.
const DEFAULT_STEPS: u64 = 100_000;

/// The most that may be spent.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Ceiling {
    pub model_calls: Option<u64>,
    /// Model calls and components' steps together.
    pub steps: Option<u64>,
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Spent {
    pub model_calls: u64,
    pub steps: u64,
    pub usage: Usage,
}

/// What is about to start.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Charge {
    ModelCall { is_priced: bool },
    Step,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum OverBudget {
    #[error("the budget of {0} model calls (budget.modelCalls) is spent")]
    Calls(u64),
    #[error("the budget of {0} tokens (budget.tokens) is spent")]
    Tokens(u64),
    #[error("the budget of ${0} (budget.usd) is spent")]
    Usd(f64),
    #[error("budget.usd cannot be enforced, because the model has no price; give its entry a `cost`")]
    Unpriced,
    #[error("the budget was deleted with its session")]
    Deleted,
}

impl Ceiling {
    /// A request always has a limit on its calls.
    pub fn for_request(budget: Budget) -> Self {
        let own = Self::for_subtree(budget);
        Self {
            model_calls: own.model_calls.or(Some(DEFAULT_MODEL_CALLS)),
            steps: own.steps.or(Some(DEFAULT_STEPS)),
            ..own
        }
    }

    /// A subtree has only the limits that its spawn names, beside those of its request.
    pub fn for_subtree(budget: Budget) -> Self {
        let calls = budget.model_calls.map(u64::from);
        Self { model_calls: calls, steps: calls, tokens: budget.tokens, usd: budget.usd }
    }

    pub fn check(&self, spent: &Spent, charge: Charge) -> Result<(), OverBudget> {
        if let Some(most) = self.model_calls
            && charge != Charge::Step
            && spent.model_calls >= most
        {
            return Err(OverBudget::Calls(most));
        }
        if let Some(most) = self.steps
            && spent.steps >= most
        {
            return Err(OverBudget::Calls(most));
        }
        if let Some(most) = self.tokens
            && spent.usage.total() >= most
        {
            return Err(OverBudget::Tokens(most));
        }
        match self.usd {
            Some(most) if spent.usage.usd >= most => Err(OverBudget::Usd(most)),
            Some(_) if charge == (Charge::ModelCall { is_priced: false }) => Err(OverBudget::Unpriced),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: Charge = Charge::ModelCall { is_priced: true };

    #[test]
    fn a_request_has_a_default_limit_which_a_components_steps_meet_much_later() {
        let (request, subtree) = (Ceiling::for_request(Budget::default()), Ceiling::for_subtree(Budget::default()));
        let spent = |model_calls, steps| Spent { model_calls, steps, ..Spent::default() };
        assert_eq!(request.check(&spent(499, 499), CALL), Ok(()));
        assert_eq!(request.check(&spent(500, 500), CALL), Err(OverBudget::Calls(500)));
        assert_eq!(request.check(&spent(500, 500), Charge::Step), Ok(()));
        assert_eq!(request.check(&spent(0, 100_000), Charge::Step), Err(OverBudget::Calls(100_000)));
        assert_eq!(subtree.check(&spent(500, 100_000), CALL), Ok(()));
    }

    #[test]
    fn a_limit_in_dollars_refuses_a_model_that_has_no_price() {
        let ceiling = Ceiling::for_subtree(Budget { usd: Some(1.0), ..Budget::default() });
        let verdicts = [CALL, Charge::Step, Charge::ModelCall { is_priced: false }];
        assert_eq!(
            verdicts.map(|charge| ceiling.check(&Spent::default(), charge)),
            [Ok(()), Ok(()), Err(OverBudget::Unpriced)]
        );
    }
}
