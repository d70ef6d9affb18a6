//! The import `creel:plugin/programs`, through which a guest starts native programs and commands.

use std::sync::Arc;
use std::time::Duration;

use creel_core::config::Limits;
use creel_core::text;
use creel_grants::Permit;
use wasmtime::component::{ComponentType, Lift, Linker, Lower};

use crate::programs::{
    Command, Commands, FIRST_COMMAND_ID, Launcher, ProgramError, ProgramId, Programs, StartError, Stream,
};
use crate::{Call, Control, Footprint};

const MAX_READ_BYTES: u32 = 4 << 20;

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "wasmtime makes the values from their numbers")]
enum Output {
    #[component(name = "stdout")]
    Stdout,
    #[component(name = "stderr")]
    Stderr,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum NotStarted {
    #[component(name = "not-found")]
    NotFound(String),
    #[component(name = "refused")]
    Refused(String),
    #[component(name = "failed")]
    Failed(String),
}

/// One call's way to programs. Nothing is set up until the guest asks for one.
pub(crate) struct ProgramAccess {
    programs: Option<Box<dyn Programs>>,
    launcher: Option<Arc<dyn Launcher>>,
    commands: Option<Arc<Commands>>,
    started_commands: Option<Box<dyn Programs>>,
    permit: Option<Arc<Permit>>,
    limits: Limits,
    footprint: Footprint,
    control: Arc<Control>,
}

impl ProgramAccess {
    pub fn new(call: &Call, control: &Arc<Control>) -> Self {
        Self {
            programs: None,
            launcher: call.launcher.clone(),
            commands: call.commands.clone(),
            started_commands: None,
            permit: call.permit.clone(),
            limits: call.limits,
            footprint: call.footprint.clone(),
            control: control.clone(),
        }
    }

    /// `None` if the call may start none. Working with programs blocks, so the call first gets a thread of its own.
    async fn programs(&mut self) -> Option<&mut Box<dyn Programs>> {
        if self.programs.is_none() {
            let launcher = self.launcher.clone()?;
            self.control.move_to_own_thread().await;
            self.programs = Some(launcher.for_call(self.footprint.clone(), self.control.clone()));
        }
        self.programs.as_mut()
    }

    async fn holder_of(&mut self, id: ProgramId) -> Result<&mut Box<dyn Programs>, ProgramError> {
        let holder = if id < FIRST_COMMAND_ID { self.programs().await } else { self.started_commands.as_mut() };
        holder.ok_or(ProgramError::Unknown(id))
    }

    async fn start_any(&mut self, command: Command) -> Result<ProgramId, StartError> {
        if let Some(commands) = self.commands.clone()
            && let Some(name) = commands.name_of(&command.program)
        {
            self.control.move_to_own_thread().await;
            let for_call = || commands.launcher.clone().for_call(self.footprint.clone(), self.control.clone());
            let started = self.started_commands.get_or_insert_with(for_call);
            return started.start(Command { program: name.clone(), ..command });
        }
        let Some(programs) = self.programs().await else { return Err(self.why_none(&command.program)) };
        let id = programs.start(command)?;
        self.control.use_program_limits(&self.limits);
        Ok(id)
    }

    async fn start(&mut self, command: &str) -> Result<ProgramId, NotStarted> {
        let command: Command = serde_json::from_str(command)
            .map_err(|error| NotStarted::Failed(format!("the command is malformed: {error}")))?;
        match self.start_any(command).await {
            Ok(id) => Ok(id),
            Err(StartError::NotFound(cause)) => Err(NotStarted::NotFound(cause)),
            Err(StartError::Failed(cause)) => Err(NotStarted::Failed(cause)),
            Err(StartError::Refused(refusal)) => {
                self.footprint.refused((*refusal).clone(), false);
                Err(NotStarted::Refused(refusal.to_string()))
            }
        }
    }

    fn why_none(&self, program: &str) -> StartError {
        match self.permit.as_ref().map(|permit| permit.check_program(&[program])) {
            Some(Err(refusal)) => refusal.into(),
            _ => StartError::Failed(format!("this call cannot start {}", text::shorten(program, 200))),
        }
    }

    async fn write(&mut self, id: ProgramId, bytes: &[u8], close: bool) -> Result<(), ProgramError> {
        self.holder_of(id).await?.write(id, bytes, close).await
    }

    async fn read(&mut self, id: ProgramId, output: Output, offset: u64, most: u32) -> Result<Vec<u8>, ProgramError> {
        let stream = match output {
            Output::Stdout => Stream::Stdout,
            Output::Stderr => Stream::Stderr,
        };
        self.holder_of(id).await?.read(id, stream, offset, most.min(MAX_READ_BYTES) as usize)
    }

    async fn wait(&mut self, id: ProgramId, milliseconds: Option<u32>) -> Result<String, ProgramError> {
        let patience = milliseconds.map_or(Duration::MAX, |milliseconds| Duration::from_millis(milliseconds.into()));
        let status = self.holder_of(id).await?.wait(id, patience).await?;
        Ok(serde_json::json!(status).to_string())
    }

    async fn kill(&mut self, id: ProgramId) -> Result<(), ProgramError> {
        self.holder_of(id).await?.kill(id).await
    }

    async fn background(&mut self) -> String {
        serde_json::json!(self.programs().await.map(|programs| programs.background()).unwrap_or_default()).to_string()
    }
}

pub(crate) fn link_programs<T: Send + 'static>(
    linker: &mut Linker<T>,
    access: fn(&mut T) -> &mut ProgramAccess,
) -> wasmtime::Result<()> {
    fn answer<V>(result: Result<V, ProgramError>) -> wasmtime::Result<(Result<V, String>,)> {
        Ok((result.map_err(|error| error.to_string()),))
    }
    let mut interface = linker.instance("creel:plugin/programs@0.1.1")?;
    interface.func_wrap_async("start", move |mut store, (command,): (String,)| {
        Box::new(async move { Ok((access(store.data_mut()).start(&command).await,)) })
    })?;
    interface.func_wrap_async("write", move |mut store, (id, bytes, close): (u32, Vec<u8>, bool)| {
        Box::new(async move { answer(access(store.data_mut()).write(id, &bytes, close).await) })
    })?;
    interface.func_wrap_async("read", move |mut store, (id, output, offset, most): (u32, Output, u64, u32)| {
        Box::new(async move { answer(access(store.data_mut()).read(id, output, offset, most).await) })
    })?;
    interface.func_wrap_async("wait", move |mut store, (id, milliseconds): (u32, Option<u32>)| {
        Box::new(async move { answer(access(store.data_mut()).wait(id, milliseconds).await) })
    })?;
    interface.func_wrap_async("kill", move |mut store, (id,): (u32,)| {
        Box::new(async move { answer(access(store.data_mut()).kill(id).await) })
    })?;
    interface.func_wrap_async("background", move |mut store, ()| {
        Box::new(async move { Ok((access(store.data_mut()).background().await,)) })
    })
}
