//! Starts bubblewrap in a compartment's namespaces.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use creel_core::path::WORKSPACE;
use rustix::fs::{MemfdFlags, Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::cgroup::Cgroup;
use crate::child::{self, Child};
use crate::environment::{HOST_NAME, USER_ID};
use crate::namespaces::{BARE_VIEW, EMPTY, Namespaces, VIEW};
use crate::overmounts::Overmounts;
use crate::seccomp;

/// Programs run at a lower priority than creel, which serves their files and must be able to stop them.
const ADDED_NICENESS: i32 = 5;
/// A program's soft limit on open files. Creel's own is very high, and some programs close every possible descriptor.
const OPEN_FILES: u64 = 8192;
/// The supervisor's gentler stop comes first.
const SECONDS_PAST_DEADLINE: u64 = 3;

/// Bubblewrap's options that isolate every program, whatever its grants are.
const ISOLATION: [&str; 9] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--unshare-uts",
    "--unshare-cgroup-try",
    "--cap-drop",
    "ALL",
    "--new-session",
    "--die-with-parent",
];

/// One run of bubblewrap.
pub(crate) struct Plan {
    pub options: Vec<OsString>,
    pub command: Vec<OsString>,
    pub max_threads: u64,
    pub cgroup: Option<Arc<Cgroup>>,
    /// `None` for the compartment's own.
    pub mount_namespace: Option<OwnedFd>,
    pub deadline: Option<Instant>,
}

/// The options that lay out a program's files.
pub(crate) fn layout(
    overmounts: &Overmounts,
    second_paths_of_workspace: impl Iterator<Item = PathBuf>,
) -> Vec<OsString> {
    // `--dev-bind` keeps the few devices in `/dev` usable. Every other mount in the view is already `nodev`.
    let mut options: Vec<OsString> = ["--dev-bind", VIEW, "/", "--proc", "/proc"].map(Into::into).into();
    // Hide `/proc/1`, through which a program could write to the memory of bubblewrap's first process.
    options.extend(["--ro-bind", EMPTY, "/proc/1"].map(Into::into));
    // A program could otherwise take back its score for the OOM killer.
    options.extend(["--remount-ro", "/proc"].map(Into::into));
    options.extend(overmounts.options.iter().cloned());
    for path in second_paths_of_workspace {
        options.extend(["--bind".into(), format!("{BARE_VIEW}{WORKSPACE}").into(), path.into()]);
    }
    options
}

/// The options that say where a program starts, and with which variables.
pub(crate) fn surroundings(folder: &Path, variables: &BTreeMap<String, String>) -> Vec<OsString> {
    let mut options = vec!["--chdir".into(), folder.into()];
    for (name, value) in variables {
        options.extend(["--setenv", name, value].map(Into::into));
    }
    options
}

/// Starts bubblewrap, and returns it with the pipe on which it reports.
///
/// The kernel kills bubblewrap when the calling *thread* ends, so that thread must wait for it.
#[allow(unsafe_code)]
pub(crate) fn spawn(namespaces: &Namespaces, plan: &Plan, stdio: [OwnedFd; 3]) -> io::Result<(Child, PipeReader)> {
    let (status, status_writer) = io::pipe()?;
    let filter = file_holding(&seccomp::filter())?;
    let fixed = ISOLATION.into_iter().chain(["--uid", USER_ID, "--gid", USER_ID, "--hostname", HOST_NAME]);
    // The options are passed in a file, because they hold the variables, and any user can read a command line.
    let options = c_texts(fixed.map(OsString::from).chain(plan.options.iter().cloned()))?;
    let options =
        file_holding(&options.iter().flat_map(|option| option.to_bytes_with_nul()).copied().collect::<Vec<_>>())?;

    let passed = [options.as_fd(), filter.as_fd(), status_writer.as_fd()];
    let mut command: Vec<OsString> = vec![namespaces.bubblewrap().into()];
    for (flag, descriptor) in ["--args", "--seccomp", "--json-status-fd"].into_iter().zip(passed) {
        command.extend([flag.into(), descriptor.as_raw_fd().to_string().into()]);
    }
    command.push("--".into());
    let command = c_texts(command.into_iter().chain(plan.command.iter().cloned()))?;
    let prepare = || {
        plan.cgroup.as_deref().map_or(Ok(()), Cgroup::enter)?;
        give_way_to_creel();
        namespaces.enter_with(plan.mount_namespace.as_ref())?;
        if let Some(deadline) = plan.deadline {
            end_soon_after(deadline);
        }
        limit(plan.max_threads)
    };
    // SAFETY: the closure makes only system calls.
    let child = unsafe { child::execute(&command, stdio.each_ref().map(AsFd::as_fd), &passed, prepare)? };
    Ok((child, status))
}

fn c_texts(words: impl Iterator<Item = OsString>) -> io::Result<Vec<CString>> {
    let texts: Result<_, _> = words.map(|word| CString::new(word.into_encoded_bytes())).collect();
    texts.map_err(|_| io::Error::other("an argument, a path or a variable holds a NUL character"))
}

fn file_holding(bytes: &[u8]) -> io::Result<std::fs::File> {
    let mut file = std::fs::File::from(rustix::fs::memfd_create("creel", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

/// Lowers the process's priority, and makes it the OOM killer's first choice. No limit relies on this, so it may fail.
fn give_way_to_creel() {
    let _ = rustix::process::nice(ADDED_NICENESS);
    if let Ok(score) = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()) {
        let _ = rustix::io::write(score, b"1000");
    }
}

/// Has the kernel kill bubblewrap, and so the program, in case creel is suspended at the deadline. An alarm outlasts `execve`.
#[allow(unsafe_code)]
fn end_soon_after(deadline: Instant) {
    let seconds = deadline.saturating_duration_since(Instant::now()).as_secs().saturating_add(SECONDS_PAST_DEADLINE);
    // SAFETY: the call takes no pointer.
    unsafe { libc::alarm(seconds.min(i32::MAX as u64) as u32) };
}

fn limit(max_threads: u64) -> io::Result<()> {
    let at_most = |resource, most: u64| Some(getrlimit(resource).maximum.map_or(most, |maximum| maximum.min(most)));
    // The supervisor counts processes only once a tick. This limit bounds a fork loop between two counts.
    let threads = at_most(Resource::Nproc, max_threads);
    setrlimit(Resource::Nproc, Rlimit { current: threads, maximum: threads })?;
    // At exactly 1, the kernel neither writes a core dump nor hands it to a program of the host.
    let cores = at_most(Resource::Core, 1);
    setrlimit(Resource::Core, Rlimit { current: cores, maximum: cores })?;
    let files = Rlimit { current: at_most(Resource::Nofile, OPEN_FILES), ..getrlimit(Resource::Nofile) };
    Ok(setrlimit(Resource::Nofile, files)?)
}
