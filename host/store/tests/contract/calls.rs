//! The states of tool calls.

use creel_core::{Message, Stop};
use creel_store::CallState::{self, Done, Proposed, Started};
use creel_store::{ReplyCalls, SessionId, StoredCall};

use crate::fixture::{Fixture, Wait, on_each_backend};
use crate::samples::*;

fn states(store: &Fixture, session: SessionId) -> Vec<CallState> {
    store.last_calls(session).succeeds().calls.iter().map(|call| call.state).collect()
}

fn cut_off(id: &str, state: CallState) -> Message {
    Message::Tool { call_id: id.into(), name: "tool".into(), output: StoredCall { call: call(id), state }.cut_off() }
}

#[test]
fn each_call_starts_with_the_commit_before_it() {
    on_each_backend(|store| {
        let turn = store.root("main");
        assert_eq!(store.last_calls(turn.session).succeeds(), ReplyCalls::default());
        let reply = store.record_reply(&turn, reply("", &["a", "b"])).succeeds();
        let calls =
            vec![StoredCall { call: call("a"), state: Started }, StoredCall { call: call("b"), state: Proposed }];
        assert_eq!(store.last_calls(turn.session).succeeds(), ReplyCalls { reply, calls });
        store.record_result(result_of(&turn, "a")).succeeds();
        assert_eq!(states(store, turn.session), [Done, Started]);
        store.record_result(result_of(&turn, "b")).succeeds();
        assert_eq!(states(store, turn.session), [Done, Done]);
    });
}

#[test]
fn calls_that_start_together_stay_started_across_a_crash_and_only_for_their_reply() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let first = store.record_reply(&turn, reply("", &["a", "b", "c"])).succeeds();
        store.start_calls(&turn, first, 2).succeeds();
        store.restart();
        store.adopt(turn.session).succeeds();
        store.begin(turn.session);
        // A smaller group takes nothing back.
        store.start_calls(&turn, first, 1).succeeds();
        assert_eq!(states(store, turn.session), [Started, Started, Proposed]);
        for id in ["a", "b", "c"] {
            store.record_result(result_of(&turn, id)).succeeds();
        }
        store.record_reply(&turn, reply("", &["d", "e"])).succeeds();
        assert_eq!(states(store, turn.session), [Started, Proposed]);
    });
}

#[test]
fn a_stop_tells_each_open_call_whether_it_may_have_run() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let reply = store.record_reply(&turn, reply("", &["a", "b", "c", "d"])).succeeds();
        store.start_calls(&turn, reply, 3).succeeds();
        store.record_result(result_of(&turn, "a")).succeeds();
        store.stop(turn.session, Stop::ByUser).succeeds();
        let closed = [cut_off("b", Started), cut_off("c", Started), cut_off("d", Proposed)];
        assert_eq!(store.messages(turn.session)[3..], closed);
        let says_not_run = closed.map(|message| message.text().contains("was not run"));
        assert_eq!(says_not_run, [false, false, true]);
    });
}

#[test]
fn a_failed_turn_leaves_no_call_without_a_result() {
    on_each_backend(|store| {
        let turn = store.root("main");
        store.record_reply(&turn, reply("", &["a", "b"])).succeeds();
        store.end_turn(&turn, failure("broken")).succeeds();
        assert_eq!(store.messages(turn.session)[2..], [cut_off("a", Started), cut_off("b", Proposed)]);
    });
}

#[test]
fn a_finished_call_commits_with_its_reply() {
    on_each_backend(|store| {
        let turn = store.root("main");
        store.commit_of(store.record_finished_call(reply("calling", &["a"]).reply, result_of(&turn, "a")));
        assert_eq!(store.texts(turn.session), ["hello", "calling", "result"]);
        assert_eq!(states(store, turn.session), [Done]);
    });
}
