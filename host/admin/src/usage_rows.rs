//! A report of what was spent, as the rows of a table.

use std::collections::BTreeMap;

use creel_core::Usage;
use serde::Serialize;

use crate::usage::UNKNOWN_MODEL;
use crate::{TokenUsage, UsageReport};

/// The columns by which spending is grouped into rows.
#[derive(Debug, Clone, Copy)]
pub struct Grouping {
    pub by_day: bool,
    pub by_agent: bool,
    pub by_model: bool,
}

/// One row of the table. `day`, `agent` and `model` are set only if the rows are grouped by them.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageRow<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<&'a str>,
    pub token_usage: TokenUsage,
}

impl UsageReport {
    /// Sorted by day, agent and model. What has spent nothing has no row.
    pub fn rows(&self, Grouping { by_day, by_agent, by_model }: Grouping) -> Vec<UsageRow<'_>> {
        let mut sums = BTreeMap::<_, Usage>::new();
        for day in &self.days {
            for quarter in &day.quarters {
                let (agent, model) = (quarter.agent.as_str(), quarter.model.as_deref().unwrap_or(UNKNOWN_MODEL));
                let names = (by_day.then_some(day.day.as_str()), by_agent.then_some(agent), by_model.then_some(model));
                *sums.entry(names).or_default() += quarter.usage;
            }
        }
        sums.into_iter()
            .map(|((day, agent, model), sum)| UsageRow { day, agent, model, token_usage: sum.into() })
            .collect()
    }
}
