//! A turn that has ended can write nothing more.

use creel_core::{Message, Reply, Status, Stop, Usage};
use creel_grants::budget::{Ceiling, Charge};
use creel_store::{EntryId, Error, Pending, Turn, TurnScope};

use crate::fixture::{Wait, on_each_backend};
use crate::samples::*;

#[test]
fn every_operation_of_a_stopped_turn_fails_and_changes_nothing() {
    on_each_backend(|store| {
        let stopped = &store.root("main");
        store.stop(stopped.session, Stop::ByUser).succeeds();
        // The session has moved on, and has all that the old turn could act on.
        let current = store.root("main");
        let peer = store.idle("peer");
        let live_child = store.spawned(&current, child("child")).session;
        let exchange: Pending = store.send_and_pause(&current, question(&current, peer)).succeeds().unwrap();
        store.says(peer, "answer");
        let mail = store.answer(current.session, exchange).succeeds().unwrap().mail;
        store.add_job(job("old"), key("old"), 10, None).succeeds().unwrap();

        store.unchanged_by(|| {
            let late = || result(stopped);
            store.record_reply(stopped, reply("late", &[])).fails_with(Error::Stopped);
            store.start_calls(stopped, EntryId(1), 2).fails_with(Error::Stopped);
            store.record_result(late()).fails_with(Error::Stopped);
            store.record_finished_call(Reply::default(), late()).fails_with(Error::Stopped);
            store.save_notes(stopped, Vec::new()).fails_with(Error::Stopped);
            store.take_steering(stopped, true).fails_with(Error::Stopped);
            store.pause_for_children(stopped).fails_with(Error::Stopped);
            store.unpause(stopped).fails_with(Error::Stopped);
            store.end_turn(stopped, answer("late")).fails_with(Error::Stopped);
            store.charge(stopped, Charge::Step).fails_with(Error::Stopped);
            store.spawn(child("late"), late()).fails_with(Error::Stopped);
            store.kill_children(stopped, None).fails_with(Error::Stopped);
            store.close_child(live_child, late()).fails_with(Error::Stopped);
            store.steer(live_child, scope(stopped), Message::user("late"), late()).fails_with(Error::Stopped);
            store.send(question(stopped, peer), late()).fails_with(Error::Stopped);
            store.send_and_pause(stopped, question(stopped, peer)).fails_with(Error::Stopped);
            store.take_answer(mail, late()).fails_with(Error::Stopped);
            store.queue_message(chat_message("ann", "late"), Some(late())).fails_with(Error::Stopped);
            store.add_job(job("new"), key("peer"), 10, Some(late())).fails_with(Error::Stopped);
            store.run_job(job("old"), None, request("old", "work"), Some(late())).fails_with(Error::Stopped);
            store.remove_found_job(job("old"), late()).fails_with(Error::Stopped);
        });
    });
}

#[test]
fn a_turn_ends_only_once() {
    on_each_backend(|store| {
        let turn = store.root("main");
        assert!(store.is_open(turn.id).succeeds());
        store.finish(&turn, "first");
        assert!(!store.is_open(turn.id).succeeds());
        store.end_turn(&turn, answer("second")).fails_with(Error::Stopped);
        assert_eq!(store.outcome(turn.scope.request), Some((Status::Completed, "first".into(), None)));
    });
}

#[test]
fn tokens_that_a_stopped_turn_used_still_count() {
    on_each_backend(|store| {
        let turn = store.root("main");
        store.stop(turn.session, Stop::ByUser).succeeds();
        let used = Usage { input: 3, output: 4, usd: 0.5 };
        // A destructor cannot poll.
        drop(store.add_usage(&turn, "model", used));
        store.flush().succeeds();
        assert_eq!(store.session(turn.session).succeeds().usage, used);
        assert_eq!(store.request(turn.scope.request).succeeds().usage, used);
    });
}

#[test]
fn a_detached_turn_is_never_fenced_and_stores_no_result() {
    on_each_backend(|store| {
        let (request, main) = store.open_request(session("main"), Ceiling::default()).succeeds();
        assert_eq!(store.outcome(request), Some((Status::Completed, String::new(), None)));
        let scope =
            TurnScope { chain: chain(), request, budgets: Vec::new(), hops: 0, model: None, chat: None, trace: None };
        store.spawned(&Turn::detached(main.id, scope), child("child"));
        assert_eq!((store.messages(main.id), store.status(main.id)), (vec![], Status::Waiting));
        assert_eq!(store.outcome(request), None);
    });
}
