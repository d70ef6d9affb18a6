//! The values of awk.

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::text::units::{float_length, leading_float};

pub type Text = Rc<[u8]>;
pub type Array = Rc<RefCell<IndexMap<Text, Value>>>;

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Unset,
    Number(f64),
    Text(Text),
    /// Text from outside the program, which compares as a number if it looks like one.
    Input(Text),
    /// An empty one may be a variable that was passed to a function before it had any value.
    Array(Array),
}

impl Value {
    pub fn text(bytes: &[u8]) -> Self {
        Self::Text(bytes.into())
    }

    pub fn input(bytes: &[u8]) -> Self {
        Self::Input(bytes.into())
    }

    pub fn count(count: usize) -> Self {
        Self::Number(count as f64)
    }

    pub fn truth(holds: bool) -> Self {
        Self::count(holds.into())
    }

    pub fn number(&self) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Text(text) | Self::Input(text) => leading_float(text).unwrap_or(0.0),
            Self::Unset | Self::Array(_) => 0.0,
        }
    }

    pub fn is_numeric(&self) -> bool {
        match self {
            Self::Text(_) => false,
            Self::Input(text) => {
                !text.trim_ascii().is_empty() && float_length(text.trim_ascii()) == text.trim_ascii().len()
            }
            _ => true,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Text(text) | Self::Input(text) if !self.is_numeric() => !text.is_empty(),
            _ => self.number() != 0.0,
        }
    }
}
