//! What was spent, by day, agent and model. Days are those of the user's time zone.

use std::collections::BTreeMap;

use creel_core::config::Config;
use creel_core::{Millis, Usage};
use creel_models::Model;
use creel_runtime::Error;
use creel_store::{Spending, Store};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::Serialize;

use crate::TokenUsage;

const MAX_DAYS: u16 = 3660;
pub(crate) const UNKNOWN_MODEL: &str = "(not recorded)";

/// A run of days.
#[derive(Debug, Clone, Copy)]
pub struct Days {
    pub count: u16,
    /// `None` is today.
    pub last: Option<Date>,
}

/// What was spent over some days. Archived and deleted sessions count too.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageReport {
    pub time_zone: String,
    /// Of all the days together.
    pub total: Breakdown,
    /// Oldest first, with the days on which nothing was spent.
    pub days: Vec<DayUsage>,
    /// The models whose tokens count as free, because they have no price.
    pub unpriced_models: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct DayUsage {
    /// Such as `2026-03-01`.
    pub day: String,
    #[serde(flatten)]
    pub spent: Breakdown,
    // What the store recorded for each quarter of an hour of the day. `UsageReport::rows` regroups it.
    #[serde(skip)]
    pub(crate) quarters: Vec<Spending>,
}

/// A sum, and its parts. The dearest come first.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Breakdown {
    pub token_usage: TokenUsage,
    pub agents: Vec<Share>,
    pub models: Vec<Share>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub name: String,
    pub token_usage: TokenUsage,
}

pub(crate) async fn report(config: &Config, store: &Store, now: Millis, days: Days) -> Result<UsageReport, Error> {
    if !(1..=MAX_DAYS).contains(&days.count) {
        return Err(Error::Usage(format!("the number of days must be from 1 to {MAX_DAYS}")));
    }
    let configured = config.defaults.user_timezone.as_deref().and_then(|name| TimeZone::get(name).ok());
    let zone = configured.unwrap_or_else(TimeZone::system);
    let starts = day_starts(&zone, now, days).map_err(|error| Error::Usage(format!("no such days: {error}")))?;
    let spent = store.spending(starts[0].1, starts[starts.len() - 1].1).await?;

    let before = |time: Millis| spent.partition_point(|quarter| quarter.at < time);
    let days = starts.iter().zip(&starts[1..]).map(|((day, start), (_, end))| DayUsage {
        day: day.to_string(),
        spent: Breakdown::of(&spent[before(*start)..before(*end)]),
        quarters: spent[before(*start)..before(*end)].to_vec(),
    });
    let total = Breakdown::of(&spent);
    let has_price = |name: &str| Model::find(config, name).is_ok_and(|model| model.price().is_some());
    let free = total.models.iter().filter(|model| model.token_usage.estimated_cost == 0.0 && !has_price(&model.name));
    Ok(UsageReport {
        time_zone: zone.iana_name().unwrap_or("the machine's").into(),
        unpriced_models: free.map(|model| model.name.clone()).collect(),
        days: days.collect(),
        total,
    })
}

/// When each of the days starts, and then the day after them.
fn day_starts(zone: &TimeZone, now: Millis, days: Days) -> Result<Vec<(Date, Millis)>, jiff::Error> {
    let today = Timestamp::from_millisecond(now)?.to_zoned_datetime(zone.clone()).date();
    let last = days.last.unwrap_or(today);
    let start_of = |offset: i64| {
        let day = last.checked_add(offset.days())?;
        Ok((day, day.to_zoned_datetime(zone.clone())?.timestamp().as_millisecond()))
    };
    (1 - i64::from(days.count)..=1).map(start_of).collect()
}

impl Breakdown {
    fn of(spent: &[Spending]) -> Self {
        let mut all = Usage::default();
        let (mut agents, mut models) = (BTreeMap::<&str, Usage>::new(), BTreeMap::<&str, Usage>::new());
        for Spending { agent, model, usage, .. } in spent {
            all += *usage;
            *agents.entry(agent).or_default() += *usage;
            *models.entry(model.as_deref().unwrap_or(UNKNOWN_MODEL)).or_default() += *usage;
        }
        Self { token_usage: all.into(), agents: shares(agents), models: shares(models) }
    }
}

fn shares(by_name: BTreeMap<&str, Usage>) -> Vec<Share> {
    let mut sums: Vec<_> = by_name.into_iter().collect();
    sums.sort_by(|(_, a), (_, b)| b.usd.total_cmp(&a.usd).then(b.total().cmp(&a.total())));
    sums.into_iter().map(|(name, usage)| Share { name: name.into(), token_usage: usage.into() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_start_at_the_users_midnight_also_when_the_clocks_change() {
        let paris = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now: Timestamp = "2026-03-29T22:30:00Z".parse().unwrap();
        let starts = day_starts(&paris, now.as_millisecond(), Days { count: 2, last: None }).unwrap();
        let shown: Vec<String> = starts.iter().map(|(day, at)| format!("{day} {}", creel_core::rfc3339(*at))).collect();
        assert_eq!(
            shown,
            ["2026-03-29 2026-03-28T23:00:00Z", "2026-03-30 2026-03-29T22:00:00Z", "2026-03-31 2026-03-30T22:00:00Z"]
        );
    }
}
