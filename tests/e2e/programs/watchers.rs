//! A program that watches files hears of changes from outside its compartment.

use super::Session;
use crate::support::*;

fn log_of(session: &mut Session) -> String {
    session.call("process", json!({ "action": "log", "sessionId": "1" })).text
}

/// Starts a Node script in the background, and waits until it has run.
fn watching(world: &World, script: &str) -> Session {
    world.write("ws/watch.js", format!("const fs = require('fs'); {script}; console.log('ready')"));
    let mut session = world.session(&[]);
    session.call("exec", json!({ "command": "node watch.js", "background": true })).ok();
    eventually(|| log_of(&mut session).contains("ready"));
    session
}

/// Prints the name in each event, and what the file then holds.
fn watch(path: &str, folder: &str) -> String {
    format!(
        "fs.watch('{path}', (_, name) => {{
            let text; try {{ text = fs.readFileSync('{folder}/' + name, 'utf8') }} catch (error) {{ text = error.code }}
            console.log(name + ' is ' + text)
        }})"
    )
}

#[test]
fn a_watch_on_a_folder_hears_of_each_kind_of_change_but_not_of_a_hidden_file() {
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": ["**/.env"] } }));
    for name in ["edited", "appended", "removed", ".env"] {
        world.write(&format!("ws/src/{name}"), "one");
    }
    let mut session = watching(&world, &format!("fs.readFileSync('src/removed'); {}", watch("src", "src")));
    world.write("ws/src/.env", "two");
    session.call("edit", json!({ "path": "src/edited", "oldText": "one", "newText": "two" })).ok();
    world.write("ws/src/appended", "one more");
    world.write("ws/src/added", "new");
    std::fs::create_dir(world.path("ws/src/folder")).unwrap();
    std::fs::remove_file(world.path("ws/src/removed")).unwrap();
    let modified = || world.path("ws/src/appended").metadata().unwrap().modified().unwrap();
    let before = modified();
    let events = ["edited is two", "appended is one more", "added is new", "folder is EISDIR", "removed is ENOENT"];
    eventually(|| {
        let log = log_of(&mut session);
        events.iter().all(|event| log.contains(event))
    });
    let log = log_of(&mut session);
    assert!([".env", ".creel", "refused"].iter().all(|word| !log.contains(word)), "{log}");
    assert_eq!(modified(), before);
    session.end();
    let records = world.creel(&["audit", "--json"]).ok();
    assert!(!records.contains(".env"), "{records}");
}

#[test]
fn a_watch_on_a_file_hears_that_it_was_replaced() {
    let world = World::new().programs(&["*"]);
    world.write("ws/app.js", "one");
    let mut session = watching(&world, &watch("app.js", "."));
    session.call("write", json!({ "path": "app.js", "content": "two" })).ok();
    eventually(|| log_of(&mut session).contains("app.js is two"));
}

#[test]
fn a_new_folder_is_heard_of_as_created() {
    let world = World::new().programs(&["*"]);
    // Node calls `IN_CREATE` a rename, and `IN_MODIFY` of a folder too, so this asks the kernel itself.
    let script = "import ctypes, os
libc = ctypes.CDLL(None); events = libc.inotify_init(); IN_CREATE = 0x100
libc.inotify_add_watch(events, b'.', IN_CREATE); print('ready')
print(os.read(events, 999)[16:].strip(bytes(1)), os.listdir('new'))";
    world.write("ws/watch.py", script);
    world.write("made/inner", "");
    let mut session = world.session(&[]);
    session.call("exec", json!({ "command": "python3 watch.py", "background": true })).ok();
    eventually(|| log_of(&mut session).contains("ready"));
    std::fs::rename(world.path("made"), world.path("ws/new")).unwrap();
    eventually(|| log_of(&mut session).contains("b'new' ['inner']"));
}
