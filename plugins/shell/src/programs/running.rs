//! Starts one program for the built-in shell, and follows it to its end.

use std::collections::HashMap;
use std::future::poll_fn;
use std::path::Path;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use bashkit::{Error, Result};
use creel_sdk::program::{Child, Command, StartError, Status, Stream};

use super::Programs;
use crate::disk::Disk;
use crate::halt::Halt;
use crate::lock::locked;

const CHUNK_BYTES: usize = 256 << 10;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

pub struct Invocation<'a> {
    pub program: &'a str,
    pub args: &'a [String],
    pub env: &'a HashMap<String, String>,
    pub cwd: &'a Path,
    pub has_input: bool,
}

pub enum Started<'a> {
    Running(Running<'a>),
    /// There is nothing to wait for. The message is for stderr.
    Answered {
        code: i32,
        message: String,
    },
}

pub enum Next {
    Printed(Stream, Vec<u8>),
    Exited(i32),
}

/// Dropping it ends the program, as when `timeout` gives up or the reader of its pipe has left.
pub struct Running<'a> {
    child: Child,
    name: String,
    programs: &'a Programs,
    halt: &'a Halt,
    stdout_passed: u64,
    stderr_passed: u64,
    has_exited: bool,
}

pub fn start<'a>(disk: &'a Disk, invocation: &Invocation<'_>) -> Result<Started<'a>> {
    let Invocation { program, args, env, cwd, has_input } = *invocation;
    let (programs, halt) = (disk.script.programs.as_ref().ok_or(Error::Cancelled)?, &disk.script.halt);
    halt.check()?;
    let mut command = Command::new(program);
    command.args(args).current_dir(cwd).envs(programs.environment.passed(env));
    if let Some(deadline) = programs.deadline {
        let left = deadline.saturating_duration_since(Instant::now());
        // The shell's own deadline comes first, unless the shell is waiting for the program to take its input.
        command.timeout(Duration::from_secs(left.as_secs() + 1));
    }
    let started = match &programs.background_label {
        Some(label) => command.label(label).keep_stdin_open().background(),
        None if has_input => command.keep_stdin_open().spawn(),
        None => command.spawn(),
    };
    let failure = |code, words: &str| Started::Answered { code, message: format!("bash: {program}: {words}\n") };
    Ok(match started {
        Ok(child) if programs.background_label.is_some() => {
            let _ = programs.started_in_background.set(child);
            Started::Answered { code: 0, message: String::new() }
        }
        Ok(child) => Started::Running(Running {
            child,
            name: program.into(),
            programs,
            halt,
            stdout_passed: 0,
            stderr_passed: 0,
            has_exited: false,
        }),
        Err(StartError::NotFound(_)) if program.contains('/') => failure(127, "No such file or directory"),
        Err(StartError::NotFound(_)) => failure(127, "command not found"),
        Err(StartError::Refused(_)) => failure(126, "not a granted program"),
        Err(error) => failure(126, &error.to_string()),
    })
}

impl Running<'_> {
    pub fn child(&self) -> Child {
        self.child
    }

    /// The next piece of output, or at last the exit code.
    pub async fn next(&mut self) -> Result<Next> {
        loop {
            let status = self.status()?;
            let (stream, passed) = if self.stdout_passed < status.stdout_bytes {
                (Stream::Stdout, &mut self.stdout_passed)
            } else if self.stderr_passed < status.stderr_bytes {
                (Stream::Stderr, &mut self.stderr_passed)
            } else if let Some(code) = self.exit_code(&status) {
                return Ok(Next::Exited(code));
            } else {
                pause(&status).await;
                continue;
            };
            let bytes =
                self.child.read(stream, *passed, CHUNK_BYTES).map_err(|error| self.halt.because(error.to_string()))?;
            *passed += bytes.len() as u64;
            tokio::task::yield_now().await;
            return Ok(Next::Printed(stream, bytes));
        }
    }

    pub async fn wait(&mut self) -> Result<i32> {
        loop {
            let status = self.status()?;
            if let Some(code) = self.exit_code(&status) {
                return Ok(code);
            }
            pause(&status).await;
        }
    }

    pub fn read_all(&self, stream: Stream) -> Result<Vec<u8>> {
        self.child.read_all(stream).map_err(|error| self.halt.because(error.to_string()))
    }

    /// Ends the script if the host has stopped the program, so that nothing acts on a part of its work.
    fn status(&self) -> Result<Status> {
        self.halt.check()?;
        let status = self.child.status().map_err(|error| self.halt.because(error.to_string()))?;
        match &status.stopped {
            Some(cause) => Err(self.halt.because(format!("{}: {cause}", self.name))),
            None => Ok(status),
        }
    }

    fn exit_code(&mut self, status: &Status) -> Option<i32> {
        let code = status.exit_code.filter(|_| !status.running)?;
        self.has_exited = true;
        Some(code)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if !self.has_exited {
            let _ = self.child.kill();
            locked(&self.programs.cut_off).get_or_insert(self.child);
        }
    }
}

/// Waiting in the host would hold up the script's other jobs and its timers.
async fn pause(status: &Status) {
    let share = Duration::try_from_secs_f64(status.seconds / 20.0).unwrap_or_default();
    tokio::time::sleep(share.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
}

/// Runs both until `main` has ended or either has failed.
pub async fn alongside<T>(main: impl Future<Output = Result<T>>, other: impl Future<Output = Result<()>>) -> Result<T> {
    let (mut main, mut other) = (pin!(main), pin!(other));
    let mut other_has_ended = false;
    poll_fn(|context| {
        if !other_has_ended && let Poll::Ready(result) = other.as_mut().poll(context) {
            other_has_ended = true;
            if let Err(error) = result {
                return Poll::Ready(Err(error));
            }
        }
        main.as_mut().poll(context)
    })
    .await
}
