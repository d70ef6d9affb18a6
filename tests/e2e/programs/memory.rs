//! Programs that go past `memoryMb`. Each has a bound of its own, so it is harmless without the guard.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::processes_with;
use super::trial::{Trial, python};
use crate::support::*;

const V1_ROOT: &str = "/sys/fs/cgroup/memory";

/// Without a cgroup, a program is stopped for the unowned memory of other tests too.
static HOLDING_UNOWNED_MEMORY: Mutex<()> = Mutex::new(());

fn alone() -> MutexGuard<'static, ()> {
    HOLDING_UNOWNED_MEMORY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Here `/proc` alone counts the memory. Only root's creel could get a cgroup in a test.
fn without_a_cgroup(megabytes: u32) -> Trial {
    let mut trial = Trial::under(json!({ "memoryMb": megabytes }));
    if rustix::process::geteuid().is_root() {
        trial.session = trial.world.session_with_tmpfs_at("/sys/fs/cgroup");
    }
    trial
}

/// In version 2, creel needs a cgroup to itself, and here it shares one with the tests.
pub(super) fn can_have_a_cgroup() -> bool {
    let access = rustix::fs::access(V1_ROOT, rustix::fs::Access::WRITE_OK);
    access.inspect_err(|_| eprintln!("Skipped: it needs root, and cgroups of version 1.")).is_ok()
}

fn with_a_cgroup(megabytes: u32) -> Option<Trial> {
    can_have_a_cgroup().then(|| Trial::under(json!({ "memoryMb": megabytes })))
}

#[test]
fn a_memory_hog_is_ended_however_it_holds_the_memory() {
    let _alone = alone();
    let mut trial = without_a_cgroup(64);
    trial.run(&python("held = megabyte * 8")).ok();
    for hog in [
        "held = megabyte * 200",
        "[os.fork() for _ in range(3)]; held = megabyte * 25",
        "shared = mmap.mmap(-1, 200 << 20); [shared.write(megabyte) for _ in range(200)]",
        "held = [mmap.mmap(-1, 1 << 20) for _ in range(200)]; [(m.write(megabyte), m.madvise(mmap.MADV_DONTNEED)) for m in held]",
        // Each byte that is read costs a page table, and nothing else.
        "huge = mmap.mmap(-1, 100 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ); huge[::2 << 20]",
    ] {
        trial.meets("memoryMb", &python(&format!("{hog}; time.sleep(20)")));
    }
    // This memory would belong to no process, so it cannot be had at all.
    trial.run(&python("os.memfd_create(\"a\")")).fails(&["Function not implemented"]);
    assert_eq!(trial.run(&python("print(ctypes.CDLL(None).vmsplice(os.pipe()[1], None, 0, 0))")).ok(), "-1\n");
    trial.end();
}

#[test]
fn memory_is_counted_once_while_a_new_child_borrows_it_and_still_once_main_threads_have_exited() {
    let _alone = alone();
    let mut trial = without_a_cgroup(100);
    // The child waits to open the FIFO, before it runs its own program.
    let spawner = "
held = megabyte * 60; os.mkfifo(\"/dev/shm/a\"); os.system(\"(sleep 1; echo > /dev/shm/a) &\")
os.posix_spawn(\"/bin/true\", [\"true\"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, \"/dev/shm/a\", os.O_RDONLY, 0)])";
    trial.run(&python(spawner)).ok();
    let hog = "
import threading
size = 1 if os.fork() else 200
threading.Thread(target=lambda: [time.sleep(0.5), megabyte * size, time.sleep(20)]).start()
ctypes.CDLL(None).pthread_exit(0)";
    trial.meets("memoryMb", &python(hog));
    trial.end();
}

#[test]
fn shared_segments_which_belong_to_no_process_cannot_hold_more_than_the_limit_of_memory() {
    let _alone = alone();
    let mut trial = without_a_cgroup(64);
    let hog = "
shmget = ctypes.CDLL(None).shmget
sizes = [1 << 20] * 100 + [60 << 10] * 2000 + [4000] * 20000
semaphores = sum(count for count in [32000] * 50 + [20] * 50 if ctypes.CDLL(None).semget(0, count, 0o600) >= 0)
print(64 * semaphores + sum(size for size in sizes if shmget(0, size, 0o600) >= 0))";
    // A segment outlives its maker, so none is made in the machine's own namespace.
    let machines = std::fs::read_link("/proc/self/ns/ipc").unwrap();
    let script = format!("[ $(readlink /proc/self/ns/ipc) != '{}' ] && {}", machines.display(), python(hog));
    let held: u64 = trial.run(&script).ok().trim().parse().unwrap();
    assert!((1..64 << 20).contains(&held), "{held}");
    trial.end();
}

#[test]
fn memory_in_the_buffers_of_sockets_and_pipes_is_counted() {
    let _alone = alone();
    let mut trial = without_a_cgroup(64);
    let hog = "
pairs = [socket.socketpair() for _ in range(1000)]
for sender, _ in pairs:
    sender.send(megabyte[:200 << 10], socket.MSG_DONTWAIT)
time.sleep(20)";
    trial.meets("memoryMb", &python(hog));
    for pipe in ["os.pipe()[0]", "os.mkfifo(f\"/dev/shm/{n}\") or os.open(f\"/dev/shm/{n}\", os.O_RDWR)"] {
        let hog = format!(
            "[os.fork() for _ in range(2)]; [{pipe} for n in range(os.getpid() * 999, os.getpid() * 999 + 400)]"
        );
        trial.meets("memoryMb", &python(&format!("{hog}; time.sleep(20)")));
    }
    trial.end();
}

/// Holds 8 MiB for each of its `COUNT` mappings, of which `/proc` shows one page.
const PARTLY_UNMAPPED: &str = "
held = []
for _ in range(COUNT):
    held.append(mmap.mmap(-1, 8 << 20)); [held[-1].write(megabyte) for _ in range(8)]
    start = ctypes.addressof(ctypes.c_char.from_buffer(held[-1]))
    ctypes.CDLL(None).munmap(ctypes.c_void_p(start + 4096), (8 << 20) - 4096)
time.sleep(20)";
/// Holds up to 4 MiB for each of its `COUNT` connections.
const IN_QUEUES: &str = "
server = socket.create_server((\"127.0.0.1\", 0), backlog=COUNT)
held = [socket.create_connection(server.getsockname()) for _ in range(COUNT)]
for sender in held:
    sender.setblocking(False); sender.send(megabyte * 4)
time.sleep(20)";

#[test]
fn a_cgroup_counts_memory_that_proc_does_not_show() {
    let _alone = alone();
    let Some(mut trial) = with_a_cgroup(64) else { return };
    for (hog, count) in [(PARTLY_UNMAPPED, "12"), (IN_QUEUES, "50")] {
        trial.meets("memoryMb", &python(&hog.replace("COUNT", count)));
    }
    trial.end();
}

#[test]
fn without_a_cgroup_a_hog_is_ended_by_the_growth_of_what_belongs_to_no_process() {
    let _alone = alone();
    let mut trial = without_a_cgroup(128);
    for (hog, count) in [(PARTLY_UNMAPPED, "48"), (IN_QUEUES, "200")] {
        trial.run(&python(&hog.replace("COUNT", count))).fails(&["memoryMb", "belongs to no process"]);
    }
    trial.end();
}

#[test]
fn without_a_cgroup_a_program_is_not_stopped_for_memory_that_it_could_not_be_holding() {
    let _alone = alone();
    let mut trial = without_a_cgroup(64);
    trial.session.begin(
        "exec",
        json!({ "command": ": > up; exec 3< <(sleep 60); until [ -e done ]; do read -t 0.2 -u 3; done; rm up done" }),
    );
    eventually(|| trial.world.path("ws/up").exists());
    let queues = python(&IN_QUEUES.replace("COUNT", "150").replace("sleep(20)", "sleep(0.3)"));
    World::new().programs(&["*"]).exec(&format!("head -c 200M /dev/zero > $TMPDIR/a; {queues}")).ok();
    trial.world.write("ws/done", "");
    trial.session.outcome().ok();
    trial.end();
}

#[test]
fn a_cgroup_counts_neither_cached_files_nor_the_tmpdir() {
    let Some(mut trial) = with_a_cgroup(64) else { return };
    let files = "head -c 200M /dev/zero > big; cat big > /dev/null; rm big; head -c 60M /dev/zero > $TMPDIR/a";
    trial.run(&format!("set -e; {files}; {}", python("held = megabyte * 30; time.sleep(0.5)"))).ok();
    trial.end();
}

#[test]
fn the_kernel_stops_what_creel_cannot_count_and_the_call_says_so() {
    let Some(mut trial) = with_a_cgroup(32) else { return };
    // Each watch is a small object of the kernel's.
    let watches = "
import select
events = [os.eventfd(0) for _ in range(800)]
pollers = [select.epoll() for _ in range(800)]
for poller in pollers:
    for event in events: poller.register(event, select.EPOLLIN)";
    trial.meets("memoryMb", &format!("{}; true", python(watches)));
    trial.end();
}

#[test]
fn no_cgroup_outlasts_its_program_or_a_killed_creel() {
    let Some(Trial { world: _world, mut session, word }) = with_a_cgroup(64) else { return };
    let cgroup_of_sleeper = || -> PathBuf {
        let sleeper = || processes_with(&format!("{word}-up")).first().map(|(pid, _)| *pid);
        eventually(|| sleeper().is_some());
        let table = std::fs::read_to_string(format!("/proc/{}/cgroup", sleeper().unwrap())).unwrap();
        Path::new(V1_ROOT).join(table.lines().find_map(|line| line.split_once(":memory:/")).unwrap().1)
    };
    let sleep = format!("state=up; exec -a {word}-$state sleep 60");
    session.begin("exec", json!({ "command": sleep, "timeout": 2 }));
    let first = cgroup_of_sleeper();
    session.outcome().fails(&["timeout"]);
    eventually(|| !first.exists());
    session.begin("exec", json!({ "command": sleep }));
    let second = cgroup_of_sleeper();
    assert!(second.exists());
    drop(session);
    eventually(|| !second.exists());
}
