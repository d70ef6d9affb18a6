//! Limits that bashkit passes in silence or in the middle of a pipe, and that can be told from the words beforehand.

use bashkit::ExecutionLimits;
use bashkit::parser::{BudgetError, Parser, validate_budget};

use crate::duration::duration;

/// A larger range stays as literal text.
const MAX_RANGE: u64 = 10_000;
/// Expansion stops here. It counts a word once for each pair of braces that made it, and once more.
const MAX_EXPANSION_COUNT: u64 = 100_000;
const MAX_FORMAT_WIDTH: u64 = 10_000;
const MAX_TIMEOUT_SECONDS: f64 = 300.0;

/// Fails if the script has a brace expansion that would come out wrong.
pub fn check_script(script: &str) -> Result<(), String> {
    // Quoted braces do not expand, and only bashkit's parser knows which are quoted. To ask it, this inserts
    // `{1..999999}` before each expansion that looks too large. The budget check rejects that range only if it is
    // not quoted, and then the braces beside it are not quoted either.
    let (mut marked, mut suspect) = (String::new(), None);
    for word in script.split_inclusive(char::is_whitespace) {
        match first_of_too_many(word) {
            Some(at) => {
                marked.extend([&word[..at], "{1..999999}", &word[at..]]);
                suspect = suspect.or(Some(word.trim_end()));
            }
            None => marked.push_str(word),
        }
    }
    if suspect.is_none() {
        return Ok(());
    }
    let Ok(parsed) = Parser::with_fuel(&marked, usize::MAX).parse() else { return Ok(()) };
    match validate_budget(&parsed, &ExecutionLimits::default()) {
        Err(BudgetError::BraceRangeTooLarge { .. }) => Err(format!(
            "a brace expansion passes the limit of {MAX_RANGE} in one range, or about 30000 words in all; use seq"
        )),
        _ => Ok(()),
    }
}

/// Where the braces of `word` begin, if they pass a limit.
fn first_of_too_many(word: &str) -> Option<usize> {
    let (mut words, mut groups, mut largest, mut first) = (1u64, 0, 0, None);
    for (at, _) in word.match_indices('{') {
        let rest = &word[at + 1..];
        let inside = &rest[..rest.find(['{', '}']).unwrap_or(0)];
        let size = range_size(inside).unwrap_or(inside.split(',').count() as u64);
        if size > 1 && !word[..at].ends_with(['$', '\\']) {
            first = first.or(Some(at));
            words = words.saturating_mul(size);
            largest = largest.max(size);
            groups += 1;
        }
    }
    first.filter(|_| largest > MAX_RANGE || words.saturating_mul(groups) >= MAX_EXPANSION_COUNT)
}

fn range_size(inside: &str) -> Option<u64> {
    let mut parts = inside.split("..");
    let number = |text: &str| match text.as_bytes() {
        [letter] if letter.is_ascii_alphabetic() => Some(i64::from(*letter)),
        _ => text.parse().ok(),
    };
    let (first, last) = (number(parts.next()?)?, number(parts.next()?)?);
    let step = parts.next().map_or(Some(1), number)?;
    Some((first.abs_diff(last) / step.unsigned_abs().max(1)).saturating_add(1))
}

/// Fails if the command is sure to meet a limit.
pub fn check_command(name: &str, args: &[String]) -> Result<(), String> {
    match name {
        "bash" | "sh" | "eval" => args.iter().try_for_each(|arg| check_script(arg)),
        "printf" if widest_field(args) > MAX_FORMAT_WIDTH => Err(format!(
            "printf: a width or precision passes the limit of {MAX_FORMAT_WIDTH}; use `head -c N /dev/zero | tr`"
        )),
        "timeout" => {
            let asked = args.iter().find_map(|arg| duration(arg)).unwrap_or(0.0);
            // A call that ends sooner never notices. One that starts a program has more time.
            let may_last =
                |call: creel_sdk::Context| call.timeout_seconds > MAX_TIMEOUT_SECONDS || !call.programs.is_empty();
            if asked > MAX_TIMEOUT_SECONDS && may_last(creel_sdk::context()) {
                return Err(format!("timeout: its limit is {MAX_TIMEOUT_SECONDS} s; use the tool's timeout parameter"));
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The largest width or precision in one pass over a `printf` format.
fn widest_field(args: &[String]) -> u64 {
    let args = match args {
        [flag, _variable, rest @ ..] if flag == "-v" => rest,
        [flag, rest @ ..] if flag == "--" => rest,
        _ => args,
    };
    let Some((format, values)) = args.split_first() else { return 0 };
    let (mut values, mut widest) = (values.iter(), 0);
    for field in format.replace("%%", "").split('%').skip(1) {
        let sizes = &field[..field.find(|c: char| !c.is_ascii_digit() && !"-+ #.*".contains(c)).unwrap_or(0)];
        for size in sizes.split('.') {
            let size = if size.ends_with('*') { values.next().map_or("", String::as_str) } else { size };
            widest = widest.max(size.trim_start_matches(['-', '+', ' ', '#']).parse().unwrap_or(0));
        }
        values.next();
    }
    widest
}
