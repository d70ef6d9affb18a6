//! The commands of one call.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use creel_grants::Refusal;

use super::running::{CommandCode, Running};
use super::streams::change;
use crate::programs::{
    Command, FIRST_COMMAND_ID, Launcher, ProgramError, ProgramId, Programs, StartError, Status, Stream,
};
use crate::{Call, Control, Footprint};

/// Half of the process's slots, so that no one call can keep all others waiting.
const MAX_AT_ONCE: usize = 8;
/// A writer waits while this much input is unread.
const INPUT_BYTES: usize = 1 << 20;

pub struct CommandLauncher {
    pub code: Arc<dyn CommandCode>,
    /// What each command is given, apart from its footprint; or why none may start.
    pub call: Result<Call, Refusal>,
}

impl Launcher for CommandLauncher {
    fn for_call(self: Arc<Self>, footprint: Footprint, control: Arc<Control>) -> Box<dyn Programs> {
        Box::new(Started { launcher: self, footprint, control, commands: Vec::new() })
    }
}

struct Started {
    launcher: Arc<CommandLauncher>,
    footprint: Footprint,
    control: Arc<Control>,
    /// In the order of their ids.
    commands: Vec<Running>,
}

impl Started {
    fn command(&self, id: ProgramId) -> Result<&Running, ProgramError> {
        let index = id.checked_sub(FIRST_COMMAND_ID);
        index.and_then(|index| self.commands.get(index as usize)).ok_or(ProgramError::Unknown(id))
    }
}

#[async_trait]
impl Programs for Started {
    fn start(&mut self, command: Command) -> Result<ProgramId, StartError> {
        let call = Call { footprint: self.footprint.clone(), ..self.launcher.call.clone()? };
        if command.background {
            let name = &command.program;
            return Err(StartError::Failed(format!(
                "it ends with its call; only a native one, from `creel grant program {name}`, can run in the background"
            )));
        }
        self.commands.iter_mut().for_each(Running::tidy);
        if self.commands.iter().filter(|running| !running.has_ended()).count() >= MAX_AT_ONCE {
            return Err(StartError::Failed(format!("a call may run at most {MAX_AT_ONCE} of these at once")));
        }
        let id = FIRST_COMMAND_ID + self.commands.len() as ProgramId;
        let running = Running::start(self.launcher.code.clone(), call, &self.control, command);
        self.commands.push(running.map_err(|error| StartError::Failed(format!("it cannot get a thread: {error}")))?);
        Ok(id)
    }

    async fn write(&self, id: ProgramId, bytes: &[u8], close: bool) -> Result<(), ProgramError> {
        let running = self.command(id)?;
        running.wait_for(|exchange| bytes.is_empty() || exchange.input.len() < INPUT_BYTES).await;
        change(&running.shared, |exchange| {
            if exchange.is_input_closed || exchange.ending.is_some() {
                return Err(ProgramError::InputClosed);
            }
            exchange.input.extend_from_slice(bytes);
            exchange.is_input_closed = close;
            Ok(())
        })
    }

    fn read(&self, id: ProgramId, stream: Stream, offset: u64, max_bytes: usize) -> Result<Vec<u8>, ProgramError> {
        change(&self.command(id)?.shared, |exchange| {
            let printed = exchange.printed(stream);
            let end = offset.saturating_add(max_bytes as u64).min(printed.length);
            if offset >= end {
                return Ok(Vec::new());
            }
            let forgotten = || ProgramError::Unreadable(std::io::Error::other("it was read, and is no longer kept"));
            let bytes = printed.kept.get(offset as usize..end as usize).ok_or_else(forgotten)?.to_vec();
            printed.read = printed.read.max(end);
            Ok(bytes)
        })
    }

    async fn wait(&self, id: ProgramId, patience: Duration) -> Result<Status, ProgramError> {
        let running = self.command(id)?;
        if !patience.is_zero() {
            let _ = tokio::time::timeout(patience, running.wait_for(|_| false)).await;
        }
        Ok(running.status(id))
    }

    async fn kill(&self, id: ProgramId) -> Result<(), ProgramError> {
        let running = self.command(id)?;
        running.kill();
        running.wait_for(|_| false).await;
        Ok(())
    }

    fn background(&self) -> Vec<Status> {
        Vec::new()
    }
}
