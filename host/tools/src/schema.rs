//! Checks a value against the cheap keywords of a JSON Schema (draft 2020-12).
//!
//! A plugin's schema runs in the host, outside every limit, and a few references or patterns can describe an enormous
//! amount of work. So those keywords are left out, which refuses nothing valid, and the steps of a check are
//! counted.

use std::cell::Cell;
use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use serde_json::{Map, Number, Value};

/// The names that `type` takes, in the order that messages list them.
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
/// A message lists the choices of an `enum` in full up to this many.
const MAX_LISTED_CHOICES: usize = 3;

/// A schema that is ready to check values.
#[derive(Debug, Default)]
pub(crate) struct Schema {
    /// In the order that they are checked.
    rules: Vec<Rule>,
}

/// Why a schema cannot be used.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum SchemaError {
    #[error("its schema is invalid: a schema must be an object or a boolean")]
    NotASchema,
    #[error("its schema is invalid: `{keyword}` must be {expected}")]
    Malformed { keyword: &'static str, expected: &'static str },
}

/// The first way in which a value breaks a schema. It names places and keys, and never quotes the value.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Mismatch {
    message: String,
}

#[derive(Debug)]
enum Rule {
    /// The schema `false`.
    Never,
    Type(Vec<&'static str>),
    Const(Value),
    Enum(Choices),
    Minimum(Number),
    Maximum(Number),
    MinLength(usize),
    MaxLength(usize),
    MinItems(usize),
    MaxItems(usize),
    Required(Vec<String>),
    Properties {
        named: HashMap<String, Schema>,
        others: Schema,
    },
    Items {
        leading: Vec<Schema>,
        others: Schema,
    },
    AllOf(Vec<Schema>),
    AnyOf(Vec<Schema>),
}

/// The values of an `enum`.
#[derive(Debug)]
struct Choices {
    all: Vec<Value>,
    /// The strings among them, since a list of names may be long.
    strings: HashSet<String>,
}

/// A mismatch that is not yet put into words. It only borrows, because `anyOf` throws most of them away.
struct Fault<'a> {
    /// From the place at fault out to the root.
    path: Vec<Step<'a>>,
    problem: Problem<'a>,
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

enum Problem<'a> {
    Never,
    Type(&'a [&'static str]),
    Const(&'a Value),
    Enum(&'a [Value]),
    TooSmall(&'a Number),
    TooLarge(&'a Number),
    TooShort(usize),
    TooLong(usize),
    TooFewItems(usize),
    TooManyItems(usize),
    MissingKey(&'a str),
    UnexpectedKey(&'a str),
    NoBranchFits,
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
    pub(crate) fn new(schema: &Value) -> Result<Self, SchemaError> {
        let rules = match schema {
            Value::Bool(true) => Vec::new(),
            Value::Bool(false) => vec![Rule::Never],
            Value::Object(keywords) => Keywords(keywords).rules()?,
            _ => return Err(SchemaError::NotASchema),
        };
        Ok(Self { rules })
    }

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

/// One object of a schema, as it was written.
struct Keywords<'a>(&'a Map<String, Value>);

impl Keywords<'_> {
    fn rules(&self) -> Result<Vec<Rule>, SchemaError> {
        const COUNT: &str = "a whole number that is not negative";
        let rules = [
            self.read("type", "the name of a type, or a list of different ones", read_types)?.map(Rule::Type),
            self.0.get("const").cloned().map(Rule::Const),
            self.read("enum", "a list", Choices::read)?.map(Rule::Enum),
            self.read("minimum", "a number", |value| value.as_number().cloned())?.map(Rule::Minimum),
            self.read("maximum", "a number", |value| value.as_number().cloned())?.map(Rule::Maximum),
            self.read("minLength", COUNT, read_count)?.map(Rule::MinLength),
            self.read("maxLength", COUNT, read_count)?.map(Rule::MaxLength),
            self.read("minItems", COUNT, read_count)?.map(Rule::MinItems),
            self.read("maxItems", COUNT, read_count)?.map(Rule::MaxItems),
            self.read("required", "a list of different strings", read_names)?.map(Rule::Required),
            self.properties()?,
            self.items()?,
            self.schemas("allOf")?.map(Rule::AllOf),
            self.schemas("anyOf")?.map(Rule::AnyOf),
            // With keywords left out, more than one branch may fit a valid value.
            self.schemas("oneOf")?.map(Rule::AnyOf),
        ];
        Ok(rules.into_iter().flatten().collect())
    }

    /// `parse` returns `None` for a value that is not what is `expected`.
    fn read<T>(
        &self,
        keyword: &'static str,
        expected: &'static str,
        parse: fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, SchemaError> {
        let Some(value) = self.0.get(keyword) else { return Ok(None) };
        parse(value).map(Some).ok_or(SchemaError::Malformed { keyword, expected })
    }

    fn schemas(&self, keyword: &'static str) -> Result<Option<Vec<Schema>>, SchemaError> {
        let Some(Value::Array(schemas)) = self.0.get(keyword) else { return Ok(None) };
        if schemas.is_empty() {
            return Err(SchemaError::Malformed { keyword, expected: "a list of at least one schema" });
        }
        let schemas = schemas.iter().map(Schema::new).collect::<Result<_, _>>()?;
        Ok(Some(schemas))
    }

    fn properties(&self) -> Result<Option<Rule>, SchemaError> {
        let mut named = HashMap::new();
        if let Some(Value::Object(properties)) = self.0.get("properties") {
            for (name, schema) in properties {
                named.insert(name.clone(), Schema::new(schema)?);
            }
        }
        let others = match self.0.get("additionalProperties") {
            // Only the patterns could tell which keys are additional.
            Some(schema) if !self.0.contains_key("patternProperties") => Schema::new(schema)?,
            _ => Schema::default(),
        };
        let has_effect = !named.is_empty() || !others.rules.is_empty();
        Ok(has_effect.then_some(Rule::Properties { named, others }))
    }

    fn items(&self) -> Result<Option<Rule>, SchemaError> {
        let leading = self.schemas("prefixItems")?.unwrap_or_default();
        let others = match self.0.get("items") {
            // Older drafts allow a list here, which is left out.
            Some(schema @ (Value::Object(_) | Value::Bool(_))) => Schema::new(schema)?,
            _ => Schema::default(),
        };
        let has_effect = !leading.is_empty() || !others.rules.is_empty();
        Ok(has_effect.then_some(Rule::Items { leading, others }))
    }
}

fn read_types(value: &Value) -> Option<Vec<&'static str>> {
    let names = match value {
        Value::Array(names) => names,
        name => std::slice::from_ref(name),
    };
    let known: Vec<_> = TYPES.into_iter().filter(|known| names.iter().any(|name| name == known)).collect();
    // An unknown or repeated name makes the lengths differ.
    (!known.is_empty() && known.len() == names.len()).then_some(known)
}

fn read_count(value: &Value) -> Option<usize> {
    let count = value.as_f64()?;
    (count >= 0.0 && count.fract() == 0.0).then_some(count as usize)
}

fn read_names(value: &Value) -> Option<Vec<String>> {
    let names: Vec<&str> = value.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?;
    let distinct: HashSet<_> = names.iter().collect();
    (distinct.len() == names.len()).then(|| names.iter().map(ToString::to_string).collect())
}

impl Choices {
    fn read(value: &Value) -> Option<Self> {
        let all = value.as_array()?.clone();
        let strings = all.iter().filter_map(Value::as_str).map(String::from).collect();
        Some(Self { all, strings })
    }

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

impl<'a> Fault<'a> {
    fn new(problem: Problem<'a>) -> Self {
        Self { path: Vec::new(), problem }
    }

    fn under(mut self, step: Step<'a>) -> Self {
        self.path.push(step);
        self
    }

    /// The place at fault, as a JSON Pointer.
    fn pointer(&self) -> String {
        let steps = self.path.iter().rev().map(|step| match step {
            Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Step::Index(index) => format!("/{index}"),
        });
        steps.collect()
    }

    fn message(&self) -> String {
        let value = format!("the value at `{}`", self.pointer());
        let counted = creel_core::text::counted;
        match self.problem {
            Problem::Never => format!("False schema does not allow {value}"),
            Problem::Type([name]) => format!("{value} is not of type \"{name}\""),
            Problem::Type(names) => format!("{value} is not of types \"{}\"", names.join("\", \"")),
            Problem::Const(expected) => format!("{expected} was expected"),
            Problem::Enum([]) => format!("Empty \"enum\" does not allow {value}"),
            Problem::Enum(choices) => format!("{value} is not one of {}", list_choices(choices)),
            Problem::TooSmall(limit) => format!("{value} is less than the minimum of {limit}"),
            Problem::TooLarge(limit) => format!("{value} is greater than the maximum of {limit}"),
            Problem::TooShort(limit) => format!("{value} is shorter than {}", counted(limit, "character")),
            Problem::TooLong(limit) => format!("{value} is longer than {}", counted(limit, "character")),
            Problem::TooFewItems(limit) => format!("{value} has less than {}", counted(limit, "item")),
            Problem::TooManyItems(limit) => format!("{value} has more than {}", counted(limit, "item")),
            Problem::MissingKey(key) => format!("{} is a required property", Value::from(key)),
            Problem::UnexpectedKey(key) => format!("Additional properties are not allowed ('{key}' was unexpected)"),
            Problem::NoBranchFits => {
                format!("{value} is not valid under any of the schemas listed in the 'anyOf' keyword")
            }
        }
    }
}

fn list_choices(choices: &[Value]) -> String {
    match choices {
        [first, second, rest @ ..] if choices.len() > MAX_LISTED_CHOICES => {
            format!("{first}, {second} or {} other candidates", rest.len())
        }
        [first, second, third] => format!("{first}, {second} or {third}"),
        _ => choices.iter().map(Value::to_string).collect::<Vec<_>>().join(" or "),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(schema: &Value, value: &Value) -> Result<(), String> {
        Schema::new(schema).unwrap().check(value).map_err(|mismatch| mismatch.to_string())
    }

    #[test]
    fn many_branches_for_each_of_many_items_are_refused_and_not_worked_through() {
        let long_text = json!("a".repeat(1 << 20));
        let schema = json!({ "anyOf": [{ "allOf": vec![json!({ "minLength": 1 }); 1000] }, true] });
        assert!(check(&schema, &long_text).unwrap_err().contains("takes too long"));
        assert_eq!(check(&json!({ "items": { "minLength": 1 } }), &json!(vec![long_text; 8])), Ok(()));
    }

    #[test]
    fn each_keyword_passes_what_fits_and_explains_what_does_not() {
        // Each row is a schema, a value that fits, one that does not, and the message with `@` for the place.
        let rows = json!([
            [{ "type": "integer" }, 2.0, 2.5, "@ is not of type \"integer\""],
            [{ "type": "number" }, 2, "2", "@ is not of type \"number\""],
            [{ "type": ["string", "null"] }, null, true, "@ is not of types \"null\", \"string\""],
            [{ "const": { "a": [1] } }, { "a": [1.0] }, { "a": [1, 2] }, "{\"a\":[1]} was expected"],
            [{ "const": { "a": 1 } }, { "a": 1 }, { "a": 1, "b": 1 }, "{\"a\":1} was expected"],
            [{ "enum": ["a", 1] }, 1.0, "1", "@ is not one of \"a\" or 1"],
            [{ "enum": ["a", "b", "c"] }, "c", 1, "@ is not one of \"a\", \"b\" or \"c\""],
            [{ "enum": [1, 2, 3, 4] }, 4, 5, "@ is not one of 1, 2 or 2 other candidates"],
            [{ "minimum": 1 }, 1, 0.5, "@ is less than the minimum of 1"],
            [{ "maximum": 1.5 }, 1.5, 2, "@ is greater than the maximum of 1.5"],
            [{ "minLength": 2 }, "ab", "é", "@ is shorter than 2 characters"],
            [{ "maxLength": 1.0 }, "é", "ab", "@ is longer than 1 character"],
            [{ "minItems": 1 }, [0], [], "@ has less than 1 item"],
            [{ "maxItems": 2 }, [0, 0], [0, 0, 0], "@ has more than 2 items"],
            [{ "required": ["a", "b"] }, { "a": 0, "b": null }, { "a": 0 }, "\"b\" is a required property"],
            [
                { "properties": { "a": true }, "additionalProperties": false }, { "a": 0 }, { "a": 0, "b": 0 },
                "Additional properties are not allowed ('b' was unexpected)"
            ],
            [
                { "additionalProperties": { "type": "null" } }, { "a": null }, { "a": 0 },
                "the value at `/a` is not of type \"null\""
            ],
            [
                { "prefixItems": [{ "type": "string" }], "items": false }, ["a"], ["a", "b"],
                "False schema does not allow the value at `/1`"
            ],
            [{ "allOf": [{ "minimum": 1 }, { "maximum": 2 }] }, 2, 3, "@ is greater than the maximum of 2"],
            [
                { "anyOf": [{ "type": "null" }, { "minimum": 1 }] }, 1, 0,
                "@ is not valid under any of the schemas listed in the 'anyOf' keyword"
            ],
            [
                { "oneOf": [{ "minimum": 1 }, { "minimum": 2 }] }, 2, 0,
                "@ is not valid under any of the schemas listed in the 'anyOf' keyword"
            ],
        ]);
        for row in rows.as_array().unwrap() {
            let message = row[3].as_str().unwrap().replace('@', "the value at ``");
            assert_eq!(check(&row[0], &row[1]), Ok(()), "{row}");
            assert_eq!(check(&row[0], &row[2]), Err(message), "{row}");
        }
    }

    #[test]
    fn a_mismatch_names_its_place_and_never_the_value() {
        let schema = json!({ "properties": { "a/~b": { "items": { "enum": ["x"] } } } });
        let outcome = check(&schema, &json!({ "a/~b": ["x", "secret"] }));
        assert_eq!(outcome, Err("the value at `/a~1~0b/1` is not one of \"x\"".into()));
    }

    #[test]
    fn a_keyword_about_one_type_lets_other_types_pass() {
        let schema = json!({ "minimum": 1, "minLength": 1, "minItems": 1, "required": ["a"], "items": false });
        assert_eq!(check(&schema, &json!(true)), Ok(()));
    }

    #[test]
    fn large_integers_are_compared_exactly() {
        let limit = 1_u64 << 53;
        for schema in [json!({ "maximum": limit }), json!({ "maximum": limit as f64 }), json!({ "const": limit })] {
            assert_eq!(check(&schema, &json!(limit)), Ok(()));
            assert!(check(&schema, &json!(limit + 1)).is_err(), "{schema}");
        }
    }

    #[test]
    fn malformed_keywords_are_rejected_at_any_depth() {
        let schemas = json!([
            7, { "type": "text" }, { "type": [] }, { "type": ["null", "null"] }, { "type": ["null", 1] }, { "enum": "a" },
            { "minimum": "1" }, { "maximum": null }, { "minLength": -1 }, { "maxLength": 1.5 }, { "minItems": "1" },
            { "maxItems": [] }, { "required": true }, { "required": [1] }, { "required": ["a", "a"] }, { "anyOf": [] },
            { "oneOf": [1] }, { "allOf": [] }, { "prefixItems": [] }, { "additionalProperties": "no" },
        ]);
        for schema in schemas.as_array().unwrap() {
            assert!(Schema::new(schema).is_err(), "{schema}");
            assert!(Schema::new(&json!({ "items": { "properties": { "a": schema } } })).is_err(), "{schema}");
        }
        let error = Schema::new(&json!({ "enum": "a" })).unwrap_err();
        assert_eq!(error.to_string(), "its schema is invalid: `enum` must be a list");
    }

    #[test]
    fn keywords_that_are_left_out_refuse_nothing() {
        let rows = json!([
            [{ "patternProperties": { "^a": true }, "additionalProperties": false }, { "ab": 0 }],
            [{ "items": [{ "type": "string" }] }, ["a", 0]],
            [{ "properties": [], "anyOf": {}, "format": 7 }, {}],
        ]);
        for row in rows.as_array().unwrap() {
            assert_eq!(check(&row[0], &row[1]), Ok(()), "{row}");
        }
    }

    #[test]
    fn a_schema_cannot_make_the_host_recurse_or_compile_patterns() {
        let schema = json!({
            "type": "object", "allOf": [{ "$ref": "#" }, { "$ref": "#" }], "not": { "$ref": "#" }, "required": ["a"],
            "properties": { "a": { "pattern": "\\p{L}{1000}{1000}" } },
        });
        assert_eq!(check(&schema, &json!({ "a": 1 })), Ok(()));
        assert!(check(&schema, &json!({})).is_err());
    }
}
