//! What model calls consume, and the ceilings on it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Tokens used, and their price.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Tokens sent, cached ones included.
    pub input: u64,
    /// Tokens received, thinking included.
    pub output: u64,
    /// The estimated cost in US dollars; 0 for a model with no price.
    pub usd: f64,
}

impl Usage {
    /// Tokens sent and received.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.usd += other.usd;
    }
}

/// US dollars per million tokens. Cached tokens cost as much as others unless they have a price of their own.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

/// A ceiling on what a tree or subtree may spend.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Budget {
    pub model_calls: Option<u32>,
    pub tokens: Option<u64>,
    #[schemars(range(min = 0))]
    pub usd: Option<f64>,
}

impl Budget {
    /// This budget, with `defaults` for what it leaves out.
    #[must_use]
    pub fn or(self, defaults: Self) -> Self {
        Self {
            model_calls: self.model_calls.or(defaults.model_calls),
            tokens: self.tokens.or(defaults.tokens),
            usd: self.usd.or(defaults.usd),
        }
    }
}
