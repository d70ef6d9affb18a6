//! Expands words.

use std::rc::Rc;

use bstr::ByteSlice;

use super::fields::{self, Piece, joined};
use super::parameters::{self, split_subscript, value_of};
use super::shell::Shell;
use super::variables::{Key, Value};
use super::{arithmetic, braces, subshell, tilde};
use crate::syntax::tree::{Kind, List, Operation, Parameter, Part, Word};
use crate::system::error::{About, Bytes, Error, Result, utf8};
use crate::system::reader::Reader;
use crate::system::stream::{Stream, pipe};
use crate::system::tasks::Task;
use crate::text::escapes::{Dialect, backslashed, decode, single_quoted};
use crate::text::glob::{Glob, SPECIAL};
use crate::text::units::{characters, first_length, with_case};

/// As [`into_fields`], for any word but an array's element.
pub async fn argument(shell: &mut Shell, word: &Word, all: &mut Vec<Bytes>) -> Result {
    into_fields(shell, &tilde::in_argument(shell, word), all).await
}

pub async fn into_fields(shell: &mut Shell, word: &Word, all: &mut Vec<Bytes>) -> Result {
    let expanded = if braces::has_braces(word) { Some(braces::expand(word)?) } else { None };
    for word in expanded.as_deref().unwrap_or(std::slice::from_ref(word)) {
        let pieces = pieces(shell, word, false).await?;
        fields::split(shell, pieces, all)?;
    }
    Ok(())
}

/// The word as one text, with no splitting and no wildcards.
pub async fn text(shell: &mut Shell, word: &Word) -> Result<Bytes> {
    Ok(joined(pieces(shell, word, false).await?, |text| text))
}

/// As [`text`], for an assignment's value.
pub async fn value(shell: &mut Shell, word: &Word) -> Result<Bytes> {
    text(shell, &tilde::in_value(shell, word)).await
}

/// As [`text`], for an operand of `[[ … ]]` or `case`.
pub async fn operand(shell: &mut Shell, word: &Word) -> Result<Bytes> {
    text(shell, &tilde::in_argument(shell, word)).await
}

/// As [`text`], with a backslash before each quoted byte that is among `special`.
pub async fn pattern(shell: &mut Shell, word: &Word, special: &[u8]) -> Result<Bytes> {
    Ok(joined(pieces(shell, word, false).await?, |text| backslashed(&text, special)))
}

pub async fn glob(shell: &mut Shell, word: &Word) -> Result<Glob> {
    Ok(Glob::new(&pattern(shell, word, SPECIAL).await?, false))
}

pub async fn number(shell: &mut Shell, word: &Word) -> Result<i64> {
    let expression = text(shell, word).await?;
    arithmetic::evaluate(shell, &expression)
}

/// A failed expansion ends the shell.
pub fn fatal(error: Error) -> Error {
    if let Error::Failed(message) = error { Error::Fatal(message) } else { error }
}

fn piece(text: Bytes, is_quoted: bool) -> Piece {
    if is_quoted { Piece::Quoted(text) } else { Piece::Expanded(text) }
}

fn pieces<'a>(shell: &'a mut Shell, word: &'a Word, is_quoted: bool) -> Task<'a, Result<Vec<Piece>>> {
    Box::pin(async move {
        let mut all = Vec::new();
        for part in tilde::at_start(shell, word).iter() {
            match part {
                Part::Bare(text) => all.push(Piece::Bare(text.clone())),
                Part::Quoted(text) => all.push(Piece::Quoted(text.clone())),
                Part::DoubleQuoted(inner) if inner.is_empty() => all.push(Piece::Quoted(Vec::new())),
                Part::DoubleQuoted(inner) => all.extend(pieces(shell, inner, true).await?),
                Part::Parameter(own) => all.extend(parameter(shell, own, is_quoted).await.map_err(fatal)?),
                Part::Output(list) => all.push(piece(Box::pin(output(shell, list)).await?, is_quoted)),
                Part::Arithmetic(inner) => {
                    all.push(piece(number(shell, inner).await.map_err(fatal)?.to_string().into(), is_quoted));
                }
                Part::Process { list, is_read } => all.push(Piece::Quoted(process(shell, list, *is_read).into())),
                // The command that has one expands it itself.
                Part::Assignment(_) => {}
            }
        }
        Ok(all)
    })
}

/// The file's name, if `list` is only `< file`.
fn only_input(list: &List) -> Option<&Word> {
    let [chain] = &list[..] else { return None };
    let ([command], []) = (&chain.first.stages[..], &chain.rest[..]) else { return None };
    let (Kind::Simple { assignments, words }, [redirect]) = (&command.kind, &command.redirects[..]) else {
        return None;
    };
    redirect.target.get().filter(|_| assignments.is_empty() && words.is_empty() && redirect.operator == "<")
}

async fn output(shell: &mut Shell, list: &List) -> Result<Bytes> {
    let (mut printed, status) = if let Some(name) = only_input(list) {
        let name = text(shell, name).await?;
        match shell.open(utf8(&name)?).about(name.as_bstr()) {
            Err(Error::Failed(message)) => {
                shell.warn(format_args!("bash: {message}"));
                (Vec::new(), 1)
            }
            source => (Reader::new(source?).all().await?, 0),
        }
    } else {
        let mut child = subshell::fork(shell);
        if !shell.is_on("inherit_errexit") {
            child.options.remove("errexit");
        }
        subshell::capture(child, list).await?
    };
    (shell.status, shell.current.substitution_status) = (status, Some(status));
    if printed.contains(&0) {
        shell.warn("bash: warning: command substitution: ignored null byte in input");
        printed.retain(|byte| *byte != 0);
    }
    while printed.pop_if(|last| *last == b'\n').is_some() {}
    Ok(printed)
}

/// Starts `<(…)` or `>(…)`, and gives the name that leads to it.
fn process(shell: &mut Shell, list: &Rc<List>, is_read: bool) -> String {
    let (mut child, (source, sink)) = (subshell::fork(shell), pipe());
    for (descriptor, _) in &shell.current.processes {
        child.streams.remove(descriptor);
    }
    let (source, sink) = (Stream::In(source), Stream::Out(sink));
    let (own, theirs) = if is_read { (source, sink) } else { (sink, source) };
    child.streams.insert(is_read.into(), theirs);
    let descriptor = (10..64).rev().chain(64..).find(|number| !shell.streams.contains_key(number)).unwrap_or(0);
    shell.streams.insert(descriptor, own);
    let list = list.clone();
    let job = subshell::spawn(child, |child| Box::pin(async move { (child.script.run_list)(child, &list).await }));
    shell.current.processes.push((descriptor, (!is_read).then_some(job)));
    format!("/dev/fd/{descriptor}")
}

/// What a parameter refers to, before any operation.
struct Subject {
    name: String,
    key: Option<Key>,
    /// `@` or `*`, if all of an array is meant.
    all: Option<u8>,
    value: Rc<Value>,
}

async fn subject(shell: &mut Shell, parameter: &Parameter) -> Result<Subject> {
    let index = match &parameter.index {
        Some(index) => Some(text(shell, index).await?),
        None => None,
    };
    let find = |shell: &mut Shell, name: String, index: Option<&[u8]>| -> Result<Subject> {
        let (key, all) = match index.unwrap_or(name.as_bytes()) {
            [sign @ (b'@' | b'*')] => (None, Some(*sign)),
            _ => (index.map(|index| arithmetic::key(shell, &name, index)).transpose()?, None),
        };
        Ok(Subject { value: value_of(shell, &name), name, key, all })
    };
    let direct = find(shell, parameter.name.clone(), index.as_deref())?;
    match direct.all {
        _ if !parameter.is_indirect => Ok(direct),
        Some(_) => Ok(Subject { value: Rc::new(Value::list(direct.value.keys())), ..direct }),
        None => {
            let target = direct.value.get(&direct.key.unwrap_or(Key::Number(0)));
            let (name, index) = split_subscript(target.ok_or(format!("{}: invalid indirect expansion", direct.name))?);
            find(shell, name, index)
        }
    }
}

async fn parameter(shell: &mut Shell, parameter: &Parameter, is_quoted: bool) -> Result<Vec<Piece>> {
    if matches!(parameter.operation, Operation::Names) {
        let names = shell.variables.visible().into_keys().filter(|name| name.starts_with(&parameter.name));
        return Ok(spread(shell, names.map(Bytes::from).collect(), Some(b'@'), is_quoted));
    }
    let Subject { name, key, mut all, value } = subject(shell, parameter).await?;
    if all.is_some() && matches!(parameter.operation, Operation::Length) {
        return Ok(vec![piece(value.len().to_string().into(), is_quoted)]);
    }
    let single = || value.get(key.as_ref().unwrap_or(&Key::Number(0))).cloned();
    let mut items = if all.is_some() { value.items() } else { Vec::from_iter(single()) };
    drop(value);
    if let Operation::Fallback { sign, counts_empty, word } = &parameter.operation {
        let is_missing = items.is_empty() || (*counts_empty && items == [b""]);
        match (sign, is_missing) {
            (b'-', true) | (b'+', false) => {
                let split = |own| if let Piece::Bare(text) = own { Piece::Expanded(text) } else { own };
                let given = pieces(shell, word, is_quoted).await?.into_iter().map(split);
                return Ok(given.chain(word.is_empty().then(|| piece(Vec::new(), is_quoted))).collect());
            }
            (b'?', true) if word.is_empty() => return Err(Error::Unset(format!("{name}: parameter null or not set"))),
            (b'?', true) => return Err(Error::Unset(format!("{name}: {}", text(shell, word).await?.as_bstr()))),
            (b'=', true) => {
                (items, all) = (vec![text(shell, word).await?], None);
                match key {
                    Some(key) => shell.variables.change(&name)?.set(key, items[0].clone()),
                    None => shell.variables.set(&name, items[0].clone())?,
                }
            }
            _ => {}
        }
    } else if all.is_none() && items.is_empty() && shell.is_on("nounset") {
        return Err(Error::Unset(format!("{name}: unbound variable")));
    } else if let (Operation::Slice(offset, length), Some(_)) = (&parameter.operation, all) {
        if matches!(&*name, "@" | "*") {
            items.insert(0, shell.name.clone());
        }
        let (offset, length) = bounds(shell, offset, length.as_ref()).await?;
        items = items.drain(parameters::slice(items.len(), offset, length)?).collect();
    } else if !matches!(parameter.operation, Operation::Value) {
        if items.is_empty() && matches!(parameter.operation, Operation::Length) {
            items.push(Vec::new());
        }
        items = Box::pin(operate(shell, &parameter.operation, items)).await?;
    }
    Ok(spread(shell, items, all, is_quoted))
}

fn spread(shell: &Shell, items: Vec<Bytes>, all: Option<u8>, is_quoted: bool) -> Vec<Piece> {
    match all {
        None => vec![piece(items.into_iter().next().unwrap_or_default(), is_quoted)],
        Some(b'*') if is_quoted => {
            let separators = fields::separators(shell);
            vec![Piece::Quoted(bstr::join(&separators[..first_length(separators)], items))]
        }
        Some(_) => items.into_iter().flat_map(|item| [Piece::Break, piece(item, is_quoted)]).skip(1).collect(),
    }
}

async fn bounds(shell: &mut Shell, offset: &Word, length: Option<&Word>) -> Result<(i64, Option<i64>)> {
    let offset = number(shell, offset).await?;
    match length {
        Some(length) => Ok((offset, Some(number(shell, length).await?))),
        None => Ok((offset, None)),
    }
}

async fn operate(shell: &mut Shell, operation: &Operation, items: Vec<Bytes>) -> Result<Vec<Bytes>> {
    let each = |change: &dyn Fn(&[u8]) -> Bytes| Ok(items.iter().map(|item| change(item)).collect());
    match operation {
        Operation::Length => each(&|item| characters(item).count().to_string().into()),
        Operation::Trim(sign, word) => {
            let pattern = glob(shell, word).await?;
            each(&|item| parameters::trim(item, sign, &pattern))
        }
        Operation::Case(sign, word) => {
            let pattern = glob(shell, word).await?;
            each(&|item| parameters::change_case(item, sign, &pattern))
        }
        Operation::Replace(sign, word, replacement) => {
            let (pattern, mut around) = (glob(shell, word).await?, vec![Vec::new()]);
            let mut escaped = self::pattern(shell, replacement, b"\\&").await?.into_iter().peekable();
            while let Some(byte) = escaped.next() {
                let last = around.len() - 1;
                match byte {
                    b'&' => around.push(Vec::new()),
                    b'\\' => around[last].push(escaped.next_if(|next| b"\\&".contains(next)).unwrap_or(byte)),
                    _ => around[last].push(byte),
                }
            }
            each(&|item| parameters::replace(item, sign, &pattern, &around))
        }
        Operation::Slice(offset, length) => {
            let (offset, length) = bounds(shell, offset, length.as_ref()).await?;
            let slice = |item: &Bytes| {
                let range = parameters::slice(characters(item).count(), offset, length)?;
                Ok(characters(item).take(range.end).skip(range.start).flatten().copied().collect())
            };
            items.iter().map(slice).collect()
        }
        Operation::Transform(b'Q') => each(&single_quoted),
        Operation::Transform(b'E') => each(&|item| decode(item, Dialect::C).0),
        Operation::Transform(b'u') => each(&|item| parameters::change_case(item, "^", &Glob::new(b"", false))),
        Operation::Transform(letter) => each(&|item| with_case(item, *letter == b'U')),
        Operation::Value | Operation::Names | Operation::Fallback { .. } => each(&|item| item.into()),
    }
}
