//! Why a command ended early, and the halt that ends a whole script.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, ErrorKind};

/// Words, variables and streams all hold bytes, in whatever encoding they came.
pub type Bytes = Vec<u8>;
pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Debug, Clone)]
pub enum Error {
    /// The command fails with this message, and the script goes on.
    Failed(String),
    /// The shell or subshell ends with this message.
    Fatal(String),
    /// The same, for a variable that had to be set.
    Unset(String),
    Exit(i32),
    Return(i32),
    Break(u32),
    Continue(u32),
    /// Nobody reads the output any more.
    BrokenPipe,
    /// The script has been ended by [`halt`].
    Halted,
}

thread_local! {
    static HALT_REASON: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Ends the whole script. A command that only failed would let a pipe or the next line act on data that was cut.
pub fn halt(reason: impl Into<String>) -> Error {
    HALT_REASON.with_borrow_mut(|first| {
        first.get_or_insert(reason.into());
    });
    Error::Halted
}

pub fn check_halt() -> Result {
    if HALT_REASON.with_borrow(Option::is_some) { Err(Error::Halted) } else { Ok(()) }
}

pub fn take_halt_reason() -> Option<String> {
    HALT_REASON.take()
}

/// The error in the words that GNU's tools use.
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).into()
}

/// Whether the error is a limit, or someone else's change that came between the script's read and its write.
pub fn is_fatal(error: &io::Error) -> bool {
    use ErrorKind::{Deadlock, QuotaExceeded, ResourceBusy, StorageFull};
    matches!(error.kind(), Deadlock | QuotaExceeded | ResourceBusy | StorageFull)
}

pub trait About<T> {
    /// Puts `subject` before the error's message.
    fn about(self, subject: impl Display) -> Result<T>;
}

impl<T> About<T> for io::Result<T> {
    fn about(self, subject: impl Display) -> Result<T> {
        self.map_err(|error| {
            let message = format!("{subject}: {}", cause(&error));
            if is_fatal(&error) { halt(message) } else { Error::Failed(message) }
        })
    }
}

impl<T> About<T> for Result<T> {
    fn about(self, subject: impl Display) -> Result<T> {
        self.map_err(|error| match error {
            Error::Failed(message) => Error::Failed(format!("{subject}: {message}")),
            other => other,
        })
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self::Failed(message.into())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if is_fatal(&error) { halt(cause(&error)) } else { Self::Failed(cause(&error)) }
    }
}

/// A file's name, or a program's argument. WASI takes only UTF-8 for those.
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| format!("{}: this must be UTF-8", String::from_utf8_lossy(bytes)).into())
}
