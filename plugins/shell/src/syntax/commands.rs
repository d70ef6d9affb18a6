//! Reads lists, pipelines and commands.

use std::cell::OnceCell;
use std::rc::Rc;

use super::conditions;
use super::cursor::{Cursor, Heredoc, ends_word, name_length};
use super::tree::{Arm, Assigned, Assignment, Chain, Command, Kind, List, Part, Pipeline, Redirect, bare};
use super::words::{self, Place, skip_lines};
use crate::system::error::Result;

const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
const DECLARERS: [&[u8]; 5] = [b"declare", b"export", b"local", b"readonly", b"typeset"];
const REDIRECTS: [&str; 11] = ["&>>", "&>", "<<<", "<<-", "<<", "<&", "<", ">>", ">&", ">|", ">"];

pub fn parse(script: &[u8]) -> Result<List> {
    let mut cursor = Cursor { rest: script, line: 1, depth: 0, heredocs: Vec::new(), read_list: list };
    let all = list(&mut cursor)?;
    if cursor.rest.is_empty() { Ok(all) } else { Err(cursor.expected("a command")) }
}

fn list(cursor: &mut Cursor<'_>) -> Result<List> {
    let mut chains = Vec::new();
    loop {
        skip_lines(cursor)?;
        if matches!(cursor.peek(), None | Some(b')' | b';')) || CLOSERS.iter().any(|word| cursor.is_at_keyword(word)) {
            return Ok(chains);
        }
        let (first, mut rest) = (pipeline(cursor)?, Vec::new());
        while let Some(operator) = cursor.eat_any(&["&&", "||"]) {
            skip_lines(cursor)?;
            rest.push((operator == "&&", pipeline(cursor)?));
        }
        let in_background = cursor.eat("&");
        chains.push(Rc::new(Chain { first, rest, in_background }));
        let ends_arm = cursor.is_at(";;") || cursor.is_at(";&");
        if ends_arm || !(in_background || cursor.eat(";") || cursor.is_at("\n")) {
            return Ok(chains);
        }
    }
}

/// A list that may not be empty.
fn body(cursor: &mut Cursor<'_>) -> Result<List> {
    Some(list(cursor)?).filter(|list| !list.is_empty()).ok_or_else(|| cursor.expected("a command"))
}

fn body_until(cursor: &mut Cursor<'_>, closer: &str) -> Result<List> {
    let body = body(cursor)?;
    cursor.expect_keyword(closer).map(|()| body)
}

fn pipeline(cursor: &mut Cursor<'_>) -> Result<Pipeline> {
    let is_timed = cursor.eat_keyword("time");
    let mut is_negated = false;
    while cursor.eat_keyword("!") {
        is_negated = !is_negated;
    }
    let mut stages = Vec::new();
    loop {
        let mut stage = cursor.nested(command)?;
        let pipe = if cursor.is_at("||") { None } else { cursor.eat_any(&["|&", "|"]) };
        if pipe == Some("|&") {
            let target = Rc::new(OnceCell::from(vec![Part::Bare(b"1".into())]));
            stage.redirects.push(Redirect { descriptor: Some(2), operator: ">&", target });
        }
        stages.push(stage);
        if pipe.is_none() {
            return Ok(Pipeline { is_negated, is_timed, stages });
        }
        skip_lines(cursor)?;
    }
}

fn command(cursor: &mut Cursor<'_>) -> Result<Command> {
    cursor.skip_blanks();
    let (line, mut redirects) = (cursor.line, Vec::new());
    let kind = match compound(cursor)? {
        Some(kind) => kind,
        None => simple(cursor, &mut redirects)?,
    };
    while let Some(redirect) = redirect(cursor)? {
        redirects.push(redirect);
    }
    Ok(Command { kind, redirects, line })
}

fn compound(cursor: &mut Cursor<'_>) -> Result<Option<Kind>> {
    if words::is_at_arithmetic(cursor) {
        return Ok(Some(Kind::Arithmetic(words::arithmetic(cursor)?)));
    }
    if cursor.eat("(") {
        let inner = body(cursor)?;
        return cursor.expect(")").map(|()| Some(Kind::Subshell(inner)));
    }
    let keywords = ["{", "[[", "if", "while", "until", "for", "case"];
    Ok(Some(match keywords.into_iter().find(|word| cursor.eat_keyword(word)) {
        Some("{") => Kind::Group(body_until(cursor, "}")?),
        Some("[[") => {
            let condition = conditions::read(cursor)?;
            cursor.expect_keyword("]]")?;
            Kind::Test(condition)
        }
        Some("if") => {
            let mut branches = Vec::new();
            while branches.is_empty() || cursor.eat_keyword("elif") {
                branches.push((body_until(cursor, "then")?, body(cursor)?));
            }
            let otherwise = if cursor.eat_keyword("else") { body(cursor)? } else { Vec::new() };
            cursor.expect_keyword("fi")?;
            Kind::If { branches, otherwise }
        }
        Some("for") => for_loop(cursor)?,
        Some("case") => case(cursor)?,
        Some(word) => {
            let condition = body_until(cursor, "do")?;
            Kind::While { is_until: word == "until", condition, body: body_until(cursor, "done")? }
        }
        None => return function(cursor),
    }))
}

fn function(cursor: &mut Cursor<'_>) -> Result<Option<Kind>> {
    let has_keyword = cursor.eat_keyword("function");
    cursor.skip_blanks();
    let length = cursor.rest.iter().take_while(|byte| !ends_word(**byte) && !b"=$'\"`\\".contains(byte)).count();
    let after = cursor.rest[length..].trim_ascii_start().strip_prefix(b"(").map(<[u8]>::trim_ascii_start);
    let after = after.and_then(|after| after.strip_prefix(b")"));
    if length == 0 || !(has_keyword || after.is_some()) {
        return Ok(None);
    }
    let name = cursor.take_text(length);
    cursor.take(after.map_or(0, |after| cursor.rest.len() - after.len()));
    skip_lines(cursor)?;
    let first = Pipeline { is_negated: false, is_timed: false, stages: vec![cursor.nested(command)?] };
    let body = vec![Rc::new(Chain { first, rest: Vec::new(), in_background: false })];
    Ok(Some(Kind::Function(name, Rc::new(body))))
}

fn for_loop(cursor: &mut Cursor<'_>) -> Result<Kind> {
    let loop_body = |cursor: &mut Cursor<'_>| {
        cursor.skip_blanks();
        cursor.eat(";");
        skip_lines(cursor)?;
        if cursor.eat_keyword("{") {
            return body_until(cursor, "}");
        }
        cursor.expect_keyword("do")?;
        body_until(cursor, "done")
    };
    cursor.skip_blanks();
    if cursor.eat("((") {
        let mut clause = |end| {
            let word = words::read(cursor, Place::Expression(b";)"))?;
            cursor.expect(end).map(|()| word)
        };
        let (start, condition, step) = (clause(";")?, clause(";")?, clause("))")?);
        return Ok(Kind::Counting { start, condition, step, body: loop_body(cursor)? });
    }
    let name = cursor.take_text(name_length(cursor.rest));
    if name.is_empty() {
        return Err(cursor.expected("a variable's name"));
    }
    skip_lines(cursor)?;
    let mut words = cursor.eat_keyword("in").then(Vec::new);
    cursor.skip_blanks();
    while let Some(words) = words.as_mut().filter(|_| !matches!(cursor.peek(), Some(b';' | b'\n'))) {
        words.push(words::required(cursor)?);
        cursor.skip_blanks();
    }
    Ok(Kind::For { name, words, body: loop_body(cursor)? })
}

fn case(cursor: &mut Cursor<'_>) -> Result<Kind> {
    let (subject, mut arms) = (words::required(cursor)?, Vec::new());
    skip_lines(cursor)?;
    cursor.expect_keyword("in")?;
    skip_lines(cursor)?;
    while !cursor.eat_keyword("esac") {
        cursor.eat("(");
        let mut patterns = Vec::new();
        while patterns.is_empty() || cursor.eat("|") {
            patterns.push(words::required(cursor)?);
            cursor.skip_blanks();
        }
        cursor.expect(")")?;
        let body = list(cursor)?;
        arms.push(Arm { patterns, body, end: cursor.eat_any(&[";;&", ";;", ";&"]).unwrap_or(";;") });
        skip_lines(cursor)?;
    }
    Ok(Kind::Case { subject, arms })
}

fn simple(cursor: &mut Cursor<'_>, redirects: &mut Vec<Redirect>) -> Result<Kind> {
    let (mut assignments, mut words) = (Vec::new(), Vec::<Vec<Part>>::new());
    loop {
        let declares = words.first().and_then(|word| bare(word)).is_some_and(|name| DECLARERS.contains(&name));
        if let Some(redirect) = redirect(cursor)? {
            redirects.push(redirect);
        } else if (words.is_empty() || declares)
            && let Some(assignment) = assignment(cursor)?
        {
            if declares {
                words.push(vec![Part::Assignment(Rc::new(assignment))])
            } else {
                assignments.push(assignment)
            }
        } else {
            match words::read(cursor, Place::Command)? {
                word if word.is_empty() => break,
                word => words.push(word),
            }
        }
    }
    if assignments.is_empty() && words.is_empty() && redirects.is_empty() {
        return Err(cursor.expected("a command"));
    }
    Ok(Kind::Simple { assignments, words })
}

/// Whether `text` starts with `=` or `+=`, after a subscript if it has one.
fn leads_to_value(text: &[u8]) -> bool {
    let mut depth = 0;
    let subscript = text.iter().take_while(|byte| {
        let is_inside = (depth > 0 || **byte == b'[') && **byte != b'\n';
        depth += i32::from(**byte == b'[') - i32::from(**byte == b']');
        is_inside
    });
    matches!(text[subscript.count()..], [b'=', ..] | [b'+', b'=', ..])
}

fn assignment(cursor: &mut Cursor<'_>) -> Result<Option<Assignment>> {
    let length = name_length(cursor.rest);
    if length == 0 || !leads_to_value(&cursor.rest[length..]) {
        return Ok(None);
    }
    let (name, index, appends) = (cursor.take_text(length), words::subscript(cursor)?, cursor.eat("+"));
    cursor.expect("=")?;
    if !cursor.eat("(") {
        return Ok(Some(Assignment {
            name,
            index,
            appends,
            value: Assigned::Scalar(words::read(cursor, Place::Command)?),
        }));
    }
    let mut elements = Vec::new();
    skip_lines(cursor)?;
    while !cursor.eat(")") {
        if cursor.is_at("[") && leads_to_value(cursor.rest) {
            let key = words::subscript(cursor)?;
            cursor.expect("=")?;
            elements.push((key, words::read(cursor, Place::Command)?));
        } else {
            elements.push((None, words::required(cursor)?));
        }
        skip_lines(cursor)?;
    }
    Ok(Some(Assignment { name, index, appends, value: Assigned::Array(elements) }))
}

fn redirect(cursor: &mut Cursor<'_>) -> Result<Option<Redirect>> {
    cursor.skip_blanks();
    let digits = cursor.rest.iter().take(4).take_while(|byte| byte.is_ascii_digit()).count();
    match cursor.rest[digits..] {
        [b'<' | b'>', b'(', ..] => return Ok(None),
        [b'<' | b'>', ..] => {}
        [b'&', b'>', ..] if digits == 0 => {}
        _ => return Ok(None),
    }
    let descriptor = cursor.take_text(digits).parse().ok();
    let operator = cursor.eat_any(&REDIRECTS).unwrap_or(">");
    cursor.skip_blanks();
    let (before, word) = (cursor.rest, words::required(cursor)?);
    if !matches!(operator, "<<" | "<<-") {
        return Ok(Some(Redirect { descriptor, operator, target: Rc::new(OnceCell::from(word)) }));
    }
    let written = &before[..before.len() - cursor.rest.len()];
    let delimiter: Vec<u8> = written.iter().copied().filter(|byte| !b"'\"\\".contains(byte)).collect();
    let (is_quoted, target) = (delimiter.len() < written.len(), Rc::new(OnceCell::new()));
    cursor.heredocs.push(Heredoc { delimiter, is_quoted, strips_tabs: operator == "<<-", text: target.clone() });
    Ok(Some(Redirect { descriptor, operator: "<<", target }))
}
