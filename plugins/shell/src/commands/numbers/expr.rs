//! `expr`.

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::system::error::{Bytes, Result};
use crate::text::regex::{Regex, Style, Syntax};
use crate::text::units::{characters, number};

pub const COMMANDS: &[Command] = &[command!("expr", expr, "!", 2)];

/// From the loosest to the tightest.
const LEVELS: [&[&str]; 6] =
    [&["|"], &["&"], &["<", "<=", "=", "==", "!=", ">=", ">"], &["+", "-"], &["*", "/", "%"], &[":"]];
const MAX_WORDS: usize = 200;

async fn expr(call: &mut Call<'_>) -> Result {
    if call.operands.len() > MAX_WORDS {
        return Err(format!("it takes at most {MAX_WORDS} words; use $((…))").into());
    }
    let mut rest = &call.operands[..];
    let value = level(&mut rest, 0)?;
    if let Some(extra) = rest.first() {
        return Err(format!("syntax error: unexpected argument '{}'", extra.as_bstr()).into());
    }
    call.out.put_ended(&value, b'\n');
    call.exit(is_null(&value))
}

fn is_null(value: &[u8]) -> bool {
    value.is_empty() || number::<i128>(value).is_ok_and(|number| number == 0)
}

fn level(rest: &mut &[Bytes], at: usize) -> Result<Bytes> {
    let Some(signs) = LEVELS.get(at) else { return term(rest) };
    let mut left = level(rest, at + 1)?;
    while let Some(sign) = signs.iter().find(|sign| rest.first().is_some_and(|word| word == sign.as_bytes())) {
        *rest = &rest[1..];
        left = apply(sign, left, level(rest, at + 1)?)?;
    }
    Ok(left)
}

fn term(rest: &mut &[Bytes]) -> Result<Bytes> {
    match &rest.split_off_first().ok_or("syntax error: missing argument")?[..] {
        b"(" => {
            let value = level(rest, 0)?;
            rest.split_off_first().filter(|word| *word == b")").ok_or("syntax error: expecting ')'")?;
            Ok(value)
        }
        b"length" => Ok(characters(&term(rest)?).count().to_string().into()),
        b"match" => apply(":", term(rest)?, term(rest)?),
        b"substr" => {
            let (text, start, length) = (term(rest)?, number::<usize>(&term(rest)?)?, number(&term(rest)?)?);
            Ok(characters(&text).skip(start.wrapping_sub(1)).take(length).flatten().copied().collect())
        }
        word => Ok(word.into()),
    }
}

fn apply(sign: &str, left: Bytes, right: Bytes) -> Result<Bytes> {
    let numbers = number::<i128>(&left).and_then(|left| Ok((left, number::<i128>(&right)?)));
    let order = numbers.as_ref().map_or_else(|_| left.cmp(&right), |(left, right)| left.cmp(right));
    let calculate = |how: fn(i128, i128) -> Option<i128>| -> Result<i128> {
        let (left, right) = numbers.clone()?;
        Ok(how(left, right).ok_or("division by zero, or too large a result")?)
    };
    let value = match sign {
        "|" if !is_null(&left) => return Ok(left),
        "|" if !is_null(&right) => return Ok(right),
        "&" if !is_null(&left) && !is_null(&right) => return Ok(left),
        "|" | "&" => 0,
        "+" => calculate(i128::checked_add)?,
        "-" => calculate(i128::checked_sub)?,
        "*" => calculate(i128::checked_mul)?,
        "/" => calculate(i128::checked_div)?,
        "%" => calculate(i128::checked_rem)?,
        ":" => {
            let regex = Regex::new(&right, Style::of(Syntax::Basic))?;
            let mut groups = regex.groups(&left, 0)?;
            if groups.first().cloned().flatten().is_some_and(|whole| whole.start > 0) {
                groups.clear();
            }
            let text = |at: usize| &left[groups.get(at).cloned().flatten().unwrap_or_default()];
            if regex.group_count() > 1 {
                return Ok(text(1).into());
            }
            characters(text(0)).count() as i128
        }
        "!=" => order.is_ne().into(),
        _ => sign.contains(["<", "=", ">"][(order as i8 + 1) as usize]).into(),
    };
    Ok(value.to_string().into())
}
