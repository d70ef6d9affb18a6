//! Starts bubblewrap in a compartment's namespaces.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, PipeReader, Seek, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use creel_core::path::{SYSTEM_FOLDERS, is_in_system_folder, within};
use creel_grants::Permit;
use rustix::fs::{MemfdFlags, Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::environment::{HOST_NAME, TMPDIR, USER_ID};
use crate::namespaces::{Namespaces, SHARED_MEMORY, SHARED_TMP, VIEW};
use crate::seccomp;

/// Programs give way to creel, which serves their files and must be able to stop them.
const ADDED_NICENESS: i32 = 5;
/// creel raises its own limit very high, and some programs close every possible descriptor one by one.
const OPEN_FILES: u64 = 8192;

/// What every program is denied, whatever it sees.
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
}

/// The options that lay out a program's files.
pub(crate) fn layout(permit: &Permit) -> Vec<OsString> {
    let mut options: Vec<OsString> = ["--bind", VIEW, "/"].map(Into::into).into();
    for folder in SYSTEM_FOLDERS.into_iter().filter(|folder| is_real_folder(Path::new(folder))) {
        options.extend(["--ro-bind", folder, folder].map(Into::into));
    }
    options.extend(covers_in_system_folders(permit));
    let own = ["--proc", "/proc", "--dev", "/dev", "--bind", SHARED_MEMORY, "/dev/shm", "--bind", SHARED_TMP, TMPDIR];
    options.extend(own.map(Into::into));
    // It would otherwise be a tmpfs with no limit.
    options.extend(["--remount-ro", "/dev"].map(Into::into));
    options
}

/// A workspace, a grant or creel's home may lie in a system folder, where it would be seen without any verdict.
fn covers_in_system_folders(permit: &Permit) -> Vec<OsString> {
    let spellings = permit.mounts().iter().flat_map(|mount| mount.spellings()).map(Path::to_path_buf);
    let mut places: Vec<PathBuf> = spellings.chain(permit.private_places()).collect();
    places.retain(|place| is_in_system_folder(place) && place.canonicalize().is_ok_and(|real| real == *place));
    places.sort();
    places.dedup_by(|inner, outer| within(inner, outer));
    let mut options = Vec::new();
    for place in places {
        let in_view = Path::new(VIEW).join(place.strip_prefix("/").unwrap_or(&place));
        let holds_mount = permit.mounts().iter().flat_map(|mount| mount.spellings()).any(|path| within(path, &place));
        let cover: Vec<OsString> = if holds_mount {
            vec!["--bind".into(), in_view.into(), place.into()]
        } else if place.is_dir() {
            vec!["--tmpfs".into(), place.clone().into(), "--remount-ro".into(), place.into()]
        } else {
            vec!["--ro-bind".into(), "/dev/null".into(), place.into()]
        };
        options.extend(cover);
    }
    options
}

pub(crate) fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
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
/// The kernel kills it when the calling *thread* ends, so that thread must wait for it.
#[allow(unsafe_code)]
pub(crate) fn spawn(namespaces: &Namespaces, plan: &Plan, stdio: [Stdio; 3]) -> io::Result<(Child, PipeReader)> {
    let (status, status_writer) = io::pipe()?;
    let filter = file_holding(&seccomp::filter())?;
    let fixed = ISOLATION.into_iter().chain(["--uid", USER_ID, "--gid", USER_ID, "--hostname", HOST_NAME]);
    // The options go by a file, since the variables among them are not for every user of `ps`.
    let mut options = Vec::new();
    for option in fixed.map(OsString::from).chain(plan.options.iter().cloned()) {
        if option.as_encoded_bytes().contains(&0) {
            return Err(io::Error::other("a path or a variable holds a NUL character"));
        }
        options.extend(option.as_encoded_bytes());
        options.push(0);
    }
    let options = file_holding(&options)?;

    let passed = [options.as_raw_fd(), filter.as_raw_fd(), status_writer.as_raw_fd()];
    let mut command = Command::new(namespaces.bubblewrap());
    for (flag, number) in ["--args", "--seccomp", "--json-status-fd"].into_iter().zip(passed) {
        command.args([flag, &number.to_string()]);
    }
    let [stdin, stdout, stderr] = stdio;
    // In a group of its own, it does not get the terminal's signals before creel has decided what they mean.
    command.arg("--").args(&plan.command).env_clear().process_group(0).stdin(stdin).stdout(stdout).stderr(stderr);
    let (entrance, max_threads) = (namespaces.entrance(), plan.max_threads);
    let prepare = move || {
        give_way_to_creel();
        entrance.enter()?;
        limit(max_threads)?;
        pass_only(passed)
    };
    // SAFETY: the closure makes only system calls.
    unsafe { command.pre_exec(prepare) };
    Ok((command.spawn()?, status))
}

fn file_holding(bytes: &[u8]) -> io::Result<std::fs::File> {
    let mut file = std::fs::File::from(rustix::fs::memfd_create("creel", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

/// For the processor, and when the machine runs out of memory. No limit rests on this, so it may fail.
fn give_way_to_creel() {
    let _ = rustix::process::nice(ADDED_NICENESS);
    if let Ok(score) = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()) {
        let _ = rustix::io::write(score, b"1000");
    }
}

fn limit(max_threads: u64) -> io::Result<()> {
    let at_most = |resource, most: u64| Some(getrlimit(resource).maximum.map_or(most, |maximum| maximum.min(most)));
    // Processes are counted only now and then. This bounds a fork loop between two counts.
    let threads = at_most(Resource::Nproc, max_threads);
    setrlimit(Resource::Nproc, Rlimit { current: threads, maximum: threads })?;
    // A core dump would be handed to a program of the host.
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let files = Rlimit { current: at_most(Resource::Nofile, OPEN_FILES), ..getrlimit(Resource::Nofile) };
    Ok(setrlimit(Resource::Nofile, files)?)
}

/// Whoever started creel may have left it descriptors that every child would inherit.
#[allow(unsafe_code)]
fn pass_only(descriptors: [RawFd; 3]) -> io::Result<()> {
    // SAFETY: both calls only change flags of descriptors.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC) != 0 {
            return Err(io::Error::last_os_error());
        }
        for descriptor in descriptors {
            if libc::fcntl(descriptor, libc::F_SETFD, 0) != 0 {
                return Err(io::Error::last_os_error());
            }
        }
    }
    Ok(())
}
