//! One call: a fresh store and instance, run to its end or its limit.

use std::sync::Arc;

use wasmtime::component::{ComponentExportIndex, ComponentNamedList, Instance, Lift, Linker, Lower, ResourceTable};
use wasmtime::{Engine, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::fs::{self, Files};
use crate::limits::{self, Limiter, MAX_HANDLES, MAX_HEADER_BYTES, MAX_HOST_CALL_BYTES, MAX_RANDOM_BYTES};
use crate::net::Requests;
use crate::stdio::Capture;
use crate::{Call, Failure, Guest, Sandbox};

pub(crate) struct State {
    pub table: ResourceTable,
    pub files: Option<Arc<Files>>,
    pub open_files: fs::OpenFiles,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    requests: Requests,
    limiter: Limiter,
    pub context: Arc<str>,
    /// Whether the guest was built without knowing that it starts in `/workspace`.
    pub is_foreign: bool,
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.requests, table: &mut self.table, ctx: &mut self.http }
    }
}

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    // Sockets are linked, because language runtimes import them unasked, and every use of them is refused.
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    fs::replace_in(linker.allow_shadowing(true))?;
    linker
        .instance("creel:plugin/host@0.1.0")?
        .func_wrap("context", |store, ()| Ok((store.data().context.to_string(),)))?;
    crate::foreign::link_config(&mut linker)?;
    Ok(linker)
}

impl Sandbox {
    /// The guest's manifest, as JSON.
    pub async fn describe(&self, guest: &Guest, call: Call) -> Result<String, Failure> {
        let (manifest,): (String,) = self.export(guest, guest.describe.as_ref(), call, ()).await?;
        Ok(manifest)
    }

    /// Runs a tool, and returns its result envelope. Dropping the future frees all that the call held.
    pub async fn call(&self, guest: &Guest, call: Call, tool: &str, arguments: &str) -> Result<String, Failure> {
        let limit = call.limits.output_bytes();
        let (result,): (Result<String, String>,) =
            self.export(guest, guest.call.as_ref(), call, (tool, arguments)).await?;
        let (Ok(text) | Err(text)) = &result;
        if text.len() > limit { Err(Failure::Output(limit >> 10)) } else { result.map_err(Failure::Guest) }
    }

    /// Runs one step of a brain.
    pub async fn step(&self, guest: &Guest, call: Call, input: &str) -> Result<String, Failure> {
        let (result,): (Result<String, String>,) = self.export(guest, guest.step.as_ref(), call, (input,)).await?;
        result.map_err(Failure::Guest)
    }

    async fn export<P, R>(
        &self,
        guest: &Guest,
        export: Option<&ComponentExportIndex>,
        call: Call,
        params: P,
    ) -> Result<R, Failure>
    where
        P: ComponentNamedList + Lower + Send + Sync,
        R: ComponentNamedList + Lift + Send + Sync + 'static,
    {
        let export = export.ok_or_else(|| Failure::Trap("it lacks the export that this call needs".into()))?;
        let log = Capture::new(call.limits.output_bytes());
        let mut wasi = WasiCtx::builder();
        wasi.stdout(log.clone());
        self.run(guest, call, wasi, log, async |store, instance| {
            instance.get_typed_func::<P, R>(&mut *store, export)?.call_async(store, params).await
        })
        .await
    }

    /// Runs `work` on a fresh instance. `wasi` holds its stdin, stdout and arguments.
    pub(crate) async fn run<T>(
        &self,
        guest: &Guest,
        call: Call,
        mut wasi: WasiCtxBuilder,
        stderr: Capture,
        work: impl AsyncFnOnce(&mut Store<State>, Instance) -> wasmtime::Result<T>,
    ) -> Result<T, Failure> {
        let _slot = self.slots.acquire().await;
        let _ticking = self.ticker.run();
        wasi.stderr(stderr.clone()).initial_cwd(creel_core::path::WORKSPACE).max_random_size(MAX_RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let timeout = call.limits.timeout();
        let mut store = self.store(call, wasi.build(), !guest.is_plugin());
        let running = async {
            let instance = guest.pre.instantiate_async(&mut store).await?;
            let value = work(&mut store, instance).await?;
            store.data().save_open_files()?;
            Ok::<_, wasmtime::Error>(value)
        };
        // The timer ends a sleeping guest; epochs make a spinning one yield, so that the timer is seen.
        let result = tokio::time::timeout(timeout, running).await.map_err(|_| Failure::Time(timeout.as_secs_f64()))?;
        let stderr = stderr.text();
        if !stderr.is_empty() {
            tracing::debug!("plugin log: {}", creel_core::text::one_line(&self.network.mask.masked(stderr.trim_end())));
        }
        result.map_err(|error| limits::explain(&error, &self.network.mask.masked(stderr)))
    }

    fn store(&self, call: Call, wasi: WasiCtx, is_foreign: bool) -> Store<State> {
        let (mut table, mut http) = (ResourceTable::new(), WasiHttpCtx::new());
        table.set_max_capacity(MAX_HANDLES);
        http.set_field_size_limit(MAX_HEADER_BYTES);
        let files =
            call.permit.clone().map(|permit| Arc::new(Files::new(permit, call.claims.clone(), call.footprint.clone())));
        let (limiter, context) = (Limiter::new(call.limits.memory_bytes()), call.context.clone());
        let requests = Requests::new(self.network.clone(), call);
        let state = State {
            table,
            files,
            open_files: fs::OpenFiles::default(),
            wasi,
            http,
            requests,
            limiter,
            context,
            is_foreign,
        };
        let mut store = Store::new(&self.engine, state);
        store.limiter(|state| &mut state.limiter);
        store.set_hostcall_fuel(MAX_HOST_CALL_BYTES);
        store.set_max_component_handles(limits::MAX_GUEST_HANDLES);
        store.set_epoch_deadline(1);
        // Tokio's own yield lets timers and sockets be served before the guest goes on.
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        store
    }
}
