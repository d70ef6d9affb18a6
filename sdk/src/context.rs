use serde::Deserialize;
use serde_json::Value;

/// Who is calling, and within which limits.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Context {
    /// The calling agent.
    pub agent_id: String,
    /// The calling session; `None` for a direct call such as `creel call`.
    pub session_key: Option<String>,
    /// How many spawns lie above the session; 0 for a root.
    pub depth: u32,
    /// How many children the session may have at once.
    pub max_children: usize,
    /// The most that a result may hold, as JSON.
    pub output_bytes: usize,
    /// The most that this call may write.
    pub write_bytes: u64,
    /// How long this call may take.
    pub timeout_seconds: f64,
    /// The [native programs](crate::program) that this call may start: names, whole paths, or only `*` for any.
    pub programs: Vec<String>,
    /// What forbids this call all programs, if that is more than a missing grant. Only the built-in shell is told.
    pub programs_withheld: Option<String>,
    /// The commands that start as programs do, but are components, such as `python3`. Only the built-in shell has any.
    pub commands: Vec<String>,
    /// The `PATH` that programs get, unless their command sets another.
    pub program_path: String,
    /// What takes the place of `write_bytes` once this call has started a program.
    pub program_write_bytes: u64,
    /// The operator's `plugins.entries.<name>.config`, or null.
    pub config: Value,
}

impl Default for Context {
    fn default() -> Self {
        Self {
            agent_id: "main".into(),
            session_key: None,
            depth: 0,
            max_children: 5,
            output_bytes: 256 << 10,
            write_bytes: 512 << 20,
            timeout_seconds: 60.0,
            programs: Vec::new(),
            programs_withheld: None,
            commands: Vec::new(),
            program_path: "/usr/local/bin:/usr/bin:/bin".into(),
            program_write_bytes: 4096 << 20,
            config: Value::Null,
        }
    }
}

/// The context of this call. In a native unit test it holds creel's defaults.
pub fn context() -> Context {
    if cfg!(target_family = "wasm") {
        serde_json::from_str(&crate::export::tool_world::creel::plugin::host::context()).unwrap_or_default()
    } else {
        Context::default()
    }
}
