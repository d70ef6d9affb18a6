//! `date`, and `uname`.

use std::fs;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::commands::call::{Call, Command, command};
use crate::system::error::{About, Result};
use crate::system::files::modified;
use crate::text::dates;

pub const COMMANDS: &[Command] = &[
    command!("date", date, "d|date= I|iso-8601=? r|reference= R|rfc-email rfc-3339= u|utc|universal"),
    command!("uname", uname, "a|all m|machine s|kernel-name"),
];

async fn date(call: &mut Call<'_>) -> Result {
    let zone = if call.has("u") { TimeZone::UTC } else { dates::zone(call.shell.variables.exported_text("TZ"))? };
    let time = match (call.value("d"), call.text("r")?) {
        (Some(text), _) => dates::parse(text, zone)?,
        (None, Some(name)) => modified(&fs::metadata(call.shell.path(name)).about(name)?).to_zoned(zone),
        (None, None) => Timestamp::now().to_zoned(zone),
    };
    let format: &[u8] = match (&call.operands[..], call.text("I")?, call.text("rfc-3339")?) {
        ([], None, None) if call.has("R") => b"%a, %d %b %Y %T %z",
        ([], None, None) => b"%a %b %e %T %Z %Y",
        ([], Some("" | "d" | "date"), None) | ([], None, Some("date")) => b"%F",
        ([], Some("h" | "hours"), None) => b"%FT%H%:z",
        ([], Some("m" | "minutes"), None) => b"%FT%R%:z",
        ([], Some("s" | "sec" | "seconds"), None) => b"%FT%T%:z",
        ([], Some("ns"), None) => b"%FT%T,%N%:z",
        ([], None, Some("seconds")) => b"%F %T%:z",
        ([], None, Some("ns")) => b"%F %T.%N%:z",
        ([format], None, None) if format.starts_with(b"+") => &format[1..],
        _ => return Err("give one format, such as +%F or -Iseconds".into()),
    };
    call.out.line(dates::format(format, &time)?);
    Ok(())
}

/// It tells of the sandbox, and nothing of the machine.
async fn uname(call: &mut Call<'_>) -> Result {
    let system = (call.flags.is_empty() || call.has("a") || call.has("s")).then_some("WASI");
    let machine = (call.has("a") || call.has("m")).then_some("wasm32");
    call.out.line(Vec::from_iter(system.into_iter().chain(machine)).join(" "));
    Ok(())
}
