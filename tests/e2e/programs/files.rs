//! What builds need of files, and that a program never sees a stale one.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rustix::fs::{FlockOperation, fcntl_lock, flock};

use crate::support::*;

pub(super) fn world() -> World {
    World::new().programs(&["*"])
}

/// A command that runs `code`, which has these helpers.
pub(super) fn python(code: &str) -> String {
    let helpers = "
import errno, fcntl, mmap, os, time
def read(path):
    with open(path) as file:
        return file.read()
def write(path, text, mode='w'):
    with open(path, mode) as file:
        file.write(text)
def error(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
def wait_for(path):
    for _ in range(6000):
        if os.path.exists(path):
            return
        time.sleep(0.01)
    raise TimeoutError(path)
";
    format!("python3 -IS - <<'PYTHON'{helpers}{code}\nPYTHON")
}

pub(super) fn names(world: &World, folder: &str) -> Vec<String> {
    let below = world.snapshot(folder).into_keys().skip(1);
    below.map(|path| path.strip_prefix(world.path(folder)).unwrap().display().to_string()).collect()
}

#[test]
fn modes_and_times_reach_the_disk_and_a_program_that_was_just_built_runs() {
    let world = world();
    let script = "set -e
        printf '#!/bin/sh\necho script\n' > run.sh
        ./run.sh 2>/dev/null || echo not yet
        chmod 750 run.sh && ./run.sh
        cp /bin/echo built && ./built binary
        (umask 077 && touch own && mkdir own.d)
        install -m 444 own frozen
        touch -d @1000000000.123456789 own own.d
        cp -p own copy
        stat -c '%n %a %.9Y' copy";
    assert_eq!(world.exec(script).ok(), "not yet\nscript\nbinary\ncopy 600 1000000000.123456789\n");
    let about = |name: &str| world.path("ws").join(name).metadata().unwrap();
    assert_eq!(
        ["run.sh", "own", "own.d", "frozen"].map(|name| about(name).mode() & 0o777),
        [0o750, 0o600, 0o700, 0o444]
    );
    for name in ["own", "own.d", "copy"] {
        assert_eq!((about(name).mtime(), about(name).mtime_nsec()), (1_000_000_000, 123_456_789), "{name}");
    }
}

#[test]
fn renames_replace_files_and_carry_open_files_and_the_current_folder_along() {
    let world = world();
    let code = "
write('a', 'old'); write('a.tmp', 'new')
old, inode = open('a'), os.stat('a.tmp').st_ino
os.replace('a.tmp', 'a')
assert (old.read(), read('a'), os.stat('a').st_ino) == ('old', 'new', inode)

os.makedirs('d/e'); os.mkdir('empty'); os.makedirs('full/x')
log = open('d/e/log', 'w')
os.chdir('d/e')
os.rename('/workspace/d', '/workspace/empty')
log.write('moved'); log.close()
assert (os.getcwd(), read('log')) == ('/workspace/empty/e', 'moved')
os.chdir('/workspace')
assert error(os.rename, 'empty', 'full') in ('ENOTEMPTY', 'EEXIST')
assert error(os.rename, 'a', 'full') == 'EISDIR'
assert error(os.rmdir, 'full') == 'ENOTEMPTY'
assert error(os.open, 'a', os.O_CREAT | os.O_EXCL) == 'EEXIST'";
    let across = r#"mv full /tmp/ && mv /tmp/full "$HOME/" && mv "$HOME/full" "$TMPDIR/" && mv "$TMPDIR/full" back"#;
    world.exec(&format!("set -e\n{}\n{across}", python(code))).ok();
    assert_eq!(names(&world, "ws"), ["a", "back", "back/x", "empty", "empty/e", "empty/e/log"]);
    assert_eq!(world.read("ws/empty/e/log").unwrap(), "moved");
}

#[test]
fn a_lock_holds_between_programs_and_against_a_process_outside() {
    type Lock = fn(&File, FlockOperation) -> rustix::io::Result<()>;
    let kinds: [(&str, Lock); 2] =
        [("flock", |file, how| flock(file, how)), ("lockf", |file, how| fcntl_lock(file, how))];
    let world = world();
    let mut session = world.session(&[]);
    for (kind, lock) in kinds {
        world.write(&format!("ws/{kind}/lock"), "");
        let file = File::options().read(true).write(true).open(world.path(&format!("ws/{kind}/lock"))).unwrap();
        lock(&file, FlockOperation::LockExclusive).unwrap();
        let code = format!(
            "
os.chdir('{kind}')
def is_taken():
    return error(fcntl.{kind}, open('lock', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB) in ('EAGAIN', 'EACCES')
print('taken outside', is_taken())
write('waiting', '')
file = open('lock', 'r+')
fcntl.{kind}(file, fcntl.LOCK_EX)
if os.fork() == 0:
    os._exit(is_taken())
print('taken inside', os.wait()[1] == 256)
write('holding', '')
wait_for('seen')"
        );
        session.begin("exec", json!({ "command": python(&code) }));
        eventually(|| world.path(&format!("ws/{kind}/waiting")).exists());
        lock(&file, FlockOperation::Unlock).unwrap();
        eventually(|| world.path(&format!("ws/{kind}/holding")).exists());
        assert!(lock(&file, FlockOperation::NonBlockingLockShared).is_err(), "{kind} does not hold outside");
        world.write(&format!("ws/{kind}/seen"), "");
        assert_eq!(session.outcome().ok(), "taken outside True\ntaken inside True\n", "{kind}");
        eventually(|| lock(&file, FlockOperation::NonBlockingLockExclusive).is_ok());
    }
}

#[test]
fn a_program_that_waits_for_a_lock_can_be_ended() {
    let world = world();
    world.write("ws/lock", "");
    let file = File::open(world.path("ws/lock")).unwrap();
    flock(&file, FlockOperation::LockExclusive).unwrap();
    let mut session = world.session(&[]);
    let outcome = session.call("exec", json!({ "command": "flock lock touch got", "timeout": 1 }));
    assert!(outcome.is_error && !world.path("ws/got").exists(), "{outcome:#?}");
    flock(&file, FlockOperation::Unlock).unwrap();
    assert_eq!(session.exec("flock lock echo free").ok(), "free\n");
}

#[test]
fn mappings_appends_and_unlinked_files_behave_as_on_a_disk() {
    let world = world();
    let code = "
file = os.open('mapped', os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 10000)
mapping = mmap.mmap(file, 0)
mapping[9995:] = b'first'
os.pwrite(file, b'start', 0)
assert (mapping[:5], os.pread(file, 5, 9995)) == (b'start', b'first')
os.close(file)
mapping[9995:] = b'final'

for child in range(4):
    if os.fork() == 0:
        log = os.open('log', os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        for _ in range(50):
            os.write(log, b'%d\\n' % child)
        os._exit(0)
assert [os.wait()[1] for _ in range(4)] == [0] * 4

gone = os.open('gone', os.O_RDWR | os.O_CREAT)
os.unlink('gone')
write('gone', 'another')
os.write(gone, b'still here')
os.ftruncate(gone, 5)
os.fsync(gone)
assert (os.pread(gone, 99, 0), os.fstat(gone).st_size, read('gone')) == (b'still', 5, 'another')";
    world.exec(&python(code)).ok();
    assert_eq!(world.read("ws/mapped").unwrap(), format!("start{}final", "\0".repeat(9990)));
    let log = world.read("ws/log").unwrap();
    assert_eq!(["0\n", "1\n", "2\n", "3\n"].map(|line| log.matches(line).count()), [50; 4]);
    assert_eq!(names(&world, "ws"), ["gone", "log", "mapped"]);
}

#[test]
fn a_listing_is_whole_however_long_it_is_and_whatever_bytes_its_names_hold() {
    let world = world();
    (0..1500).for_each(|number| world.write(&format!("ws/many/{number:0>60}"), ""));
    let odd = |name: &[u8]| world.path("ws").join(OsStr::from_bytes(name));
    fs::write(odd(b"latin-\xe9\n"), "odd").unwrap();
    let code = r"
assert sorted(os.listdir('many')) == ['%060d' % number for number in range(1500)]
assert sorted(os.listdir(b'.')) == [b'latin-\xe9\n', b'many']
write(b'made-\xff', read(b'latin-\xe9\n'))
for entry in os.scandir('many'):
    os.unlink(entry.path)
os.rmdir('many')";
    world.exec(&python(code)).ok();
    assert_eq!(fs::read(odd(b"made-\xff")).unwrap(), b"odd");
}

/// Prints every name, mode and content below `tree`, and asks for one name that may be missing.
const LOOK: &str = "cd tree; cat new 2>/dev/null; find . -type f -printf '%p %m ' -exec cat {} ';' | sort";

fn plant_tree(world: &World) {
    for path in ["same-size", "removed", "folder/a", "folder/b"] {
        world.write(&format!("ws/tree/{path}"), "old\n");
        fs::set_permissions(world.path(&format!("ws/tree/{path}")), fs::Permissions::from_mode(0o644)).unwrap();
    }
}

/// One change of each kind. The first keeps the file's size and time.
const CHANGE: &str = "cd tree && umask 022 && touch -r same-size ../time && echo new 1<> same-size && touch -r ../time same-size \
    && echo new > new && rm removed && mv folder ../former && mkdir folder && echo new > folder/a && chmod 600 folder/a";
const BEFORE: &str = "./folder/a 644 old\n./folder/b 644 old\n./removed 644 old\n./same-size 644 old\n";
const AFTER: &str = "new\n./folder/a 600 new\n./new 644 new\n./same-size 644 new\n";

#[test]
fn the_next_command_sees_what_the_user_changed() {
    let world = world();
    plant_tree(&world);
    let mut session = world.session(&[]);
    for _ in 0..2 {
        assert_eq!(session.exec(LOOK).ok(), BEFORE);
    }
    let mut user = world.command("/bin/bash");
    Running::of(user.current_dir(world.path("ws")).env("PATH", "/usr/bin:/bin").args(["-c", CHANGE])).finish().ok();
    assert_eq!(session.exec(LOOK).ok(), AFTER);
}

#[test]
fn the_next_command_sees_what_another_sessions_program_changed() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    plant_tree(&world);
    let look = json!(["exec", { "command": LOOK }]);
    let change = json!(["sessions_spawn", { "task": json!([["exec", { "command": CHANGE }]]).to_string() }]);
    let orders = json!([look, look, change, ["subagents", { "action": "wait" }], look]);
    world.order(orders.clone());
    let requests = model.of(&orders.to_string());
    let results = requests[1].texts("tool");
    assert_eq!([results[1], results[4]].map(str::trim), [BEFORE, AFTER].map(str::trim));
}

#[test]
fn the_next_command_sees_what_a_component_changed_and_the_component_what_the_command_did() {
    let world = world();
    plant_tree(&world);
    let mut session = world.session(&[]);
    let look = "cd tree; ls; cat same-size new removed 2>/dev/null; true";
    assert_eq!(session.exec(look).ok(), "folder\nremoved\nsame-size\nold\nold\n");
    session.call("write", json!({ "path": "tree/same-size", "content": "one\n" })).ok();
    let patch = "*** Begin Patch\n*** Add File: tree/new\n+two\n*** Delete File: tree/removed\n*** End Patch";
    session.call("apply_patch", json!({ "input": patch })).ok();
    assert_eq!(session.exec(look).ok(), "folder\nnew\nsame-size\none\ntwo\n");
    session.exec("echo six > tree/same-size").ok();
    holds(&session.call("read", json!({ "path": "tree/same-size" })).text, &["six"]);
}

#[test]
fn a_grant_or_a_rule_that_is_added_or_taken_away_holds_for_the_next_command() {
    let mut world = world();
    world.write("extra/a", "extra\n");
    world.write("ws/notes", "notes\n");
    let mut session = world.session(&[]);
    let look =
        "exec 2>/dev/null; ls; for file in /extra/a notes; do cat $file; : >> $file && echo writable; done; true";
    let mount = |access: &str| json!([{ "host": "../extra", "guest": "/extra", "access": access }]);
    for (grants, seen) in [
        (json!({}), "notes\nnotes\nwritable\n"),
        (json!({ "fs": mount("write") }), "notes\nextra\nwritable\nnotes\nwritable\n"),
        (json!({ "fs": mount("read") }), "notes\nextra\nnotes\nwritable\n"),
        (json!({ "fs": [], "readOnly": ["notes"] }), "notes\nnotes\n"),
        (json!({ "hide": ["notes"] }), ""),
        (json!({ "hide": [], "readOnly": [] }), "notes\nnotes\nwritable\n"),
    ] {
        world = world.defaults(json!({ "grants": grants }));
        assert_eq!(session.exec(look).ok(), seen, "{grants}");
    }
}

#[test]
fn chmod_gives_other_users_no_way_to_what_is_protected() {
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": ["key"] } }));
    world.write("ws/closed/a/key", "");
    world.write("ws/shared/a", "");
    for (folder, mode) in [("ws/closed", 0o700), ("ws/shared", 0o1777)] {
        std::fs::set_permissions(world.path(folder), std::fs::Permissions::from_mode(mode)).unwrap();
    }
    let script = "git init -q; mkdir -m 700 open; mkdir -m 777 new; chmod 777 closed open shared .git/hooks
        chmod 666 .git/config; stat -c %a closed open .git/hooks .git/config new";
    let as_if_new = world.exec(script).ok().replace("775", "755").replace("664", "644");
    assert_eq!(as_if_new, "700\n755\n755\n644\n755\n");
    assert_eq!(world.path("ws/shared").metadata().unwrap().permissions().mode() & 0o7777, 0o1777);
}

#[test]
fn a_file_loses_its_set_id_bits_when_it_is_changed() {
    for programs in [&["*"][..], &[]] {
        let world = World::new().programs(programs);
        for script in ["echo new > a", "echo new >> a"] {
            world.write("ws/a", "old");
            fs::set_permissions(world.path("ws/a"), fs::Permissions::from_mode(0o6755)).unwrap();
            world.exec(script).ok();
            assert_eq!(world.path("ws/a").metadata().unwrap().mode() & 0o7777, 0o755, "{script}");
        }
    }
}

#[test]
fn a_chmod_says_so_if_it_leaves_a_bit_out() {
    let world = World::new().programs(&["*"]);
    assert_eq!(world.exec("touch a; chmod 700 a; stat -c %a a").text.trim(), "700");
    holds(&world.exec("chmod 4700 a; stat -c %a a").text, &["700\n", "left some bits out"]);
}

#[test]
fn a_folder_that_takes_a_files_place_in_a_draft_can_be_given_a_mode() {
    let world = world();
    world.write("ws/a", "");
    let script = json!({ "command": "rm a; mkdir -m 700 a; chmod 755 a && stat -c %a a" });
    assert_eq!(world.exec_as(&["--draft"], script).ok(), "755\n");
}

#[test]
fn the_next_command_sees_a_disk_that_was_mounted_in_the_workspace() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("Skipped: only root can mount.");
    }
    let world = world();
    world.write("ws/disk/covered", "");
    let mut session = super::Session::over(world.start_after_mounting("true", "mcp"));
    assert_eq!(session.exec("ls disk; test -e disk/new; ls disk").ok(), "covered\ncovered\n");
    let (creel, disk) = (session.creel.child().id().to_string(), world.host("ws/disk"));
    let mount = ["-m", "-t", &creel, "/bin/sh", "-c", "/bin/mount -t tmpfs test $0 && echo text > $0/new", &disk];
    Running::of(world.command("/usr/bin/nsenter").args(mount)).finish().ok();
    assert_eq!(session.exec("ls disk; cat disk/new").ok(), "new\ntext\n");
}

#[test]
fn a_chmod_says_so_if_it_keeps_a_right_of_the_owners() {
    holds(&world().exec("mkdir ~/a; chmod 555 ~/a").text, &["has kept some of the owner's rights"]);
}

#[test]
fn a_read_lock_holds_when_its_process_locks_through_another_descriptor() {
    let world = world();
    world.write("ws/file", "text");
    let code = r#"
reader, writer = open('file'), open('file', 'r+')
fcntl.lockf(reader, fcntl.LOCK_SH, 1, 0); fcntl.lockf(writer, fcntl.LOCK_EX, 1, 2)
if os.fork() == 0: print(error(fcntl.lockf, open('file', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 0))
else: os.wait()"#;
    assert_eq!(world.exec(&python(code)).ok(), "EAGAIN\n");
}

#[test]
fn a_mode_forbids_writing_even_if_creel_is_root_and_a_folder_can_be_synced() {
    let code = "
os.mkdir('a'); write('a/file', 'text'); os.chmod('a/file', 0o444); os.chmod('a', 0o555); os.fsync(os.open('a', os.O_RDONLY))
print(error(write, 'a/new', ''), error(os.mkdir, 'a/new'), error(os.remove, 'a/file'), error(os.rename, 'a/file', 'b'))
print(error(os.truncate, 'a/file', 0)); os.chmod('a', 0o755)
os.mkdir('b'); removed = os.open('b', os.O_RDONLY); os.rmdir('b'); os.fsync(removed)";
    assert_eq!(world().exec(&python(code)).ok(), "EACCES EACCES EACCES EACCES\nEACCES\n");
}

#[test]
fn a_folder_that_stays_for_its_hidden_files_says_so() {
    let world = world().defaults(json!({ "grants": { "hide": ["**/.env"] } }));
    world.write("ws/app/.env", "");
    world.write("ws/app/plain", "");
    assert!(!world.exec("rmdir app").fails(&["not empty"]).text.contains("hidden"));
    let why = ["remove /workspace/app", "it holds hidden files"];
    for flags in [&["--draft"][..], &[]] {
        world.exec_as(flags, json!({ "command": "rm -r app" })).fails(&why);
    }
    world.exec("mkdir other; mv -T other app").fails(&why);
    world.programs(&[]).exec("rm -r app").fails(&why);
}

#[test]
fn a_file_is_the_same_one_where_a_grant_above_the_workspace_shows_it_again() {
    for guest in [None, Some("/above")] {
        let world = world();
        let above = guest.map_or(world.host(""), String::from);
        let grant = json!({ "host": world.host(""), "guest": above });
        let world = world.defaults(json!({ "grants": { "fs": [grant], "hide": ["**/.env"] } }));
        world.write("ws/file", "precious");
        world.write("ws/.env", "hidden");
        let again = format!("{}/ws", above.trim_end_matches('/'));
        world.exec(&format!("test -d {again} -a ! -L {again} && cp file {again}/file")).fails(&["are the same file"]);
        world.exec(&format!("cat {again}/.env")).fails(&["Permission denied"]);
        assert_eq!(world.read("ws/file").unwrap(), "precious");
    }
}

#[test]
fn a_grant_below_a_second_path_of_the_workspace_is_not_covered() {
    let world = world();
    world.write("ws/sub/file", "the workspace's");
    world.write("other/file", "granted");
    let grants = json!([{ "host": world.host(""), "guest": "/above" }, { "host": world.host("other"), "guest": "/above/ws/sub" }]);
    assert_eq!(world.defaults(json!({ "grants": { "fs": grants } })).exec("cat /above/ws/sub/file").ok(), "granted");
}

#[test]
fn a_socket_in_a_moved_folder_is_not_lost_to_an_undo_and_a_draft_says_why_it_cannot_move() {
    let world = world();
    world.write("ws/run/file", "");
    rustix::fs::mknodat(rustix::fs::CWD, world.path("ws/run/socket"), rustix::fs::FileType::Socket, 0o600.into(), 0)
        .unwrap();
    world.exec_as(&["--draft"], json!({ "command": "mv run moved" })).fails(&["a draft cannot hold"]);
    world.exec("mv run moved").ok();
    world.creel(&["undo", "--except", "run/socket"]).ends(1, &["moved/socket: it may be the only copy"]);
}
