//! One command, from its start to its end.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use async_trait::async_trait;
use creel_core::path::WORKSPACE;
use creel_core::{ToolOutput, text};
use serde_json::json;
use wasmtime_wasi::{I32Exit, WasiCtx};

use super::streams::{Exchange, Input, Output, Shared, change, until};
use crate::limits::{self, MemoryShare};
use crate::programs::{Command, ProgramId, Status, Stream};
use crate::{Call, Control, Failure, Guest, Sandbox};

const LABEL_BYTES: usize = 200;

/// A command's component. It is loaded only once a command starts.
#[async_trait]
pub trait CommandCode: Send + Sync {
    async fn component(&self) -> Result<(&Sandbox, &Guest), String>;
}

/// Dropping it ends the command, and waits for that.
pub(super) struct Running {
    pub shared: Shared,
    label: String,
    /// The starter's own limit on its time.
    timeout: Duration,
    control: Arc<Control>,
    thread: Option<JoinHandle<()>>,
}

impl Running {
    pub fn start(code: Arc<dyn CommandCode>, call: Call, starter: &Control, command: Command) -> std::io::Result<Self> {
        let control = Arc::new(starter.for_command(&call.limits));
        let exchange = Exchange::new(command.stdin, MemoryShare::new(call.limits, control.clone()));
        let shared = Shared::new(tokio::sync::watch::Sender::new(exchange));
        let line = command.label.clone().unwrap_or_else(|| format!("{} {}", command.program, command.args.join(" ")));
        let label = text::shorten(line.trim_end(), LABEL_BYTES).into_owned();
        let timeout = command.timeout_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let timeout = timeout.unwrap_or(Duration::MAX);
        let mut running = Self { shared: shared.clone(), label, timeout, control: control.clone(), thread: None };
        let work = async move {
            let ending = tokio::select! {
                ending = run(&*code, call, &control, command, &shared) => ending,
                () = until(&shared, |exchange| exchange.is_killed) => Err(String::new()),
            };
            change(&shared, |exchange| {
                let is_killed = exchange.is_killed;
                exchange.ending = Some(ending.map_err(|cause| if is_killed { "it was killed".into() } else { cause }));
            });
        };
        // Its timers and requests are served by the caller's runtime.
        let (runtime, span) = (tokio::runtime::Handle::current(), tracing::Span::current());
        let body = move || span.in_scope(|| runtime.block_on(work));
        running.thread = Some(std::thread::Builder::new().name("creel-command".into()).spawn(body)?);
        Ok(running)
    }

    /// It stops at its next tick, or at once if it is waiting.
    pub fn kill(&self) {
        change(&self.shared, |exchange| exchange.is_killed = true);
        self.control.cancel();
    }

    /// Waits until `holds`, or the command's end. A starter that waits cannot keep its own time, so this keeps it.
    pub async fn wait_for(&self, holds: impl Fn(&Exchange) -> bool) {
        let time_left = self.timeout.saturating_sub(self.control.elapsed());
        let waiting = until(&self.shared, |exchange| exchange.ending.is_some() || holds(exchange));
        if tokio::time::timeout(time_left, waiting).await.is_err() {
            self.kill();
            until(&self.shared, |exchange| exchange.ending.is_some()).await;
        }
    }

    pub fn has_ended(&self) -> bool {
        self.shared.borrow().ending.is_some()
    }

    /// Frees what a command that has ended no longer needs.
    pub fn tidy(&mut self) {
        if self.has_ended() {
            self.thread = None;
            change(&self.shared, Exchange::forget_if_done);
        }
    }

    pub fn status(&self, id: ProgramId) -> Status {
        let Exchange { stdout, stderr, ending, .. } = &*self.shared.borrow();
        Status {
            id,
            command: self.label.clone(),
            running: ending.is_none(),
            exit_code: ending.clone().and_then(Result::ok),
            stopped: ending.clone().and_then(Result::err),
            stdout_bytes: stdout.length,
            stderr_bytes: stderr.length,
            stdout_read: stdout.read,
            stderr_read: stderr.read,
            seconds: self.control.elapsed().as_secs_f64(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// The exit code, or why there is none.
async fn run(
    code: &dyn CommandCode,
    call: Call,
    control: &Arc<Control>,
    command: Command,
    shared: &Shared,
) -> Result<i32, String> {
    let (sandbox, guest) = code.component().await?;
    let export = guest.call.ok_or("its component is no tool plugin")?;
    let _slot = sandbox.command_slots.acquire().await;
    let mut wasi = WasiCtx::builder();
    wasi.stdin(Input(shared.clone()));
    wasi.stdout(Output(shared.clone(), Stream::Stdout)).stderr(Output(shared.clone(), Stream::Stderr));
    let Command { program, args, cwd, env, .. } = command;
    let arguments = json!({ "args": args, "cwd": cwd.as_deref().unwrap_or(WORKSPACE), "env": env }).to_string();
    let running = sandbox.run_under(control, guest, call, wasi, move |store, instance| {
        Box::pin(async move {
            let call = instance.get_typed_func::<(String, String), (Result<String, String>,)>(&mut *store, export)?;
            match call.call_async(store, (program, arguments)).await {
                Ok((returned,)) => Ok(exit_code_in(returned)?),
                Err(error) => error.downcast::<I32Exit>().map(|exit| exit.0),
            }
        })
    });
    running.await.map_err(|error| limits::explain(&error, "").to_string())
}

fn exit_code_in(returned: Result<String, String>) -> Result<i32, Failure> {
    let output = serde_json::from_str::<ToolOutput>(&returned.map_err(Failure::Guest)?).ok();
    let code = output.and_then(|output| u8::try_from(output.structured_content?.as_u64()?).ok());
    code.map(i32::from).ok_or_else(|| Failure::Trap("it returned no exit code".into()))
}
