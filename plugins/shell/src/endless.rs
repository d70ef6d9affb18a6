//! Stands in for endless input. The interpreter reads a file whole, so `/dev/zero` and `yes` must end somewhere.
//!
//! That is harmless only if a `head` takes no more than was given. Until one has, the script may do nothing else.

use std::sync::Mutex;

use crate::halt::Halt;
use crate::lock::locked;

pub const ZERO: &str = "/dev/zero";
const ZEROS_GIVEN: u64 = 1 << 20;
/// These may stand between the source and its `head`, or be started beside it in a pipeline.
const FILTERS: [&str; 3] = ["cat", "tr", "grep"];
/// These check for themselves, once they have called [`Endless::discard_input`].
const FILE_COMMANDS: [&str; 4] = ["rm", "mv", "cp", "ln"];

#[derive(Default)]
pub struct Endless {
    /// The count of a `head -c` that is about to read `/dev/zero` itself.
    zeros_wanted: Mutex<Option<u64>>,
    /// The source that ended early, and the bytes that it gave.
    cut_short: Mutex<Option<(&'static str, u64)>>,
}

impl Endless {
    pub fn read_zeros(&self, halt: &Halt) -> bashkit::Result<Vec<u8>> {
        let wanted = locked(&self.zeros_wanted).take();
        if wanted.is_none() {
            self.ended_early(ZERO, ZEROS_GIVEN);
        }
        match isize::try_from(wanted.unwrap_or(ZEROS_GIVEN)) {
            Ok(length) => Ok(vec![0; length.unsigned_abs()]),
            Err(_) => Err(halt.because("that many zeros would pass the limit grants.limits.memoryMb")),
        }
    }

    pub fn ended_early(&self, source: &'static str, bytes: u64) {
        *locked(&self.cut_short) = Some((source, bytes));
    }

    pub fn before_command(&self, name: &str, args: &[String], halt: &Halt) -> bashkit::Result<()> {
        let count = if name == "head" { byte_count(args) } else { None };
        if args.iter().any(|arg| arg == ZERO) {
            *locked(&self.zeros_wanted) = count;
        }
        locked(&self.cut_short).take_if(|(_, given)| count.is_some_and(|count| count <= *given));
        if FILTERS.contains(&name) || FILE_COMMANDS.contains(&name) { Ok(()) } else { self.check(halt) }
    }

    /// A command was given this many bytes, and reads none. If they are the endless input, its early end is harmless.
    pub fn discard_input(&self, bytes: usize) {
        locked(&self.cut_short).take_if(|(_, given)| *given == bytes as u64);
    }

    /// Halts if input ended early, and no `head` has made that harmless.
    pub fn check(&self, halt: &Halt) -> bashkit::Result<()> {
        let Some((source, bytes)) = *locked(&self.cut_short) else { return Ok(()) };
        let fix = if source == ZERO { "`head -c N /dev/zero` gives any amount" } else { "pipe it into `head -n N`" };
        Err(halt.because(format!("{source} reached its limit of {} MiB; {fix}", bytes >> 20)))
    }
}

/// The number after `head -c`, with a unit such as `K` or `MB`.
fn byte_count(args: &[String]) -> Option<u64> {
    let (at, flag) = args.iter().enumerate().rfind(|(_, arg)| arg.starts_with("-c") || arg.starts_with("--bytes"))?;
    let attached = flag.trim_start_matches("--bytes").trim_start_matches("-c").trim_start_matches('=');
    let text = if attached.is_empty() { args.get(at + 1)? } else { attached };
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let factor = match unit {
        "" => 1,
        "b" => 512,
        _ => {
            let power = "KMGT".find(unit.chars().next()?.to_ascii_uppercase())? as u32 + 1;
            if unit.ends_with('B') && !unit.ends_with("iB") { 1000u64.pow(power) } else { 1024u64.pow(power) }
        }
    };
    Some(digits.parse::<u64>().ok()?.saturating_mul(factor))
}
