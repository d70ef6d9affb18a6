//! SQLite in WAL mode loses no commit to a user on the other side of the sandbox.

use std::process::Command;

use crate::support::*;

/// Adds five rows, with a connection that stays open meanwhile.
const ADD_ROWS: &str = "import sqlite3, time
db = sqlite3.connect('t.db', isolation_level=None, timeout=20)
for _ in range(5): db.execute('insert into t values(1)'); time.sleep(0.1)";

fn python_outside(world: &World, code: &str) -> Command {
    let mut python = world.command("/usr/bin/python3");
    python.current_dir(world.path("ws")).args(["-c", code]);
    python
}

fn sql_outside(world: &World, statement: &str) -> String {
    let code = format!("import sqlite3; print(sqlite3.connect('t.db').execute('{statement}').fetchall())");
    Running::of(&mut python_outside(world, &code)).finish().ok()
}

fn world() -> World {
    let world = World::new().programs(&["*"]);
    world.write("ws/add.py", ADD_ROWS);
    sql_outside(&world, "create table t(n)");
    sql_outside(&world, "pragma journal_mode=wal");
    world
}

#[test]
fn writers_on_both_sides_take_turns_and_those_in_one_compartment_share() {
    let world = world();
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": "python3 add.py & python3 add.py && wait $!" }));
    eventually(|| world.path("ws/t.db-shm").exists());
    Running::of(&mut python_outside(&world, ADD_ROWS)).finish().ok();
    session.outcome().ok();
    assert_eq!(sql_outside(&world, "select count(*) from t"), "[(15,)]\n");

    let twice = "import sqlite3, subprocess
db = sqlite3.connect('t.db'); db.execute('select * from t').fetchall()
subprocess.run(['python3', 'add.py'], check=True); print(db.execute('select count(*) from t').fetchall())";
    world.write("ws/twice.py", twice);
    assert_eq!(session.exec("python3 twice.py").ok(), "[(20,)]\n");
}

#[test]
fn a_program_is_told_that_the_database_is_open_outside() {
    let world = world();
    let keep_open =
        "import sqlite3; db = sqlite3.connect('t.db'); db.execute('select * from t'); open('up', 'w'); input()";
    let _owner = Running::of(&mut python_outside(&world, keep_open));
    eventually(|| world.path("ws/up").exists());
    world.exec("timeout 3 python3 add.py").fails(&["/workspace/t.db is open outside this sandbox"]);
}
