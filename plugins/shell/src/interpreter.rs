//! Bashkit, set up so that none of its limits cuts an answer short.

use std::sync::Arc;
use std::time::Duration;

use bashkit::hooks::{HookAction, ToolEvent};
use bashkit::{Bash, BashBuilder, BuiltinRegistry, ExecutionLimits, MemoryLimits, SessionLimits};

use crate::capped::{self, Capped, Runner};
use crate::disk::Disk;
use crate::generators::{Seq, Sleep, Yes};
use crate::{curl, file_commands};

/// More than a guest's memory can hold, with room left for bashkit to add to it.
const UNLIMITED: usize = usize::MAX / 2;

/// A shell with no filesystem yet. `unwrapped` names a command that is to be bashkit's own.
pub fn builder(disk: &Arc<Disk>, timeout_seconds: Option<u32>, unwrapped: Option<&str>) -> BashBuilder {
    // Time and memory are the host's to limit. The limits on nesting stay, since they guard the stack.
    let timeout = Duration::from_secs(timeout_seconds.unwrap_or(u32::MAX).into());
    let limits = ExecutionLimits {
        timeout,
        parser_timeout: timeout,
        max_work_units: u64::MAX,
        max_aggregate_input_bytes: u64::MAX,
        max_live_intermediate_bytes: u64::MAX,
        max_input_bytes: UNLIMITED,
        max_parser_operations: UNLIMITED,
        max_stdout_bytes: UNLIMITED,
        max_stderr_bytes: UNLIMITED,
        max_history_output_bytes: UNLIMITED,
        max_word_split_fields: UNLIMITED,
        max_word_split_bytes: UNLIMITED,
        max_background_jobs: UNLIMITED,
        ..ExecutionLimits::cli()
    };
    let memory = MemoryLimits {
        max_variable_count: UNLIMITED,
        max_total_variable_bytes: UNLIMITED,
        max_array_entries: UNLIMITED,
        max_function_count: UNLIMITED,
        max_function_body_bytes: UNLIMITED,
    };
    // The shared registry may hold the wrapper that is about to run bashkit's own `seq`.
    let programs = disk.script.programs.as_ref().filter(|_| unwrapped != Some("seq"));
    let overrides = programs.map(|programs| programs.registry.clone()).unwrap_or_default();
    let watched = disk.clone();
    let mut builder = Bash::builder()
        .limits(limits)
        .memory_limits(memory)
        .session_limits(SessionLimits::unlimited())
        // WASI has no owners, and these would claim to have changed one.
        .builtin_filter(|name| !matches!(name, "chown" | "chgrp"))
        .builtin("curl", Box::new(curl::Curl))
        .builtin("sleep", Box::new(Sleep))
        .command("yes", Yes(disk.clone()))
        .builtin_registry(overrides.clone())
        .before_tool(Box::new(move |mut command| match before_command(&watched, &overrides, &mut command) {
            Ok(()) => HookAction::Continue(command),
            Err(error) => HookAction::Cancel(error.to_string()),
        }));
    if unwrapped != Some("seq") {
        builder = builder.command("seq", Seq(runner(disk)));
    }
    for name in capped::NAMES.into_iter().filter(|name| unwrapped != Some(name)) {
        builder = builder.builtin(name, Box::new(Capped { name, runner: runner(disk) }));
    }
    builder = file_commands::add_to(builder, disk);
    match programs {
        Some(programs) => programs.add_to(builder),
        None => builder,
    }
}

pub fn runner(disk: &Arc<Disk>) -> Runner {
    Runner { disk: disk.clone(), new_shell: |disk, unwrapped| builder(disk, None, Some(unwrapped)) }
}

fn before_command(
    disk: &Arc<Disk>,
    overrides: &BuiltinRegistry,
    ToolEvent { name, args }: &mut ToolEvent,
) -> bashkit::Result<()> {
    disk.script.halt.check()?;
    // What earlier commands wrote is saved first, since the checks on this one may end the script.
    disk.before_command(name)?;
    disk.script.before_command(name, args)?;
    if let Some(programs) = &disk.script.programs {
        programs.before_command(name, args);
    }
    // After `exec > file` in a subshell, bashkit puts streamed output ahead of earlier commands'.
    if name == "exec" && overrides.lookup("seq").is_none() {
        overrides.insert("seq", Arc::new(Capped { name: "seq", runner: runner(disk) }));
    }
    Ok(())
}
