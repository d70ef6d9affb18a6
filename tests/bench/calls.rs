//! What a sandboxed call costs through creel's gate, beside bare wasmtime running the same guest.
//!
//! Both sides make a fresh store and instance for each call. Their batches alternate, so that both meet the same
//! noise, and each figure is the median of single calls.

use std::path::Path;
use std::time::{Duration, Instant};

use creel_admin::{Admin, Offer};
use creel_runtime::{Caller, Options, Runtime};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker, ResourceTable};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

use crate::probe::{COMPARISON, compare, timed};
use crate::support::guest;

const BATCHES: usize = 40;
const BATCH: usize = 500;

/// Secrets and `hide` patterns are set, so that masking and path rules are in the figures, as the audit log always is.
const CONFIG: &str = r#"{
  secrets: { a: { value: "bench-secret-0123456789", sendTo: "https://a.example", header: "Authorization" } },
  agents: { defaults: { workspace: "../root/workspace", grants: { hide: ["**/.env", "**/*.pem"], readOnly: ["vendor/**"] } } },
  tools: { alsoAllow: ["echo", "words"] },
}"#;

struct Bare {
    table: ResourceTable,
    wasi: WasiCtx,
}

impl WasiView for Bare {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

/// The fastest that wasmtime goes: pooled, synchronous, file I/O on the guest's thread, and no limits or checks.
struct Floor(InstancePre<Bare>, ComponentExportIndex);

impl Floor {
    fn new(wasm: &[u8]) -> Self {
        let mut pool = PoolingAllocationConfig::new();
        pool.linear_memory_keep_resident(2 << 20).table_keep_resident(64 << 10).pagemap_scan(Enabled::Auto);
        let engine = Engine::new(Config::new().allocation_strategy(pool)).unwrap();
        let (component, mut linker) = (Component::new(&engine, wasm).unwrap(), Linker::new(&engine));
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
        linker.instance("creel:plugin/host@0.1.0").unwrap().func_wrap("context", |_, ()| Ok(("{}",))).unwrap();
        Self(linker.instantiate_pre(&component).unwrap(), component.get_export_index(None, "call").unwrap())
    }

    fn call(&self, root: Option<&Path>, tool: &str, arguments: &str) -> usize {
        let mut wasi = WasiCtx::builder();
        wasi.allow_blocking_current_thread(true);
        if let Some(root) = root {
            wasi.preopened_dir(root, "/", FsPerms::ReadWrite).unwrap();
        }
        let mut store = Store::new(self.0.engine(), Bare { table: ResourceTable::new(), wasi: wasi.build() });
        let instance = self.0.instantiate(&mut store).unwrap();
        let call = instance.get_typed_func::<(&str, &str), (Result<String, String>,)>(&mut store, self.1).unwrap();
        call.call(&mut store, (tool, arguments)).unwrap().0.unwrap().len()
    }
}

async fn through_the_gate(caller: &Caller, tool: &str, arguments: &str, at_least: usize) -> Vec<Duration> {
    let mut times = Vec::with_capacity(BATCH);
    for _ in 0..BATCH {
        let began = Instant::now();
        let output = caller.call(tool, arguments).await;
        times.push(began.elapsed());
        assert!(!output.is_error && output.to_text().len() >= at_least, "{output:?}");
    }
    times
}

pub fn run() {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (home, root) = (scratch.path().join("home"), scratch.path().join("root"));
    [&home, &root.join("workspace")].into_iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    std::fs::write(home.join("creel.json5"), CONFIG).unwrap();
    std::fs::write(root.join("workspace/4k.txt"), format!("{}\n", "x".repeat(63)).repeat(64)).unwrap();

    let threads = tokio::runtime::Runtime::new().unwrap();
    let caller = threads.block_on(async {
        let open = || Runtime::open(Options::default().home(&home)).unwrap();
        let plugins = Admin::new(&open()).plugins();
        for wasm in ["echo", "words"].map(guest) {
            plugins.install(&plugins.examine(wasm, Offer::default()).await.unwrap(), || Ok(true)).unwrap();
        }
        open().caller(None).unwrap()
    });

    println!("{COMPARISON}");
    // An SDK tool first enters `/workspace`, which fails at once where there are no files.
    let cases = [
        ("Empty call", "echo", "echo_back", "{}", 0, None),
        ("Empty call of an SDK tool", "words", "nothing", "{}", 0, Some(&*root)),
        ("The same, beside a guest that has no files", "words", "nothing", "{}", 0, None),
        ("4 KiB read", "files", "read", r#"{"path":"4k.txt"}"#, 4096, Some(&*root)),
    ];
    for (name, plugin, tool, arguments, at_least, root) in cases {
        let (floor, mut times) = (Floor::new(&guest(plugin)), [Vec::new(), Vec::new()]);
        for _ in 0..BATCHES {
            times[0].extend(threads.block_on(through_the_gate(&caller, tool, arguments, at_least)));
            times[1].extend(timed(BATCH, || assert!(floor.call(root, tool, arguments) >= at_least)));
        }
        compare(name, "bare wasmtime", times);
    }

    let (mut times, mut bash) = ([Vec::new(), Vec::new()], std::process::Command::new("/usr/bin/bash"));
    bash.args(["--norc", "-c", "echo hi"]).env_clear();
    for _ in 0..2 {
        times[0].extend(threads.block_on(through_the_gate(&caller, "exec", r#"{"command":"echo hi"}"#, 3)));
        times[1].extend(timed(BATCH, || assert_eq!(bash.output().unwrap().stdout, b"hi\n")));
    }
    compare("`exec` of `echo hi`", "`bash -c`", times);
}
