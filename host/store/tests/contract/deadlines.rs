//! Timeouts, and the clocks that they go by.

use creel_core::{Announce, Millis, Status};
use creel_store::{ChildSpec, NewChild, NewRequest, SessionId};

use crate::fixture::{Fixture, ROOT_TIMEOUT, Wait, on_each_backend};
use crate::samples::*;

fn overdue_after(store: &Fixture, span: Millis) -> Vec<SessionId> {
    store.clock.pass(span);
    store.overdue().succeeds()
}

fn child_with_timeout(timeout: Millis) -> NewChild {
    NewChild { spec: ChildSpec { timeout: Some(timeout), ..spec() }, ..child("child") }
}

#[test]
fn a_turn_times_out_at_its_deadline_and_not_before_and_its_chat_is_told() {
    on_each_backend(|store| {
        store.idle("finished");
        let turn = store.start(NewRequest { chat: Some(chat("ann")), ..request("main", "hello") });
        let time_out = || store.time_out(turn.session, String::new()).succeeds();
        assert_eq!(overdue_after(store, ROOT_TIMEOUT - 1), []);
        assert!(!store.unchanged_by(time_out));
        assert_eq!(overdue_after(store, 1), [turn.session]);
        assert_eq!([time_out(), time_out()], [true, false]);
        let cause = "it ran past its time limit (agents.defaults.timeoutSeconds)";
        assert_eq!(store.outcome(turn.scope.request), Some((Status::Timeout, String::new(), Some(cause.into()))));
        assert_eq!(store.queued(), [(chat("ann"), format!("That could not be finished: {cause}"))]);
    });
}

#[test]
fn a_roots_clock_stands_still_while_it_waits() {
    on_each_backend(|store| {
        let turn = store.root("main");
        store.clock.pass(ROOT_TIMEOUT - SECOND);
        store.pause_for_children(&turn).succeeds();
        assert_eq!(overdue_after(store, HOUR), []);
        store.unpause(&turn).succeeds();
        assert_eq!(overdue_after(store, SECOND - 1), []);
        assert_eq!(overdue_after(store, 1), [turn.session]);
    });
}

#[test]
fn a_childs_clock_runs_from_its_first_turn_and_goes_on_while_it_waits() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let run = store.spawned(&parent, child_with_timeout(SECOND));
        store.finish(&parent, "started");
        assert_eq!(overdue_after(store, HOUR), []);
        store.pause_for_children(&store.begin(run.session)).succeeds();
        assert_eq!(overdue_after(store, SECOND), [run.session]);
        assert!(store.time_out(run.session, "half a".into()).succeeds());
        store.begin(parent.session);
        let error = Some("it ran past its time limit (runTimeoutSeconds)".into());
        let cut = Announce { status: Status::Timeout, reply: "half a".into(), error, runtime_ms: SECOND, ..run.report };
        assert_eq!(store.announces(parent.session), [cut]);
    });
}

#[test]
fn a_turn_times_out_by_the_time_that_has_passed_wherever_the_wall_clock_is_set() {
    on_each_backend(|store| {
        store.root("main");
        let steps = [(SECOND, HOUR), (SECOND, 0), (ROOT_TIMEOUT - 3 * SECOND, -HOUR), (SECOND, -HOUR)];
        let verdicts = steps.map(|(span, error)| {
            store.clock.set_wrong_by(error);
            !overdue_after(store, span).is_empty()
        });
        assert_eq!(verdicts, [false, false, false, true]);
    });
}

#[test]
fn time_with_no_driver_counts_against_a_child_and_not_against_a_root() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let run = store.spawned(&parent, child_with_timeout(MINUTE));
        store.begin(run.session);
        store.restart();
        assert_eq!(overdue_after(store, HOUR), []);
        assert!(store.adopt(parent.session).succeeds());
        assert_eq!([store.status(parent.session), store.status(run.session)], [Status::Running, Status::Timeout]);
        assert_eq!(store.mail_count(parent.session).succeeds(), 1);
        store.begin(parent.session);
        assert_eq!(overdue_after(store, ROOT_TIMEOUT), [parent.session]);
    });
}
