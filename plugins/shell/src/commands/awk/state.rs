//! The variables of a running awk program, and its record.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use bstr::ByteSlice;

use super::code::{Place, Slot, Special};
use super::value::{Array, Text, Value};
use crate::system::error::{Bytes, Result};
use crate::text::format::Conversion;
use crate::text::regex::{Regex, Style, Syntax};
use crate::text::units::characters;

const MAX_KEPT_REGEXES: usize = 500;
const MAX_FIELDS: f64 = 1e7;

#[derive(Default)]
pub struct State {
    pub globals: Vec<Value>,
    pub stack: Vec<Value>,
    /// Where on the stack the running function's parameters begin.
    pub base: usize,
    record: Text,
    /// The `FS` that held when the record was set, until the record has been split.
    unsplit: Option<Text>,
    fields: Vec<Value>,
    regexes: HashMap<Text, Rc<Regex>>,
    pub seed: f64,
    pub random: u64,
}

impl State {
    pub fn pop(&mut self) -> Value {
        self.stack.pop().unwrap_or_default()
    }

    pub fn pop_text(&mut self) -> Text {
        let value = self.pop();
        self.text(&value)
    }

    pub fn special(&mut self, which: Special) -> &mut Value {
        &mut self.globals[which as usize]
    }

    pub fn special_text(&self, which: Special) -> Text {
        self.text(&self.globals[which as usize])
    }

    pub fn text(&self, value: &Value) -> Text {
        self.formatted(value, Special::ConversionFormat)
    }

    /// `format` is for a number with a fraction.
    pub fn formatted(&self, value: &Value, format: Special) -> Text {
        match (value, &self.globals[format as usize]) {
            (Value::Text(text) | Value::Input(text), _) => text.clone(),
            (Value::Number(number), _) if number.fract() == 0.0 && number.abs() < 1e15 => {
                (*number as i64).to_string().as_bytes().into()
            }
            (Value::Number(number), _) if number.fract() == 0.0 => format!("{number:.0}").as_bytes().into(),
            (Value::Number(_), Value::Text(format) | Value::Input(format)) if !format.contains(&b's') => {
                self.sprintf(format, std::slice::from_ref(value)).unwrap_or_default().into()
            }
            (Value::Number(number), _) => number.to_string().as_bytes().into(),
            (Value::Unset | Value::Array(_), _) => Text::default(),
        }
    }

    pub fn sprintf(&self, mut rest: &[u8], values: &[Value]) -> Result<Bytes> {
        let (mut values, mut output) = (values.iter(), Vec::new());
        while let Some((before, after)) = rest.split_once_str("%").filter(|(_, after)| !after.is_empty()) {
            output.extend(before);
            rest = after;
            let field = Conversion::parse(&mut rest, || values.next().map_or(0.0, Value::number) as i64)?;
            if !b"cdiouxXeEfFgGs".contains(&field.letter) {
                output.extend(if field.letter == b'%' {
                    b"%".into()
                } else {
                    [b"%", &after[..after.len() - rest.len()]].concat()
                });
                continue;
            }
            let value = values.next().ok_or("not enough arguments to satisfy the format")?;
            output.extend(match field.letter {
                b'c' if value.is_numeric() => {
                    field.padded(char::from_u32(value.number() as u32).unwrap_or('\0').to_string().as_bytes(), 1)
                }
                b'c' | b's' => {
                    let most = if field.letter == b'c' { 1 } else { field.precision.unwrap_or(usize::MAX) };
                    let text = self.text(value);
                    let kept: Vec<_> = characters(&text).take(most).collect();
                    field.padded(&kept.concat(), kept.len())
                }
                b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => field.integer(value.number() as i128),
                _ => field.float(value.number()),
            });
        }
        Ok([&output, rest].concat())
    }

    pub fn compare(&self, left: &Value, right: &Value) -> Option<Ordering> {
        if left.is_numeric() && right.is_numeric() {
            return left.number().partial_cmp(&right.number());
        }
        Some(self.text(left).cmp(&self.text(right)))
    }

    pub fn regex(&mut self, source: &Text) -> Result<Rc<Regex>> {
        if let Some(regex) = self.regexes.get(source) {
            return Ok(regex.clone());
        } else if self.regexes.len() == MAX_KEPT_REGEXES {
            self.regexes.clear();
        }
        let regex = Rc::new(Regex::new(source, Style { has_escapes: true, ..Style::of(Syntax::Extended) })?);
        self.regexes.insert(source.clone(), regex.clone());
        Ok(regex)
    }

    pub fn split(&mut self, text: &[u8], separator: &Text) -> Result<Vec<Value>> {
        Ok(match &separator[..] {
            _ if text.is_empty() => Vec::new(),
            b" " => {
                text.split(|byte| b" \t\n".contains(byte)).filter(|field| !field.is_empty()).map(Value::input).collect()
            }
            b"" => characters(text).map(Value::input).collect(),
            [single] => text.split(|byte| byte == single).map(Value::input).collect(),
            _ => {
                let mut gaps: Vec<Range<usize>> = self.regex(separator)?.find_all(text, usize::MAX)?;
                gaps.retain(|gap| !gap.is_empty());
                gaps.push(text.len()..text.len());
                let mut from = 0;
                gaps.into_iter()
                    .map(|gap| Value::input(&text[std::mem::replace(&mut from, gap.end)..gap.start]))
                    .collect()
            }
        })
    }

    pub fn record(&self) -> Text {
        self.record.clone()
    }

    pub fn set_record(&mut self, text: Text) {
        (self.record, self.unsplit) = (text, Some(self.special_text(Special::FieldSeparator)));
    }

    fn fields(&mut self) -> Result<&mut Vec<Value>> {
        if let Some(separator) = self.unsplit.take() {
            let record = self.record();
            self.fields = if self.special_text(Special::RecordSeparator).is_empty() {
                // In a paragraph, each line break ends a field too.
                record.split_str("\n").map(|line| self.split(line, &separator)).collect::<Result<Vec<_>>>()?.concat()
            } else {
                self.split(&record, &separator)?
            };
        }
        Ok(&mut self.fields)
    }

    fn join_fields(&mut self) {
        let texts = self.fields.iter().map(|field| self.text(field));
        self.record = bstr::join(self.special_text(Special::OutputFieldSeparator), texts).into();
    }

    fn variable(&mut self, slot: Slot) -> &mut Value {
        match slot {
            Slot::Global(at) => &mut self.globals[at],
            Slot::Local(at) => &mut self.stack[self.base + at],
        }
    }

    /// The variable's value. One that has none becomes an empty array, which whoever gets it may fill.
    pub fn share(&mut self, slot: Slot) -> Result<Value> {
        match self.variable(slot) {
            unset @ Value::Unset if !is_field_count(slot) => *unset = Value::Array(Array::default()),
            _ if is_field_count(slot) => return self.load(Place::Variable(slot), &Value::Unset),
            _ => {}
        }
        Ok(self.variable(slot).clone())
    }

    pub fn array(&mut self, slot: Slot) -> Result<Array> {
        if let Value::Array(array) = self.share(slot)? { Ok(array) } else { Err("a scalar is used as an array".into()) }
    }

    /// Takes the place's key from the stack, if it has one.
    pub fn pop_key(&mut self, place: Place) -> Value {
        if let Place::Variable(_) = place { Value::Unset } else { self.pop() }
    }

    pub fn load(&mut self, place: Place, key: &Value) -> Result<Value> {
        Ok(match place {
            Place::Variable(slot) if is_field_count(slot) => Value::count(self.fields()?.len()),
            Place::Variable(slot) => match self.variable(slot) {
                Value::Array(array) if !array.borrow().is_empty() => return Err("an array is used as a scalar".into()),
                value => value.clone(),
            },
            Place::Element(slot) => self.array(slot)?.borrow_mut().entry(self.text(key)).or_default().clone(),
            Place::Field => match field_number(key)? {
                0 => Value::Input(self.record()),
                number => self.fields()?.get(number - 1).cloned().unwrap_or_else(|| Value::input(b"")),
            },
        })
    }

    pub fn store(&mut self, place: Place, key: &Value, value: Value) -> Result {
        let value = if let Value::Array(_) = value { Value::Unset } else { value };
        match place {
            Place::Variable(slot) if is_field_count(slot) => {
                self.fields()?.resize(field_number(&value)?, Value::Unset);
                self.join_fields();
            }
            Place::Variable(slot) => *self.variable(slot) = value,
            Place::Element(slot) => drop(self.array(slot)?.borrow_mut().insert(self.text(key), value)),
            Place::Field => match field_number(key)? {
                0 => self.set_record(self.text(&value)),
                number => {
                    let fields = self.fields()?;
                    fields.resize(fields.len().max(number), Value::Unset);
                    fields[number - 1] = value;
                    self.join_fields();
                }
            },
        }
        Ok(())
    }
}

fn is_field_count(slot: Slot) -> bool {
    matches!(slot, Slot::Global(at) if at == Special::FieldCount as usize)
}

fn field_number(value: &Value) -> Result<usize> {
    let number = value.number().trunc();
    if (0.0..MAX_FIELDS).contains(&number) {
        Ok(number as usize)
    } else {
        Err(format!("there is no field {number}").into())
    }
}
