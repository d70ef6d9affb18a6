//! What comes back from a model, in no provider's words.

use std::fmt;

use creel_core::Reply;

/// A stream that reached its end. Only with [`StopReason::Finished`] is the reply whole, and may its calls run.
#[derive(Debug, Clone)]
pub struct Completion {
    pub reply: Reply,
    pub stop: StopReason,
}

/// Why a reply ended. Each text is the provider's own word for it.
#[derive(Debug, Clone, PartialEq)]
pub enum StopReason {
    /// The model has said all that it meant to, or has asked for tools.
    Finished,
    /// It reached the limit on a reply's length.
    Length(String),
    /// The conversation and the reply together filled the window.
    WindowFull(String),
    /// The model or the provider's filter declined to go on.
    Refused(String),
    /// A reason that does not say that the reply is whole.
    Other(String),
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finished => write!(f, "the reply is complete"),
            Self::Length(said) => write!(
                f,
                "the reply was cut off at its length limit ({said}); ask for less at once, or raise the model's maxTokens"
            ),
            Self::WindowFull(said) => write!(f, "the reply was cut off at the end of the model's window ({said})"),
            Self::Refused(said) => write!(f, "the provider refused to answer ({said})"),
            Self::Other(said) => write!(f, "the reply ended before it was complete ({said})"),
        }
    }
}

/// A piece of a reply, as it arrives.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delta<'a> {
    Text(&'a str),
    Thinking(&'a str),
    /// Part of a call's arguments.
    Arguments(&'a str),
}

pub(crate) type Sink<'s> = &'s mut (dyn FnMut(Delta<'_>) + Send);
