//! `seq` and `numfmt`.

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::commands::flags;
use crate::system::error::{Bytes, Result};
use crate::text::format::Conversion;
use crate::text::units::{human_size, number};

/// `seq` reads its own arguments, since `-1` is a number.
const SEQ_FLAGS: &str = "+f|format= s|separator= w|equal-width";
pub const COMMANDS: &[Command] = &[command!("seq", seq, "!f= s= w"), command!("numfmt", numfmt, "from= to=", 2)];

async fn seq(call: &mut Call<'_>) -> Result {
    let words = &call.operands;
    let is_negative = |at: &usize| {
        matches!(words[*at][..], [b'-', b'0'..=b'9' | b'.', ..])
            && (*at == 0 || !matches!(&words[at - 1][..], b"-s" | b"-f"))
    };
    let negative = call.operands.split_off((0..words.len()).find(is_negative).unwrap_or(words.len()));
    let parsed = flags::parse(SEQ_FLAGS, std::mem::take(&mut call.operands))?;
    (call.flags, call.operands) = (parsed.flags, [parsed.operands, negative].concat());
    let [first, step, last] = match &call.names()?[..] {
        [last] => ["1", "1", last].map(String::from),
        [first, last] => [first, "1", last].map(String::from),
        [first, step, last] => [first, step, last].map(String::from),
        _ => return Err("give one to three numbers".into()),
    };
    // The numbers are counted exactly, in units of their last decimal place.
    let places = |text: &str| text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let shown_places = places(&first).max(places(&step));
    let all_places = shown_places.max(places(&last));
    let units =
        |text: &str| number::<i128>((text.replacen('.', "", 1) + &"0".repeat(all_places - places(text))).as_bytes());
    let (mut next, step_units, last_units) = (units(&first)?, units(&step)?, units(&last)?);
    if step_units == 0 {
        return Err("the step must not be 0".into());
    }
    let plain = |value: i128| {
        if all_places == 0 {
            return i64::try_from(value).map_or_else(|_| value.to_string(), |small| small.to_string());
        }
        let digits = format!("{:01$}", value.unsigned_abs(), all_places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - all_places);
        format!("{}{whole}.{}", if value < 0 { "-" } else { "" }, &fraction[..shown_places])
            .trim_end_matches('.')
            .into()
    };
    let written = |text: &str| if all_places == 0 { text.len() } else { 0 };
    let widths = [plain(next).len(), plain(last_units).len(), written(&first), written(&last)];
    let width = if call.has("w") { widths.into_iter().max().unwrap_or(0) } else { 0 };
    let (format, separator, mut is_first) = (call.value("f"), call.value("s").unwrap_or(b"\n"), true);
    while if step_units > 0 { next <= last_units } else { next >= last_units } {
        if !std::mem::take(&mut is_first) {
            call.out.put(separator);
        }
        let mut text = plain(next);
        if text.len() < width {
            text.insert_str(usize::from(next < 0), &"0".repeat(width - text.len()));
        }
        match format {
            Some(format) => call.out.put(&formatted(format, number(text.as_bytes())?)?),
            None => call.out.put(text.as_bytes()),
        }
        call.out.pace().await?;
        let Some(following) = next.checked_add(step_units) else { break };
        next = following;
    }
    call.out.put(if is_first { b"" } else { b"\n" });
    Ok(())
}

fn formatted(format: &[u8], value: f64) -> Result<Bytes> {
    let (before, mut rest) = format.split_once_str("%").ok_or("the format has no %")?;
    let field = Conversion::parse(&mut rest, || 0)?;
    if !b"eEfFgG".contains(&field.letter) {
        return Err("the format takes %e, %f or %g".into());
    }
    Ok([before, &field.float(value), &rest.replace("%%", "%")].concat())
}

async fn numfmt(call: &mut Call<'_>) -> Result {
    let base = |flag| match call.value(flag) {
        None => Ok(None),
        Some(b"si") => Ok(Some(1000f64)),
        Some(b"iec" | b"iec-i") => Ok(Some(1024.0)),
        Some(_) => Err(format!("--{flag} takes si, iec or iec-i")),
    };
    let (from, to) = (base("from")?, base("to")?);
    let lines = if call.operands.is_empty() { call.open("-")?.lines(b'\n').await? } else { call.operands.clone() };
    for line in lines {
        let (given, rest) = line.split_at(line.find_byteset(b" \t").unwrap_or(line.len()));
        let plain = given.strip_suffix(b"i").filter(|_| call.value("from") == Some(b"iec-i")).unwrap_or(given);
        let value = match from.zip(plain.last().and_then(|unit| b"KMGTPE".find_byte(*unit))) {
            Some((base, at)) => (number::<f64>(&plain[..plain.len() - 1])? * base.powi(at as i32 + 1)).ceil() as u64,
            None => number(given)?,
        };
        let text = to.map_or(value.to_string(), |base| human_size(value, base));
        let is_binary = call.value("to") == Some(b"iec-i") && value >= 1024;
        call.out.print(text + if is_binary { "i" } else { "" });
        call.out.put_ended(rest, b'\n');
    }
    Ok(())
}
