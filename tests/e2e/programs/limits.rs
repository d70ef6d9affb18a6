//! Programs that go past a limit, or will not end. Each has a bound of its own, so it is harmless without the guard.

use std::os::unix::fs::PermissionsExt;

use super::trial::{Trial, assert_no_file};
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
        trial.meets("writeMb", &format!("cd {folder}; while :; do head -c 1M /dev/zero >> WORD; done"));
        trial.meets(
            "writeMb",
            &format!("cd {folder}; mkdir WORD; while :; do head -c 1M /dev/zero > WORD/$RANDOM; done"),
        );
        trial.run(&format!("test ! -e {folder}/WORD")).ok();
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
        assert!(!trial.world.path("ws/fill").exists(), "{filler}");
    }
    trial.end();
}

#[test]
fn what_a_disk_filler_has_made_stays_if_it_may_be_the_only_copy_of_an_older_file() {
    let mut trial = Trial::under(json!({ "writeMb": 1 }));
    for script in
        ["cp old new; rm old", "cp old new; echo > old", "cp old new; truncate -s 0 old", "touch new; mv old new"]
    {
        trial.world.write("ws/old", "kept");
        trial.meets("writeMb", &format!("{script}; head -c 4M /dev/zero > big"));
        assert_eq!((trial.world.read("ws/new"), trial.world.read("ws/big")), (Some("kept".into()), None), "{script}");
        trial.run("rm new").ok();
    }
    // Here it is the built-in shell that removes the file.
    let world = trial.world.programs(&["/usr/bin/cp", "/usr/bin/dd"]);
    world
        .exec("echo kept > old; /usr/bin/cp old new; rm old; /usr/bin/dd if=/dev/zero of=big bs=1M count=4")
        .fails(&["writeMb"]);
    assert_eq!(world.read("ws/new").unwrap(), "kept\n");
}

#[test]
fn a_full_tmpdir_is_emptied_even_beside_a_background_program() {
    let mut trial = Trial::under(json!({ "writeMb": 2 }));
    trial.session.call("exec", json!({ "command": "sleep 60", "background": true })).ok();
    trial.meets("writeMb", "head -c 4M /dev/zero > $TMPDIR/full");
    assert_eq!(trial.run("ls $TMPDIR").ok(), "");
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
