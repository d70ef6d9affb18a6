//! No link changes what a path means to git outside the sandbox, and other links work as builds need them.

use super::*;

const TO_A_REPOSITORY: &str = "leads your own git to a bare repository, or into a .git";
const OUT_OF_THE_MOUNT: &str = "leads outside the mount";

#[test]
fn a_link_that_leads_git_to_a_repository_by_another_name_than_dot_git_stays_as_it_is() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    let layout = "git init -q --bare store/a.git; git init -q --bare ../far.git; git init -q repo; mkdir plain links
        ln -s store/a.git direct; ln -s store above; ln -s ../far.git far; ln -s ../direct links/inner; ln -s links chain
        ln -s repo/.git dot; ln -s repo/.git/modules dangling";
    outside(&world, layout).ok();
    let mut session = world.session(&[]);
    for link in ["direct", "above", "far", "chain", "dot", "dangling"] {
        for script in ["rm LINK", "ln -sfn plain LINK", "touch a; mv -T a LINK", "touch HEAD; mv -T HEAD LINK"] {
            session.exec(&script.replace("LINK", link)).fails(&[TO_A_REPOSITORY]);
        }
        session.exec(&format!("mv {link} away")).fails(&["refused"]);
    }
    session.exec("mv links away").fails(&[TO_A_REPOSITORY]);
    let in_a_draft = json!([["exec", { "command": "rm direct && mkdir direct" }]]).to_string();
    world.creel(&["run", "--draft", &in_a_draft]).ok();
    world.creel(&["merge"]).ends(1, &[TO_A_REPOSITORY]);
    outside(&world, "for path in direct above/a.git far chain/inner dot; do git --git-dir=$path log --all; done").ok();
}

#[test]
fn a_path_that_git_has_stored_cannot_come_to_mean_a_bare_repository_or_a_folder_outside() {
    let world = World::new().programs(&["*"]);
    outside(&world, "git init -q --bare store/a.git; git init -q ../far; mkdir modules; ln -s ../../far modules/a")
        .ok();
    works(&world, "git init -q b/a; mkdir tree; echo 'gitdir: ../b/a/.git/modules/a' > tree/.git; rm -r b");
    world.exec("mv modules b").fails(&[OUT_OF_THE_MOUNT]);
    world.exec("ln -s modules b").fails(&[OUT_OF_THE_MOUNT]);
    world.exec("ln -s store b").fails(&[TO_A_REPOSITORY]);
    outside(&world, "git -C tree status").ends(128, &["not a git repository"]);
    works(&world, "rm -r modules");
    assert!(world.path("far/.git").exists());
}

#[test]
fn other_links_to_folders_can_be_made_moved_and_removed() {
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "writable": ["fixtures/*.git"] } }));
    outside(&world, "git init -q repo; git init -q --bare fixtures/a.git").ok();
    let script = "mkdir plain; ln -s repo current; ln -s . plain/loop; ln -s ../fixtures plain/lifted
        ln -sfn plain current; mv plain moved; rm -r current moved; ls | xargs";
    assert_eq!(works(&world, script), "fixtures repo");
}

#[test]
fn a_link_that_leads_nowhere_cannot_come_to_lead_through_one_of_the_operators() {
    let world = world().defaults(json!({ "grants": { "hide": [".env", "config/key"] } }));
    outside(&world, "mkdir a b c; touch .env ../far notes; ln -s ../.env a/l; ln -s ../../far b/l").ok();
    outside(&world, "ln -s ../notes c/l; ln -s /usr/bin/env c/program").ok();
    let mut session = world.session(&[]);
    session.exec("ln -s next/l planted").ok();
    outside(&world, "mkdir d e .claude config; ln -s ../.claude d/l; ln -s ../config e/l").ok();
    for script in ["ln -s a next", "ln -s b next", "mv a next", "mv b next", "ln -s d next", "mv e next"] {
        session.exec(script).fails(&["refused"]);
    }
    session.exec("ln -s c next && rm next && mv c next").ok();
}

#[test]
fn a_program_cannot_put_a_link_in_the_place_of_a_path_that_it_is_granted() {
    let only = json!({ "read": ["/workspace/a"], "write": ["/workspace/a", "/workspace/b", "/workspace/b/c/d"] });
    let world = world().defaults(json!({ "grants": { "plugins": { "shell": only } } }));
    outside(&world, "mkdir a b").ok();
    for script in ["rmdir a; ln -s b/next a", "ln -s next b/c", "mkdir b/e; ln -s f b/e/d; mv b/e b/c"] {
        world.exec(script).fails(&["a path that a grant names"]);
    }
}
