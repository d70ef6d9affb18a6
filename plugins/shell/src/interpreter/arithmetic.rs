//! `$((…))`, evaluated as it is read.

use bstr::ByteSlice;

use super::shell::Shell;
use super::variables::{Key, Value};
use crate::system::error::{About, Result};
use crate::text::units::number;

const MAX_NESTING: usize = 100;
/// With their precedence. An operator comes before those that are a prefix of it.
#[rustfmt::skip]
const BINARY: [(&str, u8); 19] = [
    ("||", 1), ("&&", 2), ("|", 3), ("^", 4), ("&", 5), ("==", 6), ("!=", 6), ("<<", 8), (">>", 8), ("<=", 7),
    (">=", 7), ("<", 7), (">", 7), ("+", 9), ("-", 9), ("**", 11), ("*", 10), ("/", 10), ("%", 10),
];
const ASSIGNING: [&str; 11] = ["=", "+=", "-=", "*=", "/=", "%=", "<<=", ">>=", "&=", "|=", "^="];

pub fn evaluate(shell: &mut Shell, text: &[u8]) -> Result<i64> {
    Evaluator { shell, rest: text, is_live: true, depth: 0 }
        .whole()
        .about(format_args!("{:.80}", text.trim().to_str_lossy()))
}

/// The element of the array `name` that `index` means.
pub fn key(shell: &mut Shell, name: &str, index: &[u8]) -> Result<Key> {
    Evaluator { shell, rest: b"", is_live: true, depth: 0 }.key(name, index)
}

struct Evaluator<'a> {
    shell: &'a mut Shell,
    rest: &'a [u8],
    /// False in the branch of `&&`, `||` or `?:` that is not taken.
    is_live: bool,
    depth: usize,
}

struct Place<'a> {
    name: &'a str,
    key: Option<Key>,
}

impl<'a> Evaluator<'a> {
    fn whole(mut self) -> Result<i64> {
        let value = if self.rest.trim_ascii().is_empty() { 0 } else { self.sequence()? };
        if self.rest.trim_ascii().is_empty() { Ok(value) } else { Err(self.unexpected().into()) }
    }

    fn inner(&mut self, text: &[u8]) -> Result<i64> {
        Evaluator { shell: self.shell, rest: text, is_live: self.is_live, depth: self.depth + 1 }.whole()
    }

    fn key(&mut self, name: &str, index: &[u8]) -> Result<Key> {
        let end = match self.shell.variables.get(name).map(|variable| &*variable.value) {
            Some(Value::Keyed(_)) => return Ok(Key::Text(index.into())),
            other => other.map_or(0, Value::end),
        };
        match self.inner(index)? {
            index if index >= 0 => Ok(Key::Number(index)),
            index if index + end >= 0 => Ok(Key::Number(index + end)),
            _ => Ok(Key::Number(-1)),
        }
    }

    fn unexpected(&self) -> String {
        format!("syntax error at '{:.20}'; the shell has only whole numbers", self.rest.to_str_lossy())
    }

    fn eat(&mut self, sign: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(sign.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn nested(&mut self, is_taken: bool, read: impl FnOnce(&mut Self) -> Result<i64>) -> Result<i64> {
        if self.depth >= MAX_NESTING {
            return Err(format!("it nests deeper than the limit of {MAX_NESTING}").into());
        }
        let was_live = self.is_live;
        (self.is_live, self.depth) = (was_live && is_taken, self.depth + 1);
        let value = read(self);
        (self.is_live, self.depth) = (was_live, self.depth - 1);
        value
    }

    fn sequence(&mut self) -> Result<i64> {
        let mut value = self.nested(true, Self::conditional)?;
        while self.eat(",") {
            value = self.conditional()?;
        }
        Ok(value)
    }

    fn conditional(&mut self) -> Result<i64> {
        let condition = self.binary(1)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let first = self.nested(condition != 0, Self::sequence)?;
        if !self.eat(":") {
            return Err(self.unexpected().into());
        }
        let second = self.nested(condition == 0, Self::conditional)?;
        Ok(if condition != 0 { first } else { second })
    }

    fn binary(&mut self, lowest: u8) -> Result<i64> {
        let mut left = self.unary()?;
        loop {
            let next = BINARY.into_iter().find(|(sign, _)| self.rest.trim_ascii_start().starts_with(sign.as_bytes()));
            let Some((sign, precedence)) = next.filter(|(_, precedence)| *precedence >= lowest) else {
                return Ok(left);
            };
            self.eat(sign);
            let is_taken = !matches!((sign, left != 0), ("&&", false) | ("||", true));
            let right = self.nested(is_taken, |own| own.binary(precedence + u8::from(sign != "**")))?;
            left = self.apply(sign, left, right)?;
        }
    }

    fn apply(&self, sign: &str, left: i64, right: i64) -> Result<i64> {
        Ok(match sign {
            _ if !self.is_live => 0,
            "/" | "%" if right == 0 => return Err("division by 0".into()),
            "**" => left.wrapping_pow(u32::try_from(right).map_err(|_| "the exponent is out of range")?),
            "+" => left.wrapping_add(right),
            "-" => left.wrapping_sub(right),
            "*" => left.wrapping_mul(right),
            "/" => left.wrapping_div(right),
            "%" => left.wrapping_rem(right),
            "<<" => left.wrapping_shl(right as u32),
            ">>" => left.wrapping_shr(right as u32),
            "&" => left & right,
            "|" => left | right,
            "^" => left ^ right,
            "&&" => (left != 0 && right != 0).into(),
            "||" => (left != 0 || right != 0).into(),
            "==" => (left == right).into(),
            "!=" => (left != right).into(),
            "<" => (left < right).into(),
            "<=" => (left <= right).into(),
            ">" => (left > right).into(),
            ">=" => (left >= right).into(),
            _ => right,
        })
    }

    fn unary(&mut self) -> Result<i64> {
        for (sign, change) in [("++", 1), ("--", -1)] {
            let before = self.rest;
            if self.eat(sign)
                && let Some(place) = self.place()?
            {
                let value = self.load(&place)?.wrapping_add(change);
                return self.store(place, value);
            }
            self.rest = before;
        }
        if let Some(sign) = ["-", "+", "!", "~"].into_iter().find(|sign| self.eat(sign)) {
            let value = self.nested(true, Self::unary)?;
            return Ok(match sign {
                "-" => value.wrapping_neg(),
                "!" => (value == 0).into(),
                "~" => !value,
                _ => value,
            });
        }
        if self.eat("(") {
            let value = self.sequence()?;
            return if self.eat(")") { Ok(value) } else { Err(self.unexpected().into()) };
        }
        let Some(place) = self.place()? else { return self.literal() };
        let is_comparison = self.rest.trim_ascii_start().starts_with(b"==");
        if let Some(sign) = ASSIGNING.into_iter().find(|sign| !is_comparison && self.eat(sign)) {
            let old = if sign == "=" { 0 } else { self.load(&place)? };
            let right = self.nested(true, Self::conditional)?;
            let value = self.apply(sign.trim_end_matches('='), old, right)?;
            return self.store(place, value);
        }
        let value = self.load(&place)?;
        if let Some((_, change)) = [("++", 1), ("--", -1)].into_iter().find(|(sign, _)| self.eat(sign)) {
            self.store(place, value.wrapping_add(change))?;
        }
        Ok(value)
    }

    fn token(&mut self) -> &'a str {
        let length = self.rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_#".contains(byte)).count();
        self.rest.split_off(..length).and_then(|token| token.to_str().ok()).unwrap_or_default()
    }

    fn literal(&mut self) -> Result<i64> {
        let token = self.token();
        let (radix, digits) = match (token.split_once('#'), token.as_bytes()) {
            (_, []) => return Err(self.unexpected().into()),
            (Some((radix, digits)), _) => (number::<u32>(radix.as_bytes())?.clamp(2, 36), digits),
            (None, [b'0', b'x' | b'X', ..]) => (16, &token[2..]),
            (None, [b'0', ..]) => (8, token),
            (None, _) => (10, token),
        };
        let add = |value: i64, digit: char| {
            Some(value.wrapping_mul(radix.into()).wrapping_add(digit.to_digit(radix)?.into()))
        };
        digits.chars().try_fold(0, add).ok_or_else(|| format!("{token}: value too great for base").into())
    }

    fn place(&mut self) -> Result<Option<Place<'a>>> {
        self.rest = self.rest.trim_ascii_start();
        if !self.rest.first().is_some_and(|byte| byte.is_ascii_alphabetic() || *byte == b'_') {
            return Ok(None);
        }
        let name = self.token();
        let Some(inside) = self.rest.strip_prefix(b"[") else { return Ok(Some(Place { name, key: None })) };
        let mut depth = 1;
        let end = inside.iter().position(|byte| {
            depth += i32::from(*byte == b'[') - i32::from(*byte == b']');
            depth == 0
        });
        let end = end.ok_or("a `]` is missing")?;
        self.rest = &inside[end + 1..];
        Ok(Some(Place { name, key: Some(self.key(name, &inside[..end])?) }))
    }

    fn load(&mut self, Place { name, key }: &Place<'_>) -> Result<i64> {
        let value = super::parameters::value_of(self.shell, name);
        match value.get(key.as_ref().unwrap_or(&Key::Number(0))) {
            _ if !self.is_live => Ok(0),
            Some(text) => self.inner(text),
            None if key.is_none() && self.shell.is_on("nounset") => Err(format!("{name}: unbound variable").into()),
            None => Ok(0),
        }
    }

    fn store(&mut self, Place { name, key }: Place<'_>, value: i64) -> Result<i64> {
        match key {
            _ if !self.is_live => {}
            Some(key) => self.shell.variables.change(name)?.set(key, value.to_string().into()),
            None => self.shell.variables.set(name, value.to_string())?,
        }
        Ok(value)
    }
}
