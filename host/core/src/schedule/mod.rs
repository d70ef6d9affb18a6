//! When a job runs, and what it does. The store keeps [`JobSpec`] as JSON.

pub(crate) mod span;

use croner::Cron;
use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::span::Span;
use crate::{AgentId, Channel, Chat, Millis, rfc3339, text};

const SHORTEST_INTERVAL: Millis = 1000;
const LONGEST_INTERVAL: Millis = 100 * 365 * 24 * 60 * 60 * 1000;
const MAX_EXPRESSION_BYTES: usize = 256;
/// A time that passed less than this long ago is still accepted, and is due at once.
const PAST_TOLERANCE: Millis = 60_000;

/// A job whose agent, schedule and delivery have been checked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobSpec {
    pub agent: AgentId,
    pub schedule: Schedule,
    pub message: String,
    pub model: Option<String>,
    pub delivery: Delivery,
    pub active_hours: Option<Hours>,
}

/// Who gets a job's reply, beside its session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Delivery {
    None,
    /// The direct chat in which an owner last wrote to the agent.
    Last,
    Chat(Chat),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Schedule {
    At(Millis),
    Every(Millis),
    /// If `tz` is `None`, the expression is read in the machine's time zone.
    Cron {
        expr: String,
        tz: Option<String>,
    },
}

impl Schedule {
    /// The first run of a new job. A moment that has passed is due at once.
    pub fn first(&self, now: Millis) -> Option<Millis> {
        if let Self::At(time) = self { Some(*time) } else { self.next(now, now) }
    }

    /// The run after the one that was `due`. Runs that were missed up to `now` are not made up for.
    pub fn next(&self, due: Millis, now: Millis) -> Option<Millis> {
        match self {
            Self::At(_) => None,
            Self::Every(interval) => {
                let missed_runs = (now - due).max(0) / interval;
                Some(due + (missed_runs + 1) * interval)
            }
            Self::Cron { expr, tz } => {
                let whole_second = Timestamp::from_second(now.div_euclid(1000)).ok()?;
                let from = whole_second.to_zoned_datetime(time_zone(tz.as_deref()).ok()?);
                let cron = expr.parse::<Cron>().ok()?;
                let next = cron.find_next_occurrence(&from, false).ok()?;
                Some(next.timestamp().as_millisecond())
            }
        }
    }

    /// The run to make in place of the `planned` one, if that was planned by a clock that has since been set back.
    pub fn sooner_than(&self, planned: Millis, now: Millis) -> Option<Millis> {
        let next = self.next(now, now)?;
        let latest = match self {
            // A small step back must not repeat the run that has just been made.
            Self::Cron { .. } => self.next(next, next)?,
            _ => next,
        };
        (planned > latest).then_some(next)
    }
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::At(time) => write!(f, "at {}", rfc3339(*time)),
            Self::Every(interval) => write!(f, "every {:#}", jiff::SignedDuration::from_millis(*interval)),
            Self::Cron { expr, tz } => write!(f, "{expr} ({})", tz.as_deref().unwrap_or("local time")),
        }
    }
}

/// A schedule as people and models write it.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(description = "One of at (a time, or a delay like 20m), every (like 2h) and expr (cron).")]
pub struct When {
    pub at: Option<String>,
    pub every: Option<String>,
    pub expr: Option<String>,
    pub tz: Option<String>,
    // OpenClaw's spellings.
    #[schemars(skip)]
    pub kind: Option<String>,
    #[schemars(skip)]
    pub every_ms: Option<Millis>,
}

impl When {
    /// Checks the keys, and turns them into a schedule. `now` is `None` where a delay has nothing to count from, as in
    /// the config.
    pub fn resolve(self, default_zone: Option<&str>, now: Option<Millis>) -> Result<Schedule, String> {
        let given = |field: Option<String>| field.filter(|text| !text.trim().is_empty());
        let own_zone = given(self.tz);
        let every = given(self.every);
        if every.is_some() && self.every_ms.is_some() {
            return Err("give every or everyMs, not both".into());
        }
        if own_zone.is_some() && (every.is_some() || self.every_ms.is_some()) {
            return Err("tz has no effect on an interval; leave it out, or write an expr".into());
        }
        let tz = own_zone.or(default_zone.map(Into::into));
        let zone = time_zone(tz.as_deref()).map_err(|error| error.to_string())?;
        let interval = match every {
            Some(text) => Some(Span::try_from(text)?.0),
            None => self.every_ms,
        };
        let (kind, schedule) = match (given(self.at), interval, given(self.expr)) {
            (Some(at), None, None) => ("at", one_time_schedule(&at, zone, now)),
            (None, Some(interval), None) => ("every", interval_schedule(interval)),
            (None, None, Some(expr)) => ("cron", cron_schedule(expr, tz)),
            _ => return Err("give exactly one of at, every and expr".into()),
        };
        let schedule = schedule.map_err(|error| error.to_string())?;
        match given(self.kind) {
            Some(said) if said != kind => Err(format!("kind is {said:?}, but the other keys make it {kind:?}")),
            _ => Ok(schedule),
        }
    }
}

/// Why a time, an interval or a cron expression cannot be scheduled.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ScheduleError {
    #[error("an interval must be from 1 s to 100 years")]
    IntervalOutOfRange,
    #[error("{:?} is not a cron expression like \"0 9 * * 1-5\": {why}", text::head(.expr, 80))]
    BadExpression { expr: String, why: String },
    #[error("{:?} is not a time like \"2030-01-31T09:00:00+01:00\"", text::head(.0, 80))]
    BadTime(String),
    #[error("{written} has passed; it is {}", rfc3339(*.now))]
    Past { written: String, now: Millis },
    #[error("{:?} is not a time zone like \"Europe/Paris\"", text::head(.0, 80))]
    UnknownZone(String),
}

pub(crate) fn interval_schedule(interval: Millis) -> Result<Schedule, ScheduleError> {
    if !(SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(&interval) {
        return Err(ScheduleError::IntervalOutOfRange);
    }
    Ok(Schedule::Every(interval))
}

fn cron_schedule(expr: String, tz: Option<String>) -> Result<Schedule, ScheduleError> {
    let invalid = |why: &str| ScheduleError::BadExpression { expr: expr.clone(), why: why.into() };
    if expr.len() > MAX_EXPRESSION_BYTES {
        return Err(invalid("it is longer than 256 bytes"));
    }
    expr.parse::<Cron>().map_err(|error| invalid(&error.to_string()))?;
    let schedule = Schedule::Cron { expr: expr.clone(), tz };
    if schedule.first(crate::now()).is_none() {
        return Err(invalid("that time never comes"));
    }
    Ok(schedule)
}

fn one_time_schedule(text: &str, zone: TimeZone, now: Option<Millis>) -> Result<Schedule, ScheduleError> {
    let time = parse_time(text, zone, now).ok_or_else(|| ScheduleError::BadTime(text.into()))?.as_millisecond();
    match now {
        Some(now) if time < now - PAST_TOLERANCE => Err(ScheduleError::Past { written: text.into(), now }),
        _ => Ok(Schedule::At(time)),
    }
}

/// Reads an absolute time, a local time in `zone`, or a delay from `now`.
fn parse_time(text: &str, zone: TimeZone, now: Option<Millis>) -> Option<Timestamp> {
    if let Ok(absolute) = text.parse::<Timestamp>() {
        return Some(absolute);
    }
    if let Ok(local) = text.parse::<DateTime>()
        && let Ok(zoned) = local.to_zoned_datetime(zone)
    {
        return Some(zoned.timestamp());
    }
    let Span(delay) = Span::try_from(text.to_string()).ok()?;
    Timestamp::from_millisecond(now?.checked_add(delay)?).ok()
}

/// The zone of this name, or the machine's if there is no name.
pub(crate) fn time_zone(name: Option<&str>) -> Result<TimeZone, ScheduleError> {
    let Some(name) = name else { return Ok(TimeZone::system()) };
    TimeZone::get(name).map_err(|_| ScheduleError::UnknownZone(name.into()))
}

/// A part of each day. It may pass midnight.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hours {
    #[serde(deserialize_with = "time_of_day")]
    pub start: Time,
    #[serde(deserialize_with = "time_of_day")]
    pub end: Time,
    pub timezone: Option<String>,
}

fn time_of_day<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
    match String::deserialize(deserializer)?.as_str() {
        "24:00" => Ok(Time::MAX),
        text => text.parse().map_err(|_| serde::de::Error::custom(format!("{text:?} is not a time like \"08:00\""))),
    }
}

impl Hours {
    pub fn contains(&self, time: Millis) -> bool {
        let Ok(zone) = time_zone(self.timezone.as_deref()) else { return false };
        let Ok(time) = Timestamp::from_millisecond(time) else { return false };
        let time = time.to_zoned_datetime(zone).time();
        if self.start <= self.end {
            (self.start..self.end).contains(&time)
        } else {
            !(self.end..self.start).contains(&time)
        }
    }
}

/// A chat as people and models name it.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(description = "")]
pub struct Destination {
    pub channel: Option<Channel>,
    /// The id of a person or a group.
    pub to: Option<String>,
    #[schemars(skip)]
    pub account_id: Option<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(time: &str) -> Millis {
        time.parse::<Timestamp>().unwrap().as_millisecond()
    }

    fn schedule(when: serde_json::Value) -> Result<Schedule, String> {
        serde_json::from_value::<When>(when).unwrap().resolve(Some("Asia/Shanghai"), Some(at("2030-01-01T00:00Z")))
    }

    #[test]
    fn an_expression_follows_its_zone_across_a_clock_change() {
        let daily = schedule(json!({ "expr": "0 9 * * *", "tz": "America/New_York" })).unwrap();
        let saturday = at("2030-03-09T14:00Z");
        assert_eq!(daily.next(saturday, saturday + 250), Some(at("2030-03-10T13:00Z")));
    }

    #[test]
    fn missed_runs_are_not_made_up_for() {
        assert_eq!(Schedule::Every(1000).next(5000, 61_500), Some(62_000));
    }

    #[test]
    fn a_clock_that_is_set_back_stalls_no_schedule_and_repeats_no_daily_run() {
        let [minutely, daily] =
            ["* * * * *", "0 9 * * *"].map(|expr| Schedule::Cron { expr: expr.into(), tz: Some("UTC".into()) });
        let now = at("2030-01-01T08:59:30Z");
        assert_eq!(minutely.sooner_than(at("2030-01-01T10:00Z"), now), Some(at("2030-01-01T09:00Z")));
        assert_eq!(daily.sooner_than(at("2030-01-02T09:00Z"), now), None);
        assert_eq!(daily.sooner_than(at("2031-01-02T09:00Z"), now), Some(at("2030-01-01T09:00Z")));
        assert_eq!(Schedule::At(now + 5000).sooner_than(now + 5000, now), None);
    }

    #[test]
    fn a_time_is_absolute_local_or_a_delay() {
        for (text, meant) in [("2030-01-02T09:00Z", "02T09:00"), ("2030-01-02 09:00", "02T01:00"), ("20m", "01T00:20")]
        {
            assert_eq!(schedule(json!({ "at": text })), Ok(Schedule::At(at(&format!("2030-01-{meant}Z")))));
        }
    }

    #[test]
    fn a_schedule_that_cannot_run_says_why() {
        for (when, why) in [
            (json!({ "expr": "0 0 30 2 *" }), "never comes"),
            (json!({ "expr": "often" }), "not a cron expression"),
            (json!({ "expr": "* * * * *", "tz": "Mars/Base" }), "not a time zone"),
            (json!({ "every": "1h", "everyMs": 5000 }), "not both"),
            (json!({ "every": "1h", "tz": "UTC" }), "no effect"),
            (json!({ "everyMs": 0 }), "from 1 s"),
            (json!({ "everyMs": i64::MAX }), "100 years"),
            (json!({ "at": "2020-01-01T00:00Z" }), "has passed"),
            (json!({ "at": "1h", "every": "1h" }), "exactly one"),
            (json!({ "kind": "cron", "every": "1h" }), "kind is"),
        ] {
            assert!(schedule(when.clone()).is_err_and(|error| error.contains(why)), "{when}");
        }
    }

    #[test]
    fn active_hours_may_pass_midnight() {
        let night: Hours =
            serde_json::from_value(json!({ "start": "22:00", "end": "06:00", "timezone": "UTC" })).unwrap();
        let active =
            ["21:59", "22:00", "03:00", "06:00"].map(|time| night.contains(at(&format!("2030-01-01T{time}Z"))));
        assert_eq!(active, [false, true, true, false]);
    }
}
