//! Where and how a value breaks a schema, and the words for that.

use serde_json::{Number, Value};

/// A message lists the choices of an `enum` in full up to this many.
const MAX_LISTED_CHOICES: usize = 3;

/// A mismatch that is not yet put into words. It only borrows, because `anyOf` throws most of them away.
pub(super) struct Fault<'a> {
    /// From the place at fault out to the root.
    path: Vec<Step<'a>>,
    problem: Problem<'a>,
}

pub(super) enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

pub(super) enum Problem<'a> {
    Never,
    Type(&'a [&'static str]),
    Const(&'a Value),
    Enum(&'a [Value]),
    TooSmall(&'a Number),
    TooLarge(&'a Number),
    TooShort(usize),
    TooLong(usize),
    TooFewItems(usize),
    TooManyItems(usize),
    MissingKey(&'a str),
    UnexpectedKey(&'a str),
    NoBranchFits,
}

impl<'a> Fault<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        Self { path: Vec::new(), problem }
    }

    pub fn under(mut self, step: Step<'a>) -> Self {
        self.path.push(step);
        self
    }

    /// The place at fault, as a JSON Pointer.
    fn pointer(&self) -> String {
        let steps = self.path.iter().rev().map(|step| match step {
            Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Step::Index(index) => format!("/{index}"),
        });
        steps.collect()
    }

    pub fn message(&self) -> String {
        let value = format!("the value at `{}`", self.pointer());
        let counted = creel_core::text::counted;
        match self.problem {
            Problem::Never => format!("False schema does not allow {value}"),
            Problem::Type([name]) => format!("{value} is not of type \"{name}\""),
            Problem::Type(names) => format!("{value} is not of types \"{}\"", names.join("\", \"")),
            Problem::Const(expected) => format!("{expected} was expected"),
            Problem::Enum([]) => format!("Empty \"enum\" does not allow {value}"),
            Problem::Enum(choices) => format!("{value} is not one of {}", list_choices(choices)),
            Problem::TooSmall(limit) => format!("{value} is less than the minimum of {limit}"),
            Problem::TooLarge(limit) => format!("{value} is greater than the maximum of {limit}"),
            Problem::TooShort(limit) => format!("{value} is shorter than {}", counted(limit, "character")),
            Problem::TooLong(limit) => format!("{value} is longer than {}", counted(limit, "character")),
            Problem::TooFewItems(limit) => format!("{value} has less than {}", counted(limit, "item")),
            Problem::TooManyItems(limit) => format!("{value} has more than {}", counted(limit, "item")),
            Problem::MissingKey(key) => format!("{} is a required property", Value::from(key)),
            Problem::UnexpectedKey(key) => format!("Additional properties are not allowed ('{key}' was unexpected)"),
            Problem::NoBranchFits => {
                format!("{value} is not valid under any of the schemas listed in the 'anyOf' keyword")
            }
        }
    }
}

fn list_choices(choices: &[Value]) -> String {
    match choices {
        [first, second, rest @ ..] if choices.len() > MAX_LISTED_CHOICES => {
            format!("{first}, {second} or {} other candidates", rest.len())
        }
        [first, second, third] => format!("{first}, {second} or {third}"),
        _ => choices.iter().map(Value::to_string).collect::<Vec<_>>().join(" or "),
    }
}
