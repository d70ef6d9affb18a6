use serde_json::{Value, json};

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
