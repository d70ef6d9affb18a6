//! Applies a schema to a value, within a budget of steps.

use std::cell::Cell;
use std::cmp::Ordering;
use std::collections::HashMap;

use serde_json::{Map, Number, Value};

use super::fault::{Fault, Problem, Step};
use super::rules::{Choices, Rule, Schema};

/// The first way in which a value breaks a schema. It names places and keys, and never quotes the value.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Mismatch {
    message: String,
}

/// Several times what the largest arguments take under an ordinary schema.
const MAX_STEPS: usize = 30_000_000;
/// Counting, hashing or comparing so much text is one step.
const BYTES_PER_STEP: usize = 16;

/// What a check may still do. Many branches, applied to each of many items, could otherwise take hours.
struct Steps {
    /// `None` once they have run out.
    left: Cell<Option<usize>>,
}

impl Steps {
    fn take(&self, count: usize) -> Result<(), Fault<'static>> {
        self.left.set(self.left.get().and_then(|left| left.checked_sub(count)));
        if self.left.get().is_some() { Ok(()) } else { Err(Fault::new(Problem::Never)) }
    }
}

/// The steps that it takes to look at all of `value`.
fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / BYTES_PER_STEP,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() / BYTES_PER_STEP + size(field)).sum(),
        _ => 0,
    }
}

impl Schema {
    pub(crate) fn check(&self, value: &Value) -> Result<(), Mismatch> {
        let steps = Steps { left: Cell::new(Some(MAX_STEPS)) };
        let verdict = self.apply(value, &steps);
        if steps.left.get().is_none() {
            return Err(Mismatch {
                message: "checking so much against this schema takes too long; send less at once".into(),
            });
        }
        verdict.map_err(|fault| Mismatch { message: fault.message() })
    }

    fn apply<'a>(&'a self, value: &'a Value, steps: &Steps) -> Result<(), Fault<'a>> {
        steps.take(1)?;
        for rule in &self.rules {
            steps.take(rule.cost(value))?;
            rule.apply(value, steps)?;
        }
        Ok(())
    }

    fn allows_nothing(&self) -> bool {
        matches!(self.rules[..], [Rule::Never])
    }
}

impl Choices {
    fn contains(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.strings.contains(text),
            _ => self.all.iter().any(|choice| are_equal(choice, value)),
        }
    }
}

impl Rule {
    /// Without the steps of the schemas that it holds.
    fn cost(&self, value: &Value) -> usize {
        match (self, value) {
            (Self::Const(expected), _) => size(expected),
            (Self::Enum(_) | Self::MinLength(_) | Self::MaxLength(_), Value::String(_)) => size(value),
            (Self::Enum(choices), _) => choices.all.iter().map(size).sum(),
            (Self::Required(names), _) => names.iter().map(|name| 1 + name.len() / BYTES_PER_STEP).sum(),
            (Self::Properties { .. }, Value::Object(given)) => {
                given.keys().map(|key| 1 + key.len() / BYTES_PER_STEP).sum()
            }
            _ => 1,
        }
    }

    /// A rule about one type of value lets every other type pass.
    fn apply<'a>(&'a self, value: &'a Value, steps: &Steps) -> Result<(), Fault<'a>> {
        let problem = match (self, value) {
            (Self::Never, _) => Problem::Never,
            (Self::Type(names), _) if !names.iter().any(|name| has_type(value, name)) => Problem::Type(names),
            (Self::Const(expected), _) if !are_equal(expected, value) => Problem::Const(expected),
            (Self::Enum(choices), _) if !choices.contains(value) => Problem::Enum(&choices.all),
            (Self::Minimum(limit), Value::Number(number)) if compare(number, limit).is_lt() => Problem::TooSmall(limit),
            (Self::Maximum(limit), Value::Number(number)) if compare(number, limit).is_gt() => Problem::TooLarge(limit),
            (Self::MinLength(limit), Value::String(text)) if text.chars().count() < *limit => Problem::TooShort(*limit),
            (Self::MaxLength(limit), Value::String(text)) if text.chars().count() > *limit => Problem::TooLong(*limit),
            (Self::MinItems(limit), Value::Array(items)) if items.len() < *limit => Problem::TooFewItems(*limit),
            (Self::MaxItems(limit), Value::Array(items)) if items.len() > *limit => Problem::TooManyItems(*limit),
            (Self::Required(names), Value::Object(given)) => return check_required(names, given),
            (Self::Properties { named, others }, Value::Object(given)) => {
                return check_properties(named, others, given, steps);
            }
            (Self::Items { leading, others }, Value::Array(items)) => {
                return check_items(leading, others, items, steps);
            }
            (Self::AllOf(schemas), _) => return schemas.iter().try_for_each(|schema| schema.apply(value, steps)),
            (Self::AnyOf(schemas), _) if schemas.iter().all(|schema| schema.apply(value, steps).is_err()) => {
                Problem::NoBranchFits
            }
            _ => return Ok(()),
        };
        Err(Fault::new(problem))
    }
}

fn check_required<'a>(names: &'a [String], given: &Map<String, Value>) -> Result<(), Fault<'a>> {
    match names.iter().find(|name| !given.contains_key(*name)) {
        Some(name) => Err(Fault::new(Problem::MissingKey(name))),
        None => Ok(()),
    }
}

fn check_properties<'a>(
    named: &'a HashMap<String, Schema>,
    others: &'a Schema,
    given: &'a Map<String, Value>,
    steps: &Steps,
) -> Result<(), Fault<'a>> {
    for (key, value) in given {
        let schema = match named.get(key) {
            Some(schema) => schema,
            None if others.allows_nothing() => return Err(Fault::new(Problem::UnexpectedKey(key))),
            None => others,
        };
        schema.apply(value, steps).map_err(|fault| fault.under(Step::Key(key)))?;
    }
    Ok(())
}

fn check_items<'a>(
    leading: &'a [Schema],
    others: &'a Schema,
    items: &'a [Value],
    steps: &Steps,
) -> Result<(), Fault<'a>> {
    for (index, item) in items.iter().enumerate() {
        let schema = leading.get(index).unwrap_or(others);
        schema.apply(item, steps).map_err(|fault| fault.under(Step::Index(index)))?;
    }
    Ok(())
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(_) if name == "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        Value::Number(_) => name == "number",
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

/// Unlike `==`, this takes 1 and 1.0 for the same number.
fn are_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => compare(left, right).is_eq(),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| are_equal(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            let is_in_right = |(key, value)| right.get::<String>(key).is_some_and(|other| are_equal(value, other));
            left.len() == right.len() && left.iter().all(is_in_right)
        }
        _ => left == right,
    }
}

/// Exact, also for integers that a float would round.
fn compare(left: &Number, right: &Number) -> Ordering {
    let float = |number: &Number| number.as_f64().unwrap_or_default();
    let whole = |number: &Number| number.as_i128().unwrap_or_else(|| float(number) as i128);
    match float(left).partial_cmp(&float(right)) {
        Some(Ordering::Equal) | None => whole(left).cmp(&whole(right)),
        Some(order) => order,
    }
}
