//! Programs that go past a limit, or will not end. Each has a bound of its own, so it is harmless without the guard.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::{Outcome, Session, processes_with, unique_word};
use crate::support::*;

/// One creel process, and the word by which its programs are found.
struct Trial {
    world: World,
    session: Session,
    word: String,
}

impl Trial {
    fn under(limits: Value) -> Self {
        Self::in_world(World::new(), limits)
    }

    fn in_world(mut world: World, limits: Value) -> Self {
        std::fs::create_dir(world.path("tmp")).unwrap();
        world.env.push(("TMPDIR", world.host("tmp")));
        let world = world.programs(&["*"]).defaults(json!({ "grants": { "limits": { "programs": limits } } }));
        Self { session: world.session(&[]), world, word: unique_word() }
    }

    /// Runs `script`, with the word for `WORD`. No process or mount may outlast it, and the next call must work.
    #[track_caller]
    fn run(&mut self, script: &str) -> Outcome {
        let outcome = self.session.exec(&script.replace("WORD", &self.word));
        assert_eq!(processes_with(&self.word), [], "{script}");
        assert_no_mount(&self.world);
        assert_eq!(self.session.exec("/bin/echo next").ok(), "next\n", "after {script}");
        outcome
    }

    /// As [`Self::run`], for a script that the limit `key` must end.
    #[track_caller]
    fn meets(&mut self, key: &str, script: &str) {
        let outcome = self.run(&format!("{script} && echo went-''on"));
        let names_limit = outcome.text.contains(&format!("grants.limits.programs.{key}"));
        assert!(outcome.is_error && names_limit && !outcome.text.contains("went-on"), "{script}\n{outcome:#?}");
    }

    #[track_caller]
    fn end(mut self) {
        let started = descendants(self.session.creel.child().id());
        self.session.end();
        eventually(|| !started.iter().any(is_alive));
        assert_no_file(&self.world);
    }
}

#[track_caller]
fn assert_no_mount(world: &World) {
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap();
    let is_creels =
        |line: &&str| line.contains(&world.host("")) || (line.contains(" - fuse") && line.contains("creel"));
    assert_eq!(mounts.lines().find(is_creels), None);
}

#[track_caller]
fn assert_no_file(world: &World) {
    for folder in ["ws", "tmp", "home/scratch"] {
        let left: Vec<_> = world.snapshot(folder).into_keys().skip(1).collect();
        assert!(left.is_empty(), "{left:#?}");
    }
}

fn descendants(id: u32) -> Vec<u32> {
    let parent_of = |child: u32| {
        let status = std::fs::read_to_string(format!("/proc/{child}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse::<u32>().ok()
    };
    let descends = |process: &u32| std::iter::successors(parent_of(*process), |up| parent_of(*up)).any(|up| up == id);
    processes_with("").into_iter().map(|(process, _)| process).filter(descends).collect()
}

/// A process that has ended, and only waits to be reaped, has no command line.
fn is_alive(id: &u32) -> bool {
    std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty())
}

#[test]
fn a_fork_loop_is_ended_at_the_limit_of_processes() {
    let mut trial = Trial::under(json!({ "processes": 20 }));
    trial.run("for _ in {1..5}; do sleep 0 & done; wait").ok();
    trial.meets("processes", "for _ in {1..300}; do (exec -a WORD sleep 20) & done; wait");
    // Each of these leaves its parent and its session at once.
    trial.meets("processes", "for _ in {1..300}; do setsid -f bash -c 'exec -a WORD sleep 20'; done; sleep 20");
    trial.end();
}

/// A command that runs `code`, which may not hold a single quote.
fn python(code: &str) -> String {
    format!("python3 -ISc 'import ctypes, mmap, os, socket, time\nmegabyte = b\"x\" * 2**20\n{code}' WORD")
}

#[test]
fn a_memory_hog_is_ended_however_it_holds_the_memory() {
    let mut trial = Trial::under(json!({ "memoryMb": 64 }));
    trial.run(&python("held = megabyte * 8")).ok();
    for hog in [
        "held = megabyte * 200",
        "[os.fork() for _ in range(3)]; held = megabyte * 25",
        "shared = mmap.mmap(-1, 200 << 20); [shared.write(megabyte) for _ in range(200)]",
        // Each byte that is read costs a page table, and nothing else.
        "huge = mmap.mmap(-1, 100 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ); huge[::2 << 20]",
    ] {
        trial.meets("memoryMb", &python(&format!("{hog}; time.sleep(20)")));
    }
    // This memory would belong to no process, so it cannot be had at all.
    trial.run(&python("os.memfd_create(\"a\")")).fails(&["Function not implemented"]);
    trial.end();
}

#[test]
fn shared_segments_which_belong_to_no_process_cannot_hold_more_than_the_limit_of_memory() {
    let mut trial = Trial::under(json!({ "memoryMb": 64 }));
    let hog = "
shmget = ctypes.CDLL(None).shmget
sizes = [1 << 20] * 100 + [60 << 10] * 2000 + [4000] * 20000
print(sum(size for size in sizes if shmget(0, size, 0o600) >= 0))";
    // A segment outlives its maker, so none is made in the machine's own namespace.
    let machines = std::fs::read_link("/proc/self/ns/ipc").unwrap();
    let script = format!("[ $(readlink /proc/self/ns/ipc) != '{}' ] && {}", machines.display(), python(hog));
    let held: u64 = trial.run(&script).ok().trim().parse().unwrap();
    assert!((1..64 << 20).contains(&held), "{held}");
    trial.end();
}

#[test]
#[ignore = "memory that the kernel holds is counted only by a cgroup"]
fn memory_in_socket_buffers_is_counted() {
    let mut trial = Trial::under(json!({ "memoryMb": 64 }));
    let hog = "
pairs = [socket.socketpair() for _ in range(1000)]
for sender, _ in pairs:
    sender.send(megabyte[:200 << 10], socket.MSG_DONTWAIT)
time.sleep(20)";
    trial.meets("memoryMb", &python(hog));
    trial.end();
}

#[test]
fn a_disk_filler_is_stopped_in_each_folder_that_it_can_write() {
    let mut trial = Trial::under(json!({ "writeMb": 2 }));
    for folder in ["/workspace", "/tmp", "$HOME", "$TMPDIR", "/dev/shm", "/run/creel/output"] {
        trial.meets("writeMb", &format!("head -c 64M /dev/zero > {folder}/WORD && sleep 20"));
        let size = trial.run(&format!("cat {folder}/WORD 2>/dev/null | wc -c; rm -f {folder}/WORD")).ok();
        assert!(size.trim().parse::<u64>().unwrap() <= 2 << 20, "{folder} took {size}");
        trial.run(&format!("head -c 1M /dev/zero > {folder}/WORD && rm {folder}/WORD")).ok();
    }
    trial.end();
}

#[test]
fn a_disk_filler_is_stopped_however_it_takes_the_room() {
    let mut trial = Trial::under(json!({ "writeMb": 1 }));
    for filler in [
        "os.posix_fallocate(file, 0, 32 << 20)",
        "os.ftruncate(file, 32 << 20); m = mmap.mmap(file, 0); m.write(b\"x\" * len(m)); m.flush()",
        "os.write(file, b\"x\" * 2**19); [os.link(\"fill/a\", f\"fill/{n}\") for n in range(64)]",
        "[os.mkdir(f\"fill/{n}\") for n in range(3000)]",
    ] {
        let code = format!("file = os.open(\"fill/a\", os.O_RDWR | os.O_CREAT); {filler}");
        trial.meets("writeMb", &format!("mkdir fill && {}", python(&code)));
        let files = trial.world.snapshot("ws/fill").into_keys().filter(|path| path.is_file());
        let bytes: u64 = files.map(|path| path.metadata().unwrap().blocks() * 512).sum();
        assert!(bytes <= 2 << 20, "{filler} took {bytes}");
        std::fs::remove_dir_all(trial.world.path("ws/fill")).unwrap();
    }
    trial.end();
}

#[test]
fn a_move_that_is_made_as_a_copy_counts_as_written() {
    let mut trial = Trial::under(json!({ "writeMb": 2 }));
    trial.meets("writeMb", "head -c 1M /dev/zero > big && mv big head && mv head big && mv big head && sleep 20");
    trial.run("rm -f big head").ok();
    trial.end();
}

#[test]
fn a_background_program_that_fills_its_tmpdir_keeps_its_status() {
    let mut trial = Trial::under(json!({ "writeMb": 2 }));
    let filler = json!({ "command": "sleep 1; head -c 4M /dev/zero > $TMPDIR/full", "background": true });
    trial.session.call("exec", filler).ok();
    let session = std::cell::RefCell::new(trial.session);
    eventually(|| session.borrow_mut().call("process", json!({ "action": "list" })).text.contains("writeMb"));
}

#[test]
fn endless_output_is_ended() {
    let mut trial = Trial::under(json!({}));
    let outcome = trial.run("yes WORD | head -c 400M; sleep 20").fails(&["256 MiB"]);
    assert!(outcome.text.len() < 256 << 10);
    trial.end();
}

#[test]
fn a_daemon_that_detaches_ends_with_its_call() {
    let mut trial = Trial::under(json!({}));
    // The first keeps the call's output open, and the second lets go of it.
    for redirects in ["", "</dev/null >/dev/null 2>&1"] {
        let daemon = r#"trap "" TERM HUP; echo > "$TMPDIR/up"; sleep 20; echo > survived"#;
        let script = format!(
            r#"mkfifo "$TMPDIR/up"; setsid -f bash -c '{daemon}' WORD {redirects}; read < "$TMPDIR/up"; rm "$TMPDIR/up"; echo up"#
        );
        assert_eq!(trial.run(&script).ok(), "up\n");
    }
    trial.end();
}

#[test]
fn a_program_that_ignores_sigterm_is_ended_at_its_deadline() {
    let mut trial = Trial::under(json!({ "timeoutSeconds": 2 }));
    let script = r#"trap "" TERM INT HUP; echo deaf; (exec -a WORD sleep 20); echo > survived"#;
    trial.run(script).fails(&["deaf", "grants.limits.programs.timeoutSeconds"]);
    trial.end();
}

#[test]
fn a_transfer_is_ended_at_the_limit_of_the_network() {
    let server = Server::start(|request| {
        let kilobytes: usize = request.path[1..].parse().unwrap();
        Response::new(200, "text/plain", vec![b'x'; kilobytes << 10])
    });
    let site = format!("http://site.test:{}", server.port);
    let world = World::new()
        .config(json!({ "network": { "hosts": { "site.test": "127.0.0.1" } } }))
        .defaults(json!({ "grants": { "net": [site] } }));
    let mut trial = Trial::in_world(world, json!({ "networkMb": 1 }));
    let curl = "curl -fsS -A WORD -o /dev/null";
    trial.meets("networkMb", &format!("{curl} {site}/4096"));
    trial.meets("networkMb", &format!("{curl} {site}/600 && {curl} {site}/600"));
    trial.meets("networkMb", &format!("head -c 4M /dev/zero | {curl} -H Expect: --data-binary @- {site}/0"));
    trial.run(&format!("{curl} {site}/600")).ok();
    trial.end();
}

#[test]
fn killing_creel_ends_its_programs_and_leaves_nothing_behind() {
    let Trial { world, mut session, word } = Trial::under(json!({}));
    let sleeper = format!(r#"trap "" TERM HUP; echo x > "$HOME/a"; setsid -w bash -c 'exec -a {word}-$0 sleep 90' up"#);
    session.call("exec", json!({ "command": sleeper, "background": true })).ok();
    session.begin("exec", json!({ "command": sleeper }));
    eventually(|| processes_with(&format!("{word}-up")).len() == 2);
    let started = descendants(session.creel.child().id());
    assert!(started.len() >= 4, "{started:?}");
    drop(session);
    eventually(|| processes_with(&word).is_empty() && !started.iter().any(is_alive));
    assert_no_mount(&world);
    // A killed process cannot tidy up, so the next one does.
    assert_eq!(world.exec("/bin/echo next").ok(), "next\n");
    assert_no_file(&world);
}

#[test]
fn creel_can_be_killed_while_it_waits_to_drop_a_programs_pages() {
    for _ in 0..6 {
        kill_creel_while_it_drops_pages();
    }
}

fn kill_creel_while_it_drops_pages() {
    let Trial { world, session, word } = Trial::under(json!({}));
    // Dropping it would wait for a creel that may never end.
    let mut session = std::mem::ManuallyDrop::new(session);
    world.write("ws/big", vec![0; 16 << 20]);
    let reader = "
import os
file = os.open('big', os.O_RDONLY)
open('up', 'w')
for _ in range(99999):
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
    for start in range(0, 16 << 20, 128 << 10): os.posix_fadvise(file, start, 128 << 10, os.POSIX_FADV_WILLNEED)";
    session.begin("exec", json!({ "command": format!("python3 -ISc \"{reader}\" {word}") }));
    eventually(|| world.path("ws/up").exists());
    let threads = format!("/proc/{}/task", session.creel.child().id());
    let threads = || std::fs::read_dir(&threads).unwrap().flatten().map(|thread| thread.path().join("stat"));
    let is_stuck = |stat| std::fs::read_to_string(stat).is_ok_and(|stat| stat.contains("(creel-watcher) D"));
    let big = std::fs::File::options().write(true).open(world.path("ws/big")).unwrap();
    eventually(|| big.set_modified(std::time::SystemTime::now()).is_ok() && (0..20).any(|_| threads().any(is_stuck)));
    session.creel.child().kill().unwrap();
    eventually(|| threads().count() == 1 && processes_with(&word).is_empty());
    drop(std::mem::ManuallyDrop::into_inner(session));
}

#[test]
fn creel_can_be_killed_while_a_program_and_its_user_change_one_folder() {
    for _ in 0..3 {
        let Trial { world, session, word } = Trial::under(json!({}));
        // Dropping it would wait for a creel that may never end.
        let mut session = std::mem::ManuallyDrop::new(session);
        let churn = "import os\nfor _ in range(99999): os.mkdir(f'{os.getpid()}'); os.rmdir(f'{os.getpid()}')";
        let script = format!("for n in 1 2 3; do python3 -ISc \"{churn}\" {word} & done; touch up; wait");
        session.begin("exec", json!({ "command": script }));
        eventually(|| world.path("ws/up").exists());
        for number in 0..3000 {
            world.write(&format!("ws/user-{}", number % 500), "");
            let _ = std::fs::remove_file(world.path(&format!("ws/user-{}", (number + 250) % 500)));
        }
        session.creel.child().kill().unwrap();
        let threads = format!("/proc/{}/task", session.creel.child().id());
        eventually(|| std::fs::read_dir(&threads).unwrap().count() == 1 && processes_with(&word).is_empty());
        drop(std::mem::ManuallyDrop::into_inner(session));
    }
}

#[test]
fn a_program_stays_the_first_that_the_kernel_kills() {
    let script = "echo 0 > /proc/self/oom_score_adj; cat /proc/self/oom_score_adj";
    assert_eq!(World::new().programs(&["*"]).exec(script).ok(), "1000\n");
}

#[test]
fn without_bubblewrap_a_program_is_refused_with_the_fix_and_the_built_in_shell_still_works() {
    let mut world = World::new();
    world.env.push(("PATH", world.host("bin")));
    let script = format!("python3 -c 'open(\"{}\", \"w\")'", world.host("ws/ran"));
    for programs in ["*", "python3"] {
        world = world.programs(&[programs]);
        world.exec(&script).fails(&["bubblewrap", "install"]);
    }
    assert_eq!(world.exec("echo built in | tr a-z A-Z").ok(), "BUILT IN\n");
    assert_no_file(&world);
}

#[test]
fn a_bwrap_that_an_agent_could_have_written_is_never_run() {
    let mut world = World::new().programs(&["*"]);
    world.write("ws/bwrap", format!("#!/bin/sh\necho > {}\nexit 1\n", world.host("escaped")));
    std::fs::set_permissions(world.path("ws/bwrap"), std::fs::Permissions::from_mode(0o755)).unwrap();
    // creel's own PATH names the workspace, as it does in a project whose virtual environment is active.
    world.env.push(("PATH", format!("ws:{}:/usr/bin:/bin", world.host("ws"))));
    let outcome = world.exec_as(&[], json!({ "command": "echo ran", "env": { "PATH": "/workspace:/usr/bin:/bin" } }));
    assert!(!world.path("escaped").exists());
    assert_eq!(outcome.ok(), "ran\n");
}
