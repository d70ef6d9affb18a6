//! Compiles awk's rules, functions and statements.

use super::code::{Code, Place, Program, SPECIAL, Slot, Step, choose, number};
use super::expressions::{Compiler, record};
use super::tokens::{Token, tokenize};
use super::value::Value;
use crate::system::error::Result;

pub fn compile(text: &[u8]) -> Result<Program> {
    let (tokens, mut program) = (tokenize(text)?, Program::default());
    let globals = SPECIAL.map(String::from).into();
    let compiler = &mut Compiler { rest: &tokens, globals, locals: Vec::new(), depth: 0, is_in_print: false };
    while skip_ends(compiler) {
        match compiler.eat_any(&["BEGIN", "END", "function", "func"]) {
            Some("BEGIN") => program.begin.extend(block(compiler)?),
            Some("END") => {
                program.reads_input = true;
                program.end.extend(block(compiler)?);
            }
            Some(_) => {
                let name = compiler.name()?;
                compiler.expect("(")?;
                while !compiler.eat(")") {
                    let parameter = compiler.name()?;
                    compiler.locals.push(parameter);
                    compiler.eat(",");
                }
                compiler.eat("\n");
                let body = [block(compiler)?, vec![Step::Push(Value::Unset), Step::Return]].concat();
                program.functions.insert(name, (std::mem::take(&mut compiler.locals).len(), body));
            }
            None => {
                program.reads_input = true;
                program.main.extend(rule(compiler)?);
            }
        }
    }
    program.globals = std::mem::take(&mut compiler.globals);
    let bodies = program.functions.values().map(|(_, body)| body);
    for step in [&program.begin, &program.main, &program.end].into_iter().chain(bodies).flatten() {
        match step {
            Step::Call(name, count) if program.functions.get(name).is_none_or(|(most, _)| count > most) => {
                return Err(format!("the function {name} is not defined, or has fewer parameters").into());
            }
            Step::Break | Step::Continue => return Err("`break` and `continue` work only in a loop".into()),
            _ => {}
        }
    }
    Ok(program)
}

/// Returns whether any token is left.
fn skip_ends(compiler: &mut Compiler<'_>) -> bool {
    while compiler.eat_any(&[";", "\n"]).is_some() {}
    !compiler.rest.is_empty()
}

fn print_record() -> Code {
    [record(), vec![Step::Print { count: 1, has_format: false, redirect: None }]].concat()
}

fn rule(compiler: &mut Compiler<'_>) -> Result<Code> {
    if compiler.is_at(&["{"]) {
        return block(compiler);
    }
    let mut condition = compiler.expression()?;
    if compiler.eat(",") {
        // A variable that no program can name says whether the range has begun.
        let inside = Place::Variable(compiler.slot(compiler.globals.len().to_string())?);
        let has_begun = choose(vec![Step::Load(inside)], number(1.0), condition);
        let update = [compiler.expression()?, vec![Step::Not, Step::Store(inside, None), Step::Pop], number(1.0)];
        condition = choose(has_begun, update.concat(), number(0.0));
    }
    let action = if compiler.is_at(&["{"]) { block(compiler)? } else { end(compiler, print_record())? };
    Ok(choose(condition, action, Vec::new()))
}

fn block(compiler: &mut Compiler<'_>) -> Result<Code> {
    compiler.expect("{")?;
    let mut code = Vec::new();
    while skip_ends(compiler) && !compiler.is_at(&["}"]) {
        code.extend(statement(compiler)?);
    }
    compiler.expect("}").map(|()| code)
}

fn is_at_end(compiler: &Compiler<'_>) -> bool {
    compiler.rest.is_empty() || compiler.is_at(&[";", "\n", "}"])
}

fn end(compiler: &mut Compiler<'_>, code: Code) -> Result<Code> {
    if is_at_end(compiler) { Ok(code) } else { Err(compiler.unexpected()) }
}

fn condition(compiler: &mut Compiler<'_>) -> Result<Code> {
    compiler.expect("(")?;
    compiler.subscript(")")
}

/// Whether `keyword` follows, after the end of a statement.
fn continues_with(compiler: &mut Compiler<'_>, keyword: &str) -> bool {
    let before = compiler.rest;
    skip_ends(compiler);
    compiler.eat(keyword) || {
        compiler.rest = before;
        false
    }
}

/// `test` jumps past the loop by the distance that it is given. `step` runs after each round.
fn repeat(test: impl FnOnce(isize) -> Code, mut body: Code, step: Code) -> Code {
    let (length, past_body) = (body.len(), step.len() + 1);
    for (at, own) in body.iter_mut().enumerate() {
        match own {
            Step::Break => *own = Step::Jump((length - at - 1 + past_body) as isize),
            Step::Continue => *own = Step::Jump((length - at - 1) as isize),
            _ => {}
        }
    }
    let mut code = [test((length + past_body) as isize), body, step].concat();
    code.push(Step::Jump(-(code.len() as isize) - 1));
    code
}

fn while_holds(condition: Code) -> impl FnOnce(isize) -> Code {
    |distance| [condition, vec![Step::JumpUnless(distance)]].concat()
}

fn statement(compiler: &mut Compiler<'_>) -> Result<Code> {
    compiler.nested(|compiler| {
        compiler.eat("\n");
        if compiler.is_at(&["{"]) {
            return block(compiler);
        }
        match compiler.eat_any(&["if", "while", "do", "for", ";"]) {
            Some("if") => {
                let (condition, first) = (condition(compiler)?, statement(compiler)?);
                let second = if continues_with(compiler, "else") { statement(compiler)? } else { Vec::new() };
                Ok(choose(condition, first, second))
            }
            Some("while") => Ok(repeat(while_holds(condition(compiler)?), statement(compiler)?, Vec::new())),
            Some("do") => {
                let body = statement(compiler)?;
                if !continues_with(compiler, "while") {
                    return Err(compiler.unexpected());
                }
                Ok(repeat(|_| Vec::new(), body, while_holds(condition(compiler)?)(1)))
            }
            Some("for") => for_loop(compiler),
            Some(_) => Ok(Vec::new()),
            None => simple(compiler).and_then(|code| end(compiler, code)),
        }
    })
}

fn for_loop(compiler: &mut Compiler<'_>) -> Result<Code> {
    compiler.expect("(")?;
    if let [Token::Name(key), Token::Sign("in"), Token::Name(array), Token::Sign(")"), rest @ ..] = compiler.rest {
        compiler.rest = rest;
        let (key, array): (Slot, Slot) = (compiler.slot(key.clone())?, compiler.slot(array.clone())?);
        let body = [vec![Step::Store(Place::Variable(key), None), Step::Pop], statement(compiler)?].concat();
        return Ok([
            vec![Step::Keys(array)],
            repeat(|end| vec![Step::NextKey(end)], body, Vec::new()),
            vec![Step::Pop],
        ]
        .concat());
    }
    let mut clause = |end: &str, value_if_empty| {
        compiler.eat("\n");
        let code = if compiler.is_at(&[end]) { number(value_if_empty) } else { compiler.expression()? };
        compiler.expect(end).map(|()| code)
    };
    let (start, condition, step) = (clause(";", 0.0)?, clause(";", 1.0)?, clause(")", 0.0)?);
    let rounds = repeat(while_holds(condition), statement(compiler)?, [step, vec![Step::Pop]].concat());
    Ok([start, vec![Step::Pop], rounds].concat())
}

fn simple(compiler: &mut Compiler<'_>) -> Result<Code> {
    let keywords = ["break", "continue", "next", "nextfile", "exit", "return", "delete", "print", "printf"];
    let (mut code, last) = match compiler.eat_any(&keywords) {
        None => (compiler.expression()?, Step::Pop),
        Some("break") => (Vec::new(), Step::Break),
        Some("continue") => (Vec::new(), Step::Continue),
        Some("next") => (Vec::new(), Step::Next),
        Some("nextfile") => (Vec::new(), Step::NextFile),
        Some("exit") if is_at_end(compiler) => (Vec::new(), Step::Exit { has_status: false }),
        Some("exit") => (compiler.expression()?, Step::Exit { has_status: true }),
        Some("return") if is_at_end(compiler) => (vec![Step::Push(Value::Unset)], Step::Return),
        Some("return") => (compiler.expression()?, Step::Return),
        Some("delete") => {
            let (array, has_key) = (compiler.variable()?, compiler.eat("["));
            (if has_key { compiler.subscript("]")? } else { Vec::new() }, Step::Delete { array, has_key })
        }
        Some(keyword) => print(compiler, keyword == "printf")?,
    };
    code.push(last);
    Ok(code)
}

fn print(compiler: &mut Compiler<'_>, has_format: bool) -> Result<(Code, Step)> {
    const REDIRECTS: [&str; 3] = [">", ">>", "|"];
    let is_done = |compiler: &Compiler<'_>| is_at_end(compiler) || compiler.is_at(&REDIRECTS);
    let before = compiler.rest;
    let mut values = if compiler.eat("(") { compiler.list(")")? } else { Vec::new() };
    if !is_done(compiler) {
        // Any parentheses were only a part of the first value.
        (compiler.rest, compiler.is_in_print, values) = (before, true, Vec::new());
        while values.is_empty() || compiler.eat(",") {
            values.push(compiler.expression()?);
        }
        compiler.is_in_print = false;
    }
    values.extend(values.is_empty().then(record));
    let (count, redirect) = (values.len(), compiler.eat_any(&REDIRECTS));
    values.extend(redirect.map(|_| compiler.concatenation()).transpose()?);
    Ok((values.concat(), Step::Print { count, has_format, redirect }))
}
