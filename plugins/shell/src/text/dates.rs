//! Times, as `date` reads and shows them.

use bstr::ByteSlice;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, Zoned};

use crate::system::error::{Result, utf8};

/// The zone that `TZ` names. Without one it is UTC.
pub fn zone(name: Option<&[u8]>) -> Result<TimeZone> {
    match utf8(name.unwrap_or_default())?.trim_start_matches(':') {
        "" => Ok(TimeZone::UTC),
        // The default database first tries files of the machine, and each try would be reported as a refusal.
        name => TimeZoneDatabase::bundled()
            .get(name)
            .or_else(|_| TimeZone::posix(name))
            .map_err(|_| format!("TZ names no time zone: '{name}'; give one such as Asia/Tokyo").into()),
    }
}

/// `None` is now.
pub fn from_seconds(seconds: Option<i64>) -> Result<Timestamp> {
    Ok(seconds.map_or(Ok(Timestamp::now()), Timestamp::from_second).map_err(|error| error.to_string())?)
}

/// Reads a date such as `2026-03-01 -1 day`.
pub fn parse(text: &[u8], zone: TimeZone) -> Result<Zoned> {
    let mut words: Vec<String> = utf8(text)?.split_whitespace().map(String::from).collect();
    // GNU's date reads `12:00 +2 hours` as noon in the zone +02:00, and one hour more.
    for at in 1..words.len().saturating_sub(1) {
        let time = words[at - 1].split_once(':');
        let follows_time = time.is_some_and(|(_, rest)| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b':'));
        if let Some(hours) = words[at].parse::<i8>().ok().filter(|_| follows_time && words[at].starts_with(['+', '-']))
        {
            words[at] = format!("{hours:+03}:00");
        }
    }
    let parsed = parse_datetime::parse_datetime_at_date(Timestamp::now().to_zoned(zone.clone()), words.join(" "));
    let time = parsed.ok().and_then(|time| time.into_zoned());
    Ok(time.ok_or_else(|| format!("invalid date '{}'", text.as_bstr()))?.with_time_zone(zone))
}

pub fn format(format: &[u8], time: &Zoned) -> Result<String> {
    let config = Config::new().custom(PosixCustom::new());
    Ok(BrokenDownTime::from(time).to_string_with_config(&config, format).map_err(|error| error.to_string())?)
}
