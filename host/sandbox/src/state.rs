//! What the host keeps for one instance, and the imports that a guest reaches it through.

use std::sync::Arc;

use wasmtime::Engine;
use wasmtime::component::{Linker, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::fs::{self, Filesystem, FilesystemView};
use crate::limits::Limiter;
use crate::net::Requests;
use crate::program_import::{ProgramAccess, link_programs};
use crate::settings::link_config;

pub(crate) struct State {
    /// It comes first, so that the programs have ended before anything else of the call is dropped.
    pub programs: ProgramAccess,
    pub table: ResourceTable,
    pub filesystem: Filesystem,
    pub wasi: WasiCtx,
    pub http: WasiHttpCtx,
    pub requests: Requests,
    pub limiter: Limiter,
    pub context: Arc<str>,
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
    let mut linker = Linker::<State>::new(engine);
    // Sockets are linked, because language runtimes import them unasked, and every use of them is refused.
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    linker.allow_shadowing(true);
    fs::replace_in(&mut linker, |state| FilesystemView { own: &mut state.filesystem, table: &mut state.table })?;
    // This serves a guest that was built for any 0.1 version.
    linker
        .instance("creel:plugin/host@0.1.1")?
        .func_wrap("context", |store, ()| Ok((store.data().context.to_string(),)))?;
    link_programs(&mut linker, |state| &mut state.programs)?;
    link_config(&mut linker, |state| &state.context)?;
    Ok(linker)
}
