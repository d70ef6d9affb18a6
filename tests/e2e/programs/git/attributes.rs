//! A program's attributes switch on no driver of the owner's, and give no hidden file a filter.

use super::*;

/// The owner uses git-lfs, tracks the hidden `app/key`, and has edited it since.
fn with_an_edited_hidden_file(setup: &str) -> World {
    let world = world().defaults(json!({ "grants": { "hide": ["**/key"] } }));
    let script =
        "git init -q; git lfs install; mkdir app; echo '* text=auto' > .gitattributes; git add .; commit app/key old";
    outside(&world, &format!("{script}; {setup}; echo new > app/key")).ok();
    world
}

#[test]
fn a_program_cannot_have_the_owners_status_store_the_edits_of_a_hidden_file() {
    let stage = "git update-index --add --cacheinfo 100644,$(echo 'key filter=lfs' | git hash-object";
    for (setup, script) in [
        (":", "echo 'key filter=lfs' >> .gitattributes"),
        (":", "git init -q app; printf '* ' > app/.gitattributes; echo filter=lfs >> app/.gitattributes"),
        (":", "echo 'KEY filter=lfs' > new; mv new .git/info/attributes"),
        (":", "mkdir info; echo '* filter=lfs' > info/attributes; rm -r .git/info; mv info .git"),
        (":", &format!("{stage} -w --stdin),app/.gitattributes")),
        ("echo 'KEY filter=lfs' >> .gitattributes", "git config core.ignoreCase true"),
        ("commit .gitattributes 'key filter=lfs'; echo '* text' > .gitattributes", "rm .gitattributes"),
        ("git update-index --split-index", "echo '* filter=lfs' >> .gitattributes"),
        ("echo '[attr]large filter=lfs' >> .gitattributes", "echo '* large' >> .gitattributes"),
        ("echo '* -filter' > app/.gitattributes; echo 'key filter=lfs' >> .gitattributes", "rm app/.gitattributes"),
        ("git worktree add -q tree; git rm -q --cached app/key", "echo '* filter=lfs' > .git/info/attributes"),
    ] {
        let world = with_an_edited_hidden_file(setup);
        world.exec(script).fails(&["could change the filter of a hidden file"]);
        assert_eq!(outside(&world, "git status > /dev/null; grep -rlx new .git || :").ok(), "", "{script}");
    }
    with_an_edited_hidden_file(&format!("{stage} --stdin),.gitattributes"))
        .exec("rm .gitattributes")
        .fails(&["could change the filter"]);
    let not_stored = format!("{stage} --stdin),app/.gitattributes");
    with_an_edited_hidden_file(":").exec(&not_stored).fails(&["not among the repository's own objects"]);
}

#[test]
fn beside_a_tracked_hidden_file_a_program_still_tracks_its_own_large_files() {
    let script =
        "git lfs track '*.bin' 'media/**'; mkdir art; echo 'large* filter=lfs' > art/.gitattributes; git add .gitattributes art
        commit a.bin one; git switch -q --detach HEAD~; git switch -q main; git cat-file -p HEAD:a.bin";
    assert_eq!(with_an_edited_hidden_file(":").exec(&format!("{PRELUDE}{script}")).ok().lines().last(), Some("size 4"));
}

#[test]
fn a_program_that_sees_part_of_the_work_tree_cannot_filter_a_hidden_file() {
    let world = with_an_edited_hidden_file(":");
    let agents = json!([{ "id": "main" }, { "id": "inner", "workspace": world.host("ws/app") }]);
    let script = json!({ "command": "echo '* filter=lfs' > .gitattributes" });
    world.agents(agents).exec_as(&["--agent", "inner"], script).fails(&["could change the filter"]);
}

#[test]
fn undo_does_not_bring_back_a_filter_for_a_hidden_file_that_is_tracked_again() {
    let world = with_an_edited_hidden_file(":");
    world.exec("rm .git/index; echo '* filter=lfs' > app/.gitattributes").ok();
    world.exec("rm app/.gitattributes").ok();
    outside(&world, "git reset -q").ok();
    world.creel(&["undo"]).ends(1, &["could change the filter"]);
}

const DRIVERS: &str = "git init -q; commit a one; git config --global filter.tidy.clean 'python3 -m this'
    git config --global diff.show.textconv 'npx show'; git config --global merge.ours.driver true
    git config --global diff.exif.textconv exiftool; git config --global diff.json.textconv 'python3 -c 1'
    git config --global filter.piped.clean 'git-lfs clean | npx a'
    mkdir -p ~/.config/git; printf '[attr]neat clean\n[attr]clean filter=tidy\n# * neat' > ~/.config/git/attributes";
const STAGE: &str =
    "git update-index --add --cacheinfo 100644,$(echo 'a filter=tidy' | git hash-object -w --stdin),.gitattributes";

#[test]
fn a_program_cannot_switch_on_a_driver_that_the_repository_does_not_use() {
    let world = world();
    outside(&world, &format!("{DRIVERS}; git config filter.local.clean sort")).ok();
    let mut session = world.session(&[]);
    for script in ["mkdir away; mv .git away", "git worktree add tree", "git config core.bare true"] {
        session.exec(script).fails(&["its config has a command for filter=local"]);
    }
    let submodule = "git init -q ~/s; git -C ~/s commit -q --allow-empty -m a; git -c protocol.file.allow=always submodule -q add ~/s s";
    for script in [
        "echo 'a filter=tidy' > .gitattributes",
        "echo 'a filter=local' > .gitattributes",
        "git init -q inner; echo 'a filter=local' > inner/.gitattributes",
        "echo 'a diff=json' > .gitattributes",
        "echo 'a diff=exif' > .gitattributes",
        "echo 'a filter=piped' > .gitattributes",
        "echo 'a neat' > .gitattributes",
        r#"printf '"a"diff=sh' > .gitattributes; printf 'ow\0' >> .gitattributes"#,
        "echo '[attr]own filter=tidy' > .git/info/attributes",
        STAGE,
        &format!("{submodule}; echo 'a filter=tidy' > .git/modules/s/.gitattributes; cd s; {STAGE}"),
    ] {
        session.exec(script).fails(&["which this repository does not use"]);
    }
    works(
        &world,
        "echo 'a merge=ours diff=python filter=tidy2' > .gitattributes; git add .gitattributes; commit b two",
    );
}

#[test]
fn a_program_switches_branches_and_adds_work_trees_where_a_driver_is_in_use() {
    let world = world();
    let setup = "mkdir data; commit data/.gitattributes '*.json filter=tidy'; git switch -qc other
        echo '*.sh text' >> data/.gitattributes; git commit -qam more; git switch -q main";
    outside(&world, &format!("{DRIVERS}; {setup}")).ok();
    let script = "git switch -q --detach HEAD~; git switch -q other; echo '*.txt neat' >> data/.gitattributes; git stash -q; git stash pop -q
        git worktree add -q tree main; cat data/.gitattributes tree/data/.gitattributes | wc -l";
    assert_eq!(works(&world, script), "4");
}

#[test]
fn the_files_of_attributes_that_a_config_names_are_read_only() {
    let world = world();
    outside(
        &world,
        "git init -q; git config core.attributesFile own; git config --global core.attributesFile $PWD/shared",
    )
    .ok();
    for file in ["own", "shared"] {
        world.exec(&format!("echo '* filter=lfs' > {file}")).fails(&["takes it for a hook or a config"]);
    }
    world.write(".config/git/attributes", "");
    let grants =
        json!({ "grants": { "fs": [{ "host": world.host(".config"), "guest": "/settings", "access": "write" }] } });
    world
        .defaults(grants)
        .exec("echo '* filter=lfs' > /settings/git/attributes")
        .fails(&["takes it for a hook or a config"]);
}

#[test]
fn a_repository_with_attributes_can_be_moved_although_the_owner_has_drivers() {
    let world = world();
    outside(&world, DRIVERS).ok();
    assert_eq!(
        works(&world, "git init -q p; (cd p; commit .gitattributes '* text'); mv p q; git -C q log --format=%s"),
        "* text"
    );
}

#[test]
fn a_checkout_replaces_attributes_that_have_a_filter_for_a_hidden_file_if_it_keeps_that() {
    let setup = "commit .gitattributes 'key filter=crypt'; git switch -qc other; echo '*.md text' >> .gitattributes
        git commit -qam more";
    let outcome = with_an_edited_hidden_file(setup).exec("git switch -q main && cat .gitattributes");
    assert_eq!(outcome.ok(), "key filter=crypt\n");
}

#[test]
fn no_staged_path_becomes_an_option_of_the_owners_command_for_diffs() {
    let world = world();
    outside(&world, "git init -q; git config --global diff.sorted.textconv sort; commit a one").ok();
    works(&world, "commit ./-early one");
    outside(&world, "commit .gitattributes '* diff=sorted'").ok();
    works(&world, "commit b one");
    world.exec("echo > ./-ovictim; git add ./-ovictim").fails(&["would take for an option"]);
}

#[test]
fn no_file_is_stored_or_checked_out_without_a_filter_that_the_owners_global_config_requires() {
    let world = world();
    let set = |place| format!("for key in clean smudge; do git config {place} filter.a/rot.$key 'tr a-z n-za-m'; done");
    let required = "git config --global filter.a/rot.required true; git config --global 'filter.o\"d\\d.required' true";
    let start = "git init -q; commit .gitattributes '*.sec filter=a/rot'; commit old.sec old; rm old.sec";
    outside(&world, &format!("{}; {required}; {start}", set("--global"))).ok();
    works(&world, "commit plain one");
    for script in ["echo plain > a.sec; git add a.sec", "git checkout old.sec"] {
        world.exec(script).fails(&["in the repository's own config"]);
    }
    outside(&world, &set("--local")).ok();
    assert_eq!(
        works(&world, "git add a.sec; git checkout -q old.sec; echo $(git show :a.sec) $(cat old.sec)"),
        "cynva old"
    );
}
