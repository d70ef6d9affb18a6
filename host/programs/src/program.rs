//! A started program: the state that its supervisor thread shares with the calls that ask about it.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use creel_core::text;
use creel_sandbox::programs::{Command, ProgramError, ProgramId, Status, Stream};
use parking_lot::{Condvar, Mutex};
use rustix::event::{EventfdFlags, eventfd};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;

use crate::account::Account;
use crate::output::Output;
use crate::terms::{Overseer, RecordEnd, Terms};

/// A hung disk can keep a killed program from ending, and creel must not wait for that forever.
const LONGEST_WAIT_FOR_END: Duration = Duration::from_secs(10);
const LONGEST_WAIT_FOR_READER: Duration = Duration::from_secs(5);
const MAX_LABEL_BYTES: usize = 2000;
const MAX_COMMAND_BYTES: usize = 256 << 10;

/// Ids are never reused, so an id from an ended compartment cannot name a program in a new one.
static NEXT_ID: AtomicU32 = AtomicU32::new(1);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// Ends with the call that started it.
    Foreground,
    /// Outlives the call that started it.
    Background,
    /// Its caller, not its supervisor, reads its output.
    Attached,
    /// Attached, and outlives the call that started it.
    Server,
}

/// A request to stop a program.
#[derive(Clone)]
pub(crate) struct Stop {
    pub cause: String,
    /// Whether the program first gets SIGTERM and a moment to clean up, as git needs to remove its lock files.
    pub is_gentle: bool,
}

#[derive(Clone)]
pub(crate) enum Ending {
    Exited(i32),
    Stopped(String),
}

pub(crate) struct Program {
    pub id: ProgramId,
    /// What was really started, for the audit log.
    pub command_line: String,
    /// The name that its status shows: the caller's label, or else the command line.
    label: String,
    pub kind: Kind,
    pub account: Arc<Account>,
    pub overseer: Arc<dyn Overseer>,
    pub began: Instant,
    /// Stdout, then stderr.
    pub outputs: [Mutex<Output>; 2],
    pub input: tokio::sync::Mutex<Option<pipe::Sender>>,
    /// An eventfd that wakes the supervisor when `stop` is set.
    pub stop_signal: OwnedFd,
    stop: Mutex<Option<Stop>>,
    ending: watch::Sender<Option<(Ending, Duration)>>,
    /// Whether the supervisor has finished. This comes after `ending`, once a background program has been audited.
    is_gone: Mutex<bool>,
    gone: Condvar,
}

impl Program {
    pub fn new(command: &Command, kind: Kind, account: Arc<Account>, terms: &Terms) -> io::Result<Self> {
        let words = [&command.program].into_iter().chain(&command.args);
        // Each word is masked before it is quoted or cut, which could hide a secret from the mask.
        let words = words.map(|word| text::shell_word(&terms.mask.masked(word)).into_owned());
        let command_line = text::shorten(&words.collect::<Vec<_>>().join(" "), MAX_COMMAND_BYTES).into_owned();
        let label = command.label.as_ref().map_or_else(|| command_line.clone(), |label| terms.mask.masked(label));
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            label: text::shorten(&label, MAX_LABEL_BYTES).into_owned(),
            command_line,
            kind,
            account,
            overseer: terms.overseer.clone(),
            began: Instant::now(),
            outputs: Default::default(),
            input: tokio::sync::Mutex::default(),
            stop_signal: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            stop: Mutex::default(),
            ending: watch::Sender::new(None),
            is_gone: Mutex::new(false),
            gone: Condvar::new(),
        })
    }

    pub fn is_running(&self) -> bool {
        self.ending.borrow().is_none()
    }

    pub fn status(&self) -> Status {
        // Read the ending first: once it is set, the output lengths below are final.
        let ending = self.ending.borrow().clone();
        let [(stdout_bytes, stdout_read), (stderr_bytes, stderr_read)] = self.outputs.each_ref().map(|output| {
            let output = output.lock();
            let is_still_printing = self.kind == Kind::Background && ending.is_none();
            let length = if is_still_printing { output.length_in_whole_characters() } else { output.length() };
            (length.max(output.read_up_to), output.read_up_to)
        });
        let (exit_code, stopped) = match &ending {
            Some((Ending::Exited(code), _)) => (Some(*code), None),
            Some((Ending::Stopped(cause), _)) => (None, Some(cause.clone())),
            None => (None, None),
        };
        Status {
            id: self.id,
            command: self.label.clone(),
            running: ending.is_none(),
            exit_code,
            stopped,
            stdout_bytes,
            stderr_bytes,
            stdout_read,
            stderr_read,
            seconds: ending.map_or_else(|| self.began.elapsed(), |(_, took)| took).as_secs_f64(),
        }
    }

    pub fn read(&self, stream: Stream, offset: u64, max_bytes: usize) -> Result<Vec<u8>, ProgramError> {
        let mut output = self.outputs[usize::from(stream == Stream::Stderr)].lock();
        let bytes = output.read(offset, max_bytes).map_err(ProgramError::Unreadable)?;
        if !bytes.is_empty() {
            output.read_up_to = output.read_up_to.max(offset + bytes.len() as u64);
        }
        Ok(bytes)
    }

    pub async fn write(&self, bytes: &[u8], close: bool) -> Result<(), ProgramError> {
        let mut input = self.input.lock().await;
        let pipe = input.as_mut().ok_or(ProgramError::InputClosed)?;
        let outcome = tokio::select! {
            biased;
            outcome = self.feed(pipe, bytes) => outcome,
            // Do not wait for the pipe to close: the program may have passed it to a process that lives on.
            () = self.ended() => Err(ProgramError::InputClosed),
        };
        if matches!(outcome, Err(ProgramError::InputClosed)) || (close && outcome.is_ok()) {
            *input = None;
        }
        outcome
    }

    /// A foreground program may take as long as its call. A background one may never read, and has no deadline.
    async fn feed(&self, pipe: &mut pipe::Sender, bytes: &[u8]) -> Result<(), ProgramError> {
        let patience = if self.kind == Kind::Background { LONGEST_WAIT_FOR_READER } else { Duration::MAX };
        let mut taken = 0;
        while taken < bytes.len() {
            match tokio::time::timeout(patience, pipe.write(&bytes[taken..])).await {
                Ok(written) => taken += written.map_err(|_| ProgramError::InputClosed)?,
                Err(_) => return Err(ProgramError::InputFull { taken }),
            }
        }
        Ok(())
    }

    pub async fn ended(&self) {
        let _ = self.ending.subscribe().wait_for(Option::is_some).await;
    }

    /// Asks the supervisor to stop the program. The first cause is kept, but a hard stop overrides a gentle one.
    pub fn stop(&self, cause: impl Into<String>, is_gentle: bool) {
        let mut stop = self.stop.lock();
        stop.get_or_insert_with(|| Stop { cause: cause.into(), is_gentle }).is_gentle &= is_gentle;
        let _ = rustix::io::write(&self.stop_signal, &1u64.to_ne_bytes());
    }

    pub fn pending_stop(&self) -> Option<Stop> {
        self.stop.lock().clone()
    }

    /// Publishes how it ended, and has that recorded if no call will.
    pub fn finish(&self, ending: Ending, record_end: Option<RecordEnd>) {
        // Once the ending is known, a call could take the effects.
        let record = record_end.map(|record_end| (record_end, self.account.take_effects()));
        self.ending.send_replace(Some((ending, self.began.elapsed())));
        if let Some((record_end, effects)) = record {
            record_end(&self.status(), effects);
        }
        self.set_gone();
    }

    pub fn set_gone(&self) {
        *self.is_gone.lock() = true;
        self.gone.notify_all();
    }

    pub fn wait_until_gone(&self) {
        self.gone.wait_while_for(&mut self.is_gone.lock(), |is_gone| !*is_gone, LONGEST_WAIT_FOR_END);
    }
}

/// Stops all `programs` at once, and blocks until they are gone.
pub(crate) fn end_all(programs: &[Arc<Program>], cause: &str, is_gentle: bool) {
    for program in programs {
        program.stop(cause, is_gentle);
    }
    for program in programs {
        program.wait_until_gone();
    }
}
