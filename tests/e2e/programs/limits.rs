//! Programs that go past a limit, or will not end. Each has a bound of its own, so it is harmless without the guard.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use super::trial::{Trial, assert_no_file, python};
use crate::support::*;

#[test]
fn a_fork_loop_is_ended_at_the_limit_of_processes() {
    let mut trial = Trial::under(json!({ "processes": 20 }));
    trial.run("for _ in {1..5}; do sleep 0 & done; wait").ok();
    trial.meets("processes", "for _ in {1..300}; do (exec -a WORD sleep 20) & done; wait");
    // Each of these leaves its parent and its session at once.
    trial.meets("processes", "for _ in {1..300}; do setsid -f bash -c 'exec -a WORD sleep 20'; done; sleep 20");
    trial.end();
}

#[test]
fn a_memory_hog_is_ended_however_it_holds_the_memory() {
    let mut trial = Trial::under(json!({ "memoryMb": 64 }));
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
    trial.end();
}

#[test]
fn memory_is_counted_once_while_a_new_child_borrows_it_and_still_once_main_threads_have_exited() {
    let mut trial = Trial::under(json!({ "memoryMb": 100 }));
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
    let mut trial = Trial::under(json!({ "memoryMb": 64 }));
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
    let mut trial = Trial::under(json!({ "memoryMb": 64 }));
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
        let outcome = trial.run(&script);
        holds(&outcome.text, &["has ended with this call", "background: true"]);
        assert_eq!(outcome.ok(), "up\n");
    }
    assert_eq!(trial.run("echo 'a & b'").text.trim(), "a & b");
    holds(&trial.run("echo \"it's up\"; sleep 20 &").text, &["has ended with this call"]);
    assert_eq!(trial.run("echo a 2>&1 && echo b & wait").text.trim(), "a\nb");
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

#[test]
fn creel_is_suspended_only_while_no_program_runs() {
    let mut trial = Trial::under(json!({ "timeoutSeconds": 3 }));
    let status = format!("/proc/{}/status", trial.session.creel.child().id());
    let catches_ctrl_z = || {
        let status = std::fs::read_to_string(&status).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(caught.trim(), 16).unwrap() & (1 << (Signal::TSTP.as_raw() - 1)) != 0
    };
    trial.session.begin("exec", json!({ "command": "touch up; sleep 60" }));
    eventually(|| trial.world.path("ws/up").exists());
    assert!(catches_ctrl_z());
    trial.session.creel.signal(Signal::TSTP);
    trial.session.outcome().fails(&["timeoutSeconds"]);
    assert!(!catches_ctrl_z());
}
