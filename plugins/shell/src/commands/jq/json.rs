//! A JSON value. jaq's own changes the order of keys on a removal, cannot assign below `null`, and shows 4/2 as `2.0`.

use std::cmp::Ordering;
use std::rc::Rc;

use indexmap::IndexMap;

pub type Text = Rc<[u8]>;
pub type Object = IndexMap<Text, Json>;

#[derive(Clone, Default)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    /// With its spelling, until it is changed. That keeps a long id whole.
    Number(f64, Option<Rc<str>>),
    Text(Text),
    Array(Rc<Vec<Json>>),
    Object(Rc<Object>),
}

impl Json {
    pub fn text(bytes: &[u8]) -> Self {
        Self::Text(bytes.into())
    }

    pub fn object<'a>(entries: impl IntoIterator<Item = (&'a [u8], Self)>) -> Self {
        Self::Object(Rc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }

    pub fn number(&self) -> Option<f64> {
        if let Self::Number(value, _) = self { Some(*value) } else { None }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Number(..) => 2,
            Self::Text(_) => 3,
            Self::Array(_) => 4,
            Self::Object(_) => 5,
        }
    }

    pub fn has_type_of(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

pub fn sorted(object: &Object) -> Vec<(&Text, &Json)> {
    let mut entries: Vec<_> = object.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    entries
}

impl Ord for Json {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(one), Self::Bool(other)) => one.cmp(other),
            (Self::Number(one, _), Self::Number(other, _)) => {
                one.partial_cmp(other).unwrap_or(other.is_nan().cmp(&one.is_nan()))
            }
            (Self::Text(one), Self::Text(other)) => one.cmp(other),
            (Self::Array(one), Self::Array(other)) => one.cmp(other),
            (Self::Object(one), Self::Object(other)) => {
                let (one, other) = (sorted(one), sorted(other));
                one.iter().map(|entry| entry.0).cmp(other.iter().map(|entry| entry.0)).then_with(|| one.cmp(&other))
            }
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Json {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Json {}

impl From<bool> for Json {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<f64> for Json {
    fn from(value: f64) -> Self {
        Self::Number(value, None)
    }
}

impl From<isize> for Json {
    fn from(value: isize) -> Self {
        Self::from(value as f64)
    }
}

impl From<usize> for Json {
    fn from(value: usize) -> Self {
        Self::from(value as f64)
    }
}

impl From<String> for Json {
    fn from(text: String) -> Self {
        Self::text(text.as_bytes())
    }
}

/// A slice, as a part of a path.
impl From<std::ops::Range<Option<Self>>> for Json {
    fn from(range: std::ops::Range<Option<Self>>) -> Self {
        Self::object([(&b"start"[..], range.start.unwrap_or_default()), (b"end", range.end.unwrap_or_default())])
    }
}

impl FromIterator<Self> for Json {
    fn from_iter<Items: IntoIterator<Item = Self>>(items: Items) -> Self {
        Self::Array(Rc::new(items.into_iter().collect()))
    }
}
