//! What every built-in command is given: its arguments, its output, and ways to report a failure.

use std::cell::Cell;
use std::fmt::Display;
use std::str::FromStr;

use super::flags::Arguments;
use crate::interpreter::shell::Shell;
use crate::interpreter::subshell;
use crate::system::error::{About, Bytes, Error, Result, utf8};
use crate::system::reader::Reader;
use crate::system::tasks::Task;
use crate::system::writer::Writer;
use crate::text::units::number;

pub struct Command {
    pub name: &'static str,
    /// As [`super::flags`] describes.
    pub flags: &'static str,
    /// The exit code of a failure.
    pub failure: i32,
    pub run: for<'a> fn(&'a mut Call<'_>) -> Task<'a, Result>,
}

/// A [`Command`], from its name, its `async fn`, its flags, and its exit code for a failure unless that is 1.
macro_rules! command {
    ($name:expr, $run:path, $flags:expr) => {
        command!($name, $run, $flags, 1)
    };
    ($name:expr, $run:path, $flags:expr, $failure:expr) => {
        Command { name: $name, flags: $flags, failure: $failure, run: |call| Box::pin($run(call)) }
    };
}
pub(super) use command;

pub struct Call<'a> {
    pub shell: &'a mut Shell,
    pub name: &'static str,
    pub flags: Vec<(&'static str, Bytes)>,
    pub operands: Vec<Bytes>,
    /// The flags and the operands, as they were given.
    pub words: Vec<Bytes>,
    pub out: Writer,
    pub status: Cell<i32>,
    failure: i32,
}

impl<'a> Call<'a> {
    pub fn new(shell: &'a mut Shell, command: &Command, arguments: Arguments, out: Writer) -> Self {
        let Arguments { flags, operands, words } = arguments;
        Self { shell, name: command.name, flags, operands, words, out, status: Cell::new(0), failure: command.failure }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.value(flag).is_some()
    }

    /// Which of these flags was given last.
    pub fn last_of(&self, flags: &[&str]) -> Option<&'static str> {
        self.flags.iter().rev().map(|(name, _)| *name).find(|name| flags.contains(name))
    }

    pub fn values(&self, flag: &str) -> impl Iterator<Item = &[u8]> {
        self.flags.iter().filter(move |(name, _)| *name == flag).map(|(_, value)| &value[..])
    }

    pub fn value(&self, flag: &str) -> Option<&[u8]> {
        self.flags.iter().rfind(|(name, _)| *name == flag).map(|(_, value)| &value[..])
    }

    pub fn text(&self, flag: &str) -> Result<Option<&str>> {
        self.value(flag).map(utf8).transpose()
    }

    pub fn number<T: FromStr>(&self, flag: &str) -> Result<Option<T>> {
        self.value(flag).map(number).transpose()
    }

    /// The byte that ends a line: a zero if `flag` was given.
    pub fn line_end(&self, flag: &str) -> u8 {
        if self.has(flag) { 0 } else { b'\n' }
    }

    pub fn names(&self) -> Result<Vec<String>> {
        self.operands.iter().map(|operand| utf8(operand).map(String::from)).collect()
    }

    /// The operands, of which there must be one at least.
    pub fn some_names(&self) -> Result<Vec<String>> {
        if self.operands.is_empty() { Err("missing operand".into()) } else { self.names() }
    }

    pub fn names_or(&self, default: &str) -> Result<Vec<String>> {
        if self.operands.is_empty() { Ok(vec![default.into()]) } else { self.names() }
    }

    pub fn exact_names<const COUNT: usize>(&self) -> Result<[String; COUNT]> {
        self.names()?.try_into().map_err(|_| format!("it takes {COUNT} operands").into())
    }

    /// Opens a file, or stdin for `-`.
    pub fn open(&self, name: &str) -> Result<Reader> {
        let source = if name == "-" { self.shell.source(0) } else { self.shell.open(name) };
        Ok(Reader::new(source.about(name)?).paced_by(&self.out))
    }

    pub fn create(&self, name: &str) -> Result<Writer> {
        Ok(Writer::new(self.shell.create(name, false).about(name)?))
    }

    /// As [`Self::create`], for a file that must not be left half written. It needs [`Writer::finish`].
    pub fn replace(&self, name: &str) -> Result<Writer> {
        Ok(Writer::whole_or_nothing(self.shell.create(name, false).about(name)?))
    }

    /// The only operand's file, or stdin.
    pub fn input(&self) -> Result<Reader> {
        match &self.names_or("-")?[..] {
            [name] => self.open(name),
            _ => Err("it takes one file".into()),
        }
    }

    /// The operands' files, or stdin. Each is opened in its turn, and one that cannot be is reported and left out.
    pub fn inputs(&self) -> Result<impl Iterator<Item = (String, Reader)>> {
        Ok(self.names_or("-")?.into_iter().filter_map(|name| self.attempt(self.open(&name)).map(|input| (name, input))))
    }

    pub fn warn(&self, message: impl Display) {
        let _ = self.out.flush();
        self.shell.warn(format_args!("{}: {message}", self.name));
    }

    /// Reports a failure, after which the command goes on.
    pub fn fail(&self, message: impl Display) {
        self.warn(message);
        self.status.set(self.failure);
    }

    /// Reports a failure, and returns `None` for it. A halt or a broken pipe shows again at the next write.
    pub fn attempt<T>(&self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(Error::Failed(message)) => self.fail(message),
            Err(_) => self.status.set(self.failure),
        }
        None
    }

    pub fn exit(&self, status: impl Into<i32>) -> Result {
        self.status.set(status.into());
        Ok(())
    }

    /// A shell in which to run another command, whose output is to follow this one's.
    pub fn child(&self) -> Result<Shell> {
        self.out.flush()?;
        Ok(subshell::fork(self.shell))
    }
}
