//! A schema, in the form that checks use.

use std::collections::{HashMap, HashSet};

use serde_json::{Number, Value};

/// A schema that is ready to check values.
#[derive(Debug, Default)]
pub(crate) struct Schema {
    /// In the order that they are checked.
    pub(super) rules: Vec<Rule>,
}

#[derive(Debug)]
pub(super) enum Rule {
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
pub(super) struct Choices {
    pub all: Vec<Value>,
    /// The strings among them, since a list of names may be long.
    pub strings: HashSet<String>,
}
