//! `creel store copy`, and backups of a cluster.

use super::*;
use crate::support::postgres::psql;

fn exports(world: &World) -> Vec<Value> {
    let export = |session: &Value| world.creel(&["sessions", "export", session["sessionId"].as_str().unwrap()]).json();
    let mut exports: Vec<Value> = world.sessions().iter().map(export).collect();
    for run in exports.iter_mut().flat_map(|export| export["subagentResults"].as_array_mut().unwrap()) {
        // The time of a run that has not ended counts on.
        if ["queued", "running", "waiting"].contains(&run["status"].as_str().unwrap()) {
            run["runtime"].take();
        }
    }
    exports
}

#[test]
fn a_home_of_the_first_release_goes_to_postgres_and_back_and_exports_the_same() {
    let mut world = World::new().config(json!({ "store": {} }));
    world.store().execute_batch(include_str!("../../compat/store-2.sql")).unwrap();
    let before = exports(&world);
    assert!(before.len() > 1);
    let url = Postgres::shared().new_store();
    world.env.push(("NEW_STORE", url.clone()));
    world.creel(&["store", "copy", "${NEW_STORE}"]).ends(0, &["Copied and checked", "set store.url"]);
    world.creel(&["store", "copy", "${NEW_STORE}"]).ends(1, &["not empty"]);

    std::fs::remove_file(world.path("home/creel.sqlite")).unwrap();
    let world = world.on(&url);
    assert_eq!(exports(&world), before);
    world.creel(&["store", "copy", "sqlite:home/creel.sqlite"]).ok();
    let world = world.config(json!({ "store": { "url": null } }));
    assert_eq!(exports(&world), before);
}

#[test]
fn a_store_that_a_node_is_using_is_not_copied() {
    let world = clustered(&Model::start(|_| say("done")), 60);
    world.run("hello").ok();
    world.creel(&["store", "copy", "sqlite:after-a-run"]).ok();
    let _gateway = Gateway::start(&world);
    world.creel(&["store", "copy", "sqlite:meanwhile"]).ends(1, &["is using it"]);
}

#[test]
fn a_backup_of_a_running_cluster_goes_into_an_empty_database_and_exports_the_same() {
    let model = Model::start(|_| say("done"));
    let world = World::with(&model).on(&Postgres::shared().new_store());
    let gateway = Gateway::start(&world);
    assert_eq!(gateway.get(&gateway.send("main", "hello"))["reply"], "done");
    world.call("ls", json!({})).ok();
    let before = exports(&world);
    world.creel(&["backup", "backup.tar.gz"]).ok();
    drop(gateway);

    std::fs::remove_dir_all(world.path("home")).unwrap();
    world.creel(&["restore", "backup.tar.gz"]).ends(0, &["creel store copy"]);
    world.creel(&["sessions", "list"]).ends(2, &["restored from a backup"]);
    let audit_file = std::fs::read_dir(world.path("home/audit")).unwrap().next().unwrap().unwrap().file_name();
    holds(audit_file.to_str().unwrap(), &[&format!(".{}.jsonl", creel_core::host_name())]);
    let (world, url) = (world.config(json!({ "store": { "url": null } })), Postgres::shared().new_store());
    world.creel(&["store", "copy", &url]).ok();
    let world = world.on(&url);
    assert_eq!(exports(&world), before);
    world.creel(&["sessions", "delete", "agent:main:main"]).ends(0, &["creel.sqlite is not in use"]);
}

#[test]
fn a_database_of_the_fourth_format_opens_as_the_file_that_it_was_copied_from() {
    let world = World::new().config(json!({ "store": {} }));
    world.store().execute_batch(&include_str!("../../compat/store-4.sql").replace("{root}/", &world.host(""))).unwrap();
    let (from_file, url) = (exports(&world), Postgres::shared().new_store());
    assert_eq!(from_file.len(), 2);
    psql(&url, &include_str!("../../compat/store-4-postgres.sql").replace("{root}/", &world.host("")));
    std::fs::remove_file(world.path("home/creel.sqlite")).unwrap();
    assert_eq!(exports(&world.on(&url)), from_file);
}
