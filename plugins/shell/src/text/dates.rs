//! Times, as `date` reads and shows them.

use bstr::ByteSlice;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};

use crate::system::error::{Result, utf8};

/// The zone that `TZ` names. Without one it is UTC.
pub fn zone(name: Option<&[u8]>) -> Result<TimeZone> {
    match utf8(name.unwrap_or_default())?.trim_start_matches(':') {
        "" => Ok(TimeZone::UTC),
        name => TimeZone::get(name)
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
    let parsed = parse_datetime::parse_datetime_at_date(Timestamp::now().to_zoned(zone.clone()), utf8(text)?);
    let time = parsed.ok().and_then(|time| time.into_zoned());
    Ok(time.ok_or_else(|| format!("invalid date '{}'", text.as_bstr()))?.with_time_zone(zone))
}

pub fn format(format: &[u8], time: &Zoned) -> Result<String> {
    let config = Config::new().custom(PosixCustom::new());
    Ok(BrokenDownTime::from(time).to_string_with_config(&config, format).map_err(|error| error.to_string())?)
}
