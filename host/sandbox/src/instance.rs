//! One call: a fresh store and instance, run to its end or its limit.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use wasmtime::Store;
use wasmtime::component::{ComponentExportIndex, ComponentNamedList, Instance, Lift, Lower, ResourceTable};
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder};
use wasmtime_wasi_http::WasiHttpCtx;

use crate::control::Control;
use crate::fs::{Files, Filesystem};
use crate::limits::{self, Limiter, MAX_HANDLES, MAX_HEADER_BYTES, MAX_HOST_CALL_BYTES, MAX_RANDOM_BYTES};
use crate::net::Requests;
use crate::program_import::ProgramAccess;
use crate::state::State;
use crate::stdio::{Capture, panic_report};
use crate::threads::{self, Ticks};
use crate::{Call, Failure, Guest, Sandbox};

/// The call of an export, which borrows the store.
type Invocation<'a, T> = Pin<Box<dyn Future<Output = wasmtime::Result<T>> + Send + 'a>>;

/// Without these, a guest has no input, and what it prints is its log.
#[derive(Default)]
struct Pipes {
    stdin: Option<Bytes>,
    stdout: Option<Capture>,
}

impl Sandbox {
    /// The guest's manifest, as JSON.
    pub async fn describe(&self, guest: &Guest, call: Call) -> Result<String, Failure> {
        let (manifest,): (String,) = self.export(guest, guest.describe, call, Pipes::default(), ()).await?;
        Ok(manifest)
    }

    /// Runs a tool, and returns its result envelope.
    ///
    /// Dropping the future stops the guest and frees all that the call held. The drop waits for the guest's thread, so
    /// `call.claims` must not wait for anything that the dropping thread holds or would have to do.
    pub async fn call(&self, guest: &Guest, call: Call, tool: &str, arguments: &str) -> Result<String, Failure> {
        self.call_with(guest, call, tool, arguments, Pipes::default()).await
    }

    /// As [`Self::call`], and also returns what the guest wrote to its stdout, to be handed to another guest.
    pub async fn call_for_bytes(
        &self,
        guest: &Guest,
        call: Call,
        tool: &str,
        arguments: &str,
    ) -> Result<(String, Bytes), Failure> {
        // The other guest must hold the bytes, and have room to work on them.
        let limit = call.limits.memory_bytes() / 2;
        let stdout = Capture::failing_with(limit as usize, Failure::HandOver(limit >> 20));
        let pipes = Pipes { stdin: None, stdout: Some(stdout.clone()) };
        Ok((self.call_with(guest, call, tool, arguments, pipes).await?, stdout.take()))
    }

    /// As [`Self::call`], with `bytes` on the guest's stdin.
    pub async fn call_on_bytes(
        &self,
        guest: &Guest,
        call: Call,
        tool: &str,
        arguments: &str,
        bytes: Bytes,
    ) -> Result<String, Failure> {
        self.call_with(guest, call, tool, arguments, Pipes { stdin: Some(bytes), stdout: None }).await
    }

    async fn call_with(
        &self,
        guest: &Guest,
        call: Call,
        tool: &str,
        arguments: &str,
        pipes: Pipes,
    ) -> Result<String, Failure> {
        let limit = call.limits.output_bytes();
        let params = (tool.to_owned(), arguments.to_owned());
        let (result,): (Result<String, String>,) = self.export(guest, guest.call, call, pipes, params).await?;
        let (Ok(text) | Err(text)) = &result;
        if text.len() > limit { Err(Failure::Output(limit >> 10)) } else { result.map_err(Failure::Guest) }
    }

    /// Runs one step of a brain.
    pub async fn step(&self, guest: &Guest, call: Call, input: &str) -> Result<String, Failure> {
        let (result,): (Result<String, String>,) =
            self.export(guest, guest.step, call, Pipes::default(), (input.to_owned(),)).await?;
        result.map_err(Failure::Guest)
    }

    async fn export<P, R>(
        &self,
        guest: &Guest,
        export: Option<ComponentExportIndex>,
        call: Call,
        pipes: Pipes,
        params: P,
    ) -> Result<R, Failure>
    where
        P: ComponentNamedList + Lower + Send + Sync + 'static,
        R: ComponentNamedList + Lift + Send + Sync + 'static,
    {
        let export = export.ok_or_else(|| Failure::Trap("it lacks the export that this call needs".into()))?;
        let log = Capture::new(call.limits.output_bytes());
        let mut wasi = WasiCtx::builder();
        wasi.stdout(pipes.stdout.unwrap_or_else(|| log.clone()));
        if let Some(bytes) = pipes.stdin {
            wasi.stdin(MemoryInputPipe::new(bytes));
        }
        self.run(guest, call, wasi, log, move |store, instance| {
            Box::pin(
                async move { instance.get_typed_func::<P, R>(&mut *store, export)?.call_async(store, params).await },
            )
        })
        .await
    }

    /// Runs `invoke` on a fresh instance. `wasi` holds its stdin, stdout and arguments.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        guest: &Guest,
        call: Call,
        mut wasi: WasiCtxBuilder,
        stderr: Capture,
        invoke: impl FnOnce(&mut Store<State>, Instance) -> Invocation<'_, T> + Send + 'static,
    ) -> Result<T, Failure> {
        // It outlives the store, as the ticker does.
        let _slot = self.slots.acquire().await;
        wasi.stderr(stderr.clone());
        let control = Arc::new(Control::new(call.limits.timeout()).after(call.time_used));
        let result = self.run_under(&control, guest, call, wasi, invoke).await;
        let stderr = stderr.text();
        if !stderr.is_empty() {
            tracing::debug!("plugin log: {}", creel_core::text::one_line(&self.network.mask.masked(stderr.trim_end())));
        }
        result.map_err(|error| {
            let stderr = self.network.mask.masked(stderr);
            // A plugin's stderr is its log, which the SDK promises that no model sees.
            limits::explain(&error, if guest.is_plugin() { panic_report(&stderr) } else { &stderr })
        })
    }

    /// As [`Self::run`], for a caller that holds a slot, and has given `wasi` its stderr.
    pub(crate) async fn run_under<T: Send + 'static>(
        &self,
        control: &Arc<Control>,
        guest: &Guest,
        call: Call,
        mut wasi: WasiCtxBuilder,
        invoke: impl FnOnce(&mut Store<State>, Instance) -> Invocation<'_, T> + Send + 'static,
    ) -> wasmtime::Result<T> {
        // It outlives the store, which is gone when `threads::run` returns or is dropped.
        let _ticking = self.ticker.run();
        wasi.initial_cwd(creel_core::path::WORKSPACE).max_random_size(MAX_RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut store = self.store(guest, call, wasi.build(), control);
        let pre = guest.pre.clone();
        let work = async move {
            let instance = pre.instantiate_async(&mut store).await?;
            let value = invoke(&mut store, instance).await?;
            store.data().filesystem.save_open_files()?;
            Ok(value)
        };
        threads::run(work, control).await
    }

    fn store(&self, guest: &Guest, call: Call, wasi: WasiCtx, control: &Arc<Control>) -> Store<State> {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_HEADER_BYTES);
        let files_for = |permit| {
            Files::for_guest(permit, call.claims.clone(), call.footprint.clone(), control.clone())
                .by(call.author.clone())
        };
        let state = State {
            table,
            filesystem: Filesystem::new(call.permit.clone().map(files_for), control.clone(), !guest.is_plugin()),
            wasi,
            http,
            limiter: Limiter::new(call.limits, control.clone()),
            context: call.context.clone(),
            programs: ProgramAccess::new(&call, control),
            requests: Requests::new(self.network.clone(), call, control.clone()),
        };
        let mut store = Store::new(&self.engine, state);
        store.limiter(|state| &mut state.limiter);
        store.set_hostcall_fuel(MAX_HOST_CALL_BYTES);
        store.set_max_component_handles(limits::MAX_GUEST_HANDLES);
        store.set_epoch_deadline(1);
        let mut ticks = Ticks::new(control.clone());
        store.epoch_deadline_callback(move |_| Ok(ticks.on_tick()));
        store
    }
}
