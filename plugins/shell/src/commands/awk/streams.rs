//! The files and commands that an awk program reads and writes.

use std::rc::Rc;

use indexmap::IndexMap;

use super::code::Special;
use super::state::State;
use super::value::Text;
use crate::commands::call::Call;
use crate::interpreter::shell::Job;
use crate::interpreter::subshell;
use crate::system::error::{About, Bytes, Result, utf8};
use crate::system::reader::Reader;
use crate::system::stream::{Stream, pipe};
use crate::system::writer::Writer;

/// A call may have 128.
const MAX_OPEN_FILES: usize = 120;

pub struct Input {
    reader: Reader,
    /// The records that are left, when a regular expression separates them. The first is last.
    split: Vec<Text>,
    line: Bytes,
}

impl Input {
    pub fn new(reader: Reader) -> Self {
        Self { reader, split: Vec::new(), line: Vec::new() }
    }

    pub async fn record(&mut self, state: &mut State) -> Result<Option<Text>> {
        let separator = state.special_text(Special::RecordSeparator);
        match separator[..] {
            [end] if self.split.is_empty() => {
                Ok(self.reader.line(end, &mut self.line).await?.then(|| self.line[..].into()))
            }
            [] => {
                let mut lines = Vec::new();
                while self.reader.line(b'\n', &mut self.line).await? && (lines.is_empty() || !self.line.is_empty()) {
                    lines.extend((!self.line.is_empty()).then(|| self.line.clone()));
                }
                Ok((!lines.is_empty()).then(|| lines.join(&b'\n').into()))
            }
            _ => {
                if self.reader.fill().await? {
                    let records = state.split(&self.reader.all().await?, &separator)?;
                    self.split = records.iter().map(|record| state.text(record)).collect();
                    self.split.pop_if(|last| last.is_empty());
                    self.split.reverse();
                }
                Ok(self.split.pop())
            }
        }
    }
}

pub struct Streams<'a> {
    call: &'a Call<'a>,
    outputs: IndexMap<Text, Writer>,
    inputs: IndexMap<Text, Input>,
    jobs: IndexMap<Text, Rc<Job>>,
}

impl<'a> Streams<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        Self { call, outputs: IndexMap::new(), inputs: IndexMap::new(), jobs: IndexMap::new() }
    }

    pub fn flush(&self) -> Result {
        self.outputs.values().chain([&self.call.out]).try_for_each(Writer::flush)
    }

    fn start(&self, command: &Text, stream: Option<(u32, Stream)>) -> Result<Rc<Job>> {
        self.flush()?;
        let (mut child, words) = (self.call.child()?, vec![b"bash".into(), b"-c".into(), command.to_vec()]);
        child.streams.extend(stream);
        Ok(subshell::spawn(child, |child| (child.script.run_words)(child, words)))
    }

    pub async fn system(&self, command: &Text) -> Result<i32> {
        Ok(subshell::wait(&*self.start(command, None)?).await)
    }

    pub fn output(&mut self, redirect: &str, name: Text) -> Result<Writer> {
        if let Some(output) = self.outputs.get(&name) {
            return Ok(output.clone());
        } else if matches!(&name[..], b"/dev/stdout" | b"-") {
            return Ok(self.call.out.clone());
        }
        let sink = if redirect == "|" {
            let (source, sink) = pipe();
            self.jobs.insert(name.clone(), self.start(&name, Some((0, Stream::In(source))))?);
            sink
        } else if self.outputs.len() >= MAX_OPEN_FILES {
            return Err(format!("more than {MAX_OPEN_FILES} files are open; close() each when it is done").into());
        } else {
            self.call.shell.create(utf8(&name)?, redirect == ">>").about(utf8(&name)?)?
        };
        Ok(self.outputs.entry(name).or_insert(Writer::new(sink)).clone())
    }

    /// `None` if the file cannot be read.
    pub fn input(&mut self, source: &str, name: Text) -> Result<Option<&mut Input>> {
        if !self.inputs.contains_key(&name) {
            let reader = if source == "|" {
                let (source, sink) = pipe();
                self.jobs.insert(name.clone(), self.start(&name, Some((1, Stream::Out(sink))))?);
                Some(Reader::new(source))
            } else {
                self.call.open(utf8(&name)?).ok()
            };
            self.inputs.extend(reader.map(|reader| (name.clone(), Input::new(reader))));
        }
        Ok(self.inputs.get_mut(&name))
    }

    /// Gives a command's exit code, or -1 if nothing of that name is open.
    pub async fn close(&mut self, name: &Text) -> Result<i32> {
        let output = self.outputs.shift_remove(name).map(|output| output.flush()).transpose()?;
        let was_open = self.inputs.shift_remove(name).is_some() || output.is_some();
        Ok(match self.jobs.shift_remove(name) {
            Some(job) => subshell::wait(&job).await,
            None => i32::from(was_open) - 1,
        })
    }

    pub async fn close_all(&mut self) -> Result {
        while let Some(name) = self.outputs.keys().chain(self.inputs.keys()).next().cloned() {
            self.close(&name).await?;
        }
        Ok(())
    }
}
