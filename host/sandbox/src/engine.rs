//! The engine, and components made ready to instantiate.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Semaphore;
use wasmtime::component::{ComponentExportIndex, InstancePre, Linker};
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::cache::Cache;
use crate::limits::{MAX_CORE_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use crate::state::{self, State};
use crate::ticker::Ticker;
use crate::{Digest, Network};

/// Calls that run at once. More wait their turn.
const CALL_SLOTS: u32 = 64;
/// Commands that run at once. They have slots of their own, since the calls that wait for them may hold all the others.
const COMMAND_SLOTS: u32 = 16;
const SLOTS: u32 = CALL_SLOTS + COMMAND_SLOTS;

/// What Cranelift would use beyond x86-64-v3. They serve only a few vector instructions, and without them the code that
/// a release bundles runs on any processor with AVX2, wherever it was built.
#[cfg(target_arch = "x86_64")]
const UNUSED_CPU_FEATURES: &[&str] = &[
    "has_avx512bitalg",
    "has_avx512dq",
    "has_avx512f",
    "has_avx512vbmi",
    "has_avx512vl",
    "has_avx512vnni",
    "has_avx_vnni",
];
#[cfg(not(target_arch = "x86_64"))]
const UNUSED_CPU_FEATURES: &[&str] = &[];

/// A component that cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(
        "{0}; creel needs a WASI component. Build one with `cargo build --target wasm32-wasip2`, or start from `creel plugin new`"
    )]
    NotAComponent(String),
    #[error(
        "it needs WASI 0.3 ({0}), which is not supported: creel runs WASI 0.2. Build it for WASI 0.2, as `cargo build --target wasm32-wasip2` does, with no async functions in its WIT; or ask its author for such a build"
    )]
    Wasi03(String),
    #[error("it needs something that creel does not provide: {0}")]
    Import(String),
    #[error("the sandbox cannot start: {0}")]
    Engine(String),
}

pub struct Sandbox {
    pub(crate) engine: Engine,
    pub(crate) network: Arc<Network>,
    pub(crate) slots: Semaphore,
    pub(crate) command_slots: Semaphore,
    pub(crate) ticker: Ticker,
    linker: Linker<State>,
    cache: Cache,
}

/// A compiled and linked component.
pub struct Guest {
    pub(crate) pre: InstancePre<State>,
    pub(crate) describe: Option<ComponentExportIndex>,
    pub(crate) call: Option<ComponentExportIndex>,
    pub(crate) step: Option<ComponentExportIndex>,
}

impl Guest {
    /// Whether it implements one of the `creel:plugin` worlds.
    pub fn is_plugin(&self) -> bool {
        self.describe.is_some() && (self.call.is_some() || self.is_agent())
    }

    pub fn is_agent(&self) -> bool {
        self.step.is_some()
    }
}

impl Sandbox {
    pub fn new(cache: PathBuf, network: Network) -> Result<Self, LoadError> {
        let build = || -> wasmtime::Result<Self> {
            // The pool reserves about a terabyte of address space, which some machines do not allow.
            let engine = Engine::new(config().allocation_strategy(pool())).or_else(|error| {
                tracing::info!("no pooling allocator, so calls start more slowly: {error:#}");
                // A memory is then copied each time that it outgrows this spare room. With more, fewer calls would fit.
                Engine::new(
                    config().memory_reservation(0).memory_reservation_for_growth(16 << 20).memory_guard_size(64 << 10),
                )
            })?;
            let linker = state::linker(&engine)?;
            let ticker = Ticker::start(engine.clone())?;
            Ok(Self {
                engine,
                network: Arc::new(network),
                slots: Semaphore::new(CALL_SLOTS as usize),
                command_slots: Semaphore::new(COMMAND_SLOTS as usize),
                ticker,
                linker,
                cache: Cache { folder: cache },
            })
        };
        build().map_err(|error| LoadError::Engine(format!("{error:#}")))
    }

    /// Compiles `wasm`, or finds it in the program or the cache. It blocks, for seconds if it must compile.
    pub fn load(&self, digest: &Digest, wasm: &[u8]) -> Result<Guest, LoadError> {
        let kind = match wasm {
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => None,
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Some("this is a core WebAssembly module"),
            _ => Some("this is not a WebAssembly file"),
        };
        if let Some(kind) = kind {
            return Err(LoadError::NotAComponent(kind.into()));
        }
        if let Some(interface) = crate::wasi_version::first_use_of_0_3(wasm) {
            return Err(LoadError::Wasi03(
                creel_core::text::one_line(&creel_core::text::shorten(interface, 100)).to_string(),
            ));
        }
        let component = self.cache.get_or_compile(&self.engine, digest, wasm);
        let component = component.map_err(|error| {
            let cause = format!("{error:#}");
            // The validator has no error type for a feature that is switched off.
            if cause.contains("component model async") {
                return LoadError::Wasi03("async functions, streams or futures".into());
            }
            LoadError::NotAComponent(format!("it is truncated, invalid or past a limit ({cause})"))
        })?;
        let pre = self.linker.instantiate_pre(&component).map_err(|error| LoadError::Import(format!("{error:#}")))?;
        let export = |name| component.get_export_index(None, name);
        Ok(Guest { describe: export("describe"), call: export("call"), step: export("step"), pre })
    }
}

fn config() -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    for feature in UNUSED_CPU_FEATURES {
        // SAFETY: using fewer of the processor's features cannot make code wrong for it.
        #[allow(unsafe_code)]
        unsafe {
            config.cranelift_flag_set(feature, "false");
        }
    }
    config
}

fn pool() -> InstanceAllocationStrategy {
    let mut pool = PoolingAllocationConfig::new();
    // Every slot has room for the largest instance, so that one guest cannot starve the others of memories or tables.
    pool.total_component_instances(SLOTS)
        .total_stacks(SLOTS)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .total_core_instances(SLOTS * MAX_CORE_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .total_memories(SLOTS * MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .total_tables(SLOTS * MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_component_instance_size(8 << 20)
        .max_core_instance_size(4 << 20);
    // Wiping the pages that a call dirtied is cheaper than returning them and faulting them in again.
    pool.linear_memory_keep_resident(2 << 20).table_keep_resident(64 << 10).pagemap_scan(Enabled::Auto);
    InstanceAllocationStrategy::Pooling(pool)
}

#[cfg(all(test, target_arch = "x86_64"))]
#[allow(unsafe_code, reason = "the code is only loaded, and the processor only loses features")]
mod tests {
    use wasmtime::component::Component;

    use super::*;

    const X86_64_V3: [&str; 12] =
        ["cmpxchg16b", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx", "avx2", "fma", "bmi1", "bmi2", "lzcnt"];

    #[test]
    fn compiled_code_loads_on_any_processor_with_avx2_and_is_refused_by_one_that_lacks_its_features() {
        let code = Engine::new(&config()).unwrap().precompile_component(b"\0asm\x0d\0\x01\0").unwrap();
        let loads = |has: fn(&str) -> Option<bool>| {
            let mut config = config();
            unsafe { config.detect_host_feature(has) };
            unsafe { Component::deserialize(&Engine::new(&config).unwrap(), &code) }.is_ok()
        };
        assert!(loads(|feature| Some(X86_64_V3.contains(&feature))));
        assert!(!loads(|_| Some(false)));
    }
}
