//! Compiles awk's expressions.

use super::code::{Code, Place, Slot, Step, choose, number};
use super::tokens::Token;
use super::value::Value;
use crate::system::error::{Error, Result};

const MAX_NESTING: usize = 100;
/// Each with the least and the most arguments that it takes.
#[rustfmt::skip]
const BUILT_IN: [(&str, usize, usize); 27] = [
    ("length", 0, 1), ("substr", 2, 3), ("index", 2, 2), ("split", 2, 3), ("sub", 2, 3), ("gsub", 2, 3), ("gensub", 3, 4),
    ("match", 2, 3), ("sprintf", 1, 255), ("tolower", 1, 1), ("toupper", 1, 1), ("int", 1, 1), ("sqrt", 1, 1),
    ("exp", 1, 1), ("log", 1, 1), ("sin", 1, 1), ("cos", 1, 1), ("atan2", 2, 2), ("rand", 0, 0), ("srand", 0, 1),
    ("system", 1, 1), ("close", 1, 1), ("fflush", 0, 1), ("asort", 1, 2), ("asorti", 1, 2), ("systime", 0, 0),
    ("strftime", 1, 2),
];
/// In GNU's awk these change how a program runs.
const UNSUPPORTED: [&str; 9] =
    ["IGNORECASE", "PROCINFO", "FPAT", "FIELDWIDTHS", "RT", "ARGIND", "BEGINFILE", "ENDFILE", "switch"];

pub struct Compiler<'a> {
    pub rest: &'a [Token],
    pub globals: Vec<String>,
    pub locals: Vec<String>,
    pub depth: usize,
    /// Where `>` and `|` redirect output.
    pub is_in_print: bool,
}

pub fn check_supported(name: &str) -> Result {
    if UNSUPPORTED.contains(&name) { Err(format!("the built-in awk lacks GNU's {name}").into()) } else { Ok(()) }
}

/// Splits code that only loads from a place into the place, and the code for its key.
pub fn into_place(mut code: Code) -> Result<(Code, Place)> {
    match code.pop() {
        Some(Step::Load(place)) => Ok((code, place)),
        _ => Err("syntax error: only a variable, an element or a field can be changed".into()),
    }
}

/// Where an expression is expected, `/x/` is the expression itself rather than a test of the record.
fn as_regex(code: Code) -> Code {
    match &code[..] {
        [Step::MatchRecord(source)] => vec![Step::Push(Value::Text(source.clone()))],
        _ => code,
    }
}

fn then(mut code: Code, step: Step) -> Code {
    code.push(step);
    code
}

pub fn record() -> Code {
    then(number(0.0), Step::Load(Place::Field))
}

impl Compiler<'_> {
    pub fn is_at(&self, signs: &[&str]) -> bool {
        matches!(self.rest.first(), Some(Token::Sign(sign)) if signs.contains(sign))
    }

    pub fn eat_any(&mut self, signs: &[&str]) -> Option<&'static str> {
        let Some(Token::Sign(sign)) = self.rest.first().filter(|_| self.is_at(signs)) else { return None };
        self.rest = &self.rest[1..];
        Some(sign)
    }

    pub fn eat(&mut self, sign: &str) -> bool {
        self.eat_any(&[sign]).is_some()
    }

    pub fn expect(&mut self, sign: &str) -> Result {
        if self.eat(sign) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn unexpected(&self) -> Error {
        let found = match self.rest.first() {
            None => "the end".into(),
            Some(Token::Sign(text)) => format!("{text:?}"),
            Some(Token::Name(text) | Token::Callee(text)) => format!("{text:?}"),
            Some(_) => "a constant".into(),
        };
        format!("syntax error at {found}").into()
    }

    pub fn name(&mut self) -> Result<String> {
        let Some(Token::Name(name) | Token::Callee(name)) = self.rest.first() else { return Err(self.unexpected()) };
        self.rest = &self.rest[1..];
        Ok(name.clone())
    }

    pub fn slot(&mut self, name: String) -> Result<Slot> {
        if let Some(at) = self.locals.iter().position(|local| *local == name) {
            return Ok(Slot::Local(at));
        }
        check_supported(&name)?;
        Ok(Slot::Global(self.globals.iter().position(|global| *global == name).unwrap_or_else(|| {
            self.globals.push(name);
            self.globals.len() - 1
        })))
    }

    pub fn variable(&mut self) -> Result<Slot> {
        self.name().and_then(|name| self.slot(name))
    }

    pub fn nested(&mut self, read: impl FnOnce(&mut Self) -> Result<Code>) -> Result<Code> {
        self.depth += 1;
        let code = if self.depth > MAX_NESTING { Err("the program nests too deeply".into()) } else { read(self) };
        self.depth -= 1;
        code
    }

    /// Expressions between commas, up to and with `end`.
    pub fn list(&mut self, end: &str) -> Result<Vec<Code>> {
        let (mut all, was_in_print) = (Vec::new(), std::mem::take(&mut self.is_in_print));
        while (all.is_empty() && !self.is_at(&[end])) || self.eat(",") {
            all.push(self.expression()?);
            self.eat("\n");
        }
        self.is_in_print = was_in_print;
        self.expect(end).map(|()| all)
    }

    pub fn subscript(&mut self, end: &str) -> Result<Code> {
        let keys = self.list(end)?;
        if keys.is_empty() { Err(self.unexpected()) } else { Ok(then(keys.concat(), Step::Join(keys.len()))) }
    }

    pub fn expression(&mut self) -> Result<Code> {
        self.nested(|own| {
            let condition = own.logic("||")?;
            if !own.eat("?") {
                return Ok(condition);
            }
            let first = own.expression()?;
            own.expect(":")?;
            // The last step keeps this from being taken for a place.
            Ok(then(choose(condition, first, own.expression()?), Step::Join(1)))
        })
    }

    fn logic(&mut self, sign: &str) -> Result<Code> {
        let operand = |own: &mut Self| if sign == "||" { own.logic("&&") } else { own.relation() };
        let mut left = operand(self)?;
        while self.eat(sign) {
            let right = [operand(self)?, vec![Step::Not, Step::Not]].concat();
            left = if sign == "||" { choose(left, number(1.0), right) } else { choose(left, right, number(0.0)) };
        }
        Ok(left)
    }

    fn relation(&mut self) -> Result<Code> {
        let mut left = self.comparison()?;
        while let Some(sign) = self.eat_any(&["in", "~", "!~"]) {
            match sign {
                "in" => left.push(Step::Contains(self.variable()?)),
                _ => left.extend(then(as_regex(self.comparison()?), Step::Match)),
            }
            left.extend((sign == "!~").then_some(Step::Not));
        }
        Ok(left)
    }

    fn comparison(&mut self) -> Result<Code> {
        let mut left = self.concatenation()?;
        while self.rest.starts_with(&[Token::Sign("|"), Token::Sign("getline")]) {
            self.rest = &self.rest[2..];
            let (key, place) = self.getline_place()?;
            left = then([key, left].concat(), Step::Getline { place, source: Some("|") });
        }
        let signs = ["<", "<=", "==", "!=", ">=", ">"];
        match self.eat_any(&signs[..signs.len() - usize::from(self.is_in_print)]) {
            Some(sign) => Ok(then([left, self.concatenation()?].concat(), Step::Compare(sign))),
            None => Ok(left),
        }
    }

    pub fn concatenation(&mut self) -> Result<Code> {
        let mut left = self.arithmetic(&["+", "-"])?;
        while self.is_at(&["$", "(", "!", "++", "--"]) || !matches!(self.rest.first(), None | Some(Token::Sign(_))) {
            left.extend(then(self.arithmetic(&["+", "-"])?, Step::Concatenate));
        }
        Ok(left)
    }

    fn arithmetic(&mut self, signs: &[&str]) -> Result<Code> {
        let operand = |own: &mut Self| if signs[0] == "+" { own.arithmetic(&["*", "/", "%"]) } else { own.unary() };
        let mut left = operand(self)?;
        while let Some(sign) = self.eat_any(signs) {
            left.extend(then(operand(self)?, Step::Arithmetic(sign.as_bytes()[0])));
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Code> {
        match self.eat_any(&["!", "-", "+"]) {
            Some("!") => Ok(then(self.nested(Self::unary)?, Step::Not)),
            Some(sign) => {
                Ok(then([number(0.0), self.nested(Self::unary)?].concat(), Step::Arithmetic(sign.as_bytes()[0])))
            }
            None => {
                let base = self.change()?;
                Ok(if self.eat("^") {
                    then([base, self.nested(Self::unary)?].concat(), Step::Arithmetic(b'^'))
                } else {
                    base
                })
            }
        }
    }

    /// A primary expression, with any assignment to it.
    fn change(&mut self) -> Result<Code> {
        let before = self.eat_any(&["++", "--"]);
        let code = self.primary()?;
        let is_place = matches!(code.last(), Some(Step::Load(_)));
        let after = || if is_place { &["++", "--", "=", "+=", "-=", "*=", "/=", "%=", "^="][..] } else { &[] };
        let Some(sign) = before.or_else(|| self.eat_any(after())) else { return Ok(code) };
        let (key, place) = into_place(code)?;
        Ok(match sign {
            "++" | "--" => then(
                key,
                Step::Increment { place, by: if sign == "++" { 1.0 } else { -1.0 }, gives_old: before.is_none() },
            ),
            _ => then(
                [key, self.expression()?].concat(),
                Step::Store(place, sign.bytes().next().filter(|_| sign != "=")),
            ),
        })
    }

    fn getline_place(&mut self) -> Result<(Code, Option<Place>)> {
        if !self.is_at(&["$"]) && !matches!(self.rest.first(), Some(Token::Name(_))) {
            return Ok((Vec::new(), None));
        }
        into_place(self.primary()?).map(|(key, place)| (key, Some(place)))
    }

    fn primary(&mut self) -> Result<Code> {
        let before = self.rest;
        Ok(match self.rest.split_off_first() {
            Some(Token::Number(value)) => number(*value),
            Some(Token::Text(text)) => vec![Step::Push(Value::text(text))],
            Some(Token::Regex(source)) => vec![Step::MatchRecord(source[..].into())],
            Some(Token::Sign("(")) => self.subscript(")")?,
            Some(Token::Sign("$")) => {
                let read = if self.is_at(&["++", "--", "-"]) { Self::unary } else { Self::primary };
                then(self.nested(read)?, Step::Load(Place::Field))
            }
            Some(Token::Sign("getline")) => {
                let ((key, place), source) = (self.getline_place()?, self.eat_any(&["<"]));
                let name = if source.is_some() { self.nested(Self::primary)? } else { Vec::new() };
                then([key, name].concat(), Step::Getline { place, source })
            }
            Some(token @ (Token::Name(name) | Token::Callee(name))) => {
                let built_in = BUILT_IN.into_iter().find(|(own, ..)| own == name);
                if built_in.is_some() || matches!(token, Token::Callee(_)) {
                    let arguments = if self.eat("(") { self.list(")")? } else { Vec::new() };
                    return call(name, built_in, arguments);
                }
                let slot = self.slot(name.clone())?;
                if self.eat("[") {
                    then(self.subscript("]")?, Step::Load(Place::Element(slot)))
                } else {
                    vec![Step::Load(Place::Variable(slot))]
                }
            }
            _ => {
                self.rest = before;
                return Err(self.unexpected());
            }
        })
    }
}

fn call(name: &str, built_in: Option<(&'static str, usize, usize)>, mut arguments: Vec<Code>) -> Result<Code> {
    for (at, argument) in arguments.iter_mut().enumerate() {
        match (name, at, &argument[..]) {
            ("sub" | "gsub" | "gensub", 0, _) | ("match", 1, _) => *argument = as_regex(argument.clone()),
            // The parentheses tell `/./` from `"."`, which stands for itself.
            ("split", 2, [Step::MatchRecord(source)]) => {
                *argument = vec![Step::Push(Value::text(&[b"(", &source[..], b")"].concat()))]
            }
            (_, _, [Step::Load(Place::Variable(slot))]) if built_in.is_none() => *argument = vec![Step::Share(*slot)],
            ("length" | "asort" | "asorti", _, [Step::Load(Place::Variable(slot))])
            | ("split", 1, [Step::Load(Place::Variable(slot))])
            | ("match", 2, [Step::Load(Place::Variable(slot))]) => *argument = vec![Step::Share(*slot)],
            _ => {}
        }
    }
    let Some((name, least, most)) = built_in else {
        return Ok(then(arguments.concat(), Step::Call(name.into(), arguments.len())));
    };
    if !(least..=most).contains(&arguments.len()) {
        return Err(format!("{name} has the wrong number of arguments").into());
    }
    if matches!(name, "length" | "sub" | "gsub" | "gensub") && arguments.len() < most {
        arguments.push(record());
    }
    if !matches!(name, "sub" | "gsub") {
        return Ok(then(arguments.concat(), Step::BuiltIn(name, arguments.len())));
    }
    let (key, place) = into_place(arguments.remove(2))?;
    Ok(then([key, arguments.concat()].concat(), Step::Substitute { place, is_global: name == "gsub" }))
}
