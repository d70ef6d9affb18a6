//! Whether what a turn has left running may go on.

use creel_core::Stop;
use creel_store::{Cutoff, Role, Store, Turn};

use crate::fixture::{Fixture, ROOT_TIMEOUT, Wait, on_each_backend, on_each_shared_backend};
use crate::samples::*;

fn cutoff(store: &Store, turn: &Turn) -> Option<Cutoff> {
    store.cutoff_since(turn.session, turn.id).succeeds()
}

/// The one turn of a child that has finished.
fn finished_child(store: &Fixture, parent: &Turn, name: &str) -> Turn {
    let turn = store.begin(store.spawned(parent, child(name)).session);
    store.finish(&turn, "done");
    turn
}

#[test]
fn a_stop_cuts_off_earlier_turns_of_its_subtree_even_if_they_have_ended_and_no_others() {
    on_each_backend(|store| {
        let (root, other) = (store.root("main"), store.root("other"));
        let [first, second] = ["first", "second"].map(|name| finished_child(store, &root, name));
        let all = || [&root, &first, &second, &other].map(|turn| cutoff(store, turn));
        assert_eq!(all(), [None; 4]);
        assert_eq!(store.stop(first.session, Stop::ByUser).succeeds(), 0);
        assert_eq!(all(), [None, Some(Cutoff::Stopped), None, None]);

        // Setting the clock back makes no stop look old.
        store.clock.set_wrong_by(-HOUR);
        store.stop(root.session, Stop::ByUser).succeeds();
        let later = store.root("main");
        let later_child = finished_child(store, &later, "later");
        assert_eq!(all(), [Some(Cutoff::Stopped), Some(Cutoff::Stopped), Some(Cutoff::Stopped), None]);
        assert_eq!([cutoff(store, &later), cutoff(store, &later_child)], [None, None]);
    });
}

#[test]
fn a_parent_that_kills_finished_children_cuts_them_off() {
    on_each_backend(|store| {
        let root = store.root("main");
        let [first, second] = ["first", "second"].map(|name| finished_child(store, &root, name));
        let all = || [&root, &first, &second].map(|turn| cutoff(store, turn));
        let run = store.last_run(first.session).succeeds().unwrap();
        store.kill_children(&root, Some(run.id)).succeeds();
        assert_eq!(all(), [None, Some(Cutoff::Stopped), None]);
        store.kill_children(&root, None).succeeds();
        assert_eq!(all(), [None, Some(Cutoff::Stopped), Some(Cutoff::Stopped)]);
    });
}

#[test]
fn a_timeout_archiving_and_deleting_cut_off_and_restoring_does_not_undo_that() {
    on_each_backend(|store| {
        let [archived, deleted, late] = ["archived", "deleted", "late"].map(|name| store.root(name));
        store.finish(&archived, "done");
        store.archive(archived.session).succeeds();
        store.delete(deleted.session).succeeds();
        store.clock.pass(ROOT_TIMEOUT);
        assert!(store.time_out(late.session, String::new()).succeeds());
        let all = || [&archived, &deleted, &late].map(|turn| cutoff(store, turn));
        let expected = [Cutoff::Archived, Cutoff::Deleted, Cutoff::TimedOut].map(Some);
        assert_eq!(all(), expected);
        store.restore(archived.session).succeeds();
        assert_eq!(all(), expected);
        assert_eq!(cutoff(store, &store.root("archived")), None);
    });
}

#[test]
fn another_process_can_cut_off_an_idle_session() {
    on_each_shared_backend(|store| {
        let turn = store.root("main");
        store.finish(&turn, "done");
        store.another_process(Role::Edit).stop(turn.session, Stop::ByUser).succeeds();
        assert_eq!(cutoff(store, &turn), Some(Cutoff::Stopped));
    });
}
