//! Variables, in the scopes of the running functions.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use indexmap::IndexMap;

use crate::system::error::{Bytes, Error, Result};

#[derive(Clone, Default)]
pub enum Value {
    /// Declared, but not set.
    #[default]
    None,
    Scalar(Bytes),
    Indexed(BTreeMap<i64, Bytes>),
    Keyed(IndexMap<Bytes, Bytes>),
}

pub enum Key {
    Number(i64),
    Text(Bytes),
}

#[derive(Clone, Default)]
pub struct Variable {
    /// Subshells share it until one of them changes it.
    pub value: Rc<Value>,
    /// The letters that `declare` takes, such as `x` for an exported variable.
    pub attributes: BTreeSet<u8>,
    /// Whether it still has the value that the shell began with. Programs have their own for those.
    pub is_made_up: bool,
}

impl Variable {
    pub fn has(&self, attribute: u8) -> bool {
        self.attributes.contains(&attribute)
    }
}

impl Value {
    pub fn list(items: impl IntoIterator<Item = Bytes>) -> Self {
        Self::Indexed((0..).zip(items).collect())
    }

    /// The index after the last one.
    pub fn end(&self) -> i64 {
        match self {
            Self::Scalar(_) => 1,
            Self::Indexed(items) => items.last_key_value().map_or(0, |(last, _)| last.saturating_add(1)),
            Self::None | Self::Keyed(_) => 0,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::None => 0,
            Self::Scalar(_) => 1,
            Self::Indexed(items) => items.len(),
            Self::Keyed(items) => items.len(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<&Bytes> {
        match (self, key) {
            (Self::Scalar(text), Key::Number(0)) => Some(text),
            (Self::Indexed(items), Key::Number(index)) => items.get(index),
            (Self::Keyed(items), Key::Text(key)) => items.get(key),
            _ => None,
        }
    }

    pub fn set(&mut self, key: Key, text: Bytes) {
        match (&mut *self, key) {
            (Self::Keyed(items), Key::Text(key)) => drop(items.insert(key, text)),
            (Self::Keyed(items), Key::Number(index)) => drop(items.insert(index.to_string().into(), text)),
            (Self::Indexed(items), Key::Number(index)) => drop(items.insert(index, text)),
            (_, Key::Number(index)) => *self = Self::Indexed((0..).zip(self.items()).chain([(index, text)]).collect()),
            (_, Key::Text(key)) => *self = Self::Keyed([(key, text)].into()),
        }
    }

    pub fn remove(&mut self, key: &Key) {
        match (&mut *self, key) {
            (Self::Keyed(items), Key::Text(key)) => drop(items.shift_remove(key)),
            (Self::Indexed(items), Key::Number(index)) => drop(items.remove(index)),
            (Self::Scalar(_), Key::Number(0)) => *self = Self::None,
            _ => {}
        }
    }

    pub fn keys(&self) -> Vec<Bytes> {
        match self {
            Self::None => Vec::new(),
            Self::Scalar(_) => vec![b"0".into()],
            Self::Indexed(items) => items.keys().map(|index| index.to_string().into()).collect(),
            Self::Keyed(items) => items.keys().cloned().collect(),
        }
    }

    pub fn items(&self) -> Vec<Bytes> {
        match self {
            Self::None => Vec::new(),
            Self::Scalar(text) => vec![text.clone()],
            Self::Indexed(items) => items.values().cloned().collect(),
            Self::Keyed(items) => items.values().cloned().collect(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Scope {
    pub variables: BTreeMap<String, Variable>,
    /// The other scopes hold the assignments before one command.
    pub is_function: bool,
}

#[derive(Clone)]
pub struct Variables {
    /// The global one first.
    pub scopes: Vec<Scope>,
}

impl Variables {
    pub fn exporting(pairs: impl IntoIterator<Item = (String, Variable)>) -> Self {
        Self { scopes: vec![Scope { variables: pairs.into_iter().collect(), is_function: false }] }
    }

    /// The variable of that very name, even if it refers to another.
    pub fn own(&self, name: &str) -> Option<&Variable> {
        self.scopes.iter().rev().find_map(|scope| scope.variables.get(name))
    }

    /// The name that `name` stands for, after any `declare -n`.
    fn resolve<'a>(&'a self, mut name: &'a str) -> &'a str {
        const MAX_REFERENCES: usize = 8;
        for _ in 0..MAX_REFERENCES {
            match self.own(name).filter(|variable| variable.has(b'n')).map(|variable| &*variable.value) {
                Some(Value::Scalar(target)) => name = str::from_utf8(target).unwrap_or(name),
                _ => break,
            }
        }
        name
    }

    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.own(self.resolve(name))
    }

    pub fn text(&self, name: &str) -> Option<&[u8]> {
        self.get(name)?.value.get(&Key::Number(0)).map(Vec::as_slice)
    }

    /// The variable, which is made global if it is new.
    pub fn entry(&mut self, name: &str) -> &mut Variable {
        let name = self.resolve(name).to_owned();
        let scope = self.scopes.iter().rposition(|scope| scope.variables.contains_key(&name)).unwrap_or(0);
        self.scopes[scope].variables.entry(name).or_default()
    }

    pub fn change(&mut self, name: &str) -> Result<&mut Value> {
        let variable = self.entry(name);
        if variable.has(b'r') {
            return Err(Error::Failed(format!("{name}: readonly variable")));
        }
        variable.is_made_up = false;
        Ok(Rc::make_mut(&mut variable.value))
    }

    pub fn set(&mut self, name: &str, text: impl Into<Bytes>) -> Result {
        match self.change(name)? {
            plain @ (Value::None | Value::Scalar(_)) => *plain = Value::Scalar(text.into()),
            array => array.set(Key::Number(0), text.into()),
        }
        Ok(())
    }

    pub fn unset(&mut self, name: &str) -> Result {
        self.change(name)?;
        let name = self.resolve(name).to_owned();
        if let Some(scope) = self.scopes.iter_mut().rfind(|scope| scope.variables.contains_key(&name)) {
            scope.variables.remove(&name);
            // A local variable stays local.
            scope.variables.extend(scope.is_function.then(|| (name, Variable::default())));
        }
        Ok(())
    }

    pub fn visible(&self) -> BTreeMap<&str, &Variable> {
        self.scopes.iter().flat_map(|scope| &scope.variables).map(|(name, variable)| (&**name, variable)).collect()
    }

    pub fn exported(&self) -> impl Iterator<Item = (&str, &Bytes, &Variable)> {
        self.visible().into_iter().filter_map(|(name, variable)| match &*variable.value {
            Value::Scalar(text) if variable.has(b'x') => Some((name, text, variable)),
            _ => None,
        })
    }

    pub fn exported_text(&self, name: &str) -> Option<&[u8]> {
        self.text(name).filter(|_| self.get(name).is_some_and(|variable| variable.has(b'x')))
    }

    pub fn export(&mut self, name: &str, text: impl Into<Bytes>) -> Result {
        self.entry(name).attributes.insert(b'x');
        self.set(name, text)
    }
}
