//! Copying a store to the other kind of database.

use creel_store::Destination;

use crate::fixture::{Fixture, Wait};
use crate::postgres::Postgres;
use crate::samples::*;

#[test]
fn a_copy_there_and_back_reads_the_same_and_gives_no_id_twice() {
    let mut first = Fixture::on_file();
    let turn = first.root("main");
    first.spawned(&turn, child("child"));
    let ended = first.root("ended");
    first.finish(&ended, "a zero \0, a \u{1}0 and 字");
    let deleted = first.idle("deleted");
    first.delete(deleted).succeeds();
    let (url, folder) = (Postgres::shared().new_store(), tempfile::tempdir().unwrap());
    assert!(first.copy_to(Destination::Postgres(url.clone())).fails().to_string().contains("is using it"));

    first.stop_driving();
    let rows = first.copy_to(Destination::Postgres(url.clone())).succeeds();
    assert!(first.copy_to(Destination::Postgres(url.clone())).fails().to_string().contains("is not empty"));
    let mut second = Fixture::on_postgres_at(url);
    assert_eq!(second.live_run_count(turn.session).succeeds(), 1);
    second.stop_driving();
    assert_eq!(second.copy_to(Destination::File(folder.path().join("creel.sqlite"))).succeeds(), rows);
    let mut third = Fixture::in_folder(folder);

    for copy in [&mut second, &mut third] {
        copy.restart();
        assert_eq!(copy.everything(), first.everything());
        assert_eq!(copy.outcome(ended.scope.request), first.outcome(ended.scope.request));
        assert!(copy.idle("new") > deleted);
    }
}
