//! A file is replaced whole or not at all, and no change is lost to another.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use creel_runtime::{Options, Runtime};

use crate::support::*;

fn names(world: &World, folder: &str) -> Vec<String> {
    let entries = world.path(folder).read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A call that changes the line `old` of the file `f` to `new`.
fn change(tool: &str, old: &str, new: &str) -> Value {
    match tool {
        "edit" => json!({ "path": "f", "oldText": old, "newText": new }),
        "apply_patch" => {
            json!({ "input": format!("*** Begin Patch\n*** Update File: f\n-{old}\n+{new}\n*** End Patch") })
        }
        _ => json!({ "command": format!("sed -i 's/{old}/{new}/' f") }),
    }
}

#[test]
fn each_of_many_edits_at_once_lands_or_is_told_that_it_did_not() {
    let world = World::new();
    let filler = "an untouched line\n".repeat(50);
    let text = |line: &dyn Fn(usize) -> String| (0..90).map(|n| format!("{}\n{filler}", line(n))).collect::<String>();
    world.write("ws/f", text(&|n| format!("old {n} end")));
    let tools = ["edit", "apply_patch", "exec"];
    let results: Vec<Vec<_>> = std::thread::scope(|scope| {
        let editor = |first: usize| {
            let executor = tokio::runtime::Runtime::new().unwrap();
            executor.block_on(async {
                let caller = Runtime::open(Options::default().home(world.path("home"))).unwrap().caller(None).unwrap();
                let mut results = Vec::new();
                for n in first..first + 15 {
                    let arguments = change(tools[n % 3], &format!("old {n} end"), &format!("the new {n}"));
                    results.push(caller.call(tools[n % 3], &arguments.to_string()).await);
                }
                results
            })
        };
        world.call("exec", json!({ "command": "true" })).ok();
        let threads: Vec<_> = (0..6).map(|number| scope.spawn(move || editor(number * 15))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let results = results.concat();
    for (n, result) in results.iter().enumerate().filter(|(_, result)| result.is_error) {
        assert_eq!(tools[n % 3], "exec", "edit and apply_patch try again: {}", result.to_text());
        holds(&result.to_text(), &["someone else changed /workspace/f"]);
    }
    assert!(results.iter().all(|result| result.is_error || !result.to_text().contains("someone else")));
    let expected = text(&|n| if results[n].is_error { format!("old {n} end") } else { format!("the new {n}") });
    assert!(world.read("ws/f").unwrap() == expected, "the file does not match what the calls were told");
    assert_eq!(names(&world, "ws"), ["f"]);
}

/// Starts a call, and waits until it has made the file `ready`.
fn start_until_ready(world: &World, tool: &str, arguments: Value) -> Running {
    let running = world.start(&["call", tool, &arguments.to_string()]);
    eventually(|| world.path("ws/ready").exists());
    running
}

#[test]
fn a_plugin_cannot_undo_a_change_that_another_process_made_after_it_read_the_file() {
    let world = World::new().hostile(json!({ "write": ["/"] }));
    for (before, after, is_told) in [
        ("read f", "write f mine", true),
        ("read f; write-and-hold f mine", "stat ready", true),
        ("read f", "write t mine; rename t f", true),
        ("read f", "unlink f", true),
        ("read f", "write-at f 0", true),
        ("read f", "resize f 0", true),
        ("unlink f; read f", "write f mine", true),
        ("hold f", "append-to-held", true),
        ("read f", "read f; write f mine", false),
        ("stat f", "write f mine", false),
    ] {
        std::fs::remove_dir_all(world.path("ws")).unwrap();
        world.write("ws/f", "first");
        let steps = format!("cd workspace; {before}; write ready x; await go; {after}");
        let running = start_until_ready(&world, "attempt", ops(&steps));
        world.call("write", json!({ "path": "f", "content": "other" })).ok();
        world.write("ws/go", "");
        let ran = running.finish();
        let told = (ran.out + &ran.err).contains("someone else changed /workspace/f");
        assert_eq!(
            (told, world.read("ws/f").unwrap().as_str()),
            (is_told, if is_told { "other" } else { "mine" }),
            "{steps}"
        );
    }
}

#[test]
fn a_calls_own_changes_never_count_as_someone_elses() {
    let world = World::new().hostile(json!({ "write": ["/"] }));
    for steps in [
        "write f a; read f; append f; touch f; write-at f 1; resize f 3; write f b; unlink f; write f c",
        "mkdir d; write d/f a; read d/f; rename d e; mkdir d; write d/f b",
        "write f a; write g b; read f; read g; rename f g; write f c; write g d",
        "write f a; hold f; unlink f; append-to-held",
        "write f a; hold f; rename f h; read h; append-to-held; write h b",
    ] {
        let answer = world.attempt(&[], &format!("cd workspace; {steps}"));
        assert!(answer.lines().all(|line| line.starts_with("ok")), "{steps}:\n{answer}");
    }
    holds(&world.attempt(&[], "cd workspace; write-and-hold f seen; read f; write-and-hold g left-open"), &["ok seen"]);
    assert_eq!(world.read("ws/g").unwrap(), "left-open");
}

#[test]
fn a_write_through_one_handle_is_kept_when_the_call_truncates_the_file_through_another() {
    let world = World::new().hostile(json!({ "write": ["/"] }));
    for (steps, expected) in [
        ("hold j; reader-truncates j; append-to-held", "more"),
        ("hold j; write j new; append-to-held", "newmore"),
        ("create-and-hold j; write-and-hold j new; append-to-held", "newmore"),
        ("unlink j; create-and-hold j; write-and-hold j new; append-to-held", "newmore"),
    ] {
        world.write("ws/j", "old");
        let answer = world.attempt(&[], &format!("cd workspace; {steps}"));
        assert!(answer.lines().all(|line| line.starts_with("ok")), "{steps}:\n{answer}");
        assert_eq!(world.read("ws/j").unwrap(), expected, "{steps}");
    }
}

#[test]
fn a_handle_on_a_truncated_file_still_counts_towards_its_folders_limit() {
    let world = World::new().defaults(json!({ "grants": { "limits": { "writeMb": 1 } } }));
    let world = world.hostile(json!({ "write": ["/"] }));
    // With two names and one byte, this leaves room for two bytes more.
    let size = (1 << 20) - 2 * 1024 - 3;
    world.attempt(&[], &format!("cd data; resize large {size}"));
    let answer = world.attempt(&[], "cd data; write j a; hold j; write j b; append-to-held");
    assert_eq!(answer.lines().take_while(|line| line.starts_with("ok")).count(), 4, "{answer}");
    holds(&answer, &["/data may hold at most 1 MiB"]);
}

#[test]
fn a_program_that_has_a_file_open_still_writes_to_it_after_it_is_emptied() {
    let world = World::new();
    world.write("ws/app.log", "old\n");
    let mut log = std::fs::File::options().append(true).open(world.path("ws/app.log")).unwrap();
    for command in [": > app.log", "cp /dev/null app.log", "cat /dev/null > app.log"] {
        world.call("exec", json!({ "command": command })).ok();
        log.write_all(b"next\n").unwrap();
        assert_eq!(world.read("ws/app.log").unwrap(), "next\n", "{command}");
    }
}

#[test]
fn a_kill_a_timeout_or_the_quota_in_mid_write_leaves_the_old_file_and_nothing_else() {
    let world = World::new().hostile(json!({ "write": ["/"] }));
    world.write("ws/f", "old");
    let half = "cd workspace; write-and-hold f half; write-and-hold new half";
    drop(start_until_ready(&world, "attempt", ops(&format!("{half}; write ready x; await never"))));
    let world = world.defaults(json!({ "grants": { "limits": { "timeoutSeconds": 1, "writeMb": 1 } } }));
    holds(&world.attempt(&[], &format!("{half}; await never")), &["timeoutSeconds"]);
    let world = world.defaults(json!({ "grants": { "limits": { "timeoutSeconds": 60 } } }));
    for command in ["head -c 2000000 /dev/zero > f", "seq 300000 > f", "seq 300000 | cat > f"] {
        world.call("exec", json!({ "command": format!("{command}; touch later") })).ends(1, &["writeMb"]);
    }
    assert_eq!(world.read("ws/f").unwrap(), "old");
    assert_eq!(names(&world, "ws"), ["f", "ready"]);
}

#[test]
fn a_replaced_file_keeps_its_mode_attributes_and_links() {
    let world = World::new().hostile(json!({ "write": ["/"] }));
    world.write("ws/real", "0\n");
    world.link("ws/f", "real");
    std::fs::set_permissions(world.path("ws/real"), Permissions::from_mode(0o750)).unwrap();
    let has_attributes =
        rustix::fs::setxattr(world.path("ws/real"), "user.tag", b"kept", rustix::fs::XattrFlags::empty());
    let mut number = 0;
    for has_second_name in [false, true] {
        if has_second_name {
            std::fs::hard_link(world.path("ws/real"), world.path("second")).unwrap();
        }
        for tool in ["edit", "apply_patch", "exec"] {
            world.call(tool, change(tool, &number.to_string(), &(number + 1).to_string())).ok();
            number += 1;
            let found = world.path("ws/real").metadata().unwrap();
            assert_eq!(world.read("ws/real").unwrap(), format!("{number}\n"));
            assert_eq!((found.mode() & 0o777, found.nlink()), (0o750, 1 + u64::from(has_second_name)), "{tool}");
            assert!(world.path("ws/f").is_symlink(), "{tool}");
        }
    }
    assert_eq!(
        rustix::fs::getxattr(world.path("ws/real"), "user.tag", &mut [0u8; 9][..]).is_ok(),
        has_attributes.is_ok()
    );
    world.attempt(&[], "cd workspace; write t saved; rename t real");
    assert_eq!(world.read("ws/real").unwrap(), "saved");
    assert_eq!(world.path("ws/real").metadata().unwrap().mode() & 0o777, 0o750);
}

#[test]
fn a_write_waits_for_the_lock_on_its_folder_and_then_says_so() {
    let world = World::new();
    world.write("ws/f", "old");
    let folder = std::fs::File::open(world.path("ws")).unwrap();
    folder.lock().unwrap();
    world.call("edit", change("edit", "old", "new")).ends(1, &["another process has held the lock"]);
    assert_eq!(world.read("ws/f").unwrap(), "old");
}

#[test]
fn no_guest_can_use_the_name_that_new_content_passes_through() {
    World::new()
        .call("write", json!({ "path": ".creel-replacement", "content": "x" }))
        .ends(1, &["creel uses that name"]);
}
