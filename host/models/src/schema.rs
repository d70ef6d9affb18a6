//! Rewrites a tool's JSON Schema into one that every API takes: one schema that is refused fails the whole request.
//!
//! The result may admit more than the original. That is safe, since the gate checks arguments against the original.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

const ALTERNATIVES: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// Keywords that some API refuses, and that tell a model little.
const DROPPED: [&str; 7] =
    ["$schema", "$id", "not", "propertyNames", "patternProperties", "minContains", "maxContains"];
const JSON_TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

pub(crate) fn portable(original: &Value) -> Value {
    let mut root = original.as_object().cloned().unwrap_or_default();
    flatten_root(&mut root, original);
    drop_odd_parameters(&mut root);
    let mut root = Value::Object(root);
    simplify(&mut root);
    root
}

/// OpenAI and Anthropic want the root to be one object with `properties`, so its alternatives are merged into it.
fn flatten_root(root: &mut Schema, original: &Value) {
    let mut branches = Vec::new();
    if let Some(path) = root.shift_remove("$ref") {
        branches.push(json!({ "$ref": path }));
    }
    for keyword in ALTERNATIVES {
        if let Some(Value::Array(listed)) = root.shift_remove(keyword) {
            branches.extend(listed);
        }
    }
    root.shift_remove("enum");
    root.shift_remove("const");
    root.insert("type".into(), "object".into());

    let mut variants: Vec<(&String, &Value)> = Vec::new();
    let mut followed = HashSet::new();
    for branch in &branches {
        // Each definition counts once, or a small schema could grow without bound.
        let target = match branch["$ref"].as_str() {
            Some(path) if !followed.insert(path) => continue,
            Some(path) => definition(original, path),
            None => branch,
        };
        variants.extend(target["properties"].as_object().into_iter().flatten());
    }
    let mut merged = Schema::new();
    for (name, schema) in variants {
        if let Value::Array(known) = merged.entry(name).or_insert_with(|| json!([]))
            && known.last() != Some(schema)
        {
            known.push(schema.clone());
        }
    }
    let mut properties = root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for (name, mut known) in merged {
        let schema = if known.get(1).is_none() { known[0].take() } else { json!({ "anyOf": known }) };
        properties.entry(name).or_insert(schema);
    }
    root.insert("properties".into(), properties.into());
}

/// What a reference such as `#/$defs/Name` leads to; null for any other kind.
fn definition<'a>(root: &'a Value, path: &str) -> &'a Value {
    match path.strip_prefix("#/").and_then(|path| path.split_once('/')) {
        Some((list, name)) => &root[list][name],
        None => &Value::Null,
    }
}

/// Anthropic refuses a parameter whose name is outside this alphabet, so the description tells of it instead.
fn drop_odd_parameters(root: &mut Schema) {
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b))
    };
    let Some(Value::Object(properties)) = root.get_mut("properties") else { return };
    let (plain, odd): (Schema, Schema) = std::mem::take(properties).into_iter().partition(|(name, _)| is_plain(name));
    *properties = plain;
    if odd.is_empty() {
        return;
    }
    if let Some(Value::Array(required)) = root.get_mut("required") {
        required.retain(|name| name.as_str().is_some_and(is_plain));
    }
    root.shift_remove("additionalProperties");
    let earlier = root.get("description").and_then(Value::as_str).unwrap_or_default();
    let description = format!("{earlier} Further parameters: {}", Value::Object(odd));
    root.insert("description".into(), description.trim_start().into());
}

fn simplify(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        // `true` is a schema too, but not to every API.
        *schema = json!({});
        return;
    };
    keywords.retain(|keyword, _| !DROPPED.contains(&keyword.as_str()));
    // Moonshot refuses anything beside a reference.
    if keywords.contains_key("$ref") {
        keywords.retain(|keyword, _| keyword == "$ref");
        return;
    }
    // OpenAI compiles patterns with Python's engine, which lacks Unicode classes and JavaScript's named groups.
    let pattern = keywords.get("pattern").and_then(Value::as_str).unwrap_or_default();
    if ["\\p", "\\P", "(?<"].iter().any(|feature| pattern.contains(feature)) {
        keywords.shift_remove("pattern");
    }
    add_missing_items(keywords);
    add_types_to_choices(keywords);
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            (keyword, Value::Object(named)) if keyword == "properties" || DEFINITIONS.contains(&keyword) => {
                named.values_mut().for_each(simplify);
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(listed)) => listed.iter_mut().for_each(simplify),
            ("items", schema) | ("additionalProperties", schema @ Value::Object(_)) => simplify(schema),
            _ => {}
        }
    }
}

/// OpenAI refuses an array without `items`, even a tuple that has `prefixItems`.
fn add_missing_items(keywords: &mut Schema) {
    // Older drafts spell a tuple as a list under `items`.
    if keywords.get("items").is_some_and(Value::is_array)
        && let Some(positions) = keywords.shift_remove("items")
    {
        keywords.shift_remove("additionalItems");
        keywords.insert("prefixItems".into(), positions);
    }
    let is_array = match keywords.get("type") {
        Some(Value::Array(types)) => types.iter().any(|name| name == "array"),
        Some(name) => name == "array",
        None => keywords.contains_key("prefixItems"),
    };
    if is_array {
        keywords.entry("items").or_insert_with(|| json!({}));
    }
}

/// Moonshot knows no `const`, wants a type beside `enum`, and wants it inside an `anyOf` rather than beside it.
fn add_types_to_choices(keywords: &mut Schema) {
    if let Some(only) = keywords.shift_remove("const") {
        keywords.insert("enum".into(), json!([only]));
    }
    if let Some(Value::Array(choices)) = keywords.get("enum")
        && let Some(first) = choices.first().map(type_of)
        && choices.iter().all(|choice| type_of(choice) == first)
    {
        keywords.entry("type").or_insert(first.into());
    }
    if !keywords.contains_key("anyOf") {
        return;
    }
    // Only one plain type is copied. Anything longer could make the schema grow with each branch.
    let shared = keywords.shift_remove("type").filter(|name| JSON_TYPES.iter().any(|known| name == known));
    if let (Some(shared), Some(Value::Array(branches))) = (shared, keywords.get_mut("anyOf")) {
        for branch in branches.iter_mut().filter_map(Value::as_object_mut) {
            branch.entry("type").or_insert(shared.clone());
        }
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parameter(schema: Value) -> Value {
        portable(&json!({ "type": "object", "properties": { "a": schema } }))["properties"]["a"].take()
    }

    #[test]
    fn every_array_gets_items_at_any_depth() {
        let pair = json!([{ "type": "string" }, { "type": "array" }]);
        let wanted = json!({ "type": "array", "prefixItems": [{ "type": "string" }, { "type": "array", "items": {} }], "items": {} });
        assert_eq!(parameter(json!({ "type": "array", "prefixItems": pair })), wanted);
        assert_eq!(parameter(json!({ "type": "array", "items": pair })), wanted);
        assert_eq!(parameter(json!({ "type": "array", "prefixItems": pair, "items": false })), wanted);
        assert_eq!(
            parameter(json!({ "anyOf": [{ "type": ["array", "null"] }] })),
            json!({ "anyOf": [{ "type": ["array", "null"], "items": {} }] })
        );
    }

    #[test]
    fn alternatives_at_the_root_become_one_object() {
        let original = json!({
            "oneOf": [{ "properties": { "op": { "const": "get" }, "id": { "type": "string" } } }, { "$ref": "#/$defs/Put" }],
            "$defs": { "Put": { "properties": { "op": { "const": "put" } } } },
        });
        let offered = portable(&original);
        let ops = ["get", "put"].map(|op| json!({ "enum": [op], "type": "string" }));
        assert_eq!(offered["properties"], json!({ "op": { "anyOf": ops }, "id": { "type": "string" } }));
        assert_eq!((offered.get("oneOf"), &offered["type"]), (None, &json!("object")));
        assert_eq!(portable(&json!(true)), json!({ "type": "object", "properties": {} }));
    }

    #[test]
    fn a_schema_that_repeats_its_references_does_not_grow() {
        let definition = |letter: &str| json!({ "properties": { "a": { "description": letter.repeat(1000) } } });
        let branches: Vec<_> =
            ["#/$defs/A", "#/$defs/B"].repeat(500).iter().map(|path| json!({ "$ref": path })).collect();
        let original = json!({ "anyOf": branches, "$defs": { "A": definition("a"), "B": definition("b") } });
        assert!(portable(&original).to_string().len() < 5000);
    }

    #[test]
    fn a_parameter_that_is_named_like_a_keyword_stays() {
        let original =
            json!({ "type": "object", "properties": { "not": {}, "const": {}, "pattern": { "type": "string" } } });
        assert_eq!(portable(&original), original);
    }

    #[test]
    fn what_an_api_cannot_read_is_left_to_the_gate() {
        assert_eq!(parameter(json!({ "type": "string", "pattern": r"^\p{L}+$" })), json!({ "type": "string" }));
        assert_eq!(parameter(json!({ "$ref": "#/$defs/A", "description": "x" })), json!({ "$ref": "#/$defs/A" }));
        let odd =
            json!({ "properties": { "名": { "type": "string" } }, "required": ["名"], "additionalProperties": false });
        let description = r#"Further parameters: {"名":{"type":"string"}}"#;
        assert_eq!(
            portable(&odd),
            json!({ "type": "object", "properties": {}, "required": [], "description": description })
        );
    }
}
