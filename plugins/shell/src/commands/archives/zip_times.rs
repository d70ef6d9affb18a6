//! When a zip archive's member was modified.
//!
//! Each member has an MS-DOS time, which is the packer's local time to two seconds. Info-ZIP adds an exact one in UTC, and prefers it.

use std::io::Read;

use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use zip::read::ZipFile;
use zip::result::ZipResult;
use zip::write::FullFileOptions;
use zip::{DateTime, ExtraField};

/// Options that store `time` in both forms, as far as each can hold it.
pub fn options_with(time: &Zoned) -> ZipResult<FullFileOptions<'static, 'static>> {
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i8::unsigned_abs);
    let local = DateTime::from_date_and_time(time.year().unsigned_abs(), month, day, hour, minute, second);
    let options = FullFileOptions::default().last_modified_time(local.unwrap_or_default());
    match u32::try_from(time.timestamp().as_second()) {
        Ok(seconds) => options.with_extended_timestamp(Some(seconds), None, None),
        Err(_) => Ok(options),
    }
}

/// An MS-DOS time is taken to be in `zone`. It may be no real date.
pub fn modified(member: &ZipFile<'_, impl Read>, zone: &TimeZone) -> Option<Timestamp> {
    exact(member).or_else(|| {
        let time = member.last_modified()?;
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(u8::cast_signed);
        let civil = jiff::civil::DateTime::new(time.year().cast_signed(), month, day, hour, minute, second, 0);
        zone.to_timestamp(civil.ok()?).ok()
    })
}

/// The date and minute, for a listing.
pub fn shown(member: &ZipFile<'_, impl Read>, zone: &TimeZone) -> String {
    if let Some(time) = exact(member) {
        return zone.to_datetime(time).strftime("%F %R").to_string();
    }
    let time = member.last_modified().unwrap_or_default();
    format!("{}-{:02}-{:02} {:02}:{:02}", time.year(), time.month(), time.day(), time.hour(), time.minute())
}

fn exact(member: &ZipFile<'_, impl Read>) -> Option<Timestamp> {
    let seconds = member.extra_data_fields().find_map(|field| match field {
        ExtraField::ExtendedTimestamp(times) => times.mod_time(),
        _ => None,
    });
    Timestamp::from_second(seconds?.into()).ok()
}
