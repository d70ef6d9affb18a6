//! `kill -9` of creel leaves no process, mount or file behind.

use std::time::Duration;

use super::life::audit;
use super::processes_with;
use super::trial::{Trial, assert_no_file, assert_no_mount, descendants, is_alive};
use crate::support::*;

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
    assert_no_file(&world);
    assert_eq!(world.path("home/owners/callers").read_dir().unwrap().count(), 0);
    assert_eq!(world.exec("/bin/echo next").ok(), "next\n");
    let records = audit(&world);
    let record = records.iter().find(|record| record["tool"] == "background program").unwrap();
    assert_eq!(record["outcome"], "interrupted");
    holds(record["arguments"].as_str().unwrap(), &["setsid -w"]);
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
fn creel_can_be_killed_at_any_moment_of_a_programs_start() {
    for round in 0..12 {
        let Trial { world: _world, mut session, word } = Trial::under(json!({}));
        session.exec("/bin/true").ok();
        let threads = format!("/proc/{}/task", session.creel.child().id());
        let children = || {
            let lists = std::fs::read_dir(&threads).unwrap().flatten().map(|thread| thread.path().join("children"));
            lists.flat_map(std::fs::read_to_string).map(|list| list.split_whitespace().count()).sum::<usize>()
        };
        let before = children();
        session.begin("exec", json!({ "command": format!("sleep 90; : {word}") }));
        eventually(|| (0..20_000).any(|_| children() > before));
        std::thread::sleep(Duration::from_micros(400 * round));
        drop(session);
        eventually(|| processes_with(&word).is_empty());
    }
}
