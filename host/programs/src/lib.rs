//! Runs native programs, confined to the same `Files` and `Network` as components.
//!
//! The programs of one session, authority and plugin share a compartment: its `namespaces`, a `view` of the files that
//! is served over FUSE, and a `proxy`. Bubblewrap starts each program in a pid namespace of its own (`launch`), and a
//! `supervisor` thread keeps its output and enforces its limits. Nothing is mounted in the host's namespace, so no
//! mount is left behind, however creel ends. Start reading at `launcher`, where a tool call asks for a program.
//!
//! This crate is internal. Programs that embed creel use `creel-runtime`.

mod account;
mod additions;
mod attached;
mod census;
mod cgroup;
mod child;
mod clear_up;
mod compartment;
mod compartments;
mod environment;
mod git_config;
mod hints;
mod java;
mod launch;
mod launcher;
mod machine;
mod memory;
mod meter;
mod namespaces;
mod output;
mod overlays;
mod overmounts;
mod proc;
mod program;
mod proxy;
mod search;
mod seccomp;
mod server;
mod supervisor;
mod suspension;
mod system;
mod terms;
mod tmpfs;
mod unowned_memory;
mod view;
mod waiting_shell;
mod watchdog;

pub use attached::{Attached, AttachedProgram};
pub use compartments::Compartments;
pub use environment::search_path;
pub use launcher::CompartmentLauncher;
pub use machine::check_machine;
pub use namespaces::Unavailable;
pub use search::{check_any_program_can_start, check_start};
pub use server::{ServerProgram, StartedServer};
pub use system::{is_the_sandboxs_own, needs_no_grant};
pub use terms::{Allowance, Overseer, RecordEnd, Terms};
pub use waiting_shell::RemovalIfKilled;
