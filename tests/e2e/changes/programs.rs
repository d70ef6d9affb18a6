//! Native programs and git, in drafts and under undo.

use super::*;

const COMMIT: &str = "git add -A && git -c user.name=A -c user.email=a@example.test commit -qm";

fn repository() -> (Model, World) {
    let (model, world) = world();
    world.write("ws/data.json", r#"{"b":1,"a":[2,3]}"#);
    world.write("ws/src/deep/picture", [0, 159, 146, 150]);
    world.bash("ws", &format!("chmod +x src/main.rs; ln -s main.rs src/link; git init -q; {COMMIT} first"));
    (model, world.programs(&["*"]))
}

/// `rm -rf`, a formatter, and a child's edits.
fn havoc() -> Value {
    let child = json!([edit_line(4, "the child's"), write("notes/new", "text\n")]).to_string();
    let format =
        "python3 -m json.tool data.json formatted && mv formatted data.json && printf '\\0\\1' > blob && chmod +x poem";
    json!([exec("rm -rf src"), exec(format), ["sessions_spawn", { "task": child }]])
}

#[test]
fn one_undo_takes_back_a_removal_a_formatter_and_a_childs_edits() {
    let (_model, world) = repository();
    let before = world.contents("ws");
    world.order(havoc());
    let status = " M data.json\n M poem\n D src/deep/picture\n D src/link\n D src/main.rs\n?? blob\n?? notes/\n";
    assert_eq!(world.bash("ws", "git status --short"), status);
    world.creel(&["undo"]).ok();
    assert_eq!((world.contents("ws"), world.bash("ws", "git status --short")), (before, String::new()));
}

#[test]
fn git_apply_of_the_changes_equals_the_merge() {
    let (_model, world) = repository();
    world.bash("", "cp -a ws applied");
    world.draft(havoc());
    assert_eq!(world.contents("ws"), world.contents("applied"));
    world.write("patch", world.creel(&["changes"]).ok());
    world.bash("applied", "git apply ../patch");
    world.creel(&["merge"]).ok();
    assert_eq!((world.contents("ws"), world.read("ws/src/main.rs")), (world.contents("applied"), None));
}

#[test]
fn a_commit_in_a_draft_merges_or_is_a_conflict_that_says_so() {
    let (_model, world) = repository();
    let commit = |name: &str| json!([exec(&format!("echo {name} > {name} && {COMMIT} {name} && git log --format=%s"))]);
    holds(&world.draft(commit("second")).out, &["second\nfirst"]);
    assert_eq!(
        (world.changed("main"), world.bash("ws", "git log --format=%s")),
        (vec!["added second".into()], "first\n".into())
    );
    // This rewrites the index, and stages nothing new.
    world.bash("ws", "touch poem; git status");
    world.creel(&["merge"]).ends(0, &["and a .git"]);
    assert_eq!(world.bash("ws", "git fsck && git status --short && git log --format=%s"), "second\nfirst\n");

    world.draft(commit("third"));
    world.bash("ws", &format!("touch users; {COMMIT} users"));
    world.creel(&["merge"]).ends(1, &["the repository has changed on both sides"]);
    world.creel(&["merge", "main", "third"]).ok();
    assert_eq!(world.bash("ws", "git status --short"), "?? third\n");
}

#[test]
fn undo_takes_back_a_commit() {
    let (_model, world) = repository();
    world.order(json!([exec(&format!("git rm -qr src && {COMMIT} second && git gc -q"))]));
    world.creel(&["undo"]).ok();
    assert_eq!(
        world.bash("ws", "git fsck 2>&1 | grep -v dangling || true; git status --short; git log --format=%s"),
        "first\n"
    );
}

#[test]
fn programs_and_components_see_each_others_changes_in_a_draft() {
    let (_model, world) = repository();
    let look = || exec("cat src/deep/new src/main.rs 2>&1; echo $(ls src src/deep)");
    let heard = world.draft(json!([
        look(),
        write("src/deep/new", "by a component\n"),
        write("src/main.rs", "replaced\n"),
        look(),
        exec("cd src/deep && echo by a program >> picture && chmod 600 ../link && mv ../deep ../moved && cat new"),
        ["read", { "path": "src/moved/new" }],
        exec("python3 -c \"import sqlite3; db = sqlite3.connect('db'); db.execute('create table t (a)'); db.commit()\" && rm -r src && echo $(ls)"),
    ]));
    holds(
        &heard.out,
        &[
            "No such file",
            "by a component\nreplaced\nsrc: deep link main.rs src/deep: new picture",
            "data.json db poem",
        ],
    );
    assert_eq!(heard.out.matches("by a component").count(), 3, "{}", heard.out);
    assert_eq!(world.bash("ws", "git status --short"), "");
}

#[test]
fn a_file_that_was_open_before_a_draft_copied_it_shows_the_new_bytes_to_every_reader() {
    let (_model, world) = repository();
    world.bash("ws", "for name in written appended cut moved; do printf old-text > $name; done");
    let script = "exec 3<written 4<appended 5<cut 6<moved
        printf NEW | dd of=written conv=notrunc status=none; printf +more >> appended; truncate -s 3 cut
        mv moved there; printf NEW | dd of=there conv=notrunc status=none
        for n in 3 4 5 6; do cat <&$n; echo; done > seen; cat written there > fresh";
    world.draft(json!([exec(script)]));
    world.creel(&["merge"]).ok();
    assert_eq!(world.read("ws/seen").unwrap(), "NEW-text\nold-text+more\nold\nNEW-text\n");
    assert_eq!(world.read("ws/fresh").unwrap(), "NEW-textNEW-text");
}

#[test]
fn a_program_in_a_draft_sees_the_users_edits_and_the_end_of_its_draft() {
    let (_model, world) = repository();
    let gateway = Gateway::start(&world);
    let run = |command: &str| {
        let body = json!({ "message": json!([exec(command)]).to_string(), "draft": true });
        let id = gateway.post("/api/sessions/main/messages", body).json(200)["requestId"].clone();
        gateway.get(&format!("/api/requests/{id}?wait=60"))["reply"].as_str().unwrap().to_string()
    };
    holds(&run("echo drafted > src/new; cat src/*.rs"), &["fn main"]);
    world.write("ws/src/main.rs", "edited\n");
    holds(&run("cat src/new src/*.rs"), &["drafted\nedited"]);
    world.creel(&["discard"]).ok();
    holds(&run("cat src/new; echo again > src/other; cat src/other"), &["No such file", "again"]);
    assert_eq!(world.changed("main"), ["added src/other"]);
}

#[test]
fn a_draft_holds_no_hook() {
    let (_model, world) = repository();
    let heard = world.draft(json!([exec("echo x > .git/hooks/pre-commit; git config core.pager evil; touch a")])).out;
    assert_eq!(heard.matches("refused: write").count(), 2, "{heard}");
    world.creel(&["merge"]).ok();
    assert_eq!(world.bash("ws", "find .git -name pre-commit; sed -n /evil/p .git/config"), "");
}

#[test]
fn a_merge_opens_no_folder_that_has_come_to_hold_a_hidden_file() {
    let (_model, world) = world();
    let world = world.programs(&["*"]).defaults(json!({ "grants": { "hide": ["**/.env"] } }));
    world.bash("ws", "mkdir -m 700 app");
    world.draft(json!([exec("chmod 755 app")]));
    world.write("ws/app/.env", "");
    world.creel(&["merge"]).ends(1, &["has come to hold a hidden file"]);
    assert_eq!(world.bash("ws", "stat -c %a app"), "700\n");
}
