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

fn keep_open_outside(world: &World) -> Running {
    let code =
        "import sqlite3; db = sqlite3.connect('t.db'); db.execute('select * from t'); open('../up', 'w'); input()";
    let owner = Running::of(&mut python_outside(world, code));
    eventually(|| world.path("up").exists());
    owner
}

fn with_a_database(world: World) -> World {
    let world = world.programs(&["*"]);
    world.write("ws/add.py", ADD_ROWS);
    sql_outside(&world, "create table t(n)");
    sql_outside(&world, "pragma journal_mode=wal");
    world
}

#[test]
fn writers_on_both_sides_take_turns_and_those_in_one_compartment_share() {
    let world = with_a_database(World::new());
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
    let world = with_a_database(World::new());
    let _owner = keep_open_outside(&world);
    world.exec("timeout 3 python3 add.py").fails(&["/workspace/t.db is open outside this sandbox"]);
}

#[test]
fn no_commit_is_lost_when_the_turns_change_quickly() {
    let world = with_a_database(World::new());
    let code = "import sqlite3
for _ in range(150):
    db = sqlite3.connect('t.db', timeout=20); db.execute('insert into t values(1)'); db.commit(); db.close()";
    world.write("ws/often.py", code);
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": ": > up; python3 often.py" }));
    eventually(|| world.path("ws/up").exists());
    for _ in 0..3 {
        Running::of(&mut python_outside(&world, code)).finish().ok();
    }
    session.outcome().ok();
    assert_eq!(sql_outside(&world, "select count(*) from t"), "[(600,)]\n");
}

#[test]
fn neither_a_merge_nor_an_undo_replaces_a_database_that_is_open() {
    let model = Model::start(obedient);
    let world = with_a_database(World::with(&model));
    world.exec("python3 add.py").ok();
    let owner = keep_open_outside(&world);
    let conflict = ["t.db: it belongs to a SQLite database that somebody has open"];
    world.creel(&["undo"]).ends(1, &conflict);
    world.creel(&["run", "--draft", &json!([["exec", { "command": "python3 add.py" }]]).to_string()]).ok();
    world.creel(&["merge"]).ends(1, &conflict);
    drop(owner);
    world.creel(&["merge"]).ok();
    assert_eq!(sql_outside(&world, "select count(*) from t"), "[(10,)]\n");
}
