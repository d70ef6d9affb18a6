//! Native programs, which the host starts and confines.
//!
//! A plugin may start those that it names in its `needs` and that the calling agent was granted. A program reaches only
//! the files and sites that the plugin itself may, and has a `HOME` that belongs to this plugin in this session.
//!
//! ```
//! use creel_sdk::program::Command;
//!
//! /// List the newest commits.
//! #[creel_sdk::tool]
//! fn commits(count: u32) -> creel_sdk::Result<String> {
//!     let log = Command::new("git").args(["log", "--oneline", "-n", &count.to_string()]).output()?.ok()?;
//!     Ok(String::from_utf8_lossy(&log.stdout).into_owned())
//! }
//! creel_sdk::plugin! { tools: [commits], needs: [read, program("git")] }
//! ```

mod child;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use child::{Child, Status, Stream, background};
use serde_json::json;

use crate::Result;
use crate::export::tool_world::creel::plugin::programs as host;

/// A program to start, built as a [`std::process::Command`] is. No shell reads its arguments.
#[derive(Debug, Clone, Default)]
pub struct Command {
    program: String,
    args: Vec<String>,
    folder: Option<PathBuf>,
    env: BTreeMap<String, String>,
    timeout: Option<Duration>,
    input: Option<Vec<u8>>,
    keeps_input_open: bool,
    label: Option<String>,
}

/// What a program that ended by itself printed.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Output {
    /// Its exit code. As in a shell, a signal gives 128 plus its number.
    pub code: i32,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
}

/// Why a program did not start. Each case holds the cause, in words.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum StartError {
    /// There is no such program.
    NotFound(String),
    /// The plugin or the agent may not start it. The host adds the refusal, and its fix, to the call's result.
    Refused(String),
    /// Anything else, such as a machine that cannot confine programs.
    Failed(String),
}

impl Command {
    /// `program` is a name on `PATH`, or a path.
    pub fn new(program: impl Into<String>) -> Self {
        Self { program: program.into(), ..Self::default() }
    }

    /// Adds an argument.
    pub fn arg(&mut self, arg: impl Into<String>) -> &mut Self {
        self.args.push(arg.into());
        self
    }

    /// Adds several arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, beside the host's defaults and the operator's `grants.env`.
    pub fn env(&mut self, name: impl Into<String>, value: impl Into<String>) -> &mut Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets several variables.
    pub fn envs(&mut self, variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> &mut Self {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Sets its working folder. The default is the workspace.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.folder = Some(folder.as_ref().into());
        self
    }

    /// Has the host stop it after so long. This can only shorten the operator's limit.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = Some(timeout);
        self
    }

    /// Sets its input, which is otherwise empty. Starting it then waits until it has taken that, or has closed it.
    pub fn stdin(&mut self, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.input = Some(bytes.into());
        self
    }

    /// Keeps its input open for [`Child::write`].
    pub fn keep_stdin_open(&mut self) -> &mut Self {
        self.keeps_input_open = true;
        self
    }

    /// Sets what lists and the audit log call it. The default is its command line.
    pub fn label(&mut self, label: impl Into<String>) -> &mut Self {
        self.label = Some(label.into());
        self
    }

    /// Runs it to its end. If the host stopped it, as at a limit, that is an error with the cause.
    ///
    /// All that it printed must fit in the plugin's memory. For more, use [`Self::spawn`] and [`Child::read`].
    pub fn output(&self) -> Result<Output> {
        let child = self.start(false, false)?;
        let code = child.wait()?;
        Ok(Output { code, stdout: child.read_all(Stream::Stdout)?, stderr: child.read_all(Stream::Stderr)? })
    }

    /// Starts it. It ends with this call at the latest.
    pub fn spawn(&self) -> Result<Child, StartError> {
        self.start(false, self.keeps_input_open)
    }

    /// Starts it, and lets it run for as long as the session lives. A later call finds it with [`background`].
    pub fn background(&self) -> Result<Child, StartError> {
        self.start(true, self.keeps_input_open)
    }

    fn start(&self, in_background: bool, keeps_input_open: bool) -> Result<Child, StartError> {
        child::inside_creel().map_err(|error| StartError::Failed(error.to_string()))?;
        let folder = self.folder.as_ref().map(std::path::absolute).transpose();
        let folder =
            folder.map_err(|error| StartError::Failed(format!("the working folder is not usable: {error}")))?;
        let command = json!({
            "program": self.program,
            "args": self.args,
            "cwd": folder.as_deref().map(Path::to_string_lossy),
            "env": self.env,
            "timeoutSeconds": self.timeout.map(|timeout| timeout.as_secs_f64()),
            "background": in_background,
            "stdin": keeps_input_open || self.input.is_some(),
            "label": self.label,
        });
        let child = match host::start(&command.to_string()) {
            Ok(id) => Child::with_id(id),
            Err(host::NotStarted::NotFound(cause)) => return Err(StartError::NotFound(cause)),
            Err(host::NotStarted::Refused(cause)) => return Err(StartError::Refused(cause)),
            Err(host::NotStarted::Failed(cause)) => return Err(StartError::Failed(cause)),
        };
        // A program need not read all of its input. Its status tells how it fared.
        if let Some(input) = &self.input {
            let _ = child.write(input);
            if !keeps_input_open {
                let _ = child.close_stdin();
            }
        }
        Ok(child)
    }
}

impl Output {
    /// The output if the exit code is 0, or else an error that holds the code and the end of stderr.
    pub fn ok(self) -> Result<Self> {
        if self.code == 0 {
            return Ok(self);
        }
        let end = String::from_utf8_lossy(&self.stderr[self.stderr.len().saturating_sub(2000)..]);
        Err(format!("the program ended with exit code {}: {}", self.code, end.trim()).into())
    }
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::NotFound(cause) | Self::Refused(cause) | Self::Failed(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for StartError {}
