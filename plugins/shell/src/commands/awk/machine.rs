//! Runs a compiled awk program.

use bstr::ByteSlice;

use super::code::{Place, Program, Slot, Special, Step};
use super::functions::{self, arithmetic, key, keys_to_visit};
use super::state::State;
use super::streams::{Input, Streams};
use super::tokens::unescape;
use super::value::{Text, Value};
use crate::commands::call::Call;
use crate::syntax::is_name;
use crate::system::error::{Result, halt, utf8};

const MAX_CALL_DEPTH: usize = 100_000;

#[derive(PartialEq)]
pub enum Outcome {
    Done,
    Exit,
}

pub struct Machine<'a> {
    call: &'a Call<'a>,
    program: &'a Program,
    state: State,
    pub streams: Streams<'a>,
    input: Option<Input>,
    next_argument: usize,
    has_opened: bool,
}

impl<'a> Machine<'a> {
    pub fn new(call: &'a Call<'a>, program: &'a Program) -> Result<Self> {
        use Special::*;
        let mut state = State::default();
        state.globals.resize(program.globals.len(), Value::Unset);
        let texts = [
            (FieldSeparator, " "),
            (OutputFieldSeparator, " "),
            (OutputRecordSeparator, "\n"),
            (RecordSeparator, "\n"),
        ];
        for (which, text) in
            texts.into_iter().chain([(SubscriptSeparator, "\x1c"), (ConversionFormat, "%.6g"), (OutputFormat, "%.6g")])
        {
            *state.special(which) = Value::text(text.as_bytes());
        }
        for (which, count) in [(RecordNumber, 0), (FileRecordNumber, 0), (ArgumentCount, call.operands.len() + 1)] {
            *state.special(which) = Value::count(count);
        }
        let exported =
            call.shell.variables.exported().map(|(name, text, _)| (name.as_bytes().into(), Value::input(text)));
        state.array(Slot::Global(Environment as usize))?.replace(exported.collect());
        let words = [&b"awk"[..]].into_iter().chain(call.operands.iter().map(Vec::as_slice));
        state
            .array(Slot::Global(Arguments as usize))?
            .replace(words.enumerate().map(|(at, word)| (key(at), Value::input(word))).collect());
        let mut machine = Self {
            call,
            program,
            state,
            streams: Streams::new(call),
            input: None,
            next_argument: 1,
            has_opened: false,
        };
        for (flag, value) in &call.flags {
            if *flag == "F" {
                *machine.state.special(FieldSeparator) = Value::text(&unescape(value));
            } else if *flag == "v" && !machine.assign(value)? {
                return Err("-v takes name=value".into());
            }
        }
        Ok(machine)
    }

    /// Returns whether `word` is an assignment.
    fn assign(&mut self, word: &[u8]) -> Result<bool> {
        let Some((name, text)) = word.split_once_str("=").filter(|(name, _)| is_name(name)) else { return Ok(false) };
        super::expressions::check_supported(utf8(name)?)?;
        if let Some(at) = self.program.globals.iter().position(|global| global.as_bytes() == name) {
            self.state.globals[at] = Value::input(&unescape(text));
        }
        Ok(true)
    }

    /// Returns whether there was another input.
    fn open_next(&mut self) -> Result<bool> {
        let mut name = None;
        while name.is_none() && (self.next_argument as f64) < self.state.special(Special::ArgumentCount).number() {
            let word = self
                .state
                .load(Place::Element(Slot::Global(Special::Arguments as usize)), &Value::count(self.next_argument))?;
            let word = self.state.text(&word);
            self.next_argument += 1;
            name = (!word.is_empty() && !self.assign(&word)?).then_some(word);
        }
        let Some(name) = name.or_else(|| (!self.has_opened).then(|| b"-"[..].into())) else { return Ok(false) };
        (self.input, self.has_opened) = (Some(Input::new(self.call.open(utf8(&name)?)?)), true);
        *self.state.special(Special::FileName) = Value::Text(name);
        *self.state.special(Special::FileRecordNumber) = Value::count(0);
        Ok(true)
    }

    async fn read_main(&mut self) -> Result<Option<Text>> {
        loop {
            if let Some(input) = &mut self.input
                && let Some(record) = input.record(&mut self.state).await?
            {
                for which in [Special::RecordNumber, Special::FileRecordNumber] {
                    *self.state.special(which) = Value::Number(self.state.special(which).number() + 1.0);
                }
                return Ok(Some(record));
            }
            if !self.open_next()? {
                return Ok(None);
            }
        }
    }

    pub async fn next_record(&mut self) -> Result<bool> {
        Ok(self.read_main().await?.map(|record| self.state.set_record(record)).is_some())
    }

    pub async fn run(&mut self, mut code: &'a [Step]) -> Result<Outcome> {
        let (mut at, mut callers) = (0usize, Vec::new());
        self.state.stack.clear();
        while let Some(step) = code.get(at) {
            at += 1;
            let state = &mut self.state;
            match step {
                Step::Jump(distance) => {
                    at = at.wrapping_add_signed(*distance);
                    if *distance < 0 {
                        self.call.out.pace().await?;
                    }
                }
                Step::JumpUnless(distance) => {
                    at = at.wrapping_add_signed(if state.pop().is_true() { 0 } else { *distance })
                }
                Step::NextKey(distance) => {
                    let next =
                        if let Some(Value::Array(keys)) = state.stack.last() { keys.borrow_mut().pop() } else { None };
                    match next {
                        Some((key, _)) => state.stack.push(Value::Text(key)),
                        None => at = at.wrapping_add_signed(*distance),
                    }
                }
                Step::Call(name, count) => {
                    if callers.len() == MAX_CALL_DEPTH {
                        return Err(halt(format!("awk: calls nest deeper than the limit of {MAX_CALL_DEPTH}")));
                    }
                    let ((parameters, body), base) = (&self.program.functions[name], state.stack.len() - count);
                    state.stack.resize(base + parameters, Value::Unset);
                    callers.push((code, at, std::mem::replace(&mut state.base, base)));
                    (code, at) = (body, 0);
                    self.call.out.pace().await?;
                }
                Step::Return => {
                    let value = state.pop();
                    state.stack.truncate(state.base);
                    state.stack.push(value);
                    (code, at, state.base) = callers.pop().ok_or("`return` works only in a function")?;
                }
                Step::Pop => drop(state.pop()),
                Step::Next => break,
                Step::NextFile => {
                    self.input = None;
                    break;
                }
                Step::Exit { has_status } => {
                    if *has_status {
                        self.call.status.set(state.pop().number() as i32 & 0xff);
                    }
                    return Ok(Outcome::Exit);
                }
                Step::Print { count, has_format, redirect } => self.print(*count, *has_format, *redirect).await?,
                Step::Getline { place, source } => {
                    let status = self.getline(*place, *source).await?;
                    self.state.stack.push(Value::Number(status));
                }
                Step::BuiltIn(name, count) => {
                    let arguments = state.stack.split_off(state.stack.len() - count);
                    let value = match *name {
                        "system" => Value::Number(self.streams.system(&state.text(&arguments[0])).await?.into()),
                        "close" => Value::Number(self.streams.close(&state.text(&arguments[0])).await?.into()),
                        "fflush" => self.streams.flush().map(|()| Value::count(0))?,
                        _ => functions::call(state, name, &arguments, self.call.shell.variables.exported_text("TZ"))?,
                    };
                    state.stack.push(value);
                }
                _ => {
                    let value = calculate(state, step)?;
                    state.stack.extend(value);
                }
            }
        }
        Ok(Outcome::Done)
    }

    async fn print(&mut self, count: usize, has_format: bool, redirect: Option<&str>) -> Result {
        let state = &mut self.state;
        let output =
            redirect.map_or(Ok(self.call.out.clone()), |redirect| self.streams.output(redirect, state.pop_text()))?;
        let values = state.stack.split_off(state.stack.len() - count);
        if has_format {
            output.put(&state.sprintf(&state.text(&values[0]), &values[1..])?);
        }
        for (at, value) in values.iter().enumerate().filter(|_| !has_format) {
            output.put(&state.formatted(value, Special::OutputFormat));
            let separator = if at + 1 < count { Special::OutputFieldSeparator } else { Special::OutputRecordSeparator };
            output.put(&state.special_text(separator));
        }
        if redirect.is_some() { output.pace().await } else { Ok(()) }
    }

    async fn getline(&mut self, place: Option<Place>, source: Option<&str>) -> Result<f64> {
        let record = match source {
            None => self.read_main().await?,
            Some(source) => match self.streams.input(source, self.state.pop_text())? {
                Some(input) => input.record(&mut self.state).await?,
                None => {
                    place.inspect(|place| drop(self.state.pop_key(*place)));
                    return Ok(-1.0);
                }
            },
        };
        let key = place.map_or(Value::Unset, |place| self.state.pop_key(place));
        let Some(record) = record else { return Ok(0.0) };
        self.state.store(place.unwrap_or(Place::Field), &key, Value::Input(record)).map(|()| 1.0)
    }
}

/// Takes the step's operands from the stack, and gives its result, if it has one.
fn calculate(state: &mut State, step: &Step) -> Result<Option<Value>> {
    Ok(Some(match step {
        Step::Push(value) => value.clone(),
        Step::Share(slot) => state.share(*slot)?,
        Step::Load(place) => {
            let key = state.pop_key(*place);
            state.load(*place, &key)?
        }
        Step::Store(place, sign) => {
            let (mut value, key) = (state.pop(), state.pop_key(*place));
            if let Some(sign) = sign {
                value = Value::Number(arithmetic(*sign, state.load(*place, &key)?.number(), value.number())?);
            }
            state.store(*place, &key, value.clone()).map(|()| value)?
        }
        Step::Increment { place, by, gives_old } => {
            let key = state.pop_key(*place);
            let old = state.load(*place, &key)?.number();
            state.store(*place, &key, Value::Number(old + by))?;
            Value::Number(if *gives_old { old } else { old + by })
        }
        Step::Arithmetic(sign) => {
            let (right, left) = (state.pop().number(), state.pop().number());
            Value::Number(arithmetic(*sign, left, right)?)
        }
        Step::Compare(sign) => {
            let (right, left) = (state.pop(), state.pop());
            let order = state.compare(&left, &right);
            let is_met = |order| sign.as_bytes().contains(&b"<=>"[(order as i8 + 1) as usize]);
            Value::truth(order.is_some_and(is_met) != (*sign == "!="))
        }
        Step::Not => Value::truth(!state.pop().is_true()),
        Step::Concatenate => {
            let (right, left) = (state.pop_text(), state.pop_text());
            Value::Text([left, right].concat().into())
        }
        Step::Join(1) => return Ok(None),
        Step::Join(count) => {
            let keys = state.stack.split_off(state.stack.len() - count);
            Value::text(&bstr::join(
                state.special_text(Special::SubscriptSeparator),
                keys.iter().map(|key| state.text(key)),
            ))
        }
        Step::Match => {
            let (source, text) = (state.pop_text(), state.pop_text());
            Value::truth(state.regex(&source)?.is_match(&text)?)
        }
        Step::MatchRecord(source) => Value::truth(state.regex(source)?.is_match(&state.record())?),
        Step::Contains(slot) => Value::truth(state.array(*slot)?.borrow().contains_key(&state.pop_text())),
        Step::Keys(slot) => keys_to_visit(&state.array(*slot)?),
        Step::Substitute { place, is_global } => {
            let (replacement, source, key) = (state.pop_text(), state.pop_text(), state.pop_key(*place));
            let (regex, old) = (state.regex(&source)?, state.load(*place, &key)?);
            let (new, count) =
                functions::substitute(&regex, &state.text(&old), &replacement, (!is_global).then_some(1), false)?;
            if count > 0 {
                state.store(*place, &key, Value::text(&new))?;
            }
            Value::count(count)
        }
        Step::Delete { array, has_key } => {
            let array = state.array(*array)?;
            if *has_key {
                drop(array.borrow_mut().swap_remove(&state.pop_text()))
            } else {
                array.borrow_mut().clear()
            }
            return Ok(None);
        }
        // The others are for `Machine::run`.
        _ => return Ok(None),
    }))
}
