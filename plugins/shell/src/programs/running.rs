//! Starts one program for the built-in shell, and follows it to its end.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use bashkit::Result;
use creel_sdk::Context;
use creel_sdk::program::{Child, Command, StartError, Status, Stream};

use super::environment::Environment;
use crate::endless::Endless;
use crate::halt::Halt;
use crate::lock::locked;
use crate::request::Request;

const CHUNK_BYTES: usize = 256 << 10;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// What the programs of one script share.
pub struct Starter {
    pub halt: Arc<Halt>,
    pub endless: Arc<Endless>,
    pub environment: Environment,
    deadline: Option<Instant>,
    /// The whole script, if its one program is to run in the background.
    pub background_label: Option<String>,
    pub started_in_background: OnceLock<Child>,
    /// The program that did not end by itself, unless the script has gone on since.
    pub cut_off: Mutex<Option<Child>>,
}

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
    starter: &'a Starter,
    stdout_passed: u64,
    stderr_passed: u64,
    has_exited: bool,
}

impl Starter {
    pub fn new(halt: Arc<Halt>, endless: Arc<Endless>, request: &Request, context: &Context) -> Self {
        Self {
            halt,
            endless,
            environment: Environment::new(request, context),
            deadline: request.timeout().map(|timeout| Instant::now() + timeout),
            background_label: request.in_background.then(|| request.script.clone()),
            started_in_background: OnceLock::new(),
            cut_off: Mutex::default(),
        }
    }

    pub fn start(&self, invocation: &Invocation<'_>) -> Result<Started<'_>> {
        let Invocation { program, args, env, cwd, has_input } = *invocation;
        self.halt.check()?;
        let mut command = Command::new(program);
        command.args(args).current_dir(cwd).envs(self.environment.passed(env));
        if let Some(deadline) = self.deadline {
            let left = deadline.saturating_duration_since(Instant::now());
            // The shell's own deadline comes first, unless the shell is waiting for the program to take its input.
            command.timeout(Duration::from_secs(left.as_secs() + 1));
        }
        let started = match &self.background_label {
            Some(label) => command.label(label).keep_stdin_open().background(),
            None if has_input => command.keep_stdin_open().spawn(),
            None => command.spawn(),
        };
        let failure = |code, words: &str| Started::Answered { code, message: format!("bash: {program}: {words}\n") };
        Ok(match started {
            Ok(child) if self.background_label.is_some() => {
                let _ = self.started_in_background.set(child);
                Started::Answered { code: 0, message: String::new() }
            }
            Ok(child) => Started::Running(Running {
                child,
                name: program.into(),
                starter: self,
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
            let bytes = self
                .child
                .read(stream, *passed, CHUNK_BYTES)
                .map_err(|error| self.starter.halt.because(error.to_string()))?;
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
        self.child.read_all(stream).map_err(|error| self.starter.halt.because(error.to_string()))
    }

    /// Ends the script if the host has stopped the program, so that nothing acts on a part of its work.
    fn status(&self) -> Result<Status> {
        self.starter.halt.check()?;
        let status = self.child.status().map_err(|error| self.starter.halt.because(error.to_string()))?;
        match &status.stopped {
            Some(cause) => Err(self.starter.halt.because(format!("{}: {cause}", self.name))),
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
            locked(&self.starter.cut_off).get_or_insert(self.child);
        }
    }
}

/// Waiting in the host would hold up the script's other jobs and its timers.
async fn pause(status: &Status) {
    let share = Duration::try_from_secs_f64(status.seconds / 20.0).unwrap_or_default();
    tokio::time::sleep(share.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
}
