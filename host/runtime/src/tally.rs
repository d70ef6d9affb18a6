//! What this process has done since it started, for `/metrics`.

use creel_core::Usage;

#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    /// In the order of `CallOutcome`.
    pub tool_calls: [u64; 4],
    pub tool_seconds: f64,
    pub model_calls: u64,
    pub model_errors: u64,
    pub usage: Usage,
}

impl Tally {
    pub(crate) fn count_model_call(&mut self, succeeded: bool) {
        self.model_calls += 1;
        self.model_errors += u64::from(!succeeded);
    }
}
