//! A parsed script.

use std::cell::OnceCell;
use std::rc::Rc;

use crate::system::error::Bytes;

pub type List = Vec<Rc<Chain>>;
pub type Word = Vec<Part>;

/// Pipelines that are joined by `&&` and `||`.
pub struct Chain {
    pub first: Pipeline,
    /// Each with whether it runs after a success.
    pub rest: Vec<(bool, Pipeline)>,
    pub in_background: bool,
}

pub struct Pipeline {
    pub is_negated: bool,
    pub is_timed: bool,
    pub stages: Vec<Command>,
}

pub struct Command {
    pub kind: Kind,
    pub redirects: Vec<Redirect>,
    pub line: usize,
}

pub enum Kind {
    Simple { assignments: Vec<Assignment>, words: Vec<Word> },
    Group(List),
    Subshell(List),
    If { branches: Vec<(List, List)>, otherwise: List },
    While { is_until: bool, condition: List, body: List },
    For { name: String, words: Option<Vec<Word>>, body: List },
    Counting { start: Word, condition: Word, step: Word, body: List },
    Case { subject: Word, arms: Vec<Arm> },
    Arithmetic(Word),
    Test(Condition),
    Function(String, Rc<List>),
}

pub struct Arm {
    pub patterns: Vec<Word>,
    pub body: List,
    /// `;;`, `;&` or `;;&`.
    pub end: &'static str,
}

/// What stands in `[[ … ]]`.
pub enum Condition {
    Unary(u8, Word),
    Binary(Word, &'static str, Word),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

pub const UNARY_TESTS: &[u8] = b"abcdefhnoprstvwxzLS";
pub const BINARY_TESTS: [&str; 15] =
    ["==", "=~", "!=", "=", "<", ">", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef"];

pub struct Assignment {
    pub name: String,
    pub index: Option<Word>,
    pub appends: bool,
    pub value: Assigned,
}

pub enum Assigned {
    Scalar(Word),
    /// Each element, with its key if one is given.
    Array(Vec<(Option<Word>, Word)>),
}

pub struct Redirect {
    pub descriptor: Option<u32>,
    /// Such as `>>` or `<&`.
    pub operator: &'static str,
    /// A heredoc's text comes after the line that announces it.
    pub target: Rc<OnceCell<Word>>,
}

#[derive(Clone)]
pub enum Part {
    Bare(Bytes),
    Quoted(Bytes),
    DoubleQuoted(Word),
    Parameter(Rc<Parameter>),
    Output(Rc<List>),
    Arithmetic(Word),
    Process {
        list: Rc<List>,
        is_read: bool,
    },
    /// An argument of `declare` or its kin.
    Assignment(Rc<Assignment>),
}

#[derive(Default)]
pub struct Parameter {
    pub name: String,
    pub index: Option<Word>,
    pub is_indirect: bool,
    pub operation: Operation,
}

#[derive(Default)]
pub enum Operation {
    #[default]
    Value,
    Length,
    /// `${!prefix*}`.
    Names,
    /// One of `-=?+`.
    Fallback {
        sign: u8,
        counts_empty: bool,
        word: Word,
    },
    /// One of `#`, `##`, `%` and `%%`.
    Trim(&'static str, Word),
    /// One of `/`, `//`, `/#` and `/%`.
    Replace(&'static str, Word, Word),
    /// One of `^`, `^^`, `,` and `,,`.
    Case(&'static str, Word),
    Slice(Word, Option<Word>),
    /// `${name@Q}` and its kin.
    Transform(u8),
}

/// The word's text, if it has no quotes or expansions.
pub fn bare(word: &[Part]) -> Option<&[u8]> {
    match word {
        [Part::Bare(text)] => Some(text),
        _ => None,
    }
}
