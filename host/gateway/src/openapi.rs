//! Describes routes in OpenAPI 3.1, from the types of their handlers.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::Response;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::error::Failure;

/// Adds what a handler takes and returns to its operation.
pub type Describe = fn(&mut Operation<'_>);

/// An OpenAPI document in the making.
pub struct Document {
    paths: Value,
    schemas: SchemaGenerator,
}

impl Document {
    pub fn new() -> Self {
        let mut settings = SchemaSettings::draft07();
        settings.definitions_path = "#/components/schemas/".into();
        Self { paths: json!({}), schemas: settings.into_generator() }
    }

    pub fn add(&mut self, method: &str, path: &str, summary: &str, describe: Describe) {
        let mut operation =
            Operation { schemas: &mut self.schemas, parameters: Vec::new(), body: None, responses: Map::new() };
        describe(&mut operation);
        self.paths[path][method] = operation.finish(summary);
    }

    pub fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": { "title": "creel", "version": env!("CARGO_PKG_VERSION") },
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": self.schemas.take_definitions(true),
            },
            "security": [{ "token": [] }],
        })
    }
}

/// One method of one path.
pub struct Operation<'a> {
    schemas: &'a mut SchemaGenerator,
    parameters: Vec<Value>,
    body: Option<Value>,
    responses: Map<String, Value>,
}

impl Operation<'_> {
    /// Adds a parameter for each field of `T`. `place` and `style` are OpenAPI's `in` and `style`.
    fn add_parameters<T: JsonSchema>(&mut self, place: &str, style: &str) {
        let fields = T::json_schema(self.schemas).to_value();
        for (name, schema) in fields["properties"].as_object().into_iter().flatten() {
            let mut parameter = json!({ "in": place, "name": name, "schema": without_null(schema), "style": style });
            if let Some(description) = schema.get("description") {
                parameter["description"] = description.clone();
            }
            if fields["required"].as_array().is_some_and(|required| required.iter().any(|field| field == name)) {
                parameter["required"] = true.into();
            }
            self.parameters.push(parameter);
        }
    }

    /// What a request's body and a response have in common: JSON of the type `T`, and that type's description.
    fn json_content<T: JsonSchema>(&mut self) -> Value {
        let schema: Schema = self.schemas.subschema_for::<T>();
        let mut content = json!({ "content": { "application/json": { "schema": schema } } });
        if let Some(description) = T::json_schema(self.schemas).get("description") {
            content["description"] = description.clone();
        }
        content
    }

    fn finish(self, summary: &str) -> Value {
        let mut operation = json!({ "summary": summary });
        if !self.parameters.is_empty() {
            operation["parameters"] = self.parameters.into();
        }
        if let Some(body) = self.body {
            operation["requestBody"] = body;
        }
        operation["responses"] = self.responses.into();
        operation
    }
}

/// An optional parameter is left out, and is never `null`.
fn without_null(schema: &Value) -> Value {
    let mut schema = schema.clone();
    if let Some([kind, null]) = schema["type"].as_array().map(Vec::as_slice)
        && null == "null"
    {
        schema["type"] = kind.clone();
    }
    schema
}

/// A handler's argument.
pub trait Input {
    fn describe(_: &mut Operation<'_>) {}
}

impl<T> Input for State<T> {}

impl Input for HeaderMap {}

impl<T: JsonSchema> Input for Path<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.add_parameters::<T>("path", "simple");
    }
}

impl<T: JsonSchema> Input for Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.add_parameters::<T>("query", "form");
    }
}

impl<T: JsonSchema> Input for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        let mut body = operation.json_content::<T>();
        body["required"] = true.into();
        operation.body = Some(body);
    }
}

/// What a handler returns.
pub trait Output {
    fn describe(_: &mut Operation<'_>) {}
}

/// A stream or plain text, which has no schema.
impl Output for Response {}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        let mut response = operation.json_content::<T>();
        // OpenAPI requires a description of every response.
        if response.get("description").is_none() {
            response["description"] = "".into();
        }
        operation.responses.insert("200".into(), response);
    }
}

impl<T: Output> Output for Result<T, Failure> {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
        let mut response = operation.json_content::<Failure>();
        response["description"] = "An error.".into();
        operation.responses.insert("default".into(), response);
    }
}

/// An async function whose arguments and result can all be described.
pub trait Described<Arguments> {
    fn describe(operation: &mut Operation<'_>);
}

macro_rules! describe_handlers_of {
    ($($argument:ident),+) => {
        impl<Handler, Reply, $($argument: Input),+> Described<($($argument,)+)> for Handler
        where
            Handler: FnOnce($($argument),+) -> Reply,
            Reply: Future<Output: Output>,
        {
            fn describe(operation: &mut Operation<'_>) {
                $($argument::describe(operation);)+
                <Reply::Output as Output>::describe(operation);
            }
        }
    };
}

describe_handlers_of!(A);
describe_handlers_of!(A, B);
describe_handlers_of!(A, B, C);
describe_handlers_of!(A, B, C, D);
