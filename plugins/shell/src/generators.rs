//! `seq`, `yes` and `sleep`. Bashkit's own stop at 100,000 lines, 10,000 lines and 60 seconds.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use bashkit::{Builtin, BuiltinContext, Command, CommandContext, CommandStatus, ExecResult, Result, async_trait};

use crate::capped::{Invocation, Runner};
use crate::disk::Disk;
use crate::duration::duration;

const CHUNK_BYTES: usize = 4 << 10;
/// A command that reads all its input would otherwise use up the call's memory.
const MAX_YES_BYTES: u64 = 32 << 20;

pub struct Seq(pub Runner);

#[async_trait]
impl Command for Seq {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let numbers: Option<Vec<i64>> = context.args.iter().map(|arg| arg.parse().ok()).collect();
        let (first, step, last) = match numbers.as_deref() {
            Some(&[last]) => (1, 1, last),
            Some(&[first, last]) => (first, 1, last),
            Some(&[first, step, last]) if step != 0 => (first, step, last),
            _ => return self.with_options(context).await,
        };
        let (mut next, mut chunk) = (Some(first), String::new());
        while let Some(number) = next.filter(|number| if step > 0 { *number <= last } else { *number >= last }) {
            let _ = writeln!(chunk, "{number}");
            if chunk.len() >= CHUNK_BYTES {
                context.stdout.write_all(std::mem::take(&mut chunk).as_bytes()).await?;
            }
            next = number.checked_add(step);
        }
        context.stdout.write_all(chunk.as_bytes()).await?;
        Ok(CommandStatus::success())
    }
}

impl Seq {
    /// Formats and fractions are left to bashkit.
    async fn with_options(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let CommandContext { args, env, cwd, fs, stdout, stderr, .. } = context;
        let ran = self.0.run(Invocation { name: "seq", args, env, cwd, fs, stdin: None }).await?;
        // A reader that has had enough ends the command here, before the limit matters.
        stdout.write_all(ran.result.stdout.as_bytes()).await?;
        if let Some(limit) = ran.limit {
            return Err(self.0.disk.script.halt.because(limit));
        }
        stderr.write_all(ran.result.stderr.as_bytes()).await?;
        Ok(CommandStatus::with_code(ran.result.exit_code))
    }
}

pub struct Yes(pub Arc<Disk>);

#[async_trait]
impl Command for Yes {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let line = if context.args.is_empty() { "y\n".into() } else { context.args.join(" ") + "\n" };
        let (chunk, mut written) = (line.repeat(CHUNK_BYTES.div_ceil(line.len())), 0);
        while written < MAX_YES_BYTES {
            context.stdout.write_all(chunk.as_bytes()).await?;
            written += chunk.len() as u64;
        }
        self.0.script.endless.ended_early("yes", written);
        Ok(CommandStatus::success())
    }
}

pub struct Sleep;

#[async_trait]
impl Builtin for Sleep {
    async fn execute(&self, context: BuiltinContext<'_>) -> Result<ExecResult> {
        let seconds: Option<f64> = context.args.iter().filter(|arg| *arg != "--").map(|arg| duration(arg)).sum();
        let Some(seconds) = seconds.filter(|_| !context.args.is_empty()) else {
            return Ok(ExecResult::err("sleep: give a time such as 0.5, 30s or 2m\n", 1));
        };
        // No call's time limit is longer.
        tokio::time::sleep(Duration::from_secs_f64(seconds.min(f64::from(u32::MAX)))).await;
        Ok(ExecResult::ok(""))
    }
}
