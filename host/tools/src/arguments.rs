//! Checks a call's arguments against its schema, after forgiving the slips whose meaning is certain.

use creel_core::text;
use serde_json::{Map, Value};

use crate::Tool;

const MAX_BYTES: usize = 8 << 20;

/// Names that other hosts give the same parameter.
const ALIASES: [(&str, &str); 7] = [
    ("filepath", "path"),
    ("oldstring", "oldText"),
    ("newstring", "newText"),
    ("cmd", "command"),
    ("patch", "input"),
    ("timeoutseconds", "timeout"),
    ("timeoutseconds", "runTimeoutSeconds"),
];

/// Why a call's arguments cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{tool} was not run: {why}. Its parameters are: {parameters}")]
pub(crate) struct WrongArguments {
    tool: String,
    why: String,
    parameters: String,
}

pub(crate) fn check(tool: &Tool, arguments: &str) -> Result<Value, WrongArguments> {
    let schema = &tool.spec.input_schema;
    let wrong = |why: &dyn std::fmt::Display| WrongArguments {
        tool: tool.spec.name.clone(),
        why: text::shorten(&why.to_string(), 500).into_owned(),
        parameters: text::listed(schema["properties"].as_object().into_iter().flat_map(Map::keys)),
    };
    if arguments.len() > MAX_BYTES {
        return Err(wrong(&"its arguments are over 8 MiB"));
    }
    let mut value = match arguments.trim() {
        "" | "null" => Value::Object(Map::new()),
        text => serde_json::from_str(text)
            .map_err(|error| wrong(&format_args!("its arguments are not valid JSON ({error})")))?,
    };
    forgive(schema, &mut value);
    if !value.is_object() || !creel_core::is_shallow(&value) {
        return Err(wrong(&"its arguments must be a JSON object that nests at most 64 deep"));
    }
    if !tool.traits.controls_host {
        let schema = tool.schema().map_err(|why| wrong(why))?;
        schema.check(&value).map_err(|mismatch| wrong(&mismatch))?;
    }
    Ok(value)
}

fn forgive(schema: &Value, value: &mut Value) {
    let parsed = |text: &str, is: fn(&Value) -> bool| serde_json::from_str(text.trim()).ok().filter(is);
    let mended = match (schema["type"].as_str().unwrap_or_default(), &*value) {
        ("integer" | "number", Value::String(text)) => parsed(text, Value::is_number),
        ("integer", Value::Number(number)) if number.is_f64() => {
            number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 1e15).map(|n| (n as i64).into())
        }
        ("boolean", Value::String(text)) => parsed(&text.to_lowercase(), Value::is_boolean),
        ("object", Value::String(text)) => parsed(text, Value::is_object),
        ("array", Value::String(text)) => parsed(text, Value::is_array).or_else(|| Some(vec![value.clone()].into())),
        ("string", Value::Number(number)) if !number.is_f64() => Some(number.to_string().into()),
        ("string", Value::String(text)) => {
            let choices = schema["enum"].as_array().map_or(&[][..], Vec::as_slice);
            let in_any_case = |choice: &&Value| choice.as_str().is_some_and(|choice| choice.eq_ignore_ascii_case(text));
            if choices.contains(value) { None } else { choices.iter().rfind(in_any_case).cloned() }
        }
        _ => None,
    };
    if let Some(mended) = mended {
        *value = mended;
    }
    match (value, schema["properties"].as_object()) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| forgive(&schema["items"], item)),
        (Value::Object(given), Some(known)) => forgive_keys(schema, known, given),
        _ => {}
    }
}

fn forgive_keys(schema: &Value, known: &Map<String, Value>, given: &mut Map<String, Value>) {
    let required = |key: &str| schema["required"].as_array().is_some_and(|keys| keys.iter().any(|name| name == key));
    given.retain(|key, value| !value.is_null() || required(key));
    let plain = |key: &str| key.replace(['_', '-'], "").to_lowercase();
    let unknown: Vec<String> =
        given.keys().filter(|key| !known.contains_key(*key)).take(known.len()).cloned().collect();
    for key in unknown {
        let spelt = plain(&key);
        let aliases = ALIASES.iter().filter(|(alias, _)| *alias == spelt).map(|(_, name)| *name);
        let meant = known
            .keys()
            .map(String::as_str)
            .filter(|name| plain(name) == spelt)
            .chain(aliases)
            .find(|name| known.contains_key(*name));
        if let Some(name) = meant.filter(|name| !given.contains_key(*name))
            && let Some(value) = given.remove(&key)
        {
            given.insert(name.into(), value);
        }
    }
    for (key, value) in given {
        if let Some(schema) = known.get(key) {
            forgive(schema, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn forgiven(mut value: Value) -> Value {
        let properties = json!({
            "path": { "type": "string" }, "maxChars": { "type": "integer" }, "all": { "type": "boolean" },
            "tags": { "type": "array", "items": { "type": "string", "enum": ["a"] } },
        });
        forgive(&json!({ "type": "object", "properties": properties }), &mut value);
        value
    }

    #[test]
    fn slips_with_one_meaning_are_forgiven() {
        let given = json!({ "file_path": 404, "max_chars": "10", "all": "True", "tags": "A", "other": null });
        assert_eq!(forgiven(given), json!({ "path": "404", "maxChars": 10, "all": true, "tags": ["a"] }));
        assert_eq!(forgiven(json!(r#"{"maxChars": 5.0}"#)), json!({ "maxChars": 5 }));
    }

    #[test]
    fn what_is_uncertain_is_left_for_the_schema_to_refuse() {
        let given = json!({ "path": "a", "file_path": "b", "maxChars": "ten", "all": "yes" });
        assert_eq!(forgiven(given.clone()), given);
    }
}
