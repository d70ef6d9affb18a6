//! Reads a schema as it was written.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::rules::{Choices, Rule, Schema};

/// The names that `type` takes, in the order that messages list them.
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

/// Why a schema cannot be used.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum SchemaError {
    #[error("its schema is invalid: a schema must be an object or a boolean")]
    NotASchema,
    #[error("its schema is invalid: `{keyword}` must be {expected}")]
    Malformed { keyword: &'static str, expected: &'static str },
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
}
