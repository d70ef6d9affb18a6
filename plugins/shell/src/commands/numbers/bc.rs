//! `bc`, as a calculator: expressions, variables, `scale` and `sqrt`.

use std::collections::BTreeMap;

use num_bigint::{BigInt, Sign};

use crate::commands::call::{Call, Command, command};
use crate::system::error::{Result, utf8};

pub const COMMANDS: &[Command] = &[command!("bc", bc, "l|mathlib")];

const MAX_DIGITS: u64 = 100_000;
const MAX_NESTING: usize = 100;
const LINE_WIDTH: usize = 68;
/// From the loosest to the tightest.
const LEVELS: [&[&str]; 4] = [&["<=", ">=", "==", "!=", "<", ">"], &["+", "-"], &["*", "/", "%"], &["^"]];

/// `units` divided by 10 to the power of `scale`.
#[derive(Clone, Default)]
struct Decimal {
    units: BigInt,
    scale: u32,
}

impl Decimal {
    fn whole(value: impl Into<BigInt>) -> Self {
        Self { units: value.into(), scale: 0 }
    }

    /// Extra places are cut off, never rounded.
    fn at(&self, scale: u32) -> BigInt {
        let factor = BigInt::from(10).pow(scale.abs_diff(self.scale));
        if scale >= self.scale { &self.units * factor } else { &self.units / factor }
    }

    fn cut(&self, scale: u32) -> Self {
        Self { units: self.at(scale), scale }
    }

    fn divided(&self, by: &Self, scale: u32) -> Result<Self> {
        Ok(Self { units: self.at(scale + by.scale).checked_div(&by.units).ok_or("divide by zero")?, scale })
    }

    fn small(&self) -> Result<i32> {
        let value = i32::try_from(self.at(0)).ok().filter(|value| u64::from(value.unsigned_abs()) <= MAX_DIGITS);
        Ok(value.ok_or(format!("a scale or an exponent passes the limit of {MAX_DIGITS}"))?)
    }

    fn text(&self) -> String {
        let digits = self.units.magnitude().to_string();
        let digits = "0".repeat((self.scale as usize).saturating_sub(digits.len())) + &digits;
        let (whole, fraction) = digits.split_at(digits.len() - self.scale as usize);
        let point = if fraction.is_empty() { "" } else { "." };
        match self.units.sign() {
            Sign::NoSign => "0".into(),
            Sign::Minus => format!("-{whole}{point}{fraction}"),
            Sign::Plus => format!("{whole}{point}{fraction}"),
        }
    }
}

struct Calculator<'a> {
    rest: &'a str,
    variables: BTreeMap<&'a str, Decimal>,
    depth: usize,
}

async fn bc(call: &mut Call<'_>) -> Result {
    let program = call.input()?.all().await?;
    let variables = [("scale", Decimal::whole(if call.has("l") { 20 } else { 0 }))].into();
    let mut calculator = Calculator { rest: "", variables, depth: 0 };
    let statements = utf8(&program)?.lines().flat_map(|line| line.split('#').next().unwrap_or_default().split(';'));
    for statement in statements.map(str::trim).filter(|text| !text.is_empty()).take_while(|text| *text != "quit") {
        let is_name = |name: &str| {
            name.trim().bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
        };
        let assignment = statement.split_once('=').filter(|(name, value)| is_name(name) && !value.starts_with('='));
        calculator.rest = assignment.map_or(statement, |(_, value)| value);
        let value = calculator.level(0)?;
        match assignment.map(|(name, _)| name.trim()) {
            _ if !calculator.rest.is_empty() => return Err(calculator.unsupported().into()),
            Some("ibase" | "obase") => return Err("other bases are not built in; use printf %x, or $((16#ff))".into()),
            Some(name) => drop(calculator.variables.insert(name, value)),
            None => call.out.put_ended(&bstr::join("\\\n", value.text().as_bytes().chunks(LINE_WIDTH)), b'\n'),
        }
    }
    Ok(())
}

impl Calculator<'_> {
    fn unsupported(&self) -> String {
        format!(
            "cannot read '{:.20}'; the built-in bc has only arithmetic, variables, scale and sqrt, so use awk for more",
            self.rest
        )
    }

    fn eat(&mut self, sign: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn scale(&self) -> Result<u32> {
        self.variables.get("scale").map_or(Ok(0), |scale| Ok(scale.small()?.max(0).unsigned_abs()))
    }

    fn level(&mut self, at: usize) -> Result<Decimal> {
        let Some(signs) = LEVELS.get(at) else { return self.nested(Self::term) };
        let mut left = self.level(at + 1)?;
        while let Some(sign) = signs.iter().find(|sign| self.eat(sign)) {
            let right = if *sign == "^" { self.nested(|own| own.level(at))? } else { self.level(at + 1)? };
            left = self.apply(sign, &left, &right)?;
        }
        Ok(left)
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Result<Decimal>) -> Result<Decimal> {
        self.depth += 1;
        let value = if self.depth > MAX_NESTING { Err("it nests too deeply".into()) } else { read(self) };
        self.depth -= 1;
        value
    }

    fn term(&mut self) -> Result<Decimal> {
        if self.eat("-") {
            return self.nested(Self::term).map(|value| Decimal { units: -value.units, ..value });
        }
        let is_root = self.eat("sqrt");
        if self.eat("(") {
            let value = self.level(0)?;
            let scale = self.scale()?.max(value.scale);
            return match (self.eat(")"), is_root) {
                (false, _) => Err(self.unsupported().into()),
                (true, false) => Ok(value),
                _ if value.units.sign() == Sign::Minus => Err("square root of a negative number".into()),
                _ => Ok(Decimal { units: value.at(2 * scale).sqrt(), scale }),
            };
        }
        let length =
            self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c)).unwrap_or(self.rest.len());
        let (token, rest) = self.rest.split_at(length);
        let value = match token.replacen('.', "", 1).parse() {
            Ok(units) => {
                Decimal { units, scale: token.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u32) }
            }
            Err(_) if token.starts_with(|c: char| c.is_ascii_lowercase()) => {
                self.variables.get(token).cloned().unwrap_or_default()
            }
            Err(_) => return Err(self.unsupported().into()),
        };
        self.rest = rest;
        Ok(value)
    }

    fn apply(&self, sign: &str, left: &Decimal, right: &Decimal) -> Result<Decimal> {
        let (scale, wider) = (self.scale()?, left.scale.max(right.scale));
        let product = |left: &Decimal| Decimal { units: &left.units * &right.units, scale: left.scale + right.scale };
        Ok(match sign {
            "+" => Decimal { units: left.at(wider) + right.at(wider), scale: wider },
            "-" => Decimal { units: left.at(wider) - right.at(wider), scale: wider },
            "*" => product(left).cut((left.scale + right.scale).min(scale.max(wider))),
            "/" => left.divided(right, scale)?,
            "%" => self.apply("-", left, &product(&left.divided(right, scale)?))?,
            "^" if right.cut(0).at(right.scale) != right.units => {
                return Err("an exponent must be whole; use awk".into());
            }
            "^" => {
                let exponent = right.small()?;
                let count = exponent.unsigned_abs();
                if (left.units.bits() + u64::from(left.scale)) * u64::from(count) > 4 * MAX_DIGITS {
                    return Err(format!("the power passes the limit of {MAX_DIGITS} digits").into());
                }
                let power = Decimal { units: left.units.pow(count), scale: left.scale * count };
                if exponent < 0 {
                    Decimal::whole(1).divided(&power, scale)?
                } else {
                    power.cut(power.scale.min(scale.max(left.scale)))
                }
            }
            "!=" => Decimal::whole(left.at(wider) != right.at(wider)),
            _ => Decimal::whole(
                sign.contains(["<", "=", ">"][(left.at(wider).cmp(&right.at(wider)) as i8 + 1) as usize]),
            ),
        })
    }
}
