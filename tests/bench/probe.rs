//! Clocks, other programs, and what Linux tells of a process.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::Gateway;

/// The unit of the times in `/proc/<pid>/stat`.
const TICK: Duration = Duration::from_millis(10);

pub fn timed(count: usize, mut work: impl FnMut()) -> Vec<Duration> {
    let once = |_| {
        let began = Instant::now();
        work();
        began.elapsed()
    };
    (0..count).map(once).collect()
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

pub const COMPARISON: &str = "| Work | creel | Beside | Ratio |\n|---|---|---|---|";

/// Prints a row of [`COMPARISON`], from creel's times and the other's.
pub fn compare(name: &str, beside: &str, times: [Vec<Duration>; 2]) {
    let [ours, theirs] = times.map(median);
    println!("| {name} | {ours:.1?} | {beside}: {theirs:.1?} | {:.3} |", ours.div_duration_f64(theirs));
}

/// Runs a command that must succeed, and returns its stdout.
pub fn output(command: &mut Command) -> String {
    // Cargo sets this for the benchmark. It would slow the start of whatever creel is compared with.
    let ran = command
        .env_remove("LD_LIBRARY_PATH")
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}; install bubblewrap, git, ripgrep and python3"));
    assert!(ran.status.success(), "{command:?}: {ran:?}");
    String::from_utf8(ran.stdout).unwrap()
}

/// Bare bubblewrap, to which the caller adds a program.
pub fn bubblewrap(workspace: &Path) -> Command {
    let mut command = Command::new("bwrap");
    command.args(["--unshare-all", "--ro-bind", "/usr", "/usr", "--ro-bind"]).arg(workspace).arg("/workspace");
    command.args(["--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"]);
    command
}

pub struct Process(u32);

impl Process {
    pub fn of(gateway: &mut Gateway) -> Self {
        Self(gateway.process.child().id())
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap()
    }

    /// A number in `/proc/<pid>/status`.
    pub fn status(&self, field: &str) -> u64 {
        self.read("status")
            .split(&format!("{field}:"))
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }

    pub fn mebibytes(&self, field: &str) -> f64 {
        self.status(field) as f64 / 1024.0
    }

    pub fn open_files(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap().count()
    }

    pub fn cpu(&self) -> Duration {
        let stat = self.read("stat");
        let user_and_system = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
        TICK * user_and_system.map(|ticks| ticks.parse::<u32>().unwrap()).sum()
    }

    /// The mean CPU time that `work` costs the process.
    pub fn cpu_of(&self, count: u32, work: impl FnMut(u32)) -> Duration {
        let before = self.cpu();
        (0..count).for_each(work);
        (self.cpu() - before) / count
    }
}
