//! Tokens as a provider counts them, and what they cost.

use creel_core::Usage;
use serde_json::Value;

use crate::Model;

/// Used to estimate the tokens that a server does not report, so that budgets still bind.
const BILLED_BYTES_PER_TOKEN: usize = 4;

/// A count is 0 until the provider reports it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Tokens {
    /// Input that was neither read from the cache nor written to it.
    pub fresh: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Tokens {
    /// Converts from OpenAI's way of counting, in which the input includes what was cached.
    pub fn from_totals(input: u64, cache_read: u64, cache_write: u64, output: u64) -> Self {
        let cache_read = cache_read.min(input);
        let cache_write = cache_write.min(input - cache_read);
        Self { fresh: input - cache_read - cache_write, cache_read, cache_write, output }
    }

    pub fn input(&self) -> u64 {
        self.fresh + self.cache_read + self.cache_write
    }

    pub fn priced(self, model: &Model<'_>) -> Usage {
        let mut usage = Usage { input: self.input(), output: self.output, usd: 0.0 };
        let Some(price) = model.price() else { return usage };
        let mut input_cost = self.fresh as f64 * price.input
            + self.cache_read as f64 * price.cache_read.unwrap_or(price.input)
            + self.cache_write as f64 * price.cache_write.unwrap_or(price.input);
        let mut output_cost = self.output as f64 * price.output;
        if let Some(surcharge) = model.surcharge().filter(|surcharge| usage.input > surcharge.above) {
            input_cost *= surcharge.input;
            output_cost *= surcharge.output;
        }
        usage.usd = (input_cost + output_cost) / 1e6;
        usage
    }
}

pub(crate) fn estimate(bytes: usize) -> u64 {
    bytes.div_ceil(BILLED_BYTES_PER_TOKEN) as u64
}

/// A count from a provider, held to a size at which sums cannot overflow. Anything but a count is 0.
pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}
