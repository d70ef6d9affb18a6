//! What a call can ask of programs. `creel-programs` runs the native ones, and `commands` those that are components.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use creel_grants::Refusal;
use serde::{Deserialize, Serialize};

use crate::{Control, Footprint};

/// Tells the programs of one compartment apart.
pub type ProgramId = u32;
/// Ids from here on belong to [`Commands`].
pub(crate) const FIRST_COMMAND_ID: ProgramId = 1 << 31;

/// A program to start. Unknown fields are skipped, so that the envelope can grow.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Command {
    /// A name on `PATH`, or a path.
    pub program: String,
    pub args: Vec<String>,
    /// The default is the workspace.
    pub cwd: Option<String>,
    /// These go beside the defaults and `grants.env`, and replace any of the same name.
    pub env: BTreeMap<String, String>,
    /// It can only shorten the operator's limit.
    pub timeout_seconds: Option<f64>,
    /// Whether it outlives the call.
    pub background: bool,
    /// Whether its input stays open to be written to. Otherwise it is empty.
    pub stdin: bool,
    /// What lists call it. The default is its command line.
    pub label: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// How a program is doing, or how it ended.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub id: ProgramId,
    pub command: String,
    pub running: bool,
    /// Set if it ended by itself. As in a shell, a signal gives 128 plus its number.
    pub exit_code: Option<i32>,
    /// Set if the host ended it, or it could not run: why.
    pub stopped: Option<String>,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    /// How far any call has read each stream.
    pub stdout_read: u64,
    pub stderr_read: u64,
    pub seconds: f64,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Refused(Box<Refusal>),
    #[error("{0}")]
    Failed(String),
}

impl From<Refusal> for StartError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error(
        "there is no program {0} in this session; a program ends with a stop, when its grants narrow, and with creel"
    )]
    Unknown(ProgramId),
    #[error("the program takes no more input")]
    InputClosed,
    #[error("the program is not reading its input. Only the first {taken} bytes were sent; send the rest later")]
    InputFull { taken: usize },
    #[error("the program's output cannot be read: {0}")]
    Unreadable(std::io::Error),
}

/// The way into one compartment.
pub trait Launcher: Send + Sync {
    fn for_call(self: Arc<Self>, footprint: Footprint, control: Arc<Control>) -> Box<dyn Programs>;
}

/// A component that answers to the names of programs.
pub struct Commands {
    pub names: Vec<String>,
    pub launcher: Arc<dyn Launcher>,
}

impl Commands {
    /// The command that `program` stands for. A script's `#!` line may give the path that it has on most machines.
    pub(crate) fn name_of(&self, program: &str) -> Option<&String> {
        let name = ["/usr/local/bin/", "/usr/bin/", "/bin/"].iter().find_map(|folder| program.strip_prefix(folder));
        self.names.iter().find(|known| *known == name.unwrap_or(program))
    }
}

/// One call's programs, and its compartment's background ones. Dropping it ends the former, and waits for that.
#[async_trait]
pub trait Programs: Send + Sync {
    /// It blocks.
    fn start(&mut self, command: Command) -> Result<ProgramId, StartError>;

    /// Returns once the program's input has taken all of `bytes`.
    async fn write(&self, id: ProgramId, bytes: &[u8], close: bool) -> Result<(), ProgramError>;

    fn read(&self, id: ProgramId, stream: Stream, offset: u64, max_bytes: usize) -> Result<Vec<u8>, ProgramError>;

    /// Waits until the program has ended, but no longer than `patience`.
    async fn wait(&self, id: ProgramId, patience: Duration) -> Result<Status, ProgramError>;

    /// Returns once the program, and all that it started, has ended.
    async fn kill(&self, id: ProgramId) -> Result<(), ProgramError>;

    fn background(&self) -> Vec<Status>;
}
