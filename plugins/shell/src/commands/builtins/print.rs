//! `echo` and `printf`.

use std::slice::Iter;

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::interpreter::assign;
use crate::system::error::{Bytes, Result};
use crate::text::dates;
use crate::text::escapes::{Dialect, decode, decode_one, word_quoted};
use crate::text::format::Conversion;
use crate::text::units::{leading_float, number};

pub const COMMANDS: &[Command] = &[command!("echo", echo, "!n e E"), command!("printf", printf, "+v=")];

async fn echo(call: &mut Call<'_>) -> Result {
    let is_flag = |word: &&Bytes| word.len() > 1 && word[0] == b'-' && word[1..].find_not_byteset(b"neE").is_none();
    let (flags, words) = call.operands.split_at(call.operands.iter().take_while(is_flag).count());
    let (flags, text) = (flags.concat(), bstr::join(" ", words));
    let decodes = flags.rfind_byte(b'e') > flags.rfind_byte(b'E');
    let (text, is_cut) = if decodes { decode(&text, Dialect::Echo) } else { (text, false) };
    call.out.put(&text);
    if !is_cut && !flags.contains(&b'n') {
        call.out.put(b"\n");
    }
    call.out.pace().await
}

async fn printf(call: &mut Call<'_>) -> Result {
    let (format, values) = call.operands.split_first().ok_or("give a format")?;
    let (mut values, mut text) = (values.iter(), Vec::new());
    loop {
        let before = values.len();
        let goes_on = call.attempt(format_once(call, format, &mut values, &mut text)) == Some(true);
        if !goes_on || values.len() == 0 || values.len() == before {
            break;
        }
    }
    if let Some(name) = call.value("v").map(Bytes::from) {
        return assign::set(call.shell, &name, text);
    }
    call.out.put(&text);
    call.out.pace().await
}

/// Returns false after a `\c`.
fn format_once(call: &Call<'_>, mut rest: &[u8], values: &mut Iter<'_, Bytes>, output: &mut Bytes) -> Result<bool> {
    let mut next = || values.next().map_or(&[][..], Vec::as_slice);
    while let Some(&byte) = rest.split_off_first() {
        if byte == b'\\' {
            rest = &rest[decode_one(rest, Dialect::C, output)..];
            continue;
        } else if byte != b'%' {
            output.push(byte);
            continue;
        }
        let field = Conversion::parse(&mut rest, || integer(call, next()) as i64)?;
        match field.letter {
            b'%' => output.push(b'%'),
            b's' => output.extend(field.text(next())),
            b'c' => output.extend(field.text(next().get(..1).unwrap_or(b"\0"))),
            b'q' => output.extend(field.text(&word_quoted(next()))),
            b'b' => {
                let (text, is_cut) = decode(next(), Dialect::Argument);
                output.extend(field.text(&text));
                if is_cut {
                    return Ok(false);
                }
            }
            b'd' | b'i' => output.extend(field.integer(integer(call, next()).clamp(i64::MIN.into(), i64::MAX.into()))),
            b'o' | b'u' | b'x' | b'X' => output.extend(field.integer(integer(call, next()))),
            b'f' | b'F' => {
                let text = next();
                output
                    .extend(field.float(
                        as_long_double(text, field.precision.unwrap_or(6)).unwrap_or_else(|| float(call, text)),
                    ));
            }
            b'e' | b'E' | b'g' | b'G' => output.extend(field.float(float(call, next()))),
            b'(' => {
                let (format, after) = rest.split_once_str(")T").ok_or("a time's format must end in )T")?;
                let seconds = Some(next()).filter(|text| !text.is_empty()).map(number::<i64>).transpose()?;
                let zone = dates::zone(call.shell.variables.exported_text("TZ"))?;
                let time = dates::from_seconds(seconds.filter(|seconds| *seconds != -1))?.to_zoned(zone);
                output.extend(field.text(dates::format(format, &time)?.as_bytes()));
                rest = after;
            }
            other => return Err(format!("`{}': invalid format character", char::from(other)).into()),
        }
    }
    Ok(true)
}

fn integer(call: &Call<'_>, text: &[u8]) -> i128 {
    if let [b'\'' | b'"', rest @ ..] = text {
        return bstr::decode_utf8(rest).0.map_or(rest.first().copied().unwrap_or(0).into(), u32::from).into();
    }
    let whole = text.to_str_lossy();
    let unsigned = whole.trim_start().strip_prefix(['-', '+']).unwrap_or(whole.trim_start());
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let valid = &digits[..digits.find(|digit: char| !digit.is_digit(radix)).unwrap_or(digits.len())];
    if valid.len() < digits.len() {
        call.fail(format_args!("{whole}: invalid number"));
    }
    let size = if valid.is_empty() { 0 } else { i128::from_str_radix(valid, radix).unwrap_or(i128::MAX) };
    if whole.trim_start().starts_with('-') { -size } else { size }
}

fn float(call: &Call<'_>, text: &[u8]) -> f64 {
    match text {
        [] | [b'\'' | b'"', ..] | [b'0', b'x' | b'X', ..] => integer(call, text) as f64,
        _ => call.attempt(number(text)).or_else(|| leading_float(text)).unwrap_or(0.0),
    }
}

/// Bash reads a number with 64 bits of precision, which decides the way that `0.15` is rounded to one place. For a number
/// that is so halfway, this gives one that lies on the same side.
fn as_long_double(text: &[u8], places: usize) -> Option<f64> {
    let (whole, fraction) = text.to_str().ok()?.trim_start_matches('-').split_once('.')?;
    let fraction =
        Some(fraction.trim_end_matches('0')).filter(|digits| digits.len() == places + 1 && digits.ends_with('5'))?;
    let (units, scale) = (format!("{whole}{fraction}").parse::<u64>().ok()?, 10u64.checked_pow(places as u32 + 1)?);
    let (mut quotient, mut rest, scale) = (u128::from(units / scale), u128::from(units % scale), u128::from(scale));
    while quotient < 1 << 63 {
        (quotient, rest) = (2 * quotient + 2 * rest / scale, 2 * rest % scale);
    }
    let size = number::<f64>(text).ok().filter(|_| rest != 0)?.abs();
    let size = if 2 * rest > scale { size.next_up() } else { size.next_down() };
    Some(if text.starts_with(b"-") { -size } else { size })
}
