//! `test` and `[`.

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::interpreter::conditions::{binary, unary};
use crate::interpreter::shell::Shell;
use crate::syntax::tree::{BINARY_TESTS, UNARY_TESTS};
use crate::system::error::{Bytes, Result};

pub const COMMANDS: &[Command] = &[command!("test", test, "!", 2), command!("[", test, "!", 2)];

const MAX_NESTING: usize = 100;

async fn test(call: &mut Call<'_>) -> Result {
    if call.name == "[" && call.operands.pop().is_none_or(|last| last != b"]") {
        return Err("missing `]'".into());
    }
    let mut rest = &call.operands[..];
    let holds = !rest.is_empty() && any(call.shell, &mut rest, 0)?;
    match rest.first() {
        Some(extra) => Err(format!("{}: unexpected argument", extra.as_bstr()).into()),
        None => call.exit(!holds),
    }
}

fn eat(rest: &mut &[Bytes], word: &str) -> bool {
    rest.first().is_some_and(|first| first == word.as_bytes()) && rest.split_off_first().is_some()
}

fn any(shell: &mut Shell, rest: &mut &[Bytes], depth: usize) -> Result<bool> {
    let mut holds = false;
    loop {
        let mut all = term(shell, rest, depth)?;
        while eat(rest, "-a") {
            all &= term(shell, rest, depth)?;
        }
        holds |= all;
        if !eat(rest, "-o") {
            return Ok(holds);
        }
    }
}

fn term(shell: &mut Shell, rest: &mut &[Bytes], depth: usize) -> Result<bool> {
    if depth > MAX_NESTING {
        return Err(format!("it nests deeper than the limit of {MAX_NESTING}").into());
    }
    if let [left, test, right, after @ ..] = *rest
        && let Some(test) = BINARY_TESTS.into_iter().find(|own| own.as_bytes() == test)
    {
        *rest = after;
        return binary(shell, left, test, right);
    }
    match (&rest.split_off_first().ok_or("argument expected")?[..], rest.first()) {
        (b"!", Some(_)) => Ok(!term(shell, rest, depth + 1)?),
        (b"(", Some(_)) => {
            let holds = any(shell, rest, depth + 1)?;
            if eat(rest, ")") { Ok(holds) } else { Err("`)' expected".into()) }
        }
        ([b'-', test], Some(operand)) if UNARY_TESTS.contains(test) => {
            *rest = &rest[1..];
            unary(shell, *test, operand)
        }
        (word, _) => Ok(!word.is_empty()),
    }
}
