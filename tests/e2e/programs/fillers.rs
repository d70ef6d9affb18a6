//! Programs that write past `writeMb`: each is stopped, and its files go unless that could lose somebody's data.

use super::trial::{Trial, python};
use crate::support::*;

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
        "[os.mkdir(f\"fill/{n}\") for n in range(300)]",
    ] {
        let code = format!("file = os.open(\"fill/a\", os.O_RDWR | os.O_CREAT); {filler}");
        trial.meets("writeMb", &format!("mkdir fill && {}", python(&code)));
        assert!(!trial.world.path("ws/fill").exists(), "{filler}");
    }
    trial.end();
}

#[test]
fn a_disk_filler_leaves_nothing_although_it_has_written_through_a_mapping() {
    let mut trial = Trial::under(json!({ "writeMb": 12 }));
    let mapper = "file = open(\"a\", \"w+b\"); file.truncate(4 << 20); m = mmap.mmap(file.fileno(), 0); m[:] = megabyte * 4; m.flush()";
    trial.meets("writeMb", &format!("{}; head -c 40M /dev/zero > big", python(mapper)));
    trial.end();
}

#[test]
fn a_file_that_is_sized_and_then_filled_counts_once_and_only_its_first_filling_is_paid() {
    let mut trial = Trial::under(json!({ "writeMb": 6 }));
    trial.session.exec(&python("file = open(\"a\", \"w+b\"); file.truncate(4 << 20); file.write(megabyte * 4)")).ok();
    let sized = "file = open(\"b\", \"w+b\"); file.truncate(4 << 20)";
    trial.meets(
        "writeMb",
        &python(&format!("{sized}; file.write(megabyte * 4); file.seek(0); file.write(megabyte * 4)")),
    );
    trial.meets("writeMb", &python(&format!("{sized}; file.seek(0, 2); file.write(megabyte * 4)")));
    std::fs::remove_file(trial.world.path("ws/a")).unwrap();
    trial.end();
}

#[test]
fn a_disk_filler_leaves_nothing_although_it_renames_and_edits_its_own_files() {
    let mut trial = Trial::under(json!({ "writeMb": 2 }));
    trial.run("echo kept > $TMPDIR/older").ok();
    trial.meets(
        "writeMb",
        "git init -q; mkdir a; echo x > a/b; sed -i s/x/y/ a/b; touch a/b; mv a c; ln c/b d; ln -s d e; \
        while :; do head -c 1M /dev/zero > t; mv t c/$RANDOM; done",
    );
    trial.end();
}

#[test]
fn a_disk_filler_leaves_nothing_although_it_has_copied_an_index_before_its_pack() {
    let mut trial = Trial::under(json!({ "writeMb": 2 }));
    trial.run("cd; git init -q; echo a > a; git add a; git commit -qm a; git gc -q").ok();
    let copy = "git init -q; cp ~/.git/objects/pack/*.{idx,pack} .git/objects/pack";
    trial.meets("writeMb", &format!("{copy}; head -c 4M /dev/zero > big"));
    trial.end();
}

#[test]
fn a_program_that_finds_tmp_full_keeps_what_it_made_elsewhere() {
    let mut trial = Trial::under(json!({ "writeMb": 4 }));
    trial.run("head -c 3M /dev/zero > /tmp/a").ok();
    trial.meets("writeMb", "echo result > report; head -c 2M /dev/zero > /tmp/b");
    assert_eq!(trial.run("cat report; ls /tmp").ok(), "result\na\n");
}

#[test]
fn only_the_file_that_was_cut_off_goes_if_an_older_file_may_need_the_others() {
    let mut trial = Trial::under(json!({ "writeMb": 1 }));
    for script in ["echo new >> old", "truncate -s 1 old", "rm old", "echo new > next; mv next old", "mv old older"] {
        trial.world.write("ws/old", "old");
        let outcome = trial.run(&format!("echo kept > new; {script}; head -c 4M /dev/zero > big"));
        outcome.fails(&["writeMb", "has removed 1 new file", "has kept 1 new file"]);
        assert_eq!((trial.world.read("ws/new"), trial.world.read("ws/big")), (Some("kept\n".into()), None), "{script}");
        trial.run("rm new").ok();
    }
    let renamer = "open(\"older\", \"a\").write(\"a\"); file = open(\"cut\", \"w\")\ntry: file.truncate(4 << 20)\nfinally: os.rename(\"cut\", \"big\")";
    trial.meets("writeMb", &python(renamer));
    trial.meets("writeMb", "echo >> older; truncate -s 4M big");
    assert_eq!(trial.world.read("ws/big"), None);
}

#[test]
fn a_file_that_somebody_else_has_changed_or_replaced_is_not_the_disk_fillers() {
    let mut trial = Trial::under(json!({ "writeMb": 1 }));
    for (next, is_replaced, left) in [
        (":", false, "mine"),
        (":", true, "mine"),
        ("echo >> a", false, "mine\n"),
        ("echo >&3", false, "mine\n"),
        ("touch a", false, "mine"),
        ("python3 -ISc 'import os; os.ftruncate(3, 3)'", false, "min"),
    ] {
        trial.world.write("ws/older", "mine");
        let script = format!("exec 3>> a; until test -s a; do sleep 0.02; done; {next}; head -c 4M /dev/zero > big");
        trial.session.begin("exec", json!({ "command": script }));
        let [file, older] = ["ws/a", "ws/older"].map(|name| trial.world.path(name));
        eventually(|| file.exists());
        if is_replaced { std::fs::rename(older, &file) } else { std::fs::write(&file, "mine") }.unwrap();
        trial.session.outcome().fails(&["writeMb"]);
        assert_eq!(trial.world.read("ws/a").as_deref(), Some(left), "{next}");
        let _ = std::fs::remove_file(trial.world.path("ws/big"));
        std::fs::remove_file(file).unwrap();
    }
}

#[test]
fn a_disk_fillers_files_stay_once_somebody_else_has_written_to_one() {
    let mut trial = Trial::under(json!({ "writeMb": 1 }));
    for next in [":", "rm inbox", "touch new; mv new inbox", "python3 -ISc 'import os; os.ftruncate(3, 0)'"] {
        let wait = "exec 3<> inbox; until test -s inbox; do sleep 0.02; done";
        let script = format!("{wait}; cat <&3 > saved; {next}; head -c 4M /dev/zero > big");
        trial.session.begin("exec", json!({ "command": script }));
        eventually(|| trial.world.path("ws/inbox").exists());
        trial.world.write("ws/inbox", "mine");
        trial.session.outcome().fails(&["writeMb"]);
        assert_eq!(trial.world.read("ws/saved").as_deref(), Some("mine"), "{next}");
        trial.run("rm -f inbox saved big").ok();
    }
}

#[test]
fn a_disk_fillers_files_stay_only_if_their_source_may_be_gone() {
    let server = Server::start(|_| Response::new(200, "text/plain", "a letter"));
    let site = format!("http://site.test:{}", server.port);
    let world = World::new()
        .config(json!({ "network": { "hosts": { "site.test": "127.0.0.1" } } }))
        .defaults(json!({ "grants": { "net": [site] } }));
    let mut trial = Trial::in_world(world, json!({ "writeMb": 1 }));
    let filler = python("open(\"c\", \"w\"); open(\"big\", \"wb\").write(megabyte * 4)");
    trial.meets("writeMb", &format!("curl -fsS -o a {site}; head -c 4M /dev/zero > large"));
    trial.session.call("exec", json!({ "command": "sleep 60", "background": true })).ok();
    trial.meets("writeMb", "touch b; head -c 4M /dev/zero > bigger");
    let world = trial.world.programs(&["/usr/bin/python3"]);
    world.exec(&format!("/usr/bin/{filler}")).fails(&["writeMb"]);
    assert_eq!(world.read("ws/c"), None);
    let fed =
        format!("/usr/bin/python3 -V; cat a | /usr/bin/python3 -ISc 'print(input())' | /usr/bin/{filler} \"$(cat a)\"");
    world.exec(&fed).fails(&["writeMb"]);
    assert_eq!(world.read("ws/c"), None);
    for (source, then) in [("cat a", "rm a"), (&*format!("curl -fsS {site}"), ":")] {
        world.exec(&format!("text=$({source}); {then}; /usr/bin/{filler} \"$text\"")).fails(&["writeMb"]);
        std::fs::remove_file(world.path("ws/c")).unwrap();
    }
    // A file of zeros that was cut off goes in any case.
    assert_eq!(["b", "large", "bigger"].map(|name| world.path("ws").join(name).exists()), [true, false, false]);
}

#[test]
fn the_files_of_a_background_program_stay_and_its_result_says_so() {
    let mut trial = Trial::under(json!({ "writeMb": 1 }));
    let server = "sleep 1; while printf %9000s | dd of=state conv=notrunc status=none; do :; done";
    trial.session.call("exec", json!({ "command": server, "background": true })).ok();
    let session = std::cell::RefCell::new(trial.session);
    let process = |action| session.borrow_mut().call("process", json!({ "action": action, "sessionId": "1" })).text;
    eventually(|| process("list").contains("writeMb"));
    holds(&process("poll"), &["has kept 1 new file", "`creel undo`"]);
    assert_eq!(trial.world.read("ws/state").unwrap().len(), 9000);
}

#[test]
fn a_disk_fillers_files_stay_if_somebody_may_have_built_on_them_or_has_taken_one_away() {
    for case in ["added", "removed", "older repository"] {
        let Trial { world, mut session, .. } = Trial::under(json!({ "writeMb": 1 }));
        world.write("ws/.git/description", "");
        let made = if case == "older repository" { "site/base .git/shallow" } else { "site/base" };
        let script = format!("mkdir site; touch {made} up; until test -e go; do sleep 0.02; done; seq 999999 > big");
        session.begin("exec", json!({ "command": script }));
        eventually(|| world.path("ws/up").exists());
        match case {
            "added" => world.write("ws/site/mine", ""),
            "removed" => std::fs::remove_file(world.path("ws/up")).unwrap(),
            _ => {}
        }
        world.write("ws/go", "");
        session.outcome().fails(&["writeMb"]);
        assert_eq!(
            ["ws/site/base", "ws/big"].map(|file| world.path(file).exists()),
            [true, case == "removed"],
            "{case}"
        );
    }
}

#[test]
fn what_a_disk_filler_has_made_stays_if_it_may_be_the_only_copy_of_an_older_file() {
    let mut trial = Trial::under(json!({ "writeMb": 1 }));
    for (before, script) in [
        (":", "cp old new; rm old"),
        (":", "ln old new; rm old"),
        (":", "cp old new; echo > old"),
        (":", "touch new; mv old new"),
        (":", "cp old new; touch -r old time; printf gone 1<> old; touch -r time old"),
        ("mv old $TMPDIR", "mv $TMPDIR/old new"),
        ("mv old $TMPDIR; cat $TMPDIR/old", "cp $TMPDIR/old new"),
        ("echo > $TMPDIR/a; ln $TMPDIR/a $TMPDIR/b; mv old $TMPDIR", "mv $TMPDIR/old new"),
    ] {
        trial.world.write("ws/old", "kept");
        trial.run(before).ok();
        trial.meets("writeMb", &format!("{script}; head -c 4M /dev/zero >> new"));
        assert!(trial.world.read("ws/new").is_some_and(|new| new.starts_with("kept")), "{script}");
        trial.run("rm new").ok();
    }
    // Here it is the built-in shell that removes the file.
    let world = trial.world.programs(&["/usr/bin/cp", "/usr/bin/dd"]);
    world
        .exec("echo kept > old; /usr/bin/cp old new; rm old; /usr/bin/dd if=/dev/zero of=big bs=1M count=4")
        .fails(&["writeMb"]);
    assert_eq!(world.read("ws/new").unwrap(), "kept\n");
    let copier = python("open(\"copy\", \"w\").write(input()); open(\"big\", \"wb\").write(megabyte * 4)");
    let world = world.programs(&["/usr/bin/python3"]);
    world.exec(&format!("{{ rm new; /usr/bin/{copier}; }} < new")).fails(&["writeMb"]);
    assert_eq!(world.read("ws/copy").unwrap(), "kept");
}

#[test]
fn a_filler_of_the_tmpdir_loses_only_its_own_files() {
    let mut trial = Trial::under(json!({ "writeMb": 2 }));
    trial.run("mkdir $TMPDIR/older; echo kept > $TMPDIR/older/file").ok();
    trial.meets(
        "writeMb",
        "cd $TMPDIR; mkdir new; mv older new; touch a /dev/shm/b; head -c 4M /dev/zero > new/older/full",
    );
    assert_eq!(trial.run("find $TMPDIR /dev/shm -type f").ok(), "/run/creel/tmp/new/older/file\n");

    trial.run("echo kept > moved").ok();
    trial.meets("writeMb", "mv moved $TMPDIR; head -c 4M /dev/zero > $TMPDIR/full");
    let outcome = trial.run("sleep 0.1; cat $TMPDIR/moved");
    holds(&outcome.text, &["are full", "remove files there"]);
    assert_eq!(outcome.ok(), "kept\n");
    assert!(!trial.run("rm $TMPDIR/full").text.contains("are full"));
    trial.end();
}

#[test]
fn a_filler_of_the_tmpdir_ends_no_other_program() {
    let mut trial = Trial::under(json!({ "writeMb": 2 }));
    trial.session.call("exec", json!({ "command": "sleep 60", "background": true })).ok();
    trial.meets("writeMb", "head -c 4M /dev/zero > $TMPDIR/full");
    trial.run("sleep 0.1; rm $TMPDIR/full").ok();
    holds(&trial.session.call("process", json!({ "action": "list" })).text, &["running"]);
    trial.end();
}

#[test]
fn a_cgroup_tells_which_of_two_programs_has_filled_the_tmpdir() {
    if !super::memory::can_have_a_cgroup() {
        return;
    }
    let mut trial = Trial::under(json!({ "writeMb": 8 }));
    trial.session.call("exec", json!({ "command": "sleep 60", "background": true })).ok();
    trial.meets("writeMb", "head -c 12M /dev/zero > $TMPDIR/full; sleep 20");
    trial.run("rm $TMPDIR/full").ok();
    holds(&trial.session.call("process", json!({ "action": "list" })).text, &["running"]);
}

#[test]
fn a_filler_of_the_tmpdir_leaves_nothing_however_deep_it_goes() {
    let mut trial = Trial::under(json!({ "writeMb": 2 }));
    trial.run("echo kept > $TMPDIR/older").ok();
    trial.meets("writeMb", &format!("cd $TMPDIR; mkdir -p {0}; head -c 4M /dev/zero > {0}/full", "a/".repeat(100)));
    assert_eq!(trial.run("ls $TMPDIR").ok(), "older\n");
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
    let lists_cause = || session.borrow_mut().call("process", json!({ "action": "list" })).text.contains("writeMb");
    eventually(lists_cause);
    session.borrow_mut().exec("/bin/true").ok();
    assert!(lists_cause());
}

/// Moves a folder with long paths back and forth, which writes nothing but logs.
const MOVER: &str = "
inside = \"/\".join([\"d\" * 250] * 12); os.makedirs(\"a/\" + inside)
for n in range(100): open(f\"a/{inside}/{n}\", \"w\").close()
for _ in range(15): os.rename(\"a\", \"b\"); os.rename(\"b\", \"a\")";

#[test]
fn a_program_cannot_fill_the_disk_with_the_log_for_undo() {
    let world = World::new().programs(&["*"]).config(json!({ "undo": { "maxMb": 1 } }));
    world.exec(&python(MOVER)).ok();
    let logged: usize = world.snapshot("home/undo").values().map(String::len).sum();
    assert!(logged < 24 << 20, "{logged}");
    world.creel(&["undo"]).ends(1, &["more changes than can be kept"]);
}

#[test]
fn a_program_pays_for_what_a_draft_copies_and_logs() {
    let limits = json!({ "grants": { "limits": { "programs": { "writeMb": 2 } } } });
    let world = World::new().programs(&["*"]).defaults(limits);
    world.write("ws/folder/big", vec![0; 4 << 20]);
    // Of a file this large, the draft keeps no second copy to merge from.
    world.write("ws/huge", vec![0; 9 << 20]);
    let replacing = ["touch a; mv a folder/big", "rm folder/big; touch folder/big"];
    for script in ["echo >> huge", "mv folder/big moved", "mv folder moved", &python(MOVER)].iter().chain(&replacing) {
        world.call_as(&["--draft"], "exec", json!({ "command": script })).ends(1, &["limits.programs.writeMb"]);
    }
}
