//! A compiled awk program.

use std::collections::BTreeMap;

use super::value::{Text, Value};

pub type Code = Vec<Step>;

/// The variables that awk itself uses. Each has its place in this list as its slot.
pub const SPECIAL: [&str; 16] = [
    "NF", "NR", "FNR", "FS", "OFS", "ORS", "RS", "SUBSEP", "RSTART", "RLENGTH", "CONVFMT", "OFMT", "FILENAME",
    "ENVIRON", "ARGC", "ARGV",
];

#[derive(Clone, Copy)]
pub enum Special {
    FieldCount,
    RecordNumber,
    FileRecordNumber,
    FieldSeparator,
    OutputFieldSeparator,
    OutputRecordSeparator,
    RecordSeparator,
    SubscriptSeparator,
    MatchStart,
    MatchLength,
    ConversionFormat,
    OutputFormat,
    FileName,
    Environment,
    ArgumentCount,
    Arguments,
}

#[derive(Default)]
pub struct Program {
    pub begin: Code,
    pub main: Code,
    pub end: Code,
    pub reads_input: bool,
    pub globals: Vec<String>,
    /// Each with the number of its parameters.
    pub functions: BTreeMap<String, (usize, Code)>,
}

#[derive(Clone, Copy)]
pub enum Slot {
    Global(usize),
    Local(usize),
}

/// An element's key, or a field's number, is on the stack.
#[derive(Clone, Copy)]
pub enum Place {
    Variable(Slot),
    Element(Slot),
    Field,
}

/// A jump counts from the step after it.
#[derive(Clone)]
pub enum Step {
    Push(Value),
    Pop,
    Load(Place),
    /// Pushes a variable that may be, or become, an array.
    Share(Slot),
    /// With the operator of `+=` and its kin.
    Store(Place, Option<u8>),
    Increment {
        place: Place,
        by: f64,
        gives_old: bool,
    },
    Arithmetic(u8),
    Compare(&'static str),
    Not,
    Concatenate,
    /// Joins so many subscripts.
    Join(usize),
    Match,
    MatchRecord(Text),
    Contains(Slot),
    Delete {
        array: Slot,
        has_key: bool,
    },
    /// Pushes the keys, which `NextKey` takes one by one. It jumps when there are no more.
    Keys(Slot),
    NextKey(isize),
    Jump(isize),
    JumpUnless(isize),
    Call(String, usize),
    BuiltIn(&'static str, usize),
    Substitute {
        place: Place,
        is_global: bool,
    },
    /// The redirect is one of `>`, `>>` and `|`.
    Print {
        count: usize,
        has_format: bool,
        redirect: Option<&'static str>,
    },
    /// The source is `<` or `|`, whose name is on the stack above the place's key.
    Getline {
        place: Option<Place>,
        source: Option<&'static str>,
    },
    Return,
    Next,
    NextFile,
    Exit {
        has_status: bool,
    },
    /// These become jumps when their loop is compiled.
    Break,
    Continue,
}

/// Runs `first` if `condition` holds, and else `second`.
pub fn choose(condition: Code, first: Code, second: Code) -> Code {
    let skips = [Step::JumpUnless(first.len() as isize + 1), Step::Jump(second.len() as isize)];
    [&condition[..], &skips[..1], &first, &skips[1..], &second].concat()
}

pub fn number(value: f64) -> Code {
    vec![Step::Push(Value::Number(value))]
}
