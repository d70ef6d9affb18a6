//! Several processes on one store. Only a file can have two that are alive.

use creel_core::{Status, Stop};
use creel_store::{Error, Role, Work};
use futures::FutureExt;

use crate::fixture::{Fixture, ROOT_TIMEOUT, Wait, on_each_backend};
use crate::samples::*;

#[test]
fn a_dead_processs_tree_waits_to_be_adopted_and_its_turn_is_resumed() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let main = turn.session;
        let queued = store.spawned(&turn, child("child")).session;
        store.pause_for_children(&turn).succeeds();
        assert!(!store.adopt(main).succeeds());
        store.restart();
        assert_eq!((store.live_trees().succeeds(), store.runnable().succeeds()), (vec![main], vec![]));
        assert!(matches!(store.next_work(queued).succeeds(), Work::Foreign(tree) if tree == main));
        assert!(store.unchanged_by(|| store.begin_turn(main, ROOT_TIMEOUT).succeeds()).is_none());

        let mut woken = store.commit_of(store.adopt(main)).woken;
        woken.sort();
        assert_eq!(woken, [main, queued]);
        let begun = store.begin_turn(main, ROOT_TIMEOUT).succeeds().unwrap();
        assert_eq!((begun.is_resumed, begun.turn.id, begun.turn.after), (true, turn.id, turn.after));
        assert_eq!(store.status(main), Status::Running);
        assert_eq!(store.texts(main), ["hello", "result"]);
    });
}

#[test]
fn a_tree_is_owned_just_while_it_has_work() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let standing = || [store.is_live(turn.session).succeeds(), store.is_driving().succeeds()];
        assert_eq!(standing(), [true, true]);
        store.finish(&turn, "done");
        assert_eq!(standing(), [false, false]);
        store.restart();
        assert!(!store.adopt(turn.session).succeeds());
        let (_, main) = store.post(request("main", "again"));
        assert!(!store.begin_turn(main, ROOT_TIMEOUT).succeeds().unwrap().is_resumed);
    });
}

#[test]
fn a_living_owners_tree_is_not_adopted_and_can_be_stopped_by_anyone() {
    let store = Fixture::on_file();
    let turn = store.root("main");
    let other = store.another_process(Role::Drive);
    assert!(!store.unchanged_by(|| other.adopt(turn.session).succeeds()));
    assert_eq!(other.process_of(turn.session).succeeds(), Some(std::process::id()));
    assert!(!other.is_driving().succeeds());
    assert_eq!(other.stop(turn.session, Stop::ByUser).succeeds(), 1);
    store.record_result(result(&turn)).fails_with(Error::Stopped);
    assert_eq!(other.process_of(turn.session).succeeds(), None);
}

#[test]
fn a_process_that_edits_leaves_its_work_to_one_that_drives() {
    let store = Fixture::on_file();
    let editor = store.another_process(Role::Edit);
    editor.post_request(request("main", "hello")).succeeds();
    let [main] = store.live_trees().succeeds().try_into().unwrap();
    assert!(editor.begin_turn(main, ROOT_TIMEOUT).succeeds().is_none());
    assert_eq!([editor.adopt(main).succeeds(), store.adopt(main).succeeds()], [false, true]);
    assert_eq!(store.runnable().succeeds(), [main]);
}

#[test]
fn a_process_that_looks_cannot_write_even_after_a_search() {
    let store = Fixture::on_file();
    let turn = store.root("main");
    let looker = store.another_process(Role::Look);
    let try_writing = || {
        looker.save_value("name", &1).fails();
        looker.post_request(request("new", "hello")).fails();
        looker.stop(turn.session, Stop::ByUser).fails();
        looker.delete(turn.session).fails();
    };
    store.unchanged_by(|| {
        try_writing();
        assert_eq!(looker.search(words("hello", 10)).succeeds().len(), 1);
        try_writing();
    });
}

#[test]
fn the_version_changes_for_another_processs_commit_and_not_for_ones_own() {
    let store = Fixture::on_file();
    let other = store.another_process(Role::Edit);
    let before = store.version().succeeds();
    store.save_value("name", &1).succeeds();
    assert_eq!(store.version().succeeds(), before);
    other.save_value("name", &2).succeeds();
    assert_ne!(store.version().succeeds(), before);
}

#[test]
fn an_operation_that_is_dropped_after_its_first_poll_commits_and_reaches_the_listener() {
    let store = Fixture::on_file();
    let other = store.another_process(Role::Drive);
    let (go_on, may_go_on) = std::sync::mpsc::channel();
    let may_go_on = parking_lot::Mutex::new(may_go_on);
    let (tell, told) = std::sync::mpsc::channel();
    other.on_commit(move |changes| {
        // This holds up the writer until `go_on` is dropped.
        let _: Result<(), _> = may_go_on.lock().recv();
        tell.send(changes.statuses.into_iter().map(|session| session.key).collect::<Vec<_>>()).unwrap();
    });
    let polls = ["first", "second"].map(|name| other.post_request(request(name, "hello")).now_or_never().is_some());
    drop(go_on);
    other.flush().succeeds();
    assert_eq!(polls, [false, false]);
    assert_eq!(told.try_iter().collect::<Vec<_>>(), [[key("first")], [key("second")]]);
    assert_eq!(store.live_counts().succeeds().queued, 2);
}
