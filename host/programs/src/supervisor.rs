//! The thread that follows one program: it keeps the output, enforces the limits, and kills whatever is left running.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use creel_core::{Mask, text};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Signal, WaitId, WaitIdOptions, pidfd_send_signal};
use serde::Deserialize;

use crate::census::{Census, hold_mount_namespace, open_list_of_children};
use crate::child::Child;
use crate::hints;
use crate::meter::Meter;
use crate::overmounts::Overmounts;
use crate::program::{Ending, Kind, Program};

/// How often processes and memory are counted.
const TICK: Duration = Duration::from_millis(50);
const TICKS_PER_REVIEW: u32 = 5;
const TICKS_PER_PROGRESS: u32 = 2;
/// How long a program has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);
/// How much all the programs of one account may print together.
pub(crate) const MAX_OUTPUT_BYTES: u64 = 256 << 20;
/// How much of the end of each stream is shown as progress, and searched for paths.
const RECENT_BYTES: usize = 4096;
const ENDED_WITH_THE_CALL: &str =
    "Whatever the command left running has ended with this call. To keep a program, pass background: true.";
const ENDED_WITH_THE_PROGRAM: &str =
    "What the program left running has ended with it. Start it so that it does not detach.";

pub(crate) struct Deadline {
    pub at: Instant,
    pub cause: String,
}

/// A supervisor's inputs, apart from the bubblewrap process.
pub(crate) struct SupervisorInputs {
    pub program: Arc<Program>,
    /// Stdout and stderr, both non-blocking; `None` if the caller reads them itself.
    pub pipes: [Option<OwnedFd>; 2],
    pub deadline: Option<Deadline>,
    pub meter: Meter,
    pub overmounts: Overmounts,
    pub mask: Arc<Mask>,
    /// Where long output is kept.
    pub spill_folder: PathBuf,
}

/// The first line of bubblewrap's report.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Started {
    child_pid: u32,
    pid_namespace: u64,
}

/// The second line of bubblewrap's report, which comes only if the program ran.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Exited {
    exit_code: i32,
}

pub(crate) struct Supervisor {
    inputs: SupervisorInputs,
    bubblewrap: Child,
    report: BufReader<PipeReader>,
    /// The first process of the pid namespace. The kernel lets it end only once all the others have.
    init: Option<OwnedFd>,
    /// Whoever lets go of it last waits for the kernel to take it apart. That should not be bubblewrap, whose exit the call awaits.
    _mount_namespace: Option<File>,
    census: Option<Census>,
    /// The list of the first process's children, until bubblewrap has reported the program's exit.
    children_of_init: Option<File>,
    /// How many bytes of stdout and stderr have been shown as progress, or skipped.
    shown: [u64; 2],
}

impl Supervisor {
    /// Also returns the program's pid namespace, unless bubblewrap failed before it had one.
    pub fn new(inputs: SupervisorInputs, bubblewrap: Child, report: PipeReader) -> (Self, Option<u64>) {
        let mut report = BufReader::new(report);
        let started: Option<Started> = next_line(&mut report);
        let namespace = started.as_ref().map(|started| started.pid_namespace);
        let census = namespace.map(Census::new);
        let _mount_namespace = started.as_ref().and_then(|started| hold_mount_namespace(started.child_pid));
        let children_of_init = started.as_ref().and_then(|started| open_list_of_children(started.child_pid));
        let init = started.and_then(|started| census.as_ref()?.handle_of(started.child_pid));
        (
            Self { inputs, bubblewrap, report, init, _mount_namespace, census, children_of_init, shown: [0; 2] },
            namespace,
        )
    }

    /// Supervises the program, and returns once all its processes are gone. It calls `apply_current_grants` four times a second.
    pub fn run(&mut self, apply_current_grants: &dyn Fn()) -> Ending {
        let program = self.inputs.program.clone();
        if let Err(error) = self.follow(apply_current_grants) {
            program.stop(format!("the program could not be followed: {error}"), false);
        }
        let stop = program.pending_stop();
        self.kill();
        for stream in 0..2 {
            while self.take_output(stream) {}
        }
        let met_limit = self.inputs.meter.finish().or_else(|| self.inputs.overmounts.reason_to_stop());
        let cause = stop.map(|stop| stop.cause).or(met_limit);
        let ending =
            match (cause.or_else(|| program.pending_stop().map(|stop| stop.cause)), next_line(&mut self.report)) {
                (Some(cause), _) => Ending::Stopped(cause),
                (None, Some(Exited { exit_code })) => Ending::Exited(exit_code),
                (None, None) => Ending::Stopped(self.why_it_has_no_exit_code()),
            };
        if let Ending::Exited(code) = ending
            && let Some(hint) = hints::for_exit_code(code)
        {
            program.account.footprint.note(hint);
        }
        let failed = !matches!(ending, Ending::Exited(0));
        // Search both streams after a failure, but only stderr after a success, when stdout is just data.
        for output in &program.outputs[usize::from(!failed)..] {
            let recent = String::from_utf8_lossy(&output.lock().last(RECENT_BYTES)).into_owned();
            program.account.explain_misses(&recent);
            hints::for_errors_in(&recent).for_each(|hint| program.account.footprint.note(hint));
        }
        ending
    }

    /// Returns when the program has exited, or must be killed.
    fn follow(&mut self, apply_current_grants: &dyn Fn()) -> io::Result<()> {
        let (mut ticks, mut next_tick) = (0u32, Instant::now() + TICK);
        let mut kill_at = None;
        while !self.wait_for_events(next_tick)? {
            for stream in 0..2 {
                self.take_output(stream);
            }
            if Instant::now() >= next_tick {
                ticks = ticks.wrapping_add(1);
                self.tick(ticks)?;
                if ticks.is_multiple_of(TICKS_PER_REVIEW) {
                    apply_current_grants();
                }
                next_tick = Instant::now() + TICK;
            }
            let Some(stop) = self.inputs.program.pending_stop() else { continue };
            if !stop.is_gentle || kill_at.is_some_and(|time| time <= Instant::now()) {
                break;
            }
            if kill_at.is_none() {
                kill_at = Some(Instant::now() + GRACE);
                self.terminate();
            }
            if !self.census.as_mut().is_none_or(Census::has_live_program) {
                break;
            }
        }
        Ok(())
    }

    /// Waits for output, a stop, the exit or the time `until`. Returns whether bubblewrap has exited.
    fn wait_for_events(&mut self, until: Instant) -> io::Result<bool> {
        let stop_signal = &self.inputs.program.stop_signal;
        let sources = [self.bubblewrap.as_fd(), stop_signal.as_fd()].into_iter();
        let report = self.children_of_init.as_ref().map(|_| self.report.get_ref().as_fd());
        let sources = sources.chain(report).chain(self.inputs.pipes.iter().flatten().map(AsFd::as_fd));
        let mut sources: Vec<_> = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        let patience = Timespec::try_from(until.saturating_duration_since(Instant::now())).unwrap_or_default();
        match poll(&mut sources, Some(&patience)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let [has_exited, must_stop, has_reported] =
            [0, 1, 2].map(|position| sources.get(position).is_some_and(|source| !source.revents().is_empty()));
        if must_stop {
            let _ = rustix::io::read(stop_signal, &mut [0; 8]);
        }
        if has_reported {
            self.note_survivors();
        }
        Ok(has_exited)
    }

    /// Call it as bubblewrap reports the exit. The kernel kills the survivors an instant later, so on a busy machine this can miss them.
    fn note_survivors(&mut self) {
        let has_children =
            self.children_of_init.take().is_some_and(|mut list| list.read(&mut [0]).is_ok_and(|read| read > 0));
        let program = &self.inputs.program;
        if has_children && program.pending_stop().is_none() {
            program.account.footprint.note(if program.kind == Kind::Foreground {
                ENDED_WITH_THE_CALL
            } else {
                ENDED_WITH_THE_PROGRAM
            });
        }
    }

    /// Reads one chunk from stdout (0) or stderr (1). Returns whether more may be ready.
    fn take_output(&mut self, stream: usize) -> bool {
        let SupervisorInputs { program, pipes, spill_folder, .. } = &mut self.inputs;
        let Some(pipe) = &pipes[stream] else { return false };
        let mut buffer = [0; 64 << 10];
        let length = match rustix::io::read(pipe, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return false,
            Ok(length @ 1..) => length,
            Ok(0) | Err(_) => {
                pipes[stream] = None;
                return false;
            }
        };
        let printed = program.account.output_bytes.fetch_add(length as u64, Relaxed);
        let kept = if printed + length as u64 > MAX_OUTPUT_BYTES {
            Err(format!("the program was stopped at the limit of {} MiB of output", MAX_OUTPUT_BYTES >> 20))
        } else {
            let appended = program.outputs[stream].lock().append(&buffer[..length], spill_folder);
            appended.map_err(|error| format!("the program was stopped, because its output cannot be kept: {error}"))
        };
        kept.map_err(|cause| program.stop(cause, false)).is_ok()
    }

    fn tick(&mut self, number: u32) -> io::Result<()> {
        let program = self.inputs.program.clone();
        let met_limit = self.census.as_mut().map_or(Ok(None), |census| self.inputs.meter.reason_to_stop(census))?;
        if let Some(cause) = met_limit.or_else(|| self.inputs.overmounts.reason_to_stop()) {
            program.stop(cause, false);
        }
        if let Some(deadline) = self.inputs.deadline.as_ref().filter(|deadline| deadline.at <= Instant::now()) {
            program.stop(deadline.cause.clone(), true);
        }
        if number.is_multiple_of(TICKS_PER_PROGRESS) && program.kind == Kind::Foreground {
            self.show_progress();
        }
        Ok(())
    }

    /// Passes new output to the overseer. It passes only whole lines, so that no secret is cut in two and left
    /// unmasked.
    fn show_progress(&mut self) {
        let program = &self.inputs.program;
        for (output, shown) in program.outputs.iter().zip(&mut self.shown) {
            let output = output.lock();
            let from = output.length().saturating_sub(RECENT_BYTES as u64).max(*shown);
            let bytes = output.read(from, RECENT_BYTES).unwrap_or_default();
            drop(output);
            let ends_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
            let (Some(first), Some(last)) = (bytes.iter().position(ends_line), bytes.iter().rposition(ends_line))
            else {
                continue;
            };
            let lines = &bytes[if from > *shown { first + 1 } else { 0 }..=last];
            *shown = from + last as u64 + 1;
            if !lines.is_empty() {
                program.overseer.progress(&self.inputs.mask.masked(String::from_utf8_lossy(lines)));
            }
        }
    }

    /// The first process ends all the others as soon as the topmost has gone, as a shell does at once. So it is stopped first.
    fn terminate(&mut self) {
        if let Some(init) = &self.init {
            let _ = pidfd_send_signal(init, Signal::STOP);
        }
        self.census.as_mut().map(Census::terminate);
    }

    fn kill(&mut self) {
        match &self.init {
            Some(init) => {
                let _ = pidfd_send_signal(init, Signal::KILL);
                while poll(&mut [PollFd::new(init, PollFlags::IN)], None) == Err(Errno::INTR) {}
            }
            // The first process has gone, or creel has no pidfd of it. If it lives, killing bubblewrap kills it too.
            None if self.inputs.program.pending_stop().is_some() => self.bubblewrap.kill(),
            None => {}
        }
        self.bubblewrap.wait();
        // Reap the first process: where creel is a container's pid 1, orphans become its children.
        if let Some(init) = &self.init {
            let _ = rustix::process::waitid(WaitId::PidFd(init.as_fd()), WaitIdOptions::EXITED | WaitIdOptions::NOHANG);
        }
    }

    /// For a bubblewrap that has ended without a report.
    fn why_it_has_no_exit_code(&self) -> String {
        if let Some(deadline) = self.inputs.deadline.as_ref().filter(|deadline| deadline.at <= Instant::now()) {
            return deadline.cause.clone();
        }
        let words = self.inputs.program.outputs[1].lock().last(400);
        let words = String::from_utf8_lossy(&words);
        format!("the program could not be run: {}", text::one_line(words.trim().trim_start_matches("bwrap: ")))
    }
}

fn next_line<T: serde::de::DeserializeOwned>(report: &mut impl BufRead) -> Option<T> {
    let mut line = String::new();
    report.read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}
